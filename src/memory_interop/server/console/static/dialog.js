// A question that shows what would happen before anything does, and the note that says what did.

import { historyOf } from "./api.js";
import { button, byId, fill, h, problem } from "./dom.js";
import { live, onChange } from "./state.js";

const TOAST_MS = 12_000;
const CHANGED = "This changed while you were looking, so nothing was done. Check the new preview.",
  UNANSWERED = "No answer came from the server, so this may or may not have been done.";
let toastTimer;

export function toast(text, action, { isLasting = false } = {}) {
  clearTimeout(toastTimer);
  fill(byId("toast"), h("div", h("span", text), action));
  if (!isLasting) toastTimer = setTimeout(clearToast, TOAST_MS);
}

const valueOf = (option) => (typeof option === "function" ? option() : option);
const clearToast = () => fill(byId("toast"));
const progress = (text, done, total) =>
  h("div.progress", { role: "status" }, h("span", text), h("progress", total ? { value: done, max: total } : {}));

/** Back closes it, since what is behind it changes. */
function show(content, whenClosed) {
  const opener = document.activeElement;
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, content);
  const close = () => {
    if (!dialog.isConnected) return;
    removeEventListener("popstate", close);
    dialog.close();
    dialog.remove();
    whenClosed?.();
    if (!opener.isConnected || !opener.offsetParent)
      [byId("detail"), byId("browse")].find((part) => part.offsetParent)?.focus({ preventScroll: true });
  };
  dialog.onclose = close;
  addEventListener("popstate", close);
  document.body.append(dialog);
  dialog.showModal();
  return close;
}

function showReceipt(title, nodes) {
  const footer = h(
    "footer",
    button("Close", () => close()),
  );
  const close = show(h("form", h("h2", { id: "dialog-title" }, title), nodes, footer));
  footer.firstChild.focus();
}

/** Whether an erasure or a redaction past that position took something of the memory. If that is not known, it did. */
async function wasErased(memory, since) {
  const events = await historyOf(memory).catch(() => []);
  const takes = (event) => ["erase", "redact"].includes(event.operation) && event.position > since;
  return !events.length || events.some(takes);
}

/**
 * `preview(work)` runs at first, when `form` changes, after an erasure, and once more before
 * `confirm(previewed, work)`, which is not called if the outcome has changed meanwhile. `confirm` may return nodes to
 * show. `work.report(text, done, total)` shows progress, and `work.signal` ends a preview that is no longer wanted.
 * Once confirmed, the work goes on if the dialog is closed.
 *
 * - `memory`: the one whose text is in the title or the form. The dialog closes if that is erased.
 * - `previewVerb`: the preview is costly, so it waits for a button with this label.
 * - `isRepeatable`: `confirm` does its work once however often it is called, so after a lost answer it is called again.
 *   This and `verb` may be functions, if they depend on the form.
 */
export function openDialog({ title, about, form, preview, draw, isReady = () => true, verb, confirm, ...options }) {
  const { isRisky, isRepeatable, memory, previewVerb, receiptTitle = title } = options;
  const outcome = h("div.outcome", { "aria-live": "polite" }),
    status = h("div"),
    trouble = h("div");
  const submit = h("button"),
    cancel = button("Cancel", () => close());
  const fields = h("fieldset", { oninput: () => (previewVerb ? awaitRequest() : refresh()) }, form);
  let previewed,
    previewing,
    progressNote,
    stage, // "editing", "previewed", "working", "unanswered" or "done"
    isOpen = true,
    erasure = live.erasure;

  function enter(next, canSubmit) {
    stage = next;
    const isAsking = previewVerb && stage === "editing";
    submit.textContent = isAsking ? previewVerb : valueOf(verb);
    submit.className = isRisky && !isAsking ? "danger" : "primary";
    submit.disabled = !canSubmit;
    fields.disabled = stage === "working" || stage === "unanswered";
    cancel.textContent = { working: "Hide", unanswered: "Close" }[stage] ?? "Cancel";
    if (stage === "working") cancel.focus();
  }

  function awaitRequest() {
    previewing?.abort();
    [outcome, status, trouble].forEach((part) => fill(part));
    outcome.setAttribute("aria-busy", false);
    enter("editing", true);
  }

  async function refresh() {
    previewing?.abort();
    const { signal } = (previewing = new AbortController());
    const report = (...parts) => signal.aborted || fill(status, progress(...parts));
    enter("editing", false);
    outcome.setAttribute("aria-busy", true);
    if (!outcome.firstChild) report("Working out what would change…");
    try {
      const found = await preview({ signal, report });
      if (signal.aborted) return;
      previewed = found;
      fill(outcome, draw(found));
      enter("previewed", isReady(found));
      fill(trouble);
    } catch (error) {
      if (signal.aborted) return;
      fill(outcome);
      fill(trouble, problem(error, error.isUnanswered && refresh));
      enter("editing", !!previewVerb);
    }
    fill(status);
    outcome.setAttribute("aria-busy", false);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (stage === "editing") return refresh();
    const isRepeat = stage === "unanswered";
    const report = (text, ...amounts) => (isOpen ? fill(status, progress(text, ...amounts)) : reportOutside(text));
    let isSent = isRepeat;
    enter("working", false);
    fill(trouble);
    report("Working…");
    const guard = new AbortController();
    addEventListener("beforeunload", (event) => event.preventDefault(), { signal: guard.signal });
    try {
      if (!isRepeat && JSON.stringify(await preview({ report })) !== JSON.stringify(previewed))
        throw new Error(CHANGED);
      isSent = true;
      const receipt = await confirm(previewed, { report });
      progressNote?.remove();
      stage = "done";
      close();
      if (receipt) showReceipt(receiptTitle, receipt);
    } catch (error) {
      await fail(error, isSent && error.isUnanswered);
    } finally {
      guard.abort();
    }
  }

  async function fail(error, isUnanswered) {
    const message = isUnanswered ? UNANSWERED : error.message;
    fill(status);
    if (!isOpen) return toast(`${valueOf(verb)}: ${message}`, button("Close", clearToast), { isLasting: true });
    if (isUnanswered && valueOf(isRepeatable)) {
      enter("unanswered", true);
      submit.focus();
      fill(trouble, problem({ message: `${message} Press ${valueOf(verb)} again: it is never done twice.` }));
    } else {
      await refresh();
      fill(trouble, problem({ message: isUnanswered ? `${message} Check what is left to do.` : message }));
    }
    followErasures();
  }

  async function followErasures() {
    if (stage === "working" || live.erasure <= erasure) return;
    const since = erasure;
    erasure = live.erasure;
    fill(outcome);
    if (memory && (await wasErased(memory, since))) {
      if (!isOpen) return;
      close();
      toast("The dialog was closed, because its memory was erased or redacted meanwhile.");
    } else if (isOpen && ["editing", "previewed"].includes(stage)) (previewVerb ? awaitRequest : refresh)();
  }

  function reportOutside(text) {
    toast(text, null, { isLasting: true });
    progressNote = byId("toast").firstChild;
  }

  const stopFollowing = onChange(followErasures);
  const heading = [h("h2", { id: "dialog-title" }, title), about && h("p.soft", about)];
  const content = h("form", { onsubmit }, heading, fields, outcome, status, trouble, h("footer", cancel, submit));
  const close = show(content, () => {
    isOpen = false;
    previewing?.abort();
    stopFollowing();
    if (stage === "working") reportOutside(status.textContent);
  });
  (previewVerb ? awaitRequest : refresh)();
}
