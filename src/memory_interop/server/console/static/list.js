// The space's memories at the chosen moment: the newest, the best for a query, or the deleted ones.

import { add } from "./actions.js";
import { ask } from "./api.js";
import { isShown } from "./bar.js";
import { button, byId, fill, h, notice } from "./dom.js";
import { KINDS, memories as counted, number, plural } from "./format.js";
import { LONGEST, PAGE, hasWords, load, question, selectionOf } from "./listing.js";
import { region } from "./region.js";
import { redact } from "./removal.js";
import { row } from "./rows.js";
import { startSelecting } from "./selecting.js";
import { edition, go, linkTo, live, may, onChange, place } from "./state.js";

const TYPING_MS = 200,
  NEAREST = 10;

function startControls() {
  const input = byId("query"),
    kind = byId("kind"),
    status = byId("status");
  let typing, shownQuery;
  const search = () => {
    clearTimeout(typing);
    go({ q: (shownQuery = input.value.trim() || null) }, { replace: true });
  };
  input.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_MS);
  };
  byId("search").onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  fill(
    kind,
    h("option", { value: "" }, "All kinds"),
    KINDS.map((name) => h("option", name)),
  );
  kind.onchange = () => go({ kind: kind.value || null });
  status.onchange = () => go({ status: status.value || null });
  byId("add").onclick = add;
  byId("redact").onclick = redact;

  onChange(() => {
    const { isDeleted } = question();
    if (place.q !== shownQuery) input.value = shownQuery = place.q;
    kind.value = place.kind ?? "";
    status.value = isDeleted ? "deleted" : "";
    input.placeholder = isDeleted ? "Search the deleted by words" : "Search by meaning or keyword";
    byId("add").hidden = !may("write");
    byId("redact").hidden = !may("erase");
  });
}

export function startList() {
  let length, shownQuestion, seenHead, listed;
  startControls();
  const tick = startSelecting(() => list.redraw());

  onChange(() => {
    const asked = JSON.stringify([question(), place.at]);
    if (asked !== shownQuestion) [shownQuestion, length, seenHead] = [asked, undefined, undefined];
    for (const link of byId("list").querySelectorAll("a.memory"))
      link.setAttribute("aria-current", link.dataset.key === place.memory);
  });

  // Apart from the list, which need not wait for it. It counts what the list shows, not what that is loading.
  const total = h("span.total");
  const counting = region(total, {
    inputs: () => isShown("memories") && listed && { subject: listed, options: edition(), news: live.beat },
    load: (signal) => ask("count", { space: listed.space, signal, body: selectionOf(listed, listed.at) }),
    draw: ({ count }) => counted(count),
  });

  const list = region(byId("list"), {
    inputs: () =>
      isShown("memories") && { subject: question(), options: [place.at, length, edition()], news: live.beat },
    waiting() {
      listed = null;
      return place.q && "Searching… The first search of a large space takes longer. Clear the box to go back.";
    },
    load: (signal) => load(length ?? PAGE, signal),
    draw(found) {
      const { asked, at, memories } = found;
      listed = !asked.query && !asked.isDeleted && { ...asked, at };
      counting.update();
      // Meaning ranks everything, so with none of the words even nonsense has a full page.
      const isLoose = asked.query && !asked.isDeleted && !memories.some(hasWords);
      const shown = isLoose && !length ? memories.slice(0, NEAREST) : memories;
      const rows = shown.map((memory) => h("li", tick(memory), row(memory, memory.position > seenHead)));
      seenHead = memories.reduce((newest, memory) => Math.max(newest, memory.position), live.head);
      const more = () => {
        length = shown.length < memories.length ? PAGE : Math.min(2 * (length ?? PAGE), LONGEST);
        list.update();
      };
      return [
        h(
          "header",
          h("span", { role: "status" }, listed ? total : amount(found, shown), at != null && asOf(at)),
          asked.actor && byActor(asked.actor),
        ),
        found.degraded && h("p.caution", DEGRADED),
        rows.length ? h("ul.plain", rows) : nothing(found),
        (found.hasMore || shown.length < memories.length) &&
          h(
            "footer",
            length === LONGEST ? "Search, or move the timeline, to reach the rest." : button("Show more", more),
          ),
      ];
    },
  });
}

const DEGRADED =
  "Degraded: this goes by keywords, and at most partly by meaning. The space is still being indexed, " +
  "or its embedder or backend has failed. The list updates itself.";

const asOf = (at) => ` as of position ${number(at)}`;

const byActor = (actor) =>
  h("a.tag", { ...linkTo({ actor: null }), title: "Show every agent's", "data-key": "actor" }, `by ${actor} ×`);

function amount({ asked, memories, hasMore, total }, shown) {
  if (asked.isDeleted && !asked.query) return `${number(total)} deleted or expired`;
  if (asked.isDeleted)
    return `${hasMore ? "The first " : ""}${number(shown.length)} deleted or expired with these words`;
  const worded = memories.filter(hasWords).length,
    others = shown.length - worded;
  if (!shown.length) return "No hits";
  if (!worded) return `No hit has these words. The ${number(others)} nearest in meaning may be unrelated`;
  if (others) return `${plural(worded, "hit")} by words, and ${number(others)} only near in meaning`;
  return `${hasMore ? "The first " : ""}${plural(worded, "hit")}`;
}

function nothing({ asked: { query, actor, kind, isDeleted }, at }) {
  if (query)
    return notice(
      "Nothing matches",
      at == null ? "Try other words, or another kind." : "It may have been written later.",
    );
  if (isDeleted)
    return notice("Nothing to restore", "Deleted and expired memories are listed here. Erased ones are gone.");
  if (at != null) return notice("Nothing was known then", "Drag the timeline to the right.");
  if (actor || kind) return notice("Nothing fits", "Try another agent or kind.");
  return notice("No memories here", "They appear as agents write them.");
}
