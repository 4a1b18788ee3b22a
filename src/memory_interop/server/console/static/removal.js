// Deleting or erasing memories, one or many, and redacting a phrase. Each shows what would go first.

import { ask } from "./api.js";
import { ACTOR, commit, firstOf, listing, newOrigin, showChange } from "./changes.js";
import { openDialog, toast } from "./dialog.js";
import { diff } from "./diff.js";
import { h, notice } from "./dom.js";
import { KINDS, excerpt, memories, number, objectOf, plural, textOf } from "./format.js";
import { done } from "./reverting.js";
import { go, may, place } from "./state.js";

const PAGE = 1000,
  DELETES_A_COMMIT = 500;
const WAYS = {
  delete: { right: "write", label: "Delete: agents stop seeing them. The history stays, and you can undo it." },
  erase: { right: "erase", label: "Erase: every version goes for good, with all that was derived from it." },
};
const FOR_GOOD = "Every version goes for good, with all that was derived from it. This cannot be undone.";

const struck = (memory) => diff(excerpt(textOf(memory)), "");
const places = (pending) =>
  h(
    "ul.places",
    pending.map((text) => h("li", text)),
  );

/** The ids of all that a listing has. */
export async function idsOf(space, selection, { signal, report }) {
  const { count } = await ask("count", { space, signal, body: selection });
  const ids = [];
  let cursor;
  do {
    report(`Listing ${number(ids.length)} of ${memories(count)}…`, ids.length, count);
    const page = await ask("query", { space, signal, body: { ...selection, cursor, limit: PAGE } });
    ids.push(...page.memories.map((memory) => memory.id));
    cursor = page.cursor;
  } while (cursor);
  return ids;
}

/**
 * Offers to delete or erase a whole `session`, or else the memories whose ids `find(work)` gives.
 * `way` is the only one to offer, "delete" or "erase". `whenDone` is called after the change.
 */
export function openRemoval({ session, find, way, note, whenDone }) {
  const { space } = place;
  const inSession = (kinds) => ({ filter: { "context.session_id": session }, kinds });
  let found; // once, so that what is written later is not taken unseen
  const chosenIds = async (work) => (found ??= await find(work));
  // Undo passes over a framework's checkpoints, so a deletion leaves them.
  const undoable = inSession(KINDS.filter((kind) => kind !== "state"));
  const plans = {
    delete: deletion(space, session == null ? chosenIds : (work) => idsOf(space, undoable, work)),
    erase: erasure(space, async (work) => (session == null ? { ids: await chosenIds(work) } : { session_id: session })),
  };
  const offered = way ? [way] : Object.keys(WAYS).filter((name) => may(WAYS[name].right));
  if (!offered.length) return toast("Your token may not delete or erase in this space.");
  const radios = offered.map((_, index) => h("input", { type: "radio", name: "way", checked: index === 0 }));
  const chosen = () => offered[radios.findIndex((radio) => radio.checked)];
  const verb = () => (chosen() === "erase" ? "Erase for good" : "Delete");
  const action = { delete: "Delete", erase: "Erase" }[way] ?? "Remove";
  openDialog({
    title: `${action} ${session == null ? "the selected memories" : `the session ${excerpt(session, 80)}`}`,
    about: way && (way === "erase" ? FOR_GOOD : "Agents stop seeing them. Their history stays, and you can undo it."),
    receiptTitle: "Erasure",
    form: !way && offered.map((name, index) => h("label.choice", radios[index], WAYS[name].label)),
    async preview(work) {
      const [name, body] = [chosen(), inSession(["state"])];
      const kept = session != null && name === "delete" && (await ask("count", { space, body })).count;
      return { ...(await plans[name].preview(work)), kept };
    },
    draw: (plan) => [
      plans[chosen()].draw(plan),
      plan.kept > 0 &&
        h("p.soft", `${plural(plan.kept, "record")} of a framework's state stay. Erasing takes those too.`),
      note?.() && h("p.soft", note()),
    ],
    isReady: (plan) => plans[chosen()].isReady(plan),
    verb,
    isRisky: true,
    isRepeatable: () => chosen() === "delete",
    async confirm(plan, work) {
      const receipt = await plans[chosen()].confirm(plan, work);
      whenDone?.();
      return receipt;
    },
  });
}

export const erase = (memory) =>
  openDialog({
    title: `Erase ${objectOf(memory)}`,
    about: FOR_GOOD,
    receiptTitle: "Erasure",
    memory,
    ...erasure(memory.space, () => ({ ids: [memory.id] })),
    verb: "Erase for good",
    isRisky: true,
  });

