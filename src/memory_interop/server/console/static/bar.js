// The top bar: which view is shown, and whether the log is being followed.

import { byId, h } from "./dom.js";
import { linkTo, live, may, onChange, place } from "./state.js";

const VIEWS = {
  memories: "Memories",
  conversations: "Conversations",
  prompt: "Prompt",
  retention: "Retention",
  consent: "Consent",
  manage: "Manage",
};

export const isShown = (view) => view === (Object.hasOwn(VIEWS, place.view) ? place.view : "memories");

export function startBar() {
  const links = Object.entries(VIEWS).map(([view, label]) =>
    h("a", { id: `to-${view}`, ...linkTo({ view: view === "memories" ? null : view }) }, label),
  );
  byId("views").append(...links);
  const fold = byId("fold");
  fold.onclick = () => fold.setAttribute("aria-expanded", byId("timeline").classList.toggle("unfolded"));
  onChange(() => {
    const isOpen = live.head != null;
    for (const view of Object.keys(VIEWS)) {
      byId(view).hidden = !(isShown(view) && (isOpen || view === "manage"));
      byId(`to-${view}`).setAttribute("aria-current", isShown(view) && "page");
    }
    byId("to-consent").hidden = !may("admin");
    byId("timeline").hidden = !(live.head && ["memories", "conversations", "prompt"].some(isShown));
    const status = !isOpen ? "" : live.failure ? "Reconnecting" : place.at == null ? "Live" : "In the past";
    if (byId("connection").textContent !== status) byId("connection").textContent = status;
    byId("connection").dataset.status = status;
    document.title = [place.space, "memory-interop"].filter(Boolean).join(" · ");
  });
}
