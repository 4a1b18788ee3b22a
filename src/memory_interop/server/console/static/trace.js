// A memory's trace as a graph, in the order of writing: its sources above it, and what it went on to affect below.

import { ask } from "./api.js";
import { memorySubject } from "./detail.js";
import { button, byId, fill, h, svg } from "./dom.js";
import { colourOf, excerpt, number, plural, textOf, titleOf, when } from "./format.js";
import { region } from "./region.js";
import { linkTo, live, place } from "./state.js";

const STEPS = 20,
  VERSIONS = 3,
  READS = 20; // at first; "Show more" multiplies them
const LANE = 11,
  WIDEST_GUTTER = 88,
  TIP = 6; // pixels

const refOf = ({ id, version }) => `${id}/${version}`;

export function startTrace() {
  let scale = 1,
    connect;
  const resizing = new ResizeObserver(() => connect());
  const trace = region(byId("trace"), {
    inputs: () => memorySubject() && { subject: memorySubject(), options: live.edits, news: live.head },
    waiting() {
      scale = 1;
    },
    load: (signal) =>
      ask("trace", { space: place.space, signal, body: { id: place.memory } }).catch((error) => {
        if (error.status === 404) return { origin: [] };
        throw error;
      }),
    draw(found) {
      if (!found.origin.length) return h("p.soft", "Nothing is left to trace.");
      const { entries, edges, hidden } = layOut(found, scale);
      const nodes = entries.map(drawNode),
        lines = svg("svg", { "aria-hidden": true });
      const lanes = assignLanes(edges);
      const lane = Math.min(LANE, WIDEST_GUTTER / lanes),
        gutter = lanes && lanes * lane + 2 * TIP;
      const light = (event) => {
        const at = nodes.indexOf(event.target.closest(".node"));
        edges.forEach(({ from, to }, index) => lines.children[index]?.classList.toggle("lit", [from, to].includes(at)));
      };
      const style = { "padding-left": `${gutter}px` };
      const graph = h("div.graph.stacked", { style, onpointerover: light, onfocusin: light }, lines, nodes);
      connect = () =>
        fill(
          lines,
          edges.map((edge) => arrow(nodes[edge.from], nodes[edge.to], (lanes - edge.lane - 1) * lane + 1, edge.link)),
        );
      resizing.disconnect();
      resizing.observe(graph);
      const showMore = () => {
        scale *= 3;
        trace.redraw();
        byId("trace").querySelector(".origin").scrollIntoView({ block: "center" });
      };
      return [
        edges.length > 0 &&
          h("p.legend", h("span.line", "derived from"), h("span.line.exposed", "written after being shown it")),
        graph,
        !edges.length && h("p.soft", "It has no known source, and nothing was written in its wake."),
        hidden > 0 && button(`Show more (${number(hidden)} hidden)`, showMore, "", "more"),
        reads(found.shown_to, scale),
        found.unrecorded.map((sentence) => h("p.soft", sentence)),
      ];
    },
  });
}

/** The nearest steps, each only if the one that it is linked to is shown. An edge joins two places in `entries`. */
function layOut({ origin, sources, affected }, scale) {
  const linked = new Set([...sources, ...affected].map((step) => refOf(step.via)));
  const centre = origin.filter((event) => linked.has(refOf(event)));
  const middle = (centre.length ? centre : origin.slice(-1))
    .slice(-VERSIONS * scale)
    .map((event) => ({ event, isOrigin: true }));
  const nearest = (steps) => {
    const reached = new Set(middle.map(({ event }) => refOf(event)));
    const fits = (step) => reached.size < middle.length + STEPS * scale && reached.has(refOf(step.via));
    return steps.toSorted((a, b) => a.depth - b.depth).filter((step) => fits(step) && reached.add(refOf(step.event)));
  };
  const [before, after] = [nearest(sources), nearest(affected)];
  const { space } = origin[0];
  const inOrder = ({ event: a }, { event: b }) =>
    a.space === b.space
      ? a.position - b.position
      : (a.space === space) - (b.space === space) || (a.space < b.space ? -1 : 1);
  // A write can be both an effect of one version and a source of the next.
  const unique = new Map([...before, ...after, ...middle].map((entry) => [refOf(entry.event), entry]));
  const entries = [...unique.values()].sort(inOrder);
  const places = new Map(entries.map(({ event }, index) => [refOf(event), index]));
  const edges = new Map();
  const join = (source, effect, link, hub) => {
    const [from, to] = [source, effect].map((ref) => places.get(refOf(ref)));
    if (from != null && !edges.has(`${from} ${to}`))
      edges.set(`${from} ${to}`, { from, to, link, bundle: `${link} ${hub} ${hub === "to" ? to : from}` });
  };
  for (const { event, via, link } of before) join(event, via, link, "to");
  for (const { event, via, link } of after) join(via, event, link, "from");
  // A step names only the link by which it was reached first.
  for (const { event } of entries) for (const source of event.derived_from) join(source, event, "derived", "to");
  const hidden = sources.length + affected.length - before.length - after.length;
  return { entries, edges: [...edges.values()], hidden };
}

/** Edges with one end in common share a lane, and the shortest get the nearest. Returns how many lanes there are. */
function assignLanes(edges) {
  const lanes = [];
  const bundles = [...Map.groupBy(edges, (edge) => edge.bundle).values()].map((own) => {
    const ends = own.flatMap(({ from, to }) => [from, to]);
    return { own, first: Math.min(...ends), last: Math.max(...ends) };
  });
  for (const bundle of bundles.sort((a, b) => a.last - a.first - (b.last - b.first))) {
    const isFree = (lane) => lane.every(({ first, last }) => last <= bundle.first || first >= bundle.last);
    const free = lanes.findIndex(isFree);
    const lane = free < 0 ? lanes.push([]) - 1 : free;
    lanes[lane].push(bundle);
    for (const edge of bundle.own) edge.lane = lane;
  }
  return lanes.length;
}

function drawNode({ event, link, isOrigin }) {
  const changes = {
    memory: event.id,
    ...(event.space !== place.space && { space: event.space, at: null, from: null, to: null }),
  };
  const text = event.operation === "put" ? excerpt(textOf(event), 200) : "Deleted";
  return h(
    isOrigin ? "a.node.origin" : "a.node",
    {
      ...linkTo(changes),
      style: colourOf(event.source_framework),
      title: link && `${text} (${link})`,
      "data-key": refOf(event),
    },
    h("span.top", h("b", event.actor), h("span.key", titleOf(event)), h("small", `v${event.version}`)),
    h("span.text", text),
  );
}

/** It leaves the lower half of one node's left side, runs along `x`, and enters the upper half of the other's. */
function arrow(from, to, x, link) {
  const side = from.offsetLeft,
    y1 = from.offsetTop + 0.7 * from.offsetHeight,
    y2 = to.offsetTop + 0.3 * to.offsetHeight;
  const bend = y2 > y1 ? 5 : -5;
  return svg(
    "g",
    svg(`path.edge.${link}`, {
      d: `M${side} ${y1}H${x + 5}q-5 0-5 ${bend}V${y2 - bend}q0 ${bend} 5 ${bend}H${side - TIP}`,
    }),
    svg("path.tip", { d: `M${side - TIP} ${y2 - 4}v8l${TIP}-4z` }),
  );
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
