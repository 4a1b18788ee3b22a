// Making and revoking tokens.

import { ask } from "./api.js";
import { openDialog, toast } from "./dialog.js";
import { button, fill, h, notice } from "./dom.js";
import { duration, fullTime, number, plural, when } from "./format.js";
import { pager, panel, within } from "./panel.js";
import { place } from "./state.js";
import { command, copyable, grantsWith } from "./store.js";

const PAGE = 20,
  DAY = 86400;
const LIFETIMES = [3600, DAY, 7 * DAY, 30 * DAY, 365 * DAY];
const RIGHTS = ["read", "write", "erase", "admin"];

const nameOf = (token) => token.subject ?? "(no subject)";

function describe({ space, rights, agent_ids, kinds, session_ids }) {
  const limits = Object.entries({ agents: agent_ids, kinds, sessions: session_ids }).filter(([, names]) => names);
  const narrowing = limits.map(([what, names]) => `${what} ${names.join(", ")}`).join("; ");
  return `${space}: ${rights.join(", ")}${narrowing && ` (${narrowing})`}`;
}

export function tokensTab({ me, store, signal }) {
  const input = h("input", { type: "search", "aria-label": "Find a token", placeholder: "Name, space or id" });
  const list = h("div");
  let offset = 0,
    latest;

  function draw({ tokens, isAll }) {
    const wanted = input.value.trim().toLowerCase();
    const fits = (token) =>
      [token.id, nameOf(token), ...token.grants.map(describe)].join("\n").toLowerCase().includes(wanted);
    const found = tokens.filter(fits).reverse();
    offset = within(offset, PAGE, found.length);
    const end = isAll && ((token) => revoke(token, tokens, me, listing.reload));
    return [
      !isAll && h("p.soft.padded", { role: "status" }, `Loading, ${number(tokens.length)} so far…`),
      isAll && !found.length && notice(wanted ? "No token matches" : "There is no token that you can manage"),
      h(
        "ul.plain",
        found.slice(offset, offset + PAGE).map((token) => row(token, me, end)),
      ),
      pager({ offset, size: PAGE, total: found.length }, turn),
    ];
  }

  function turn(to) {
    offset = to;
    if (latest) fill(list, draw(latest));
  }

  const listing = panel(list, {
    signal,
    async load(signal, show) {
      let tokens = [],
        cursor;
      do {
        if (cursor) show({ tokens, isAll: false });
        const page = await ask("tokens", { limit: 1000, cursor, signal });
        [tokens, cursor] = [tokens.concat(page.tokens), page.cursor];
      } while (cursor);
      return { tokens, isAll: true };
    },
    draw: (data) => draw((latest = data)),
  });
  input.oninput = () => turn(0);
  return h(
    "div.card.listing",
    h(
      "header",
      input,
      button("Make a token", () => make(me, store, listing.reload), "primary"),
    ),
    list,
  );
}

function row(token, me, end) {
  return h(
    "li.token",
    h(
      "div",
      h(
        "div.named",
        h("b", nameOf(token)),
        token.id === me.id && h("span.tag.granted", "yours"),
        token.demand_id && h("span.tag", "by consent"),
      ),
      token.grants.map((grant) => h("p", describe(grant))),
      h(
        "p.meta",
        h("code", token.id),
        h("span", "made ", when(token.created_at)),
        h("span", token.expires_at ? ["ends ", when(token.expires_at)] : "does not expire"),
      ),
    ),
    end && button("Revoke", () => end(token), "risky", token.id),
  );
}

