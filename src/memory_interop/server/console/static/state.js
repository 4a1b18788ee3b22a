// What is on screen. `place` is kept in the address's fragment, which a browser never sends to a server.

const TEXTS = ["space", "view", "q", "kind", "status", "actor", "memory", "session", "prompt", "shown", "tab"];
const POSITIONS = ["at", "from", "to"];
const listeners = new Set();
let pendingAddress;

export const place = {};

/** What is known of the space. `edits` counts changes made here. */
export const live = { head: null, erasure: 0, edits: 0, beat: 0, rights: [], failure: null };

/** It changes when what is shown must be replaced at once, not at leisure. */
export const edition = () => [live.erasure, live.edits];
export const may = (right) => live.rights.includes(right);

/** Returns a function that ends the listening. */
export function onChange(listener) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

const announce = () => listeners.forEach((listener) => listener());

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of TEXTS) place[name] = given.get(name) || null;
  for (const name of POSITIONS) place[name] = /^\d{1,15}$/.test(given.get(name)) ? Number(given.get(name)) : null;
}

export function address(changes = {}) {
  const entries = Object.entries({ ...place, ...changes }).filter(([, value]) => value != null);
  return `#${new URLSearchParams(entries)}`;
}

/** With `replace`, for dragging and typing, Back skips the step. Browsers limit how often an address may change. */
export function go(changes, { replace = false } = {}) {
  clearTimeout(pendingAddress);
  if (replace) {
    pendingAddress = setTimeout(() => history.replaceState(null, "", address()), 120);
  } else {
    history.replaceState(null, "", address());
    history.pushState(null, "", address(changes));
  }
  Object.assign(place, changes);
  announce();
}

/** The changes to `place` that open another space. The view stays, and so does its tab. */
export const inSpace = (space, changes) => ({
  ...Object.fromEntries(Object.keys(place).map((name) => [name, null])),
  space,
  view: place.view,
  tab: place.view === "manage" ? place.tab : null,
  ...changes,
});

/** An address that names no space is about this one, so the rest of it stays. */
export const defaultToSpace = (space) => !place.space && space && go({ space }, { replace: true });

/** The attributes of a link that changes part of `place`. */
export const linkTo = (changes) => ({
  href: address(changes),
  onpointerdown: (event) => event.currentTarget.setAttribute("href", address(changes)),
  onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  },
});

export function learn(facts) {
  Object.assign(live, facts);
  announce();
}

readAddress();
addEventListener("popstate", () => {
  clearTimeout(pendingAddress);
  readAddress();
  announce();
});
