// Agents' demands for access to the space, for its owner to grant, narrow, deny or revoke.

import { ask, everyPage } from "./api.js";
import { isShown } from "./bar.js";
import { openDialog, toast } from "./dialog.js";
import { button, byId, h, notice } from "./dom.js";
import { noteEdit } from "./following.js";
import { KINDS, duration, fullTime, number, plural, when } from "./format.js";
import { region } from "./region.js";
import { inSpace, linkTo, live, may, place } from "./state.js";

const DURATIONS = [30 * 86400, 7 * 86400, 86400, 3600, 600];
const LISTED = 50;

const and = (names) => new Intl.ListFormat("en").format(names);
const access = ({ rights, kinds }) => `${and(rights)} ${kinds ? and(kinds) : "all"} memories`;
const sentence = (terms) => `${access(terms)} for ${duration(terms.duration)}`;
const isBefore = (time, other) => time != null && new Date(time) < new Date(other);
const isCutShort = (demand) => isBefore(demand.tokens_end_at, demand.expires_at);
const endOf = (demand) => (isCutShort(demand) ? demand.tokens_end_at : demand.expires_at);
const endedAt = (demand) => new Date(demand.status === "expired" ? endOf(demand) : demand.decided_at);

const demandsOn = (space, status, signal) =>
  everyPage("demands", (cursor) => ask("demands", { space, status, limit: 1000, cursor, signal }));

export function startConsent() {
  let listed = LISTED;
  // An owner's demands are loaded in every view, for the count on the tab.
  const view = region(byId("consent"), {
    inputs: () =>
      (may("admin") || isShown("consent")) && {
        subject: place.space,
        options: [live.edits, isShown("consent")],
        news: live.beat,
      },
    load: (signal) => demandsOn(place.space, isShown("consent") ? null : "pending", signal),
    draw(demands) {
      const having = (...statuses) => demands.filter((demand) => statuses.includes(demand.status)).reverse();
      byId("to-consent").dataset.count = having("pending").length;
      if (!isShown("consent")) return null;
      if (!demands.length)
        return h(
          "div.card",
          notice("No agent has asked for access", "A demand appears here for you to grant, narrow or deny."),
        );
      const ended = having("denied", "revoked", "expired").sort((a, b) => endedAt(b) - endedAt(a));
      const groups = {
        "Waiting for you": having("pending"),
        Granted: having("granted"),
        Ended: ended.slice(0, listed),
      };
      const more = () => {
        listed += LISTED;
        view.redraw();
      };
      return [
        Object.entries(groups).map(
          ([title, group]) =>
            group.length > 0 && [
              h("h2", title),
              h(
                "ul.plain.demands",
                group.map((demand) => demandCard(demand)),
              ),
            ],
        ),
        ended.length > listed &&
          h(
            "footer.pager",
            h("span", `The latest ${number(listed)} of ${number(ended.length)}`),
            button("Show more", more),
          ),
      ];
    },
  });
}

export function demandCard(demand, { namesSpace = false, onDecision } = {}) {
  const { id, space, agent_id, status, purpose, asked, granted } = demand;
  const state = demand.withdrawn ? "withdrawn" : status;
  const decide = (...decision) => decideOn(demand, ...decision).finally(onDecision);
  const ending = (verb, consequence, style) =>
    button(verb, () => end(demand, verb, consequence, decide), style, `${verb}-${id}`);
  const isShort = granted && isCutShort(demand);
  return h(
    "li.card",
    h(
      "div.named",
      h("b", agent_id),
      namesSpace && h("span", "in ", h("a", linkTo(inSpace(space, { view: "consent", tab: null })), space)),
      h(`span.tag.${state}`, state),
    ),
    h("q", purpose),
    h(
      "p",
      { pending: "Asks to ", granted: "May " }[status] ?? (granted ? "Could " : "Asked to "),
      isShort ? `${access(granted)} until ${fullTime(endOf(demand))}` : sentence(granted ?? asked),
      ".",
      isShort && [
        " Its token comes from an owner's, which ends then.",
        status === "granted" && ` An owner can give it another until ${fullTime(demand.expires_at)}.`,
      ],
    ),
    h(
      "p.meta",
      h("span", `asked with the token of ${demand.asked_by}, `, when(demand.asked_at)),
      demand.decided_at &&
        h("span", `${status === "expired" ? "granted" : state} by ${demand.decided_by}, `, when(demand.decided_at)),
      status === "granted" && h("span", "ends ", when(endOf(demand))),
      status === "expired" && h("span", "ended ", when(endOf(demand))),
    ),
    h(
      "div.buttons",
      status === "pending" && [
        button("Grant", () => grant(demand, decide), "primary", `grant-${id}`),
        ending("Deny", "This demand gives it no access, and it can ask again.", ""),
      ],
      status === "granted" && ending("Revoke", "The tokens from this grant stop working at once.", "risky"),
    ),
  );
}

