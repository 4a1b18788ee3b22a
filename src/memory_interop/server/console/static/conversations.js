// The space's sessions at the chosen moment, beside the one that is open.

import { ask } from "./api.js";
import { isShown } from "./bar.js";
import { button, byId, fill, h, notice } from "./dom.js";
import { number, plural, saidAt, when, writer } from "./format.js";
import { chosenMoment } from "./passages.js";
import { region } from "./region.js";
import { edition, linkTo, live, onChange, place } from "./state.js";
import { startTranscript } from "./transcript.js";

const PAGE = 50;

export function startConversations() {
  const finder = h("input", {
    type: "search",
    "aria-label": "Find a session",
    placeholder: "Find a session by its id",
  });
  const list = h("div", { id: "sessions" }),
    reader = h("div.card", { id: "reader" });
  fill(byId("conversations"), h("div.card", { id: "chooser" }, finder, list), reader);
  let offset = 0,
    space,
    opened;

  onChange(() => {
    if (place.space !== space) [space, offset, finder.value] = [place.space, 0, ""];
    byId("conversations").classList.toggle("open", !!place.session);
    for (const row of list.querySelectorAll("a.passage")) {
      row.setAttribute("aria-current", row.dataset.session === place.session);
      if (!place.session && row.dataset.session === opened) row.focus();
    }
    opened = place.session;
  });

  const turnTo = (first) => {
    offset = first;
    list.scrollTop = 0;
    sessions.update();
  };
  finder.oninput = () => turnTo(0);

  const sessions = region(list, {
    inputs: () =>
      isShown("conversations") && {
        subject: place.space,
        options: [place.at, finder.value, offset, edition()],
        news: live.beat,
      },
    async load(signal) {
      const asked = { as_of: chosenMoment(), containing: finder.value.trim(), offset, limit: PAGE };
      const page = () => ask("conversations", { space: place.space, signal, ...asked });
      let found = await page();
      if (asked.offset && asked.offset >= found.total) {
        asked.offset = 0; // there are fewer at this moment
        found = await page();
      }
      return { ...asked, ...found };
    },
    draw({ sessions: rows, total, offset: first, as_of: at, containing }) {
      if (!total) return nothing(at, containing);
      const range = total > PAGE && `${number(first + 1)} to ${number(first + rows.length)} of `;
      return [
        h("header", range, plural(total, "conversation"), at != null && ` as of position ${number(at)}`),
        h("ul.plain", rows.map(row)),
        h(
          "div.buttons.paging",
          first > 0 && button("Newer", () => turnTo(first - PAGE)),
          first + PAGE < total && button("Older", () => turnTo(first + PAGE)),
        ),
      ];
    },
  });

  startTranscript(reader);
}

function nothing(at, containing) {
  if (containing) return notice("No session has that in its id", "To find what was said, search in Memories.");
  if (at != null) return notice("There was no conversation then", "Drag the timeline to the right.");
  return notice("No conversations here", "They appear as agents save their messages, or when you import some.");
}

const row = ({ id, count, opening, last }) =>
  h(
    "li",
    h(
      "a.passage",
      {
        ...linkTo({ session: id, memory: null }),
        "data-key": `session-${id}`,
        "data-session": id,
        "aria-current": id === place.session,
      },
      h("span.top", h("span.title", id), when(saidAt(last))),
      h("span.text", opening.text),
      h("span.meta", writer(opening), plural(count, "message")),
    ),
  );
