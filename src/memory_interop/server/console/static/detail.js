// One memory: its value at the chosen moment, and each of its versions as a diff.

import { correct, remove } from "./actions.js";
import { ask, historyOf } from "./api.js";
import { isShown } from "./bar.js";
import { diff } from "./diff.js";
import { button, byId, h, notice } from "./dom.js";
import {
  actorName,
  colourOf,
  excerpt,
  fullTime,
  nameOf,
  number,
  plural,
  saidAt,
  speakerOf,
  valueText,
  when,
  writer,
} from "./format.js";
import { region } from "./region.js";
import { erase } from "./removal.js";
import { restore, revert } from "./reverting.js";
import { go, linkTo, live, may, onChange, place } from "./state.js";

const SHOWN = 20,
  LONGEST_VALUE = 50_000;
const DEEDS = { delete: "Deleted", expire: "Expired", touch: "Expiry changed", erase: "Erased", redact: "Redacted" };
const isVersion = (event) => event.operation === "put" && !event.erased;

/** An erasure clears the region, so that what was erased is gone even if the next load fails. */
export const memorySubject = () => isShown("memories") && place.memory && [place.space, place.memory, live.erasure];

export function startDetail() {
  let opened = null,
    shown = SHOWN;
  const inputs = () =>
    memorySubject() && { subject: memorySubject(), options: [place.at, live.edits], news: live.beat };

  onChange(() => {
    byId("memories").classList.toggle("open", !!place.memory);
    if (place.memory === opened || live.head == null || !isShown("memories")) return;
    if (place.memory) byId("detail").focus({ preventScroll: true });
    else
      byId("list")
        .querySelector(`[data-key="${CSS.escape(opened)}"]`)
        ?.focus();
    if (place.memory && !byId("browse").offsetParent) byId("detail").scrollIntoView();
    [opened, shown] = [place.memory, SHOWN];
  });

  region(byId("summary"), {
    inputs,
    async load(signal) {
      const { space, memory: id, at } = place;
      const get = async (as_of) => (await ask("get", { space, signal, exact: true, body: { id, as_of } })).memory;
      const [now, then, { events }] = await Promise.all([
        get(null),
        at != null && get(Math.min(at, live.head)),
        ask("history", { space, signal, body: { id, limit: 1 } }),
      ]);
      // An erasure may have spared the later versions.
      const versions = !now || events[0]?.erased ? (await historyOf({ space, id }, signal)).filter(isVersion) : [];
      return { now, memory: at == null ? now : then, first: versions[0] ?? events[0], last: versions.at(-1), at };
    },
    draw: summary,
  });

  const versions = region(byId("versions"), {
    inputs,
    load: (signal) => historyOf({ space: place.space, id: place.memory }, signal),
    draw(events) {
      const showEarlier = () => {
        shown *= 3;
        versions.redraw();
      };
      const isLast = (event) => event === events.findLast(isVersion);
      let before;
      const steps = events.map((event) => [event, before, (before = isVersion(event) ? event : before)]);
      return [
        h(
          "ol.versions",
          steps
            .slice(-shown)
            .reverse()
            .map(([event, previous]) => version(event, previous, isLast(event))),
        ),
        events.length > shown &&
          button(`Show earlier (${plural(events.length - shown, "event")})`, showEarlier, "", "earlier"),
      ];
    },
  });
}

function summary({ now, memory, first, last, at }) {
  const close = h(
    "button.quiet",
    { onclick: () => go({ memory: null }), "aria-label": "Close", "data-key": "close" },
    "✕",
  );
  byId("story").hidden = !first;
  if (!first) return [h("header", h("h2", "Not found"), close), notice("The space has no memory with that id")];
  if (first.erased)
    return [
      h("header", h("h2", "Erased"), close),
      notice("This memory was erased", "Its content is gone, at every moment."),
    ];
  const absence =
    first.position > (at ?? Infinity)
      ? "It had not been written yet"
      : `It ${at == null ? "is" : "was"} deleted or expired`;
  return [
    h(
      "header",
      h("h2", nameOf(memory ?? last ?? first)),
      h(
        "div.buttons",
        may("write") && now && [button("Correct", () => correct(now)), button("Delete", () => remove(now))],
        may("write") && !now && button("Restore", () => restore(last), "primary"),
        may("erase") && button("Erase", () => erase(first), "risky"),
      ),
      close,
    ),
    memory ? content(memory, now) : notice(absence),
  ];
}

