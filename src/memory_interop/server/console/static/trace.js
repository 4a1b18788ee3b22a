// A memory's trace as a graph: its sources above it, and what it went on to affect below.

import { ask } from "./api.js";
import { memorySubject } from "./detail.js";
import { button, byId, fill, h, svg } from "./dom.js";
import { colourOf, excerpt, number, plural, when } from "./format.js";
import { region } from "./region.js";
import { linkTo, live, place } from "./state.js";

const WIDTH = 3,
  DEPTH = 8,
  READS = 20; // at first; "Show more" multiplies them

const refOf = ({ id, version }) => `${id}/${version}`;

export function startTrace() {
  let scale = 1,
    connect;
  const resizing = new ResizeObserver(() => connect());
  const trace = region(byId("trace"), {
    inputs: () => memorySubject() && { subject: memorySubject(), options: live.edits, news: live.head },
    load: (signal) =>
      ask("trace", { space: place.space, signal, body: { id: place.memory } }).catch((error) => {
        if (error.status === 404) return { origin: [] };
        throw error;
      }),
    draw(found) {
      if (!found.origin.length) return h("p.soft", "Nothing is left to trace.");
      const { rows, edges, hidden } = layOut(found, scale);
      const nodes = new Map(),
        lines = svg("svg", { "aria-hidden": true });
      const node = (entry) => nodes.set(refOf(entry.event), drawNode(entry)).get(refOf(entry.event));
      const graph = h(
        "div.graph",
        lines,
        rows.map((row) => h("div.level", row.map(node))),
      );
      connect = () =>
        fill(
          lines,
          edges.map(({ from, to, link }) => arrow(nodes.get(from), nodes.get(to), link)),
        );
      resizing.disconnect();
      resizing.observe(graph);
      const showMore = () => {
        scale *= 3;
        trace.redraw();
      };
      return [
        h("div.scrolls", graph),
        edges.length
          ? h("p.legend", h("span.line", "derived from"), h("span.line.exposed", "written after being shown it"))
          : h("p.soft", "It has no known source, and nothing was written in its wake."),
        hidden > 0 && button(`Show more (${number(hidden)} hidden)`, showMore, "", "more"),
        reads(found.shown_to, scale),
        found.unrecorded.map((sentence) => h("p.soft", sentence)),
      ];
    },
  });
}

/** Rows by distance from the memory. A step is shown only if the one that it is linked to is. */
function layOut({ origin, sources, affected }, scale) {
  const linked = new Set([...sources, ...affected].map((step) => refOf(step.via)));
  const centre = origin.filter((event) => linked.has(refOf(event)));
  const middle = (centre.length ? centre : origin.slice(-1))
    .slice(-WIDTH * scale)
    .map((event) => ({ event, isOrigin: true }));
  const edges = [];
  const spread = (steps, isSource) => {
    const rows = [],
      byVia = Map.groupBy(steps, (step) => refOf(step.via));
    for (let row = middle; rows.length < DEPTH * scale; rows.push(row)) {
      row = row.flatMap(({ event }) => byVia.get(refOf(event)) ?? []).slice(0, WIDTH * scale);
      if (!row.length) break;
      for (const { event, via, link } of row) {
        const [from, to] = (isSource ? [event, via] : [via, event]).map(refOf);
        edges.push({ from, to, link });
      }
    }
    return rows;
  };
  const rows = [...spread(sources, true).reverse(), middle, ...spread(affected, false)];
  return { rows, edges, hidden: sources.length + affected.length - edges.length };
}

function drawNode({ event, link, isOrigin }) {
  const changes = {
    memory: event.id,
    ...(event.space !== place.space && { space: event.space, at: null, from: null, to: null }),
  };
  const text = event.operation === "put" ? excerpt(event.text, 120) : "Deleted";
  return h(
    isOrigin ? "a.node.origin" : "a.node",
    {
      ...linkTo(changes),
      style: colourOf(event.source_framework),
      title: link && `${text} (${link})`,
      "data-key": refOf(event),
    },
    h("span.top", h("b", event.actor), h("span.key", event.key), h("small", `v${event.version}`)),
    h("span.text", text),
  );
}

function arrow(from, to, link) {
  const [x1, x2] = [from, to].map((node) => node.offsetLeft + node.offsetWidth / 2);
  const y1 = from.offsetTop + from.offsetHeight,
    y2 = to.offsetTop - 7,
    middle = (y1 + y2) / 2;
  return [
    svg(`path.edge.${link}`, { d: `M${x1} ${y1}C${x1} ${middle} ${x2} ${middle - 4} ${x2} ${y2}` }),
    svg("path.tip", { d: `M${x2 - 4} ${y2}h8l-4 6z` }),
  ];
}

function reads(exposures, scale) {
  if (!exposures.length) return h("p.soft", "No recorded read has shown it.");
  const agents = new Set(exposures.map((exposure) => exposure.agent_id));
  const latest = exposures.slice(-READS * scale).reverse();
  return h(
    "details",
    { "data-key": "reads" },
    h(
      "summary",
      { "data-key": "reads-summary" },
      `It or its effects were shown to ${excerpt([...agents].join(", "), 100)}`,
    ),
    h(
      "ul.plain.reads",
      latest.map(({ agent_id, verb, query, recorded_at }) =>
        h("li", h("b", agent_id), ` ${verb} `, query && h("q", excerpt(query, 120)), " ", when(recorded_at)),
      ),
    ),
    latest.length < exposures.length && h("p.soft", `And ${plural(exposures.length - latest.length, "earlier read")}.`),
  );
}
