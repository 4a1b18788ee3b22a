// A part of the page that loads what it shows and, unlike a region, needs no open space.

import { button, fill, h, problem } from "./dom.js";
import { number } from "./format.js";

/**
 * `load(signal, show)` gives the data, and may `show` a part of it earlier. With `every`, it is loaded again after that
 * many milliseconds, until `signal` ends the panel.
 */
export function panel(element, { load, draw, signal, every }) {
  let running, timer, drawn;

  function stop() {
    running?.abort();
    clearTimeout(timer);
  }

  async function reload({ quietly = false } = {}) {
    stop();
    if (signal.aborted) return;
    const own = (running = new AbortController());
    const show = (data) => {
      if (own.signal.aborted) return;
      const signature = JSON.stringify(data);
      if (signature !== drawn) fill(element, draw(data));
      drawn = signature;
      element.setAttribute("aria-busy", false);
    };
    if (!quietly) element.setAttribute("aria-busy", true);
    try {
      if (!(quietly && document.hidden)) show(await load(own.signal, quietly ? () => {} : show));
    } catch (error) {
      if (own.signal.aborted) return;
      drawn = undefined;
      fill(element, problem(error, reload));
      element.setAttribute("aria-busy", false);
    }
    if (every && !own.signal.aborted) timer = setTimeout(reload, every, { quietly: true });
  }

  signal.addEventListener("abort", stop);
  fill(element, h("div.skeleton", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i")));
  reload();
  return { reload };
}

/** Says which of `total` items are shown, and calls `turn(offset)` for the others. */
export function pager({ offset, size, total }, turn) {
  if (total <= size && !offset) return null;
  const step = (label, to, isPossible) => {
    const element = button(label, () => isPossible && turn(to));
    element.setAttribute("aria-disabled", !isPossible); // a disabled button would lose the focus
    return element;
  };
  return h(
    "footer.pager",
    h(
      "span",
      { role: "status" },
      `${number(offset + 1)} to ${number(Math.min(total, offset + size))} of ${number(total)}`,
    ),
    step("Previous", Math.max(0, offset - size), offset > 0),
    step("Next", offset + size, offset + size < total),
  );
}

/** The start of the page that holds `offset`, or of the last one if the items have become fewer. */
export const within = (offset, size, total) => Math.min(offset, Math.max(0, Math.ceil(total / size) - 1) * size);
