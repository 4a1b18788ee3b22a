// The HTTP API, and the token that this tab holds.

const TOKEN = "memory-interop.token";
const ROOT = new URL("../v1/", location.href);

export const token = {
  get: () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN),
  /** Only a token that ends with its server's process is shared with other tabs. */
  keep(secret, { shared = false } = {}) {
    token.forget();
    (shared ? localStorage : sessionStorage).setItem(TOKEN, secret);
  },
  forget: () => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(TOKEN)),
};

/** Keeps numbers such as 2^63 or 1.0 as they were written, so that correcting one field changes no other. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && context.source !== String(value) ? JSON.rawJSON(context.source) : value,
  );

/**
 * `path` is below /v1/. Options that are not named here go into the query. A refusal throws, with its `status`.
 * If the error `isUnanswered`, the server may still have done what was asked.
 */
export async function ask(path, { body, method = body ? "POST" : "GET", signal, exact, secret, ...query } = {}) {
  const url = new URL(path, ROOT);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const headers = { Authorization: `Bearer ${secret ?? token.get()}`, "Content-Type": "application/json" };
  let response, text;
  try {
    response = await fetch(url, { method, headers, signal, body: body && JSON.stringify(body), cache: "no-store" });
    text = await response.text();
  } catch (error) {
    if (signal?.aborted) throw error;
    throw Object.assign(new Error("The server cannot be reached. Check that it is still running."), {
      isUnanswered: true,
    });
  }
  if (response.ok) return exact ? parseExactly(text) : JSON.parse(text);
  const isProblem = response.headers.get("Content-Type")?.includes("problem+json");
  const message = isProblem ? JSON.parse(text).detail : `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), {
    status: response.status,
    isUnanswered: response.status >= 500 && !isProblem, // from a proxy
  });
}

/** Every page of a listing. `page(cursor)` asks for one, and `name` is its field with the items. */
export async function everyPage(name, page) {
  const items = [];
  let cursor = null;
  do {
    const found = await page(cursor);
    items.push(...found[name]);
    cursor = found.cursor;
  } while (cursor);
  return items;
}

export const historyOf = ({ space, id }, signal) =>
  everyPage("events", (cursor) => ask("history", { space, signal, exact: true, body: { id, cursor, limit: 1000 } }));
