// How many memories the space held over time, and what became of each agent's writes.

import { ask } from "./api.js";
import { isShown } from "./bar.js";
import { byId, fill, h, notice, svg } from "./dom.js";
import { axisTime, colourOf, frameworkName, fullTime, memories, number, swatch } from "./format.js";
import { region } from "./region.js";
import { edition, live, onChange, place } from "./state.js";

const COUNTS = {
  retained: "Retained",
  writes: "Writes",
  corrections: "Corrections",
  deletions: "Deleted",
  expiries: "Expired",
  erasures: "Erased",
};
const LINES = 4,
  LISTED = 100;

/** The time that the chart's cursor was put at. With none, it stays at the end. */
let pointed = null;

export function startRetention() {
  let space;
  onChange(() => {
    if (place.space !== space) [space, pointed] = [place.space, null];
  });
  region(byId("retention"), {
    inputs: () => isShown("retention") && { subject: place.space, options: edition(), news: live.beat },
    load: (signal) => ask("retained", { space: place.space, points: 200, including: pointed, signal }),
    isPartial: (found) => found.position < found.head,
    draw(found) {
      if (found.position < found.head)
        return h("div.card", notice(`Reading the log… ${Math.floor((100 * found.position) / found.head)}%`));
      if (!found.head) return h("div.card", notice("Nothing to chart yet", "The chart starts with the first memory."));
      const tiles = Object.entries(COUNTS).map(([name, label]) =>
        h("div.card", h("dt", label), h("dd", number(found.total[name]))),
      );
      return [
        h("dl.tiles", tiles),
        omissions(found).map((sentence) => h("p.soft.omission", sentence)),
        found.times.length ? chart(found) : h("div.card", notice("No memory is left to chart")),
        Object.keys(found.by_agent).length > 0 && table(found.by_agent),
      ];
    },
  });
}

const omissions = ({ total, left_out, times }) =>
  [
    left_out > 0 &&
      `Not counted here: ${memories(left_out)} of the kind state, such as checkpoints. ` +
        `With that kind, the space holds ${memories(total.retained + left_out)}.`,
    !left_out &&
      !times.length &&
      !total.erasures &&
      "Memories of the kind state, such as checkpoints, are not counted.",
    total.erasures > 0 && "An erased memory counts only as erased: it is in no other count, and not in the chart.",
  ].filter(Boolean);

/** The least round step of which `LINES` reach `highest`. */
function gridStep(highest) {
  const least = Math.max(1, highest / LINES),
    unit = 10 ** Math.floor(Math.log10(least));
  return unit * [1, 2, 3, 4, 5, 6, 8, 10].find((factor) => unit * factor >= least);
}

function chart({ times, by_framework }) {
  const series = Object.entries(by_framework),
    last = times.length - 1;
  const stacked = [times.map(() => 0)];
  for (const [, levels] of series) stacked.push(stacked.at(-1).map((below, index) => below + levels[index]));
  const step = gridStep(Math.max(...stacked.at(-1))),
    top = step * LINES;
  const points = (levels) => levels.map((level, index) => `${index},${top - level}`);
  const layers = series.map(([framework], index) =>
    svg(
      "g",
      { style: colourOf(framework) },
      svg("polygon", { points: [...points(stacked[index + 1]), ...points(stacked[index]).reverse()].join(" ") }),
      svg("polyline", { points: points(stacked[index + 1]).join(" ") }),
    ),
  );

  const readout = h("div.legend"),
    cursor = h("div.cursor");
  const slider = h("input", {
    type: "range",
    min: 0,
    max: last,
    value: last,
    "aria-label": "Time in the chart",
    "data-key": "chart",
  });
  const point = (index) => {
    slider.value = index;
    cursor.style.left = `${(100 * index) / last}%`;
    fill(
      readout,
      h("span", fullTime(times[index])),
      series.map(([name, levels]) => swatch(name, [frameworkName(name), h("b", number(levels[index]))])),
    );
    slider.setAttribute("aria-valuetext", `${fullTime(times[index])}: ${stacked.at(-1)[index]} retained`);
  };
  const choose = (index) => {
    pointed = index < last ? times[index] : null;
    point(index);
  };
  slider.oninput = () => choose(slider.valueAsNumber);
  slider.onpointermove = (event) =>
    choose(Math.max(0, Math.min(last, Math.round((last * event.offsetX) / slider.offsetWidth))));
  const distances = times.map((time) => Math.abs(new Date(time) - new Date(pointed)));
  point(pointed ? distances.indexOf(Math.min(...distances)) : last);

  const grid = Array.from({ length: LINES + 1 }, (_, line) =>
    h("div.gridline", { style: { bottom: `${(100 * line) / LINES}%` } }, h("span", number(line * step))),
  );
  const ticks = [10, 30, 50, 70, 90].map((share) =>
    h(
      "span",
      { style: { left: `${share}%` } },
      axisTime(times[Math.round((last * share) / 100)], times[0], times[last]),
    ),
  );
  const drawing = svg(
    "svg",
    {
      viewBox: `0 0 ${last} ${top}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": "Memories retained over time, by framework",
    },
    layers.reverse(),
  );
  return h(
    "div.card.chart",
    h("header", h("h2", "Memories retained"), readout),
    h("div.plot", grid, drawing, slider, cursor),
    h("div.axis", ticks),
  );
}

function table(byAgent) {
  const agents = Object.entries(byAgent).sort((a, b) => b[1].writes - a[1].writes);
  return h(
    "div.card.scrolls",
    h(
      "table",
      agents.length > LISTED && h("caption", `The ${LISTED} busiest of ${number(agents.length)} agents`),
      h(
        "thead",
        h(
          "tr",
          ["Agent", ...Object.values(COUNTS)].map((label) => h("th", { scope: "col" }, label)),
        ),
      ),
      h(
        "tbody",
        agents.slice(0, LISTED).map(([agent, counts]) =>
          h(
            "tr",
            h("th", { scope: "row" }, agent),
            Object.keys(COUNTS).map((name) => h(counts[name] ? "td" : "td.soft", number(counts[name]))),
          ),
        ),
      ),
    ),
  );
}