/** What the agent's other grants on the space allow, as a sentence. It is empty if there are none. */
async function whatRemains({ id, space, agent_id }) {
  const others = (await demandsOn(space, "granted")).filter((other) => other.agent_id === agent_id && other.id !== id);
  const allowed = [...new Set(others.map((other) => access(other.granted)))].join("; and ");
  return allowed && `${agent_id} may still ${allowed}, by ${plural(others.length, "other grant")}.`;
}

async function decideOn(demand, verb, body, remains) {
  const { status } = await ask(`demands/${demand.id}/${verb}`, { method: "POST", body });
  noteEdit();
  toast(remains ? `That one is ${status}. ${remains}` : `Access for ${demand.agent_id} is ${status}.`);
}

function grant(demand, decide) {
  const { asked } = demand;
  const boxes = (names) => names.map((name) => h("input", { type: "checkbox", value: name, checked: true }));
  const rights = boxes(asked.rights),
    kinds = boxes(asked.kinds ?? KINDS);
  const group = (label, inputs) =>
    h(
      "fieldset.choices",
      h("legend", label),
      inputs.map((input) => h("label.choice", input, input.value)),
    );
  const ticked = (inputs) => inputs.filter((input) => input.checked).map((input) => input.value);
  const isShorter = (seconds) => seconds < asked.duration && duration(seconds) !== duration(asked.duration);
  const lengths = [asked.duration, ...DURATIONS.filter(isShorter)];
  const length = h(
    "select",
    lengths.map((seconds) => h("option", { value: seconds }, duration(seconds))),
  );
  const isReady = (terms) => terms.rights.length > 0 && terms.kinds?.length !== 0;
  openDialog({
    title: `Grant access to ${demand.agent_id}`,
    about: `In ${demand.space}. You can grant less than it asked for, and revoke it at any time.`,
    form: [group("Rights", rights), group("Kinds", kinds), h("label.field", "Duration", length)],
    preview: () => ({
      rights: ticked(rights),
      kinds: kinds.every((box) => box.checked) ? asked.kinds : ticked(kinds),
      duration: Number(length.value),
    }),
    draw: (terms) => (isReady(terms) ? consequences(demand, terms) : h("p", "Choose at least one right and one kind.")),
    isReady,
    verb: "Grant",
    confirm: (terms) => decide("grant", terms),
  });
}

function consequences({ agent_id, tokens_end_at }, terms) {
  // The server's clock decides, so this holds whichever of the two ends comes first.
  const limit = tokens_end_at && `Its token comes from an owner's, so it ends by ${fullTime(tokens_end_at)}.`;
  return [
    h("p", `${agent_id} may ${access(terms)} for ${limit ? "at most " : ""}${duration(terms.duration)}.`),
    limit && h("p.caution", limit),
    terms.rights.includes("erase") &&
      h(
        "p.caution",
        "What it erases is gone for good, with all that was derived from it",
        terms.kinds ? " and is of these kinds. Derived memories of other kinds stay." : ".",
      ),
  ];
}

function end(demand, verb, consequence, decide) {
  openDialog({
    title: `${verb} access for ${demand.agent_id}`,
    preview: () => whatRemains(demand),
    draw: (remains) => [h("p", consequence), remains && h("p.caution", remains)],
    verb,
    isRisky: true,
    confirm: (remains) => decide(verb.toLowerCase(), undefined, remains),
  });
}