function revoke(token, tokens, me, reload) {
  const going = new Set([token.id]);
  for (const other of tokens) if (going.has(other.minted_by)) going.add(other.id); // a minter is listed first
  openDialog({
    title: `Revoke the token of ${nameOf(token)}`,
    preview: () => going.size - 1,
    draw: (minted) => [
      h("p", "It stops working at once, on every server. This cannot be undone."),
      minted > 0 && h("p", `So will ${plural(minted, "token")} made with it.`),
      token.demand_id && h("p", "Its agent can collect another, until you revoke the grant under Consent."),
      going.has(me.id) && h("p.caution", "That includes the token that you are signed in with."),
    ],
    verb: "Revoke",
    isRisky: true,
    async confirm() {
      try {
        await ask(`tokens/${token.id}`, { method: "DELETE" });
        toast(`The token of ${nameOf(token)} is revoked.`);
      } finally {
        reload();
      }
    },
  });
}

function make(me, store, reload) {
  const text = (more) => h("input", { autocomplete: "off", spellcheck: "false", ...more });
  const owned = grantsWith(me, "admin").map(({ space }) => space);
  const subject = text({ autofocus: true, placeholder: "support-bot" });
  const spaces = text({ value: owned.includes("*") ? place.space?.replace(/[\\*]/g, "\\$&") : owned[0] });
  const below = h("input", { type: "checkbox", checked: owned.includes("*") || owned.includes(`${owned[0]}/*`) });
  const rights = RIGHTS.map((value) => h("input", { type: "checkbox", value, checked: value === "read" }));
  const lifetime = h(
    "select",
    LIFETIMES.map((seconds) => h("option", { value: seconds, selected: seconds === 30 * DAY }, duration(seconds))),
    h("option", { value: "" }, "No limit"),
  );

  function wanted() {
    const ticked = rights.filter((box) => box.checked).map((box) => box.value);
    const patterns =
      spaces.value && ticked.length ? [spaces.value, ...(below.checked ? [`${spaces.value}/*`] : [])] : [];
    return {
      subject: subject.value.trim() || null,
      grants: patterns.map((space) => ({ space, rights: ticked })),
      ttl: Number(lifetime.value) || null,
    };
  }

  function draw(request) {
    if (!request.grants.length) return h("p", "Name a space, and choose at least one right.");
    if (!store.is_served) return asCommand(store, request);
    return [
      request.grants.map((grant) => h("p", h("b", describe(grant)))),
      h(
        "p",
        request.ttl ? `It lasts ${duration(request.ttl)} at most. ` : "It has no time limit of its own. ",
        me.expires_at ? "It ends no later than your own sign-in." : "It ends if your own token is revoked.",
      ),
    ];
  }

  openDialog({
    title: "Make a token",
    form: [
      h("label.field", "Who will use it", subject),
      h("label.field", "Spaces, where * is any text", spaces),
      h("label.choice", below, "Also the workspaces below them"),
      h(
        "fieldset.choices",
        h("legend", "Rights"),
        rights.map((box) => h("label.choice", box, box.value)),
      ),
      h("label.field", "Lifetime", lifetime),
    ],
    preview: wanted,
    draw,
    isReady: ({ grants }) => store.is_served && grants.length > 0,
    verb: "Make",
    async confirm(body) {
      try {
        const made = await ask("tokens", { body });
        return [
          h("p", "This is the token of ", h("b", nameOf(made)), ". Copy it now: it is not shown again."),
          copyable(made.secret),
          h("p.soft", made.expires_at ? `It ends on ${fullTime(made.expires_at)}.` : "It does not expire."),
        ];
      } catch (error) {
        if (error.status < 500) throw error;
        throw new Error(`${error.message} If the token was made, it appears in the list: revoke it, and make another.`);
      } finally {
        reload();
      }
    },
  });
}

/** A token ends with the one that made it, and that of `ui` is never stored. */
const asCommand = (store, { subject, grants, ttl }) => [
  h("p", "A token made here would end with this console. Run this to make one that lasts:"),
  command(
    store,
    "token",
    "create",
    ...grants.map(({ space, rights }) => `--grant=${space}:${rights.join(",")}`),
    "--alone",
    ...(subject ? [`--subject=${subject}`] : []),
    ...(ttl ? [`--ttl=${ttl}`] : []),
  ),
];
