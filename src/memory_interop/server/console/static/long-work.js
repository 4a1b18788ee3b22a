// Work that the server reports on as it goes, and the files that come of it.

import { token } from "./api.js";
import { h } from "./dom.js";

const NOTE = 0x1e,
  END_OF_LINE = 0x0a;

/**
 * Reads an answer of routes/whole_spaces.py. `onNote` gets each note, and `onData` the bytes between them.
 * It resolves to the last note, which is undefined or one of progress if the connection broke. A refusal throws.
 */
export async function readNotes(path, { method, signal, secret, key, onNote, onData, ...query }) {
  const url = new URL(`../v1/${path}?${new URLSearchParams(query)}`, location.href);
  const headers = { Authorization: `Bearer ${secret ?? token.get()}`, ...(key && { "Idempotency-Key": key }) };
  const response = await fetch(url, { method, signal, headers, cache: "no-store" }).catch(() => null);
  if (!response) return undefined;
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    const message = detail ?? `The server answered with status ${response.status}.`;
    throw Object.assign(new Error(message), { status: response.status });
  }
  const reader = response.body.getReader(),
    decoder = new TextDecoder();
  let last,
    note = null; // its text so far, while one is being read
  for (;;) {
    let { value: bytes } = await reader.read().catch(() => ({}));
    if (!bytes) return last;
    while (bytes.length) {
      const end = bytes.indexOf(note === null ? NOTE : END_OF_LINE);
      const part = end < 0 ? bytes : bytes.subarray(0, end);
      if (note === null) onData?.(part);
      else note += decoder.decode(part, { stream: end < 0 });
      if (end < 0) break;
      if (note !== null) onNote((last = JSON.parse(note)));
      note = note === null ? "" : null;
      bytes = bytes.subarray(end + 1);
    }
  }
}

/** With no `total`, it only shows that work goes on. */
export const progressBar = (label, done, total) =>
  h("progress", { "aria-label": label, ...(total ? { value: done, max: total } : {}) });

export function save(parts, name) {
  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  h("a", { href, download: name.replace(/[^\p{L}\p{N}@._-]+/gu, "_").slice(-120) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
