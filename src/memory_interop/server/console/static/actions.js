// Adding, correcting and deleting one memory. Each shows what it would do first.

import { ask, parseExactly } from "./api.js";
import { commit, newOrigin } from "./changes.js";
import { openDialog } from "./dialog.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { KINDS, objectOf, saidAt, valueText, when } from "./format.js";
import { done } from "./reverting.js";
import { go, live, place } from "./state.js";

/** The live version, which may be newer than the one on the page. */
async function current({ space, id }) {
  const { memory } = await ask("get", { space, exact: true, body: { id } });
  if (!memory) throw new Error("The memory has been deleted or erased meanwhile, or has expired.");
  return memory;
}

export function add() {
  const { space } = place,
    origin = newOrigin(),
    head = live.head;
  const text = h("textarea", { rows: 4, autofocus: true }),
    agent = h("input", { placeholder: "default" }),
    key = h("input", { placeholder: "optional" });
  const kind = h(
    "select",
    KINDS.filter((name) => name !== "state").map((name) => h("option", { selected: name === place.kind }, name)),
  );
  openDialog({
    title: "Add a memory",
    about: "Agents that can read this space will find it.",
    form: [
      h("label.field", "Text", text),
      h("div.fields", h("label.field", "Kind", kind), h("label.field", "Agent", agent), h("label.field", "Key", key)),
    ],
    preview: () => ({
      value: text.value.trim(),
      key: key.value.trim(),
      kind: kind.value,
      agent_id: agent.value.trim() || "default",
    }),
    draw: () => null,
    isReady: ({ value }) => !!value,
    verb: "Add",
    isRepeatable: true,
    async confirm({ value, key, ...rest }) {
      const body = { ...(key ? { key, value, expected_version: 0 } : { text: value }), ...rest, ...origin };
      const memory = await ask(key ? "memories" : "remember", { space, body }).catch((error) => {
        if (error.status !== 409) throw error;
        throw new Error(
          `${rest.agent_id} already has a memory with that key. Correct that one, or choose another key.`,
        );
      });
      const wasKnown = !key && (memory.version > 1 || memory.position <= head);
      if (space === place.space) go({ memory: memory.id, status: null, at: null });
      done(wasKnown ? "The agent already had that text, so it was renewed." : "Added.", space, origin.run_id);
    },
  });
}

/** A text area drops each CR, so `read()` puts them back. */
function textEditor(name, original, attributes) {
  const element = h(name, { spellcheck: "false", ...attributes });
  element.value = original;
  const untouched = element.value,
    lineEnd = original.includes("\r\n") ? "\r\n" : "\n";
  return { element, read: () => (element.value === untouched ? original : element.value.replaceAll("\n", lineEnd)) };
}

export function correct(memory) {
  const { space, id } = memory,
    origin = newOrigin(),
    isText = typeof memory.value === "string";
  const editor = textEditor(isText ? "textarea" : "textarea.json", valueText(memory.value), {
    rows: 6,
    autofocus: true,
  });
  const searched = textEditor("textarea", memory.text, { rows: 2 });
  const searchedField = h("label.field", { hidden: true }, "What search and models read", searched.element);
  const editedValue = () => {
    const written = editor.read();
    if (written === valueText(memory.value)) return memory.value;
    if (!written.trim()) throw new Error("A correction cannot be empty. To remove the memory, delete it.");
    try {
      return isText ? written : parseExactly(written);
    } catch (error) {
      throw new Error(`The value must be JSON. ${error.message}`);
    }
  };
  const editedText = () => {
    if (memory.text.trim() && !searched.read().trim())
      throw new Error("With no text, no search would find the memory. Write one, or delete the memory.");
    return searched.read();
  };
  const keepsDate = h("input", { type: "checkbox" });
  let base = memory,
    hasOwnText;
  openDialog({
    title: `Correct ${objectOf(memory)}`,
    about: "This writes a new version. The earlier ones stay in the history.",
    memory,
    form: [
      place.at != null &&
        h(
          "p.caution",
          `You were looking at the past. This corrects the memory as it is now, at version ${base.version}.`,
        ),
      h("label.field", isText ? "Text" : "JSON value", editor.element),
      searchedField,
      memory.kind !== "episodic" &&
        h("label.choice", keepsDate, h("span", "Only the wording was wrong: keep its date, ", when(saidAt(memory)))),
    ],
    async preview({ signal }) {
      hasOwnText ??= (await ask("own-text", { space, signal, position: base.position })).has_own_text;
      searchedField.hidden = !hasOwnText;
      return { base, value: editedValue(), text: hasOwnText ? editedText() : undefined, isDated: keepsDate.checked };
    },
    draw: ({ base, value, text }) => [
      diff(valueText(base.value), valueText(value)),
      text != null && [
        h("span.meta", text === base.text ? "Search and models go on reading" : "Search and models will read"),
        diff(base.text, text),
      ],
    ],
    isReady: ({ base, value, text = base.text }) =>
      JSON.stringify([base.value, base.text]) !== JSON.stringify([value, text]),
    verb: "Save correction",
    isRepeatable: true,
    async confirm({ value, text, isDated }) {
      const write = { operation: "put", id, value, text, expected_version: base.version };
      try {
        await commit(space, [isDated ? { ...write, valid_from: base.valid_from } : write], origin);
      } catch (error) {
        if (error.status !== 409) throw error;
        base = await current(memory);
        hasOwnText ||= undefined;
        throw new Error(
          `${base.actor} has changed it meanwhile, so nothing was saved. The preview now starts from that version.`,
        );
      }
      done("Corrected.", space, origin.run_id);
    },
  });
}

export function remove(memory) {
  const { space, id } = memory,
    origin = newOrigin();
  openDialog({
    title: `Delete ${objectOf(memory)}`,
    about: "Agents stop seeing it. Its history stays, and so does whatever was derived from it.",
    memory,
    preview: () => current(memory),
    draw: (found) => diff(valueText(found.value), ""),
    verb: "Delete",
    isRisky: true,
    isRepeatable: true,
    async confirm({ version }) {
      await ask("delete", { space, body: { id, expected_version: version, ...origin } });
      done("Deleted.", space, origin.run_id);
    },
  });
}
