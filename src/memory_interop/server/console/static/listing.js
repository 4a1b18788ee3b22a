// What the list asks the server, for a page of rows or for all that match.

import { ask } from "./api.js";
import { KINDS, memories as counted, number } from "./format.js";
import { idsOf } from "./removal.js";
import { live, place } from "./state.js";

export const PAGE = 50,
  LONGEST = 1000;

export const question = () => ({
  space: place.space,
  query: place.q,
  kind: place.kind,
  actor: place.actor,
  isDeleted: place.status === "deleted",
});

export const moment = () => (place.at == null ? null : Math.min(place.at, live.head));

export const selectionOf = ({ kind, actor }, at) => ({ as_of: at, kinds: kind && [kind], filter: actor && { actor } });

/** Whether a hit itself has a word of the query, and is not only near it in meaning. */
export const hasWords = ({ explanation }) => ["keywords", "exact", "rare"].some((name) => explanation[name] > 0);

export async function load(length, signal) {
  const asked = question(),
    at = moment();
  if (asked.isDeleted) return { asked, at, ...(await absent(asked, at, length, { signal })) };
  if (asked.query) {
    const { hits, degraded } = await search(asked, at, length, signal);
    return { asked, at, memories: hits, degraded, hasMore: hits.length === length };
  }
  const body = { ...selectionOf(asked, at), order_by: "-updated", limit: length, readable: true };
  const page = await ask("query", { space: asked.space, signal, body });
  return { asked, at, memories: page.memories, hasMore: !!page.cursor };
}

/** The `ids` of all that the list has, or for a search of its hits by words. `isCut` if there may be more. */
export async function allMatching(asked, at, work) {
  const idsIn = (memories) => memories.map((memory) => memory.id);
  if (asked.isDeleted) return { ids: idsIn((await absent(asked, at, Infinity, work)).memories) };
  if (!asked.query) return { ids: await idsOf(asked.space, selectionOf(asked, at), work) };
  const { hits } = await search(asked, at, LONGEST, work.signal);
  return { ids: idsIn(hits.filter(hasWords)), isCut: hits.length === LONGEST };
}

let searching = Promise.resolve();

/** The server finishes a search that nobody waits for. So they go one at a time, and leave it free for the list. */
function search(asked, at, top_k, signal) {
  const kinds = asked.kind ? [asked.kind] : KINDS.filter((kind) => kind !== "state");
  const body = { ...selectionOf(asked, at), kinds, query: asked.query, top_k, explain: true, readable: true };
  return (searching = searching
    .catch(() => {})
    .then(() => {
      signal?.throwIfAborted();
      return ask("search", { space: asked.space, body });
    }));
}

async function absent({ space, query, kind, actor }, at, length, { signal, report }) {
  const found = new Map(); // by id, since a deletion meanwhile moves the pages
  let page = { offset: 0 };
  do {
    const limit = Math.min(length - found.size, LONGEST);
    const body = { query: query ?? "", kind, actor, as_of: at, offset: page.offset, limit };
    page = await ask("absent", { space, signal, body });
    page.memories.forEach((memory) => found.set(memory.id, memory));
    report?.(`Looked at ${number(page.offset)} of ${counted(page.total)}…`, page.offset, page.total);
  } while (found.size < length && page.offset < page.total);
  return { memories: [...found.values()], total: page.total, hasMore: page.offset < page.total };
}
