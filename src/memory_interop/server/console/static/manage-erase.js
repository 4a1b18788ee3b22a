// Erasing a whole user or space: a preview, then progress, then the receipt. The server finishes it by itself.

import { ask } from "./api.js";
import { toast } from "./dialog.js";
import { button, fill, h, notice, problem } from "./dom.js";
import { noteEdit } from "./following.js";
import { memories, number, plural, when } from "./format.js";
import { progressBar, readNotes, save } from "./long-work.js";
import { panel } from "./panel.js";
import { place } from "./state.js";

const JOB = "memory-interop.erasure",
  LISTED = 10,
  RETRY_MS = 2000;
const EXTENTS = {
  user: "The whole user goes.",
  workspaces: "The space and its workspaces go. Consents and tokens for them stay: those need admin.",
  space: "Only this space goes. Its workspaces, consents and tokens stay.",
};
const status = h("div.work"),
  chooser = h("div.card.padded");

const show = (...nodes) => fill(status, h("div.card.padded", nodes));

const interrupted = JSON.parse(sessionStorage.getItem(JOB));

/** Takes up the erasure that this person had started before the page was loaded again. */
export function resumeErasure(me) {
  if (interrupted && !interrupted.endsOwnToken && interrupted.by === me.id) follow(interrupted);
}

export function eraseTab({ me, signal }) {
  const name = h("input", { required: true, value: place.space, autocomplete: "off", spellcheck: "false" });
  const outcome = h("div.stack");
  let previewing;
  const clear = () => {
    previewing?.abort();
    fill(outcome);
    outcome.removeAttribute("aria-busy");
  };
  signal.addEventListener("abort", clear);
  name.oninput = clear;

  function preview(isAlone) {
    const space = name.value;
    clear();
    previewing = new AbortController();
    panel(outcome, {
      signal: previewing.signal,
      async load(signal) {
        const may = await ask("powers", { space, signal });
        const extent = (!isAlone && ["user", "workspaces"].find((each) => may[each])) || "space";
        return { may, extent, ...(await ask("whole-erasure/preview", { space, extent, signal })) };
      },
      draw: (found) => [
        scope(space, found, preview),
        whatGoes(found, () => {
          clear();
          const ticket = Array.from(crypto.getRandomValues(new Uint8Array(16)), (n) => (256 + n).toString(16)).join("");
          follow({ ticket, space, extent: found.extent, by: me.id, endsOwnToken: found.covers_own_token }, true);
        }),
      ],
    });
  }

  fill(
    chooser,
    h("h2", "Erase a user"),
    h("p.soft", "A user is a space, the workspaces below it, and the consents and tokens for them."),
    h(
      "form.row",
      {
        onsubmit(event) {
          event.preventDefault();
          preview(false);
        },
      },
      h("label.field", "The user's space", name),
      h("button", "Preview"),
    ),
    outcome,
  );
  return [chooser, !status.closest("dialog") && status];
}

function scope(space, { may, extent }, preview) {
  if (!may.workspaces && !may.user)
    return h(
      "p.caution",
      `This token can erase only the space ${space} itself. Its workspaces, consents and tokens stay.`,
    );
  const isAlone = extent === "space";
  return h(
    "p.soft",
    EXTENTS[extent],
    " ",
    button(isAlone ? "Preview it with its workspaces" : "Preview this space alone", () => preview(!isAlone)),
  );
}

function whatGoes({ spaces, consents, tokens, covers_own_token }, start) {
  if (!spaces.some(({ events }) => events) && spaces.length === 1 && !consents && !tokens.length)
    return notice("Nothing is stored under that name", "Check its spelling and its capitals.");
  const { name } = spaces[0];
  const typed = h("input", { autocomplete: "off", spellcheck: "false" });
  const submit = h("button.danger", { disabled: true }, "Erase for good");
  typed.oninput = () => (submit.disabled = typed.value !== name);
  const live = spaces.reduce((sum, space) => sum + space.live, 0);
  const more = (count) => (count > LISTED ? `, and ${number(count - LISTED)} more` : "");
  return h(
    "form.stack",
    {
      onsubmit(event) {
        event.preventDefault();
        start();
      },
    },
    h("h3", `${memories(live)} in ${plural(spaces.length, "space")} would be erased`),
    h(
      "ul",
      spaces.slice(0, LISTED).map((space) => h("li", h("b", space.name), `: ${memories(space.live)}`)),
      spaces.length > LISTED && h("li", plural(spaces.length - LISTED, "more workspace")),
      consents > 0 && h("li", plural(consents, "demand for consent", "demands for consent")),
      tokens.length > 0 &&
        h(
          "li",
          `The grants of ${plural(tokens.length, "token")}: ${tokens.slice(0, LISTED).join(", ")}${more(tokens.length)}`,
        ),
    ),
    h(
      "p",
      "Earlier versions, deleted and expired memories and read records go too, with whatever is written before it ends. ",
      h("b", "It cannot be stopped or undone."),
    ),
    covers_own_token &&
      h("p.caution", "Your own token loses its access too. Keep this tab open until you have saved the receipt."),
    h("div.row", h("label.field", h("span", "Type ", h("b", name), " to confirm"), typed), submit),
  );
}

