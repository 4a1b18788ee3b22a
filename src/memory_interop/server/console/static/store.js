// What is known of the store and of the token's grants, and commands that reach the same store.

import { ask } from "./api.js";
import { button, h } from "./dom.js";

let known;

/** `location` is null unless the token is an operator's. */
export const aboutStore = () =>
  (known ??= ask("store").catch((error) => {
    known = undefined;
    throw error;
  }));

const serverUrl = () => new URL("..", location.href).href.replace(/\/$/, "");
export const storeName = (store) => store.location ?? serverUrl();

export const grantsWith = (me, right) =>
  me.grants.filter(({ rights }) => rights.includes(right) || rights.includes("admin"));
export const mayAnywhere = (me, right) => grantsWith(me, right).length > 0;

/** The name of one space that a grant's pattern reaches. */
export const exampleOf = (pattern) => pattern.replace(/\\([\\*])|\*/g, (_, escaped) => escaped ?? "demo");

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** A server's own location may be out of the reader's reach, so a command goes through the server. */
export function command(store, ...words) {
  const line = ["memory-interop", ...words, "--location", store.is_served ? serverUrl() : store.location];
  return [
    copyable(line.map(quoted).join(" ")),
    store.is_served
      ? h("p.soft", "Set ", h("code", "MEMORY_INTEROP_TOKEN"), " to a token first.")
      : store.location.includes("://") && h("p.soft", "Add the location's password and options, if it has any."),
  ];
}

export function copyable(text) {
  const code = h("code", text);
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected"; // a page on plain HTTP has no clipboard
    }
  });
  return h("div.copyable", code, copy);
}
