// The Manage view. It offers the tabs that the token has a use for, and needs no open space.

import { ask } from "./api.js";
import { isShown } from "./bar.js";
import { demandCard } from "./consent.js";
import { byId, fill, h, notice } from "./dom.js";
import { eraseTab, resumeErasure } from "./manage-erase.js";
import { exportTab } from "./manage-export.js";
import { spacesTab } from "./manage-spaces.js";
import { tokensTab } from "./manage-tokens.js";
import { pager, panel, within } from "./panel.js";
import { linkTo, onChange, place } from "./state.js";
import { aboutStore, mayAnywhere, storeName } from "./store.js";

const PAGE = 20,
  REFRESH_MS = 3000;
const TABS = [
  { tab: "spaces", label: "Spaces", right: "read", draw: spacesTab },
  { tab: "demands", label: "Demands", right: "admin", draw: demandsTab },
  { tab: "tokens", label: "Tokens", right: "admin", draw: tokensTab },
  { tab: "export", label: "Export", right: "read", draw: exportTab, isOfSpace: true },
  { tab: "erase", label: "Erase", right: "erase", draw: eraseTab, isOfSpace: true },
];

export function startManaging(me) {
  const offered = TABS.filter(({ right }) => mayAnywhere(me, right));
  const links = offered.map(({ tab, label }) => h("a", linkTo({ tab }), label));
  const storeLine = h("p.soft"),
    body = h("div.stack");
  let shown, showing;
  fill(byId("manage"), h("header", h("nav", { "aria-label": "Manage" }, links), storeLine), body);

  onChange(() => {
    const chosen = offered.find(({ tab }) => tab === place.tab) ?? offered[0];
    const wanted = isShown("manage") && JSON.stringify([chosen?.tab, chosen?.isOfSpace && place.space]);
    if (wanted === shown) return;
    shown = wanted;
    showing?.abort();
    fill(body);
    if (!wanted) return;
    links.forEach((link, index) => link.setAttribute("aria-current", offered[index] === chosen && "page"));
    const { signal } = (showing = new AbortController());
    panel(body, {
      signal,
      load: aboutStore,
      draw(store) {
        fill(storeLine, "Store: ", h("code", storeName(store)));
        if (chosen) return chosen.draw({ me, store, signal });
        return h("div.card", notice("This token may only write", "There is nothing here for it to manage."));
      },
    });
  });
  resumeErasure(me);
}

function demandsTab({ signal }) {
  const list = h("div.stack");
  let offset = 0;
  const turn = (to) => {
    offset = to;
    listing.reload();
  };
  const listing = panel(list, {
    signal,
    every: REFRESH_MS,
    async load(signal) {
      const page = () => ask("waiting-demands", { offset, limit: PAGE, signal });
      const found = await page();
      if (found.demands.length || !offset) return { offset, ...found };
      offset = within(offset, PAGE, found.total); // this page's last one has been decided
      return { offset, ...(await page()) };
    },
    draw: ({ offset, demands, total }) =>
      total
        ? [
            h(
              "ul.plain.demands",
              demands.map((demand) => demandCard(demand, { namesSpace: true, onDecision: listing.reload })),
            ),
            pager({ offset, size: PAGE, total }, turn),
          ]
        : h("div.card", notice("No demand is waiting", "Those on any space of yours appear here.")),
  });
  return list;
}
