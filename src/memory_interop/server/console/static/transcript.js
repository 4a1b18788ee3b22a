// One session's messages at the chosen moment, a page at a time. `place.memory` is shown among its neighbours.

import { ask } from "./api.js";
import { isShown } from "./bar.js";
import { button, fill, h, notice } from "./dom.js";
import { excerpt, number, plural } from "./format.js";
import { chosenMoment, link, message, placeOfMemory } from "./passages.js";
import { region } from "./region.js";
import { openRemoval } from "./removal.js";
import { edition, go, live, may, onChange, place } from "./state.js";

const PAGE = 100,
  END = Number.MAX_SAFE_INTEGER,
  NEAR_THE_END = 40; // pixels

export function startTranscript(reader) {
  const title = h("h2"),
    extent = h("p.meta", { role: "status" }),
    paging = h("div.buttons.paging");
  const remove = button("Remove…", () => openRemoval({ session: place.session }), "risky");
  const close = h("button.quiet", { onclick: () => go({ session: null, memory: null }), "aria-label": "Close" }, "✕");
  const body = h("div", { id: "transcript", tabindex: 0, role: "group", "aria-label": "Messages" });
  fill(reader, h("header", h("div", title, extent), remove, close), body, paging);

  // The page begins at the index `start`, or else is `around` a message. `reveal` is the index or the id to go to.
  let opened, chosen, start, around, reveal, lastTotal;
  let visits = 0;
  const isOpen = () => isShown("conversations") && place.session;
  const messages = () => [...body.querySelectorAll(".message")];
  const mark = () => messages().forEach((each) => each.setAttribute("aria-current", each.dataset.key === place.memory));

  onChange(() => {
    const subject = isOpen() && JSON.stringify([place.space, place.session]);
    if (subject !== opened || (place.memory && place.memory !== chosen)) {
      [start, around, reveal, lastTotal] = [null, place.memory, place.memory ?? 0, undefined];
      [extent, paging].forEach((part) => fill(part));
      remove.hidden = true;
      visits++;
    }
    [opened, chosen] = [subject, place.memory];
    title.textContent = excerpt(place.session ?? "", 120);
    mark();
  });

  // So that Back returns to the message whose link was followed.
  const noteOrigin = ({ target }) =>
    target.matches("a") && go({ memory: (chosen = target.closest(".message").dataset.key) }, { replace: true });
  body.addEventListener("click", noteOrigin, { capture: true });

  function turnTo(first, index) {
    [start, reveal] = [Math.max(0, first), index];
    transcript.update();
  }

  function show(wanted, first) {
    const all = messages();
    const isId = typeof wanted === "string";
    const found = isId ? all.find((each) => each.dataset.key === wanted) : (all[wanted - first] ?? all.at(-1));
    if (!document.activeElement.matches("#timeline *")) (found ?? body).focus({ preventScroll: true });
    if (wanted === 0) body.scrollTop = 0;
    else found?.scrollIntoView({ block: "center" });
  }

  const transcript = region(body, {
    inputs: () =>
      isOpen() && {
        subject: visits,
        options: [place.at, start, edition()],
        news: live.beat,
      },
    async load(signal) {
      const { space, session } = place;
      const asked = { as_of: chosenMoment(), start, around, reveal };
      const page = { as_of: asked.as_of, start, around, limit: PAGE };
      const found = await ask("conversation", { space, session, signal, ...page });
      const isMissing = start == null && around && !found.messages.some((each) => each.id === around);
      const history = isMissing && (await ask("history", { space, signal, body: { id: around, limit: 1 } }));
      return { ...found, asked, absence: history && absenceOf(history.events[0], session, asked.as_of) };
    },
    draw({ messages: page, start: first, total, asked, absence }) {
      const end = first + page.length,
        wasAtTheEnd = body.scrollHeight - body.scrollTop - body.clientHeight < NEAR_THE_END;
      fill(
        extent,
        total > PAGE && `${number(first + 1)} to ${number(end)} of `,
        plural(total, "message"),
        asked.as_of != null && ` as of position ${number(asked.as_of)}`,
      );
      fill(
        paging,
        first > 0 && [button("First", () => turnTo(0, 0)), button("Earlier", () => turnTo(first - PAGE, first - 1))],
        first + PAGE < total && [button("Later", () => turnTo(end, end)), button("Latest", () => turnTo(END, END))],
      );
      remove.hidden = !(total && (may("write") || may("erase")));
      const hasGrown = total > lastTotal && end === total;
      lastTotal = total;
      queueMicrotask(() => {
        mark();
        if (reveal != null && reveal === asked.reveal && page.length) {
          show(reveal, first);
          reveal = null;
        } else if (hasGrown && wasAtTheEnd) body.scrollTop = body.scrollHeight;
      });
      return [absence && h("p.aside", absence), total ? page.map(withLinks) : nothing(asked.as_of)];
    },
  });
}

/** Why a message is not on its page. The address may also hold a memory that never belonged here. */
function absenceOf(first, session, at) {
  if (first?.erased) return "The chosen message was erased.";
  if (first?.kind !== "episodic" || first.context.session_id !== session) return null;
  if (first.position > (at ?? Infinity)) return "The chosen message had not been written yet.";
  return `The chosen message ${at == null ? "is" : "was"} deleted or expired.`;
}

const nothing = (at) =>
  at == null
    ? notice("This session has no messages", "They may have been deleted or erased, or have expired.")
    : notice("This session had no messages then", "Drag the timeline to the right.");

const withLinks = (memory) =>
  message(
    memory,
    link(memory.is_cut ? "Read all of it" : "Open", placeOfMemory(memory), `open-${memory.id}`),
    memory.side === "agent" &&
      link("What it had been shown", { view: "prompt", shown: memory.id }, `shown-${memory.id}`),
  );
