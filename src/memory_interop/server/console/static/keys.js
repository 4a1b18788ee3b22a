// Shortcuts. All that they do can also be reached with Tab and Enter.

import { byId } from "./dom.js";
import { go, place } from "./state.js";
import { step } from "./timeline.js";

const rowInFocus = () => document.activeElement.closest("#list li")?.querySelector("a.memory");

/** From the row in focus. Or else from the open memory, and then it opens the next. */
function moveInList(by) {
  const rows = [...byId("list").querySelectorAll("a.memory")];
  const open = document.activeElement !== byId("query") && rows.find((row) => row.dataset.key === place.memory);
  const from = rowInFocus() || open;
  const next = from ? rows[rows.indexOf(from) + by] : rows[0];
  if (!from || rowInFocus()) return next?.focus();
  next?.click();
  next?.scrollIntoView({ block: "nearest" });
}

function tick() {
  const id = rowInFocus()?.dataset.key;
  if (!id || byId("select").hidden) return;
  if (byId("selection").hidden) byId("select").click();
  rowInFocus().parentElement.querySelector("input").click();
}

const KEYS = new Map(
  Object.entries({
    "/": ["memories", () => byId("query").focus()],
    j: ["memories", () => moveInList(1)],
    k: ["memories", () => moveInList(-1)],
    x: ["memories", tick],
    Escape: ["memories", () => place.memory && go({ memory: null })],
    "[": ["timeline", () => step(-1)],
    "]": ["timeline", () => step(1)],
    n: ["timeline", () => byId("now").click()],
  }),
);

export function startKeys() {
  addEventListener("keydown", (event) => {
    if (document.querySelector("dialog") || event.metaKey || event.ctrlKey !== event.altKey) return;
    const arrow = { ArrowDown: "j", ArrowUp: "k" }[event.key];
    const isInList = arrow && event.target.matches("#query, #list li *");
    const isTyping = event.target.matches("input:not([type=range], [type=checkbox]), select, textarea");
    const [part, action] = (isInList ? KEYS.get(arrow) : !isTyping && KEYS.get(event.key)) || [];
    if (!action || byId(part).hidden) return;
    event.preventDefault();
    action();
  });
}
