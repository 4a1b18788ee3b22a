// Ticking many memories in the list, or all that match, to delete or erase them.

import { button, byId, fill, h } from "./dom.js";
import { excerpt, number, textOf } from "./format.js";
import { LONGEST, allMatching, hasWords, moment, question } from "./listing.js";
import { openRemoval } from "./removal.js";
import { may, onChange } from "./state.js";

const CUT = `These are from the search's best ${number(LONGEST)} hits. Search again afterwards for any others.`;

/** Returns a function that makes a row's checkbox. `redraw` draws the list again. */
export function startSelecting(redraw) {
  const ticked = new Set(),
    toggle = byId("select");
  let isOn = false,
    isAll = false,
    last,
    subject;
  const boxes = () => [...byId("list").querySelectorAll("input.tick")];

  function reset(on, all = false) {
    [isOn, isAll, last] = [on, all, undefined];
    ticked.clear();
    toggle.setAttribute("aria-pressed", on);
    drawBar();
    redraw();
  }

  function remove(way) {
    const [asked, at, ids, all] = [question(), moment(), [...ticked], isAll];
    let matching;
    const find = async (work) => (all ? (matching = await allMatching(asked, at, work)).ids : ids);
    openRemoval({ find, way, note: () => matching?.isCut && CUT, whenDone: () => reset(false) });
  }

  function drawBar() {
    const { query, isDeleted } = question();
    const everything = query && !isDeleted ? "All hits by words" : "All that match";
    const action = (label, way) =>
      Object.assign(
        button(label, () => remove(way), way === "erase" ? "risky" : ""),
        { disabled: !isAll && !ticked.size },
      );
    byId("selection").hidden = !isOn;
    fill(
      byId("selection"),
      isOn && [
        h("b", { role: "status" }, isAll ? everything : `${number(ticked.size)} selected`),
        button(isAll ? "None" : everything, () => reset(true, !isAll), "quiet", "all"),
        h(
          "div.buttons",
          may("write") && !isDeleted && action("Delete", "delete"),
          may("erase") && action("Erase", "erase"),
        ),
      ],
    );
  }

  /** With Shift, the rows since the last click follow. To untick one of all that match leaves those on the page. */
  function onclick({ target, shiftKey }) {
    const all = boxes();
    const ends = [target.value, shiftKey ? last : target.value].map((id) => all.findIndex((box) => box.value === id));
    if (ends[1] >= 0)
      all.slice(Math.min(...ends), Math.max(...ends) + 1).forEach((box) => (box.checked = target.checked));
    for (const box of all) box.checked ? ticked.add(box.value) : ticked.delete(box.value);
    [isAll, last] = [false, target.value];
    drawBar();
  }

  toggle.onclick = () => reset(!isOn);
  onChange(() => {
    toggle.hidden = !(may("erase") || (may("write") && !question().isDeleted));
    const next = JSON.stringify([question(), moment() ?? "now"]);
    if (next === subject) return;
    subject = next;
    if (isOn) reset(!toggle.hidden); // so that nothing is selected unseen
  });

  return (memory) =>
    isOn &&
    h(
      "label.ticking",
      h("input.tick", {
        type: "checkbox",
        value: memory.id,
        checked: isAll ? !memory.explanation || hasWords(memory) : ticked.has(memory.id),
        "aria-label": `Select: ${excerpt(textOf(memory), 60)}`,
        "data-key": `tick-${memory.id}`,
        onclick,
      }),
    );
}