function content(memory, now) {
  const speaker = speakerOf(memory),
    session = memory.context.session_id;
  const facts = {
    Version: [
      memory.version,
      memory.version !== now?.version && h("span.tag.warning", now ? `now v${now.version}` : "now absent"),
    ],
    Kind: memory.kind,
    "Written by": writer(memory),
    [speaker ? "Said" : "Valid from"]: fullTime(saidAt(memory)),
    Expires: memory.expires_at && fullTime(memory.expires_at),
    Schema: memory.schema,
  };
  const more = { id: memory.id, context: memory.context, derived_from: memory.derived_from };
  return [
    h(
      typeof memory.value === "string" ? "div.value" : "div.value.json",
      { tabindex: 0, "data-key": "value" },
      excerpt(valueText(memory.value), LONGEST_VALUE),
    ),
    memory.text !== memory.value &&
      memory.text &&
      h(
        "details",
        { "data-key": "text" },
        h("summary", { "data-key": "text-summary" }, "What search and models read"),
        h("div.value.plain", excerpt(memory.text, LONGEST_VALUE)),
      ),
    h(
      "dl.facts",
      Object.entries(facts).map(([name, fact]) => fact && h("div", h("dt", name), h("dd", fact))),
    ),
    h(
      "p.links",
      typeof session === "string" &&
        h(
          "a",
          { ...linkTo({ view: "conversations", session, memory: memory.id }), "data-key": "session" },
          "Read it in context",
        ),
      h(
        "a",
        { ...linkTo({ view: "prompt", shown: memory.id }), "data-key": "shown" },
        "What its writer had been shown",
      ),
    ),
    h(
      "details",
      { "data-key": "more" },
      h("summary", { "data-key": "more-summary" }, "Id and context"),
      h("div.value.json", excerpt(valueText(more), LONGEST_VALUE)),
    ),
  ];
}

function version(event, previous, isLast) {
  const isPut = event.operation === "put",
    hasValue = isVersion(event) && !event.dropped;
  const [before, after] = [previous ?? event, event].map((side) => valueText(side.value));
  const contexts = [previous ?? event, event].map((side) => valueText(side.context));
  const texts = [previous ?? event, event].map((side) => side.text ?? "");
  const isBackfill = hasValue && previous && new Date(event.valid_from) < new Date(previous.valid_from);
  const canRevert = may("write") && !event.erased && !["expire", "redact"].includes(event.operation);
  return h(
    event.position > (place.at ?? Infinity) ? "li.later" : "li",
    { style: colourOf(event.source_framework) },
    h(
      "div.top",
      h("b", isPut ? `v${event.version}` : (DEEDS[event.operation] ?? event.operation)),
      actorName(event.actor),
      h(
        "div.buttons",
        may("write") &&
          hasValue &&
          !isLast &&
          button("Restore", () => restore(event, { source: event.position }), "quiet", `restore-${event.position}`),
        canRevert && button("Revert", () => revert(event), "quiet", `revert-${event.position}`),
      ),
    ),
    event.dropped && h("span.meta", "Its value was dropped by a compaction."),
    hasValue && diff(previous?.dropped ? after : before, after),
    hasValue && before === after && texts[0] !== texts[1] && [h("span.meta", "Text"), diff(...texts)],
    hasValue && contexts[0] !== contexts[1] && [h("span.meta", "Context"), diff(...contexts)],
    h(
      "div.meta",
      h(
        "a",
        { ...linkTo({ at: event.position }), title: "Go to this moment", "data-key": event.position },
        `position ${number(event.position)}`,
      ),
      when(event.recorded_at),
      event.run_id && h("span", `run ${event.run_id}`),
      isBackfill && h("span", "back-filled, valid from ", when(event.valid_from)),
    ),
  );
}