function deletion(space, findIds) {
  let origin = newOrigin();
  return {
    async preview(work) {
      const ids = await findIds(work);
      return { ids, first: await firstOf(space, ids, work.signal) };
    },
    draw: ({ ids, first }) =>
      ids.length
        ? [h("h3", `${memories(ids.length)} would be deleted`), listing(first, ids.length, struck)]
        : notice("There is nothing to delete"),
    isReady: ({ ids }) => ids.length > 0,
    async confirm({ ids }, { report }) {
      const { run_id } = origin;
      let count = 0;
      try {
        for (let start = 0; start < ids.length; start += DELETES_A_COMMIT) {
          report(`Deleted ${number(count)} of ${memories(ids.length)}…`, start, ids.length);
          const writes = ids.slice(start, start + DELETES_A_COMMIT).map((id) => ({ operation: "delete", id }));
          count += (await commit(space, writes, { ...origin, idempotency_key: `${run_id}-${start}` })).length;
        }
      } catch (error) {
        if (count) done(`Deleted ${memories(count)}, and then it stopped.`, space, run_id);
        if (count) error.message = `It stopped after ${memories(count)}. ${error.message}`;
        if (!error.isUnanswered) origin = newOrigin(); // the next try may name other memories
        throw error;
      }
      const absent = count < ids.length ? ` ${number(ids.length - count)} had gone already.` : "";
      done(`Deleted ${memories(count)}.${absent}`, space, count && run_id);
    },
  };
}

function erasure(space, findTarget) {
  return {
    async preview(work) {
      const target = await findTarget(work);
      if (target.ids?.length === 0) return { ids: [], trimmed: [] };
      work.report("Looking for all that was derived…");
      const body = { ...target, dry_run: true };
      const { ids, trimmed } = await ask("erasures", { space, signal: work.signal, body });
      return { target, ids, trimmed, first: await firstOf(space, ids, work.signal) };
    },
    draw({ target, ids, trimmed, first }) {
      if (!ids.length && !trimmed.length) return notice("There is nothing to erase");
      const named = new Set(target.ids ?? ids);
      const derived = ids.filter((id) => !named.has(id)).length;
      return [
        h("h3", `${memories(ids.length)} would be erased`),
        derived > 0 && h("p.soft", `That includes ${number(derived)} derived from what you chose.`),
        trimmed.length > 0 && h("p.soft", `${memories(trimmed.length)} would lose only earlier versions.`),
        listing(first, ids.length, struck),
      ];
    },
    isReady: ({ ids, trimmed }) => ids.length + trimmed.length > 0,
    async confirm({ target, ids }, { report }) {
      report(`Erasing ${memories(ids.length)}…`);
      const receipt = await ask("erasures", { space, body: { ...target, actor: ACTOR } });
      const trimmed = receipt.trimmed.length ? `, and earlier versions of ${number(receipt.trimmed.length)} more` : "";
      return conclude(space, `Erased ${memories(receipt.count)}${trimmed}`, receipt);
    },
  };
}

function conclude(space, deed, { complete, pending }) {
  const text = complete ? deed : `${deed}, but copies may remain`;
  showChange(space);
  toast(`${text}.`);
  return !complete && [h("h3", text), places(pending)];
}

export function redact() {
  const { space } = place;
  const input = h("input", { required: true, autofocus: true, autocomplete: "off", spellcheck: "false" });
  openDialog({
    title: "Redact a phrase",
    about: "It becomes [redacted] in every memory and version here, in any letter case. This cannot be undone.",
    receiptTitle: "Redaction",
    form: h("label.field", "Phrase", input),
    previewVerb: "Find it",
    async preview({ signal, report }) {
      report("Looking through every version…");
      const phrase = input.value;
      const { ids, pending } = await ask("redactions", { space, signal, body: { phrase, dry_run: true } });
      return { phrase, ids, pending, first: await firstOf(space, ids, signal) };
    },
    draw: ({ phrase, ids, pending, first }) => [
      ids.length
        ? [h("h3", `${memories(ids.length)} would change`), listing(first, ids.length, (m) => around(phrase, m))]
        : notice("No memory's content has that phrase", "Recorded queries may, and redacting takes it out of those."),
      pending.length > 0 && places(pending),
    ],
    verb: "Redact for good",
    isRisky: true,
    async confirm({ phrase }, { report }) {
      report("Redacting…");
      const receipt = await ask("redactions", { space, body: { phrase, actor: ACTOR } });
      const holdsIt = (name) => place[name]?.toLowerCase().includes(phrase.trim().toLowerCase());
      go(Object.fromEntries(["q", "prompt"].filter(holdsIt).map((name) => [name, null])), { replace: true });
      return conclude(space, `Redacted ${memories(receipt.count)}`, receipt);
    },
  });
}

/** The phrase in its sentence. The server decides what matches, and knows more forms than this. */
function around(phrase, memory) {
  const words = phrase.trim().split(/\s+/);
  const pattern = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("\\s+");
  const text = textOf(memory);
  const match = [`\\b${pattern}\\b`, pattern].map((source) => new RegExp(source, "iu").exec(text)).find(Boolean);
  if (!match) return h("p.soft", "It is in another version, in the key or the context, or in another spelling.");
  const start = Math.max(0, match.index - 100);
  return h(
    "div.diff",
    start > 0 && "…",
    text.slice(start, match.index),
    h("del", match[0]),
    h("ins", "[redacted]"),
    excerpt(text.slice(match.index + match[0].length), 100),
  );
}
