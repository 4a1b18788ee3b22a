// What the writer of the memory `place.shown` had been shown before it wrote, from the read records.

import { ask } from "./api.js";
import { isShown } from "./bar.js";
import { button, fill, h, notice } from "./dom.js";
import { excerpt, memories, number, when } from "./format.js";
import { link, memoryRow, message, placeOfMemory, placeOfMessage } from "./passages.js";
import { region } from "./region.js";
import { live, onChange, place } from "./state.js";

const FIRST = 10,
  MOST = 160;
const VERBS = {
  prompt_block: "Block",
  profile: "Profile",
  briefing: "Briefing",
  search: "Search",
  query: "Listing",
  get: "Look-up",
};
const WHY_NONE = [
  "Reads are recorded through an adapter, or through store.acting_as().",
  "An import brings no such records, a read that finds nothing leaves none, and a record goes when a memory that " +
    "it showed is erased, or by a retention rule.",
];

export function startShown(parent) {
  const body = h("div"),
    title = h("h2", { tabindex: -1 }, "What it had been shown");
  fill(parent, h("header", title, link("Try a prompt", { shown: null })), body);
  const isOpen = () => isShown("prompt") && place.shown;
  let limit, opened;

  onChange(() => {
    const subject = live.head != null && isOpen();
    if (subject === opened) return;
    [opened, limit] = [subject, FIRST];
    if (subject) title.focus();
  });

  const shown = region(body, {
    inputs: () =>
      isOpen() && { subject: [place.space, place.shown, live.erasure], options: [limit, live.edits], news: live.beat },
    load: (signal) => ask("shown", { space: place.space, memory: place.shown, limit, signal }),
    draw(found) {
      const more = () => {
        limit *= 2;
        shown.update();
      };
      const rest =
        limit < MOST ? button("Show earlier reads", more) : "The command memory-interop knew lists the rest.";
      return [exchange(found), h("div.reads-of", reads(found), found.has_more && h("p.meta", rest))];
    },
  });
}

function exchange({ memory, question, run_id, reads }) {
  const at = reads.find((read) => !read.is_earlier)?.position ?? memory.position - 1;
  const written = `Version ${memory.version} was written by ${memory.actor}`;
  return h(
    "div.card.exchange",
    question &&
      message(
        question,
        !question.is_cut && link("Try this prompt at that moment", { shown: null, prompt: question.text, at }),
      ),
    message(
      memory,
      link("Open", placeOfMemory(memory)),
      memory.session && link("See it in its conversation", placeOfMessage(memory)),
    ),
    h("p.meta", `${written}${run_id ? ` in the run ${run_id}` : ""}, at position ${number(memory.position)}.`),
  );
}

function reads({ reads: all, memory, run_id }) {
  const [own, earlier] = [false, true].map((isEarlier) => all.filter((read) => read.is_earlier === isEarlier));
  const reader = `${memory.actor}${run_id ? " in this run" : ""}`;
  if (!all.length)
    return h("div.card", notice("No read was recorded", `It is not known what ${reader} had been shown.`, ...WHY_NONE));
  return [
    !own.length && h("div.card", notice("No read was recorded in this turn", WHY_NONE[1])),
    own.map(reading),
    earlier.length > 0 && [h("h3", "In earlier turns"), earlier.map(reading)],
    h("p.meta", "A record names the versions that were shown. A block may have held only a part of a long one."),
  ];
}

const since = ({ version, version_now }) =>
  version !== version_now && h("span.tag.warning", version_now ? "changed since" : "now absent");

const reading = ({ id, verb, query, recorded_at, position, memories: shown, count }) =>
  h(
    "section.card.part",
    h(
      "header",
      h(
        "div",
        h(
          "h2",
          Object.hasOwn(VERBS, verb) ? VERBS[verb] : verb,
          query && h("span.soft", ` for “${excerpt(query, 160)}”`),
        ),
        h("p.meta", when(recorded_at), `position ${number(position)}`),
      ),
      h("span.tag", shown.length < count && `${number(shown.length)} of `, memories(count)),
    ),
    h(
      "ul.plain",
      shown.map((memory) => memoryRow(memory, id, since(memory))),
    ),
  );
