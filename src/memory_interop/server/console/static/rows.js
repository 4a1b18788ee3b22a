// One memory in the list, with its score explained if it is a hit.

import { h } from "./dom.js";
import { excerpt, saidAt, speakerOf, textOf, titleOf, when, writer } from "./format.js";
import { linkTo, place } from "./state.js";

const SIGNALS = {
  meaning: "How close the text is to the query in meaning",
  keywords: "The query's words in the text, weighted by how rare they are",
  neighbours: "The query's words in the messages on either side",
  reply: "How well the next message matches",
  session: "The best match in the same session, or its own if it is no message",
  speaker: "Whether the speaker is the one whom the query names",
  time: "How far it is from a date in the query",
  substance: "A cost for a message that is very short or very long",
  rare: "It has a rare word or identifier from the query",
  exact: "It has the query's exact text",
  correction: "It corrects what it was derived from",
  repeat: "A cost for repeating a better hit",
};

export function row(memory, isNew) {
  const link = { ...linkTo({ memory: memory.id }), "data-key": memory.id, "aria-current": memory.id === place.memory };
  const { ended_at, deleted_by, expires_at } = memory;
  return h(
    isNew ? "a.memory.new" : "a.memory",
    link,
    h(
      "span.top",
      h("span.key", titleOf(memory)),
      memory.version > 1 && h("span.tag", `v${memory.version}`),
      when(saidAt(memory)),
    ),
    h("span.text", excerpt(textOf(memory))),
    h(
      "span.meta",
      writer(memory),
      h("span", speakerOf(memory) ? "message" : memory.kind),
      ended_at
        ? h("span.ended", deleted_by ? `deleted by ${deleted_by}, ` : "expired ", when(ended_at))
        : expires_at && h("span", "expires ", when(expires_at)),
    ),
    memory.explanation && explanation(memory),
  );
}

function explanation({ score, explanation: shares }) {
  const parts = Object.entries(shares)
    .filter(([, share]) => Math.abs(share) >= 0.005)
    .sort((a, b) => b[1] - a[1]);
  const shade = (index) => ({ "--shade": Math.max(0.25, 1 - 0.3 * index) });
  const gains = parts.filter(([, share]) => share > 0);
  const scale = score / gains.reduce((sum, [, share]) => sum + share, 0);
  return h(
    "span.score",
    h("b", { title: "The score, from 0 to 1: the sum of these shares" }, score.toFixed(2)),
    h(
      "span.bar",
      gains.map(([, share], index) => h("i", { style: { width: `${100 * share * scale}%`, ...shade(index) } })),
    ),
    h(
      "span.shares",
      parts.map(([name, share], index) =>
        h(
          share < 0 ? "span.cost" : "span",
          { title: SIGNALS[name], style: shade(index) },
          `${name} ${share < 0 ? "−" : "+"}${Math.abs(share).toFixed(2)}`,
        ),
      ),
    ),
  );
}
