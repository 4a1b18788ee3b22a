// What the dialogs that change memories share: who writes, and how a preview lists memories.

import { ask } from "./api.js";
import { h } from "./dom.js";
import { noteEdit } from "./following.js";
import { nameOf, number, saidAt, when } from "./format.js";
import { go, place } from "./state.js";

export const ACTOR = "console",
  LISTED = 25;

/** Each change made here is a run of its own, so that it can be undone alone. Its key makes a repeat harmless. */
export function newOrigin() {
  const run_id = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
  return { actor: ACTOR, run_id, idempotency_key: run_id };
}

export const commit = async (space, writes, origin) =>
  (await ask("batch", { space, body: { writes, ...origin } })).results.flat();

/** A change applies to the present, so that is where it is seen. */
export function showChange(space) {
  if (space === place.space) go({ at: null }, { replace: true });
  noteEdit();
}

/** The first of `count` memories. `describe(memory)` gives what stands below each one's name. */
export const listing = (first, count, describe) => [
  h(
    "ul.plain.changes",
    first.slice(0, LISTED).map((memory) => h("li", h("b", nameOf(memory)), when(saidAt(memory)), describe(memory))),
  ),
  andMore(count),
];

export const andMore = (count) => count > LISTED && h("p.soft", `And ${number(count - LISTED)} more.`);

/** The first of these ids' memories. One that is absent is shown as it was first written. */
export async function firstOf(space, ids, signal) {
  const find = async (id) =>
    (await ask("get", { space, signal, body: { id } })).memory ??
    (await ask("history", { space, signal, body: { id, limit: 1 } })).events.find((event) => !event.erased);
  return (await Promise.all(ids.slice(0, LISTED).map(find))).filter(Boolean);
}
