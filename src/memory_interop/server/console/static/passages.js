// A message, and a row that leads to a memory, from the server's previews. Conversations and prompts share them.

import { h } from "./dom.js";
import { fullTime, saidAt, titleOf, when } from "./format.js";
import { linkTo, live, place } from "./state.js";

/** The timeline's moment, for a request's `as_of`. */
export const chosenMoment = () => (place.at == null ? null : Math.min(place.at, live.head));

/** A place at which the memory is open. Positions belong to one space. */
export const placeOfMemory = ({ space, id }) => ({
  ...(space !== place.space && Object.fromEntries(Object.keys(place).map((name) => [name, null]))),
  space,
  view: null,
  memory: id,
  shown: null,
});

export const placeOfMessage = ({ session, id }) => ({ view: "conversations", session, memory: id, shown: null });

export const link = (label, changes, key = label) => h("a.link", { ...linkTo(changes), "data-key": key }, label);

const wording = ({ text, is_cut }) => (is_cut ? `${text}…` : text);

export const message = (memory, ...footer) =>
  h(
    `article.message.${memory.side ?? ""}`,
    { tabindex: -1, "data-key": memory.id },
    h(
      "div.top",
      h("b.speaker", titleOf(memory)),
      memory.version > 1 && h("span.tag", "corrected"),
      h("time", { datetime: saidAt(memory) }, fullTime(saidAt(memory))),
    ),
    h("div.words", wording(memory)),
    h("div.meta", footer),
  );

/** `key` tells it from another row for the same memory. */
export const memoryRow = (memory, key, ...tags) =>
  h(
    "li",
    h(
      "a.passage",
      { ...linkTo(placeOfMemory(memory)), "data-key": `${key}-${memory.id}` },
      h(
        "span.top",
        h("span.title", titleOf(memory)),
        memory.space !== place.space && h("span.tag", `in ${memory.space}`),
        tags,
        when(saidAt(memory)),
      ),
      h("span.text", wording(memory)),
    ),
  );
