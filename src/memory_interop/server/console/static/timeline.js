// A lane for each agent, along the log's positions. Dragging it sets the moment that everything else shows.

import { ask } from "./api.js";
import { isShown } from "./bar.js";
import { byId, fill, h } from "./dom.js";
import { actorName, axisTime, colourOf, frameworkName, fullTime, number, plural, swatch } from "./format.js";
import { region } from "./region.js";
import { edition, go, linkTo, live, onChange, place } from "./state.js";

const ZOOM = 4,
  NARROWEST = 10,
  TICKS = 6;
const REMOVALS = ["delete", "expire", "erase"];

const backToFront = (a, b) => REMOVALS.includes(a.operation) - REMOVALS.includes(b.operation) || b.count - a.count;
const position = () => Math.min(place.at ?? live.head, live.head);
const chosenActor = () => isShown("memories") && place.actor; // it narrows only that view

function range() {
  const to = Math.min(place.to || live.head, live.head);
  return [place.from < to ? (place.from ?? 0) : 0, to];
}

/** The range of that width around a position, as it is kept in `place`. */
function around(centre, width) {
  if (width >= live.head) return { from: null, to: null };
  const from = Math.max(0, Math.min(Math.round(centre - width / 2), live.head - width));
  return { from: from || null, to: from + width < live.head ? from + width : null };
}

function moveTo(at) {
  const [from, to] = range();
  go({ at: at < live.head ? at : null, ...((at < from || at > to) && around(at, to - from)) }, { replace: true });
}

export const step = (by) => live.head && moveTo(Math.max(0, Math.min(position() + by, live.head)));

function zoom(factor) {
  const [from, to] = range();
  go(around(position(), Math.max(NARROWEST, Math.round((to - from) * factor))));
}

export function startTimeline() {
  const scrubber = byId("scrubber");
  const isOpen = () => !byId("timeline").hidden && live.head > 0;
  scrubber.oninput = () => moveTo(scrubber.valueAsNumber);
  byId("earlier").onclick = () => step(-1);
  byId("later").onclick = () => step(1);
  byId("zoom-in").onclick = () => zoom(1 / ZOOM);
  byId("zoom-out").onclick = () => zoom(ZOOM);
  byId("now").onclick = () => go({ at: null, ...around(live.head, range()[1] - range()[0]) });

  onChange(() => {
    if (!isOpen()) return;
    const [from, to] = range();
    Object.assign(scrubber, { min: from, max: to, value: position() });
    scrubber.setAttribute("aria-valuetext", `Position ${position()} of ${live.head}`);
    byId("track").style.setProperty("--at", `${(100 * (scrubber.valueAsNumber - from)) / (to - from)}%`);
    byId("now").classList.toggle("primary", place.at != null);
    byId("zoom-in").disabled = to - from <= NARROWEST;
    byId("zoom-out").disabled = to - from >= live.head;
  });

  region(byId("moment"), {
    inputs: () => isOpen() && { subject: place.space, options: place.at, news: live.head },
    load: async (signal) => ({
      head: live.head,
      past: place.at != null && (await ask("moment", { space: place.space, as_of: position(), signal })),
    }),
    draw: ({ head, past }) =>
      past
        ? [
            past.position ? fullTime(past.time) : "At the start",
            h("small", `position ${number(past.position)} of ${number(head)}`),
          ]
        : ["Now", h("small", plural(head, "event"))],
  });

  region(byId("lanes"), {
    inputs: () =>
      isOpen() && { subject: place.space, options: [place.from, place.to, chosenActor(), edition()], news: live.beat },
    load(signal) {
      const buckets = Math.max(20, Math.min(200, Math.round(innerWidth / 8)));
      return ask("activity", { space: place.space, after: range()[0], upto: place.to, buckets, signal });
    },
    isPartial: (activity) => activity.position < activity.head,
    draw: drawLanes,
  });
}

function drawLanes({ lanes, buckets, after, position: reached, head }) {
  const cells = lanes.flatMap((lane) => lane.cells);
  const frameworks = new Set(cells.filter((cell) => cell.operation === "put").map((cell) => cell.framework));
  fill(
    byId("legend"),
    reached < head && h("span", `Reading the log… ${Math.floor((100 * reached) / head)}%`),
    [...frameworks].map((framework) => swatch(framework)),
    cells.some((cell) => REMOVALS.includes(cell.operation)) && h("span.swatch.removal", "removed"),
  );
  const tallest = cells.reduce((most, cell) => Math.max(most, cell.count), 1);
  const across = (upto) => (100 * (upto - after)) / (buckets.at(-1).upto - after);
  const mark = (cell) => {
    const left = across(buckets[cell.bucket - 1]?.upto ?? after),
      right = across(buckets[cell.bucket].upto);
    const style = { left: `${left}%`, width: `${right - left}%`, "--size": Math.sqrt(cell.count / tallest) };
    return h(REMOVALS.includes(cell.operation) ? "i.removal" : "i", {
      style: { ...style, ...colourOf(cell.framework) },
    });
  };
  const rows = lanes.map((lane) =>
    h("div.lane", laneName(lane), h("div.marks", lane.cells.toSorted(backToFront).map(mark))),
  );
  return [rows, axis(buckets, across)];
}

function laneName({ actor, cells }) {
  const count = cells.reduce((sum, cell) => sum + cell.count, 0);
  const parts = [actor == null ? h("span", "all others") : actorName(actor), h("small", number(count))];
  if (actor == null) return h("span.name", parts);
  const isChosen = actor === chosenActor();
  const frameworks = [...new Set(cells.map((cell) => frameworkName(cell.framework)))].join(", ");
  const title = `${actor} (${frameworks}): ${isChosen ? "show every agent's" : "show only its"} memories`;
  return h(
    "a.name",
    { ...linkTo({ view: null, actor: isChosen ? null : actor }), title, "aria-current": isChosen, "data-key": actor },
    parts,
  );
}

function axis(buckets, across) {
  const timed = buckets.filter((bucket) => bucket.time);
  const every = Math.ceil(buckets.length / TICKS);
  const ticks = buckets.filter(
    (bucket, index) => bucket.time && index % every === Math.floor(every / 2) && across(bucket.upto) < 96,
  );
  const labels = ticks.map(({ time }) => axisTime(time, timed[0].time, timed.at(-1).time));
  // Many events may share a moment, as an import's do.
  const label = ({ upto }, index) =>
    labels[index] !== labels[index - 1] && h("span", { style: { left: `${across(upto)}%` } }, labels[index]);
  return h("div.axis", ticks.map(label));
}
