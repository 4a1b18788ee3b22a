// Numbers, times, values and frameworks, as people read them.

import { h } from "./dom.js";

export const KINDS = ["semantic", "episodic", "working", "procedural", "document", "state"];

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const SHORT = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
const NOUNS = { semantic: "Fact", episodic: "Episode", working: "Note", procedural: "Procedure", document: "Document" };
const RANDOM_KEY = /^[0-9a-f][0-9a-f-]{15,}$/i;
const HUES = new Map(
  Object.entries({
    langgraph: 170,
    crewai: 35,
    autogen: 265,
    adk: 135,
    openai_agents: 320,
    llamaindex: 295,
    pydantic_ai: 355,
    agent_framework: 235,
    strands: 105,
    beeai: 75,
    deerflow: 205,
  }),
);

export const number = (n) => n.toLocaleString();
export const plural = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const memories = (count) => plural(count, "memory", "memories");
export const fullTime = (time) => TIME.format(new Date(time));
export const when = (time) => {
  const format = new Date(time).getFullYear() === new Date().getFullYear() ? SHORT : DATE;
  return h("time", { datetime: time, title: fullTime(time) }, format.format(new Date(time)));
};
export const excerpt = (text, length = 280) => (text.length > length ? `${text.slice(0, length)}…` : text);
export const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** When a message was said, or since when a fact has held, as ISO text. An import keeps that date. */
export const saidAt = (memory) => memory.valid_from ?? memory.updated_at;

/** Who said a message, or "" for another memory. With `readable`, the server also knows a tool in a user's role. */
export function speakerOf({ speaker, context }) {
  if (speaker != null || context?.role == null) return speaker ?? "";
  return context.role === "tool" ? `tool ${context.name ?? ""}`.trim() : String(context.name || context.role);
}

const hasName = (memory) => !speakerOf(memory) && !RANDOM_KEY.test(memory.key);
const nounOf = (memory) => NOUNS[memory.kind] ?? "Memory";

/** The speaker, the key, or in place of a key that was made up, what sort of memory it is. */
export const titleOf = (memory) => excerpt(speakerOf(memory), 60) || (hasName(memory) ? memory.key : nounOf(memory));

/** The same, to stand alone. */
export function nameOf(memory) {
  if (hasName(memory)) return `${memory.agent_id} / ${memory.key}`;
  return speakerOf(memory) ? `Message from ${titleOf(memory)}` : nounOf(memory);
}

/** The same, to follow a verb. */
export const objectOf = (memory) =>
  hasName(memory) ? nameOf(memory) : `this ${speakerOf(memory) ? "message" : nounOf(memory).toLowerCase()}`;

export const textOf = (memory) => (memory.dropped ? "" : memory.text || JSON.stringify(memory.value));

/** A label for an axis that runs from `first` to `last`. */
export const axisTime = (time, first, last) => {
  const hours = (new Date(last) - new Date(first)) / 3600e3;
  return (hours < 1 ? CLOCK : hours < 24 * 60 ? SHORT : DATE).format(new Date(time));
};

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? UNITS.at(-1);
  return plural(Math.round((10 * seconds) / size) / 10, unit);
}

export const frameworkName = (name) => (name && name !== "none" ? name : "no framework");

/** A style that sets `--colour`. A framework has the same one everywhere. */
export function colourOf(framework) {
  if (frameworkName(framework) !== framework) return { "--colour": "var(--neutral)" };
  const hue =
    HUES.get(framework) ?? [...framework].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 7);
  return { "--colour": `oklch(var(--lightness) 0.15 ${hue})` };
}

export const swatch = (framework, label = frameworkName(framework)) =>
  h("span.swatch", { style: colourOf(framework), title: frameworkName(framework) }, label);

export const writer = (item) => swatch(item.source_framework, item.actor);

/** One subject's actors differ only after " as ", so where room is short the subject is cut first. */
export function actorName(actor) {
  const [, subject, name] = /^(\S+)( as .+)$/s.exec(actor) ?? [];
  return h("span.actor", subject ? [h("span.subject", subject), h("span", name)] : h("span", actor));
}