async function follow(job, isNew = false) {
  const { ticket, space, extent } = job,
    progress = h("div.stack");
  chooser.hidden = true;
  if (job.endsOwnToken) coverPage();
  sessionStorage.setItem(JOB, JSON.stringify(job));
  const onNote = ({ done, total }, text) =>
    fill(
      progress,
      progressBar("Erasure", done, total),
      h("p", text ?? (total ? `About ${number(done)} of ${memories(total)}` : "Finding what goes…")),
    );
  onNote({});
  show(
    h("h2", { tabindex: -1 }, `Erasing ${space}`),
    progress,
    h("p.soft", "The server finishes it even if you leave. The receipt waits in this tab."),
  );
  status.querySelector("h2").focus();
  let last;
  try {
    for (; ; isNew = false) {
      last = await (isNew
        ? readNotes("whole-erasure", { method: "POST", space, extent, key: ticket, onNote })
        : readNotes("../console/erasure", { method: "POST", secret: ticket, onNote }));
      if (last?.receipt || last?.problem) break;
      onNote({}, "The connection to the server was lost. Trying again…");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  } catch (error) {
    last = { problem: error.message };
  }
  const hadFocus = status.contains(document.activeElement);
  if (last.receipt) showReceipt(space, last.receipt);
  else
    show(
      h("h2", { tabindex: -1 }, `There is no receipt for ${space}`),
      problem(new Error(last.problem)),
      h("p", "Some or all of it may be left. Erasing again finishes it."),
      h("div.buttons", button("Back", dismiss)),
    );
  if (hadFocus) status.querySelector("h2").focus();
  noteEdit();
  if (!status.isConnected)
    toast(last.receipt ? `The receipt for ${space} is in Manage.` : `Erasing ${space} did not finish. See Manage.`);
}

function showReceipt(space, receipt) {
  const { count, complete, pending, spaces, consents, tokens, erased_at, erased_by } = receipt;
  const file = () => save([JSON.stringify(receipt, null, 2), "\n"], `${space}-erasure-receipt.json`);
  show(
    h("h2", { tabindex: -1 }, `Erased ${memories(count)} of ${space}${complete ? "" : ", but copies may remain"}`),
    h(
      "p.meta",
      h("span", plural(spaces.length, "space")),
      receipt.user && [h("span", plural(consents, "demand")), h("span", `the grants of ${plural(tokens, "token")}`)],
      h("span", `by ${erased_by}, `, when(erased_at)),
    ),
    !complete &&
      h(
        "ul.caution",
        pending.map((text) => h("li", text)),
      ),
    h(
      "p.soft",
      "Earlier exports and backups are not covered. The names of the spaces stay, with their blanked events.",
    ),
    h("div.buttons", button("Save the receipt", file, "primary"), button("Done", dismiss)),
  );
}

/** With the token gone, the console falls back to its sign-in. The erasure stays in front of that. */
function coverPage() {
  const cover = h("dialog.erasure", { "aria-label": "Erasure", closedby: "none" }, status);
  cover.onclose = () => cover.showModal();
  document.body.append(cover);
  cover.showModal();
}

function dismiss() {
  sessionStorage.removeItem(JOB);
  if (status.closest("dialog")) return location.reload();
  chooser.hidden = false;
  fill(status);
  chooser.querySelector("input")?.focus();
}

if (interrupted?.endsOwnToken) follow(interrupted);
