// Finding a space by any part of its name.

import { ask } from "./api.js";
import { button, byId, h, notice } from "./dom.js";
import { number, plural } from "./format.js";
import { panel } from "./panel.js";
import { go, inSpace } from "./state.js";

const LISTED = 50;

export const waitingTag = (count) => count > 0 && h("span.tag.pending", `${plural(count, "demand")} waiting`);
export const noSuchSpace = () => notice("No space has that in its name", "Only those that you may read are searched.");

export function findSpace() {
  const open = new AbortController(),
    results = h("div.found");
  const input = h("input", { type: "search", autofocus: true, autocomplete: "off", spellcheck: "false" });
  let isSubmitted = false;

  function choose(name) {
    dialog.close();
    go(inSpace(name));
  }

  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") dialog.close(); // a search box would only clear itself
    if (!step) return;
    event.preventDefault();
    const stops = [input, ...results.querySelectorAll("button")];
    stops[stops.indexOf(document.activeElement) + step]?.focus();
  }

  // Enter may come before the answer to what was typed, so it asks again and opens the first of that answer.
  function search(submitted) {
    isSubmitted = submitted;
    found.reload();
  }

  const dialog = h(
    "dialog.finder",
    { "aria-label": "Find a space", onkeydown },
    h(
      "form",
      {
        onsubmit(event) {
          event.preventDefault();
          search(true);
        },
      },
      h("h2", "Find a space"),
      h("label.field", "Any part of its name", input),
      results,
      h(
        "footer",
        button("Cancel", () => dialog.close()),
      ),
    ),
  );
  const found = panel(results, {
    signal: open.signal,
    async load(signal) {
      const page = await ask("space-search", { containing: input.value.trim(), limit: LISTED, signal });
      if (isSubmitted && page.total && !signal.aborted) choose(page.spaces[0].name);
      return page;
    },
    draw: ({ spaces, total }) =>
      total
        ? [
            h(
              "p.soft",
              { role: "status" },
              total > LISTED
                ? `The first ${LISTED} of ${number(total)}. Type more to narrow them.`
                : plural(total, "space"),
            ),
            h(
              "ul.plain",
              spaces.map(({ name, waiting }) =>
                h(
                  "li",
                  button([h("span", name), waitingTag(waiting)], () => choose(name), "quiet", name),
                ),
              ),
            ),
          ]
        : noSuchSpace(),
  });
  input.oninput = () => search(false);
  addEventListener("popstate", () => dialog.close(), { signal: open.signal });
  dialog.onclose = () => {
    open.abort();
    dialog.remove();
    byId("find-space")?.focus();
  };
  document.body.append(dialog);
  dialog.showModal();
}
