// Every space that the token may read, with its size, its share of the quota and its index.

import { ask } from "./api.js";
import { toast } from "./dialog.js";
import { button, h, notice } from "./dom.js";
import { number, plural } from "./format.js";
import { progressBar } from "./long-work.js";
import { pager, panel } from "./panel.js";
import { noSuchSpace, waitingTag } from "./space-finder.js";
import { inSpace, linkTo } from "./state.js";

const PAGE = 20,
  REFRESH_MS = 3000,
  NEARLY_FULL = 0.9;
const UNITS = ["bytes", "KiB", "MiB", "GiB", "TiB"];

function size(bytes) {
  const power = Math.min(UNITS.length - 1, Math.floor(Math.log2(bytes || 1) / 10));
  return `${number(Math.round((10 * bytes) / 1024 ** power) / 10)} ${UNITS[power]}`;
}

export function spacesTab({ store, signal }) {
  const input = h("input", { type: "search", "aria-label": "Any part of a name", placeholder: "Any part of a name" });
  const table = h("div");
  let offset = 0;
  const turn = (to) => {
    offset = to;
    listing.reload();
  };
  const listing = panel(table, {
    signal,
    every: REFRESH_MS,
    async load(signal) {
      const containing = input.value.trim();
      return {
        containing,
        offset,
        ...(await ask("space-search", { containing, offset, limit: PAGE, usage: true, signal })),
      };
    },
    draw({ containing, offset, spaces, total }) {
      if (!total) return containing ? noSuchSpace() : notice("There is no space yet");
      const columns = ["Space", "Events", "Size", "Search index"].map((name) => h("span", name));
      return [
        h("div.space-row.heads", { "aria-hidden": true }, columns),
        h(
          "ul.plain",
          spaces.map((space) => row(space, store.max_space_bytes)),
        ),
        pager({ offset, size: PAGE, total }, turn),
      ];
    },
  });
  input.oninput = () => turn(0);
  const quota = store.max_space_bytes ? `Each may hold ${size(store.max_space_bytes)}` : "No quota is set";
  return h("div.card.listing", h("header", input, h("span.soft", quota)), table);
}

function row({ name, waiting, usage }, quota) {
  const link = (view) => ({ ...linkTo(inSpace(name, { view, tab: null })), "data-key": `${view} ${name}` });
  return h(
    "li.space-row",
    h("span.named", h("a", link(null), name), waiting > 0 && h("a", link("consent"), waitingTag(waiting))),
    usage
      ? [h("span", plural(usage.events, "event")), fullness(usage.bytes, quota), index(name, usage)]
      : h("span.soft.rest", "This token reads only a part of it"),
  );
}

function fullness(bytes, quota) {
  if (!quota) return h("span", { title: plural(bytes, "byte") }, size(bytes));
  const share = bytes / quota;
  return h(
    `span.gauge.${share >= NEARLY_FULL ? "full" : ""}`,
    { title: `${number(bytes)} of ${plural(quota, "byte")}` },
    h("span", `${size(bytes)}, ${Math.floor(100 * share)}% of the quota`),
    progressBar("Share of the quota", bytes, quota),
  );
}

function index(space, { indexed, events }) {
  if (indexed == null) return h("span.soft", "No index is kept");
  if (indexed === events) return h("span.soft", "Indexed");
  const start = () =>
    ask("reindex", { method: "POST", space, background: true }).then(
      () => toast(`Indexing ${space} in the background.`),
      (error) => toast(error.message),
    );
  return h(
    "span.indexing",
    h(
      "span.gauge",
      { title: `${number(indexed)} of ${plural(events, "event")}. A search indexes the rest first.` },
      h("span", `${Math.floor((100 * indexed) / events)}% indexed`),
      progressBar("Indexed", indexed, events),
    ),
    button("Index now", start, "", `index ${space}`),
  );
}
