// What a model would be sent for a prompt, at the chosen moment: the profile and the block, as the library makes them.

import { ask } from "./api.js";
import { isShown } from "./bar.js";
import { byId, fill, h, notice } from "./dom.js";
import { duration, memories, number } from "./format.js";
import { chosenMoment, memoryRow } from "./passages.js";
import { region } from "./region.js";
import { startShown } from "./shown.js";
import { go, live, onChange, place } from "./state.js";

const TYPING_MS = 300,
  PATIENCE_SECONDS = 2;

const budget = (value) => h("input", { type: "number", min: 0, max: 1_000_000, required: true, value });

export function startPrompt() {
  const input = h("textarea", { rows: 2, placeholder: "What a user might ask, such as: Book me a restaurant" });
  const budgets = { max_tokens: budget(1000), profile_tokens: budget(300) };
  const form = h(
    "form.card",
    { id: "asking" },
    h("label.field", "Prompt", input),
    h("label.field", "Block's tokens", budgets.max_tokens),
    h("label.field", "Profile's tokens", budgets.profile_tokens),
  );
  const waiting = h("p.aside", { role: "status" }),
    sent = h("div", { id: "sent" }),
    shown = h("div", { id: "shown" });
  fill(byId("prompt"), form, waiting, sent, shown);
  let typing, typed, limits;

  const readLimits = () =>
    (limits = Object.fromEntries(Object.entries(budgets).map(([name, field]) => [name, field.valueAsNumber])));
  function submit() {
    clearTimeout(typing);
    if (form.checkValidity()) readLimits();
    go({ prompt: (typed = input.value.trim() || null) }, { replace: true });
  }
  readLimits();
  form.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(submit, TYPING_MS);
  };
  form.onchange = () => form.reportValidity();
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (form.reportValidity()) submit();
  };

  onChange(() => {
    if (place.prompt !== typed) input.value = typed = place.prompt;
    form.hidden = sent.hidden = !!place.shown;
    shown.hidden = !place.shown;
  });

  region(sent, {
    // An erasure clears it, since the next answer may take long.
    inputs: () =>
      isShown("prompt") &&
      !place.shown && {
        subject: [place.space, live.erasure],
        options: [place.prompt, limits, place.at, live.edits],
        news: live.beat,
      },
    async load(signal) {
      const [body, at] = [{ prompt: place.prompt ?? "", ...limits }, chosenMoment()];
      const found = await whileSaying(waiting, ask("prompt", { space: place.space, as_of: at, body, signal }));
      return { ...found, ...body, at };
    },
    draw: ({ block, profile, max_tokens, profile_tokens, at }) => [
      part("Block", "Goes after the history, on each turn", block, max_tokens, at),
      part("Profile", "Goes once, at the start of a conversation", profile, profile_tokens, at),
    ],
  });

  startShown(shown);
}

async function whileSaying(status, answer) {
  let seconds = 0;
  const timer = setInterval(() => {
    if (++seconds < PATIENCE_SECONDS) return;
    fill(
      status,
      "Still working",
      h("span", { "aria-hidden": true }, `, for ${duration(seconds)} now`),
      ". A large space has to be indexed for its first prompt. You can leave this page meanwhile.",
    );
  }, 1000);
  try {
    return await answer;
  } finally {
    clearInterval(timer);
    fill(status);
  }
}

function part(name, use, block, limit, at) {
  const size = block?.text && h("span.tag", `about ${number(block.tokens)} of ${number(limit)} tokens`);
  return h(
    "section.card.part",
    { "aria-label": name },
    h("header", h("div", h("h2", name), h("p.meta", use, at != null && `. As of position ${number(at)}`)), size),
    block?.degraded &&
      h("p.aside", "This may be incomplete: the space is still being indexed, or the embedder or the backend failed."),
    block
      ? content(name, block)
      : notice("Type a prompt", "Nothing that you try here is stored or recorded as a read."),
  );
}

function content(name, { text, memories: shown }) {
  const lack = name === "Block" ? "No memory bears on this prompt" : "No lasting statement or saved fact is known";
  if (!text) return notice("Nothing would be sent", `${lack}, or none fits in the tokens.`);
  return [
    h("pre.json", { tabindex: 0, "data-key": name }, text),
    h("h3", `From ${memories(shown.length)}`),
    h(
      "ul.plain",
      shown.map((memory) => memoryRow(memory, name)),
    ),
  ];
}
