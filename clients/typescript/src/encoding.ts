/** Arguments as JSON and as query strings. What the built-in encoders would silently change is refused. */

import { InvalidInput } from "./errors.js";

const DEEPEST_FILTER = 300; // the server refuses any that goes on
const INTEGER = `${randomKey()}:`; // in front of the digits of a bigint, while it passes as a string
const LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16,}\s*(?:$|[,\]}])/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

export function toJson(data: unknown): string {
  try {
    const text = JSON.stringify(data, exactly);
    return text?.includes(INTEGER) ? text.replace(new RegExp(`"${INTEGER}(-?\\d+)"`, "g"), "$1") : text;
  } catch (error) {
    if (error instanceof InvalidInput) throw error;
    throw new InvalidInput("An argument holds itself, or is nested too deeply, so it is not JSON. Flatten it.");
  }
}

/** An integer that a number would round, such as a 64-bit id, is read as a bigint. */
export function fromJson(text: string): any {
  if (!LONG_INTEGER.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d{16,}$/.test(token) && String(Number(token)) !== token ? `"${INTEGER}${token}"` : token,
  );
  return JSON.parse(marked, (_, item) =>
    typeof item === "string" && item.startsWith(INTEGER) ? BigInt(item.slice(INTEGER.length)) : item,
  );
}

/** JSON would drop a condition that is `undefined`, and the filter would then match more. */
export function checkFilter(filter: unknown, depth = 0): void {
  if (typeof filter !== "object" || filter === null || depth > DEEPEST_FILTER) return;
  for (const [name, item] of Object.entries(filter)) {
    if (item === undefined) throw new InvalidInput(`The filter's '${name}' is undefined. Give a value, or omit it.`);
    checkFilter(item, depth + 1);
  }
}

export function toQuery(parameters: Record<string, unknown>): string {
  const pairs = Object.entries(parameters).flatMap(([name, given]) =>
    [given ?? []].flat().map((item) => `${name}=${encode(item instanceof Date ? toIso(item) : item, name)}`),
  );
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/** For idempotency keys. Unlike `randomUUID`, it also works on a page that is not served over HTTPS. */
export function randomKey(): string {
  return toHex(crypto.getRandomValues(new Uint8Array(16)));
}

export async function digest(data: unknown): Promise<string> {
  return toHex(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(toJson(data)))));
}

function exactly(this: Record<string, unknown>, name: string, item: unknown): unknown {
  const original = this[name];
  if (original instanceof Date) return toIso(original);
  if (typeof item === "bigint") return INTEGER + item;
  if (item instanceof Float32Array || item instanceof Float64Array) return Array.from(item);
  const isLost =
    (typeof item === "number" && !Number.isFinite(item)) ||
    ["function", "symbol"].includes(typeof item) ||
    [Map, Set, Promise, Error, RegExp, ArrayBuffer].some((type) => item instanceof type) ||
    ArrayBuffer.isView(item);
  if (isLost) {
    const what = typeof item === "number" ? item : `a ${Object(item).constructor.name}`;
    throw new InvalidInput(
      `'${name}' is ${what}, which is not JSON. Use text, a finite number, an array or an object.`,
    );
  }
  return item;
}

function toIso(time: Date): string {
  if (Number.isNaN(time.getTime())) throw new InvalidInput("A Date is invalid. Check the text that it was made from.");
  return time.toISOString();
}

function encode(item: unknown, name: string): string {
  try {
    return encodeURIComponent(String(item));
  } catch {
    throw new InvalidInput(`${name} holds a lone surrogate, which is not valid Unicode. Decode it properly.`);
  }
}

function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
