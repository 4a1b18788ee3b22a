// Exporting a space or a user to a file. It goes on while other views are shown.

import { ask } from "./api.js";
import { toast } from "./dialog.js";
import { button, fill, h, notice, problem } from "./dom.js";
import { number, plural } from "./format.js";
import { progressBar, readNotes, save } from "./long-work.js";
import { panel } from "./panel.js";
import { place } from "./state.js";

const status = h("div.work");
let running;

addEventListener("beforeunload", (event) => running && event.preventDefault());

export function exportTab({ signal }) {
  const { space } = place,
    offer = h("div");
  if (!space) return h("div.card", notice("There is no space to export"));
  panel(offer, {
    signal,
    load: (signal) => ask("powers", { space, signal }),
    draw: (may) =>
      may.export ? form(space, may.user) : h("p", "An export needs the read right on all of this space."),
  });
  return [h("div.card.padded", h("h2", `Export ${space}`), offer), status];
}

function form(space, mayExportUser) {
  const wholeUser = h("input", { type: "checkbox" });
  return h(
    "div.stack",
    h(
      "p.soft",
      "The file has the whole log as JSON Lines: every version, deleted memories, and what agents were shown. ",
      h("code", "memory-interop import"),
      " reads it back.",
    ),
    mayExportUser
      ? h("label.choice", wholeUser, `Add the workspaces below ${space}, and its consents and tokens' grants`)
      : h("p.soft", "Workspaces below it are spaces of their own, and are not in the file."),
    h(
      "div.buttons",
      button("Export", () => run(space, wholeUser.checked), "primary"),
    ),
  );
}

async function run(space, user) {
  if (running) return toast("Another export is running. Wait for it, or cancel it.");
  const { signal } = (running = new AbortController()),
    parts = [];
  const show = (...nodes) => fill(status, h("div.card.padded", nodes));
  const progress = h("div.stack");
  const onNote = ({ done = 0, total }) =>
    fill(
      progress,
      progressBar("Export", done, total),
      total > 0 && h("p", `${number(done)} of ${plural(total, "event")}`),
    );
  onNote({});
  show(
    h("h3", `Exporting ${space}`),
    progress,
    h("p.soft", "It goes on while you use other views. Keep this tab open."),
    h(
      "div.buttons",
      button("Cancel", () => running?.abort()),
    ),
  );
  try {
    // As blobs, which a browser can keep on disk.
    const last = await readNotes("download", { space, user, signal, onNote, onData: (b) => parts.push(new Blob([b])) });
    if (signal.aborted) return show(h("p", { role: "status" }, "The export was cancelled, and no file was made."));
    if (!last?.complete) throw new Error(last?.problem ?? "The connection to the server was lost.");
    save(parts, `${space}.jsonl`);
    show(
      h("p", { role: "status" }, `Exported ${plural(last.total, "event")} of ${space}. See your browser's downloads.`),
    );
    if (!status.isConnected) toast(`The export of ${space} is ready. See your browser's downloads.`);
  } catch (error) {
    show(problem(new Error(`No file was made. ${error.message}`), () => run(space, user)));
    if (!status.isConnected) toast(`The export of ${space} failed. See Manage.`);
  } finally {
    running = undefined;
  }
}
