// Choosing a space, and what is shown while there is none.

import { ask } from "./api.js";
import { byId, fill, h, notice, problem } from "./dom.js";
import { findSpace } from "./space-finder.js";
import { defaultToSpace, go, inSpace, live, onChange, place } from "./state.js";
import { aboutStore, command, exampleOf, grantsWith, mayAnywhere, storeName } from "./store.js";

const LISTED = 12, // with more, a search takes the menu's place
  POLL_MS = 2000;

export function startSpaces(me) {
  const select = byId("space");
  const finder = h("button", { id: "find-space", type: "button", "aria-haspopup": "dialog" });
  let spaces, store, hasMore, failure, drawn;

  async function list() {
    try {
      const [page, about] = await Promise.all([ask("space-search", { limit: LISTED }), aboutStore()]);
      [spaces, hasMore, store, failure] = [page.spaces.map(({ name }) => name), page.total > LISTED, about, null];
      defaultToSpace(spaces[0]);
    } catch (error) {
      failure = error;
    }
    draw();
    if (failure || (!place.space && mayAnywhere(me, "read"))) setTimeout(list, POLL_MS);
  }

  function draw() {
    const isOpen = live.head != null;
    byId("no-space").hidden = isOpen;
    const names = [...new Set([...(spaces ?? []), ...(isOpen ? [place.space] : [])])];
    const error = place.space ? live.failure : failure;
    const signature = JSON.stringify([names, hasMore, place.space, isOpen, error?.message, !spaces]);
    if (signature === drawn) return;
    drawn = signature;

    const hadFocus = document.activeElement === select;
    fill(
      select,
      names.map((name) => h("option", { value: name }, name)),
    );
    select.value = place.space;
    select.hidden = !names.length || hasMore;
    if (!hasMore) finder.remove();
    else if (!finder.isConnected) select.after(finder);
    finder.textContent = place.space ?? "Find a space";
    finder.setAttribute("aria-label", place.space ? `${place.space}. Find another space` : "Find a space");
    select.title = finder.title = store ? `In ${storeName(store)}` : "";
    if (hadFocus && hasMore) finder.focus();

    fill(byId("no-space"), !isOpen && instead(error));
  }

  function instead(error) {
    if (!mayAnywhere(me, "read")) return cannotRead(me);
    if (error) return problem(error, () => location.reload());
    return place.space || !spaces ? notice("Loading…") : empty(me, store);
  }

  select.onfocus = () => place.space && !failure && list();
  select.onchange = () => go(inSpace(select.value));
  finder.onclick = findSpace;
  onChange(draw);
  list();
}

function cannotRead(me) {
  const allowed = me.grants.map(({ space, rights }) => `${rights.join(" and ")} in ${space}`).join("; ");
  return notice(
    "This token may not read",
    allowed && `It may only ${allowed}.`,
    "To see memories, sign out and use a token that has the read right.",
  );
}

function empty(me, store) {
  const readable = grantsWith(me, "read").map(({ space }) => space);
  const isWhole = ({ agent_ids, kinds, session_ids }) => !(agent_ids || kinds || session_ids);
  const writable = grantsWith(me, "write").find((grant) => isWhole(grant) && readable.includes(grant.space));
  const where = writable && writable.space !== "*" ? [`--space=${exampleOf(writable.space)}`] : [];
  return h(
    "div.notice.empty",
    h("strong", `No space ${readable.includes("*") ? "" : "that you may read "}has any memory yet`),
    h("p", "The store is ", h("code", storeName(store)), "."),
    writable && (store.is_served || store.location !== ":memory:")
      ? [h("p", "Write one, and it appears here:"), command(store, "remember", "Hello", ...where)]
      : h("p", "They appear here as agents write them."),
  );
}
