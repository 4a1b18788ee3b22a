// Taking changes back: one memory's alone, or many writes together.

import { ask } from "./api.js";
import { LISTED, andMore, commit, newOrigin, showChange } from "./changes.js";
import { openDialog, toast } from "./dialog.js";
import { diff } from "./diff.js";
import { button, h, notice } from "./dom.js";
import { memories, nameOf, number, objectOf, plural, valueText } from "./format.js";
import { drawRestoring, planRestoring } from "./restoring.js";
import { place } from "./state.js";

const CHANGES = { added: "comes back", changed: "goes back", removed: "is removed" };

/** Says what was done, and offers to undo its run. */
export function done(text, space, run_id) {
  showChange(space);
  const undo = () => chooseRevert([writes("The change that you just made", space, { run_id })]);
  toast(text, run_id && button("Undo", undo));
}

/** `which` is as for `planRestoring`. */
export const restore = (memory, which = {}) =>
  openDialog({
    title: `Restore ${objectOf(memory)}`,
    about: "This writes a new version of this memory alone. Its history stays.",
    memory,
    ...alone(memory, which),
    verb: "Restore",
    isRepeatable: true,
  });

export function revert(event) {
  const { space, id, version, operation, actor, run_id, position } = event;
  const after = place.at != null && place.at < position ? place.at : position - 1;
  const scopes = [
    operation === "delete" && { label: "Only this deletion", ...alone(event, { before: position }) },
    operation === "put" && writes(`Version ${version}, and all that it affected`, space, { trace: { id, version } }),
    run_id && writes(`All of the run ${run_id}`, space, { run_id }),
    writes(`All that ${actor} wrote after position ${number(after)}`, space, { actors: [actor], after }),
    writes(`All that ${actor} ever wrote`, space, { actors: [actor] }),
  ];
  chooseRevert(scopes.filter(Boolean));
}

function alone(memory, which) {
  const origin = newOrigin();
  return {
    preview: ({ signal }) => planRestoring(memory, which, signal),
    draw: drawRestoring,
    isReady: (plan) => plan.isNeeded,
    async confirm(plan) {
      await commit(memory.space, [plan.write], origin);
      done("Restored.", memory.space, origin.run_id);
    },
  };
}

function writes(label, space, chosen) {
  const request = (dry_run, signal) => ask("revert", { space, signal, exact: true, body: { ...chosen, dry_run } });
  return {
    label,
    preview: ({ signal }) => request(true, signal),
    draw: reversal,
    isReady: ({ changes }) => changes.length > 0,
    async confirm() {
      const { undone, conflicts, run_id } = await request(false);
      const kept = conflicts.length ? ` ${memories(conflicts.length)} kept another's later change.` : "";
      done(`Reverted ${plural(undone.length, "write")}.${kept}`, space, run_id);
    },
  };
}

function chooseRevert(scopes) {
  const radios = scopes.map((_, index) => h("input", { type: "radio", name: "scope", checked: index === 0 }));
  const chosen = () => scopes[radios.findIndex((radio) => radio.checked)];
  openDialog({
    title: "Revert",
    about: "New events undo these writes, so a revert can itself be reverted. Others' later changes are kept.",
    form: scopes.map(({ label }, index) => h("label.choice", radios[index], label)),
    preview: (work) => chosen().preview(work),
    draw: (found) => chosen().draw(found),
    isReady: (found) => chosen().isReady(found),
    verb: "Revert",
    confirm: (found) => chosen().confirm(found),
  });
}

function reversal({ changes, conflicts, erased }) {
  const text = (side) => (side ? valueText(side.value) : "");
  const change = ({ type, before, after }) =>
    h("li", h("b", nameOf(before ?? after)), h("span.tag", CHANGES[type]), diff(text(before), text(after)));
  const conflict = ({ kept }) =>
    h("li", h("b", nameOf(kept)), h("span.tag.warning", `stays: ${kept.actor} changed it later`));
  return [
    changes.length ? h("h3", `${memories(changes.length)} would change`) : notice("Nothing would change"),
    h("ul.plain.changes", changes.slice(0, LISTED).map(change)),
    andMore(changes.length),
    h("ul.plain.changes", conflicts.slice(0, LISTED).map(conflict)),
    andMore(conflicts.length),
    erased.length > 0 && h("p.soft", `${memories(erased.length)} that they erased cannot be brought back.`),
  ];
}
