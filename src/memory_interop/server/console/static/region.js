// A part of the page that loads what it shows, with its loading and error states.

import { fill, h, problem } from "./dom.js";
import { live, onChange } from "./state.js";

const REST = 3; // times as long as a load took, before new writes cause another

const skeleton = (text) =>
  h("div.skeleton", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"), text && h("p", text));

/**
 * `inputs()` is falsy while the region is not shown, or else has three parts, by what a change of each does:
 * `subject` clears the region, `options` reloads as soon as the running load ends, and `news` reloads at leisure.
 * So dragging and bursts of writes never queue requests. `load(signal)` gives the data, and `draw(data)` the nodes.
 * Data for which `isPartial` holds is drawn, and asked for again. `waiting()` is called when the region is cleared,
 * and may give words to show if the load takes long.
 */
export function region(element, { inputs, load, draw, isPartial = () => false, waiting }) {
  let wanted = {},
    loaded = {},
    running,
    timer,
    drawn,
    latest,
    restUntil = 0;

  function update() {
    const given = live.head != null && inputs();
    const next = Object.fromEntries(Object.entries(given || {}).map(([name, part]) => [name, JSON.stringify(part)]));
    if (next.subject !== wanted.subject) {
      running?.abort();
      running = drawn = latest = undefined;
      loaded = {};
      fill(element, given && skeleton(waiting?.()));
    }
    wanted = next;
    schedule();
  }

  function schedule() {
    clearTimeout(timer);
    const isUrgent = wanted.subject !== loaded.subject || wanted.options !== loaded.options;
    element.setAttribute("aria-busy", isUrgent);
    if (running || !wanted.subject) return;
    if (isUrgent) run();
    else if (latest && isPartial(latest)) run();
    else if (wanted.news !== loaded.news) timer = setTimeout(run, restUntil - performance.now());
  }

  async function run() {
    const own = (running = new AbortController());
    const asked = wanted,
      started = performance.now();
    try {
      const data = await load(own.signal);
      if (own.signal.aborted) return;
      const signature = JSON.stringify([asked.options, data]);
      latest = data;
      if (signature !== drawn) fill(element, draw(data));
      drawn = signature;
    } catch (error) {
      if (own.signal.aborted) return;
      drawn = latest = undefined;
      fill(element, problem(error, retry));
    }
    loaded = asked;
    running = undefined;
    restUntil = performance.now() + REST * (performance.now() - started);
    schedule();
  }

  function retry() {
    loaded = {};
    fill(element, skeleton());
    schedule();
  }

  onChange(update);
  return { redraw: () => latest && fill(element, draw(latest)), update };
}
