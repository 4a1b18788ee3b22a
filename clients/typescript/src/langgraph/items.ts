/** Memories in the shape of LangGraph's items, and its filters in the store's language. */

import { getTextAtPath } from "@langchain/langgraph-checkpoint";
import { InvalidInput } from "../errors.js";
import { speakerOf } from "../recall.js";
import type { Filter, Listed } from "../types.js";

type Value = Record<string, unknown>;
type Condition = [path: string, operator: string, operand: unknown];

const KIND = "Memory"; // LangMem's default schema, whose one field is `content`
const FIELDS = new Map([
  ["source_framework", "source_framework"],
  ["agent_id", "agent_id"],
  ["content.content", "text"],
]);
const ALWAYS = { version: { $exists: true } };
const NEVER = { $not: ALWAYS };

export function isObject(value: unknown): value is Value {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

/** Another framework's memory as LangMem's manager writes one, beside any fields of its own. */
export function sharedValue(memory: Listed): Value {
  const { readable_value: value, readable: text, source_framework, agent_id } = memory;
  const fields = isObject(value) && !("role" in memory.context) ? value : {};
  return { ...fields, kind: KIND, content: { content: text }, source_framework, agent_id, ...speakerOf(memory) };
}

/** Nothing stands for the words of the whole value, which the server works out. */
export function searchedText(value: Value, paths: string[] | false | undefined): string | undefined {
  if (paths === false) return "";
  if (paths && !paths.includes("$")) return paths.flatMap((path) => getTextAtPath(value, path)).join("\n");
  let inner: unknown = value;
  while (isObject(inner) && "content" in inner && Object.keys(inner).every((name) => /^(kind|content)$/.test(name))) {
    inner = inner.content;
  }
  return typeof inner === "string" ? inner : undefined;
}

/** The texts that a search's score is the best of. */
export function indexedTexts({ value, text }: Listed, paths: string[] | undefined): string[] {
  const texts = paths && isObject(value) ? paths.flatMap((path) => getTextAtPath(value, path)) : [];
  return text && texts.join("\n") === text ? texts.filter(Boolean) : [text];
}

export function ownFilter(filter: Value = {}): Filter[] {
  return conditions(filter).map(([path, operator, operand]) => term(`value.${path}`, operator, operand));
}

/** Judges a memory as `sharedValue` shows it. */
export function sharedFilter(filter: Value = {}): Filter[] {
  return conditions(filter).map(([path, operator, operand]) =>
    path === "kind" ? fixedKind(operator, operand) : term(FIELDS.get(path) ?? `value.${path}`, operator, operand),
  );
}

/** A nested object, like a dotted name, asks for those fields and allows others. */
function conditions(filter: Value, above = ""): Condition[] {
  return Object.entries(filter ?? {}).flatMap(([name, wanted]): Condition[] => {
    if (!name.startsWith("$")) {
      const isNested = isObject(wanted) && Object.keys(wanted).length > 0;
      return isNested ? conditions(wanted, `${above}${name}.`) : [[above + name, "$eq", wanted]];
    }
    if (!above) throw new InvalidInput(`The operator '${name}' needs a field, as in { score: { $gt: 1 } }.`);
    return [[above.slice(0, -1), name, wanted]];
  });
}

function term(field: string, operator: string, operand: unknown): Filter {
  if ((operand ?? null) === null && ["$eq", "$ne"].includes(operator)) {
    const isNull = { $or: [{ [field]: null }, { [field]: { $exists: false } }] };
    return operator === "$eq" ? isNull : { $not: isNull };
  }
  if (operand === Infinity || operand === -Infinity) {
    // Every stored number is finite, so it compares with infinity as 0 does.
    const isNumber = { $or: [{ [field]: { $gte: 0 } }, { [field]: { $lt: 0 } }] };
    if (/^\$[lg]te?$/.test(operator)) return operator.startsWith("$lt") === operand > 0 ? isNumber : NEVER;
    if (operator === "$eq" || operator === "$ne") return operator === "$ne" ? ALWAYS : NEVER;
  }
  return { [field]: { [operator]: operand } };
}

function fixedKind(operator: string, operand: unknown): Filter {
  const isNamed = [operand].flat().includes(KIND);
  const fits = operator === "$exists" ? operand : isNamed !== ["$ne", "$nin"].includes(operator);
  return fits ? ALWAYS : NEVER;
}
