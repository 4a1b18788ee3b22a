/** Rules that the integrations share with the Python adapters. */

import type { Filter, Listed } from "./types.js";

const LONGEST_QUERY = 16_384; // characters

export const HAS_TEXT = { text: { $ne: "" } };

/** Another agent's instructions are part of its transcript, but nothing that this one should recall. */
export const NO_INSTRUCTIONS: Filter = { $not: { kind: "episodic", "context.role": { $in: ["system", "developer"] } } };

/** A prompt of any length as a query. A question comes before or after what was pasted, so both ends stay. */
export function asQuery(text: string, longest = LONGEST_QUERY): string {
  const characters = Array.from(text.trim());
  const half = longest / 2 - 1;
  if (characters.length <= longest) return text.trim();
  return [...characters.slice(0, half), " ", ...characters.slice(-half)].join("");
}

/** Who said a message. Nothing for other memories. */
export function speakerOf({ speaker }: Listed): { speaker?: string } {
  return speaker ? { speaker } : {};
}
