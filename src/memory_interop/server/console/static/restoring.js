// Brings back one version of one memory, and changes nothing else.

import { ask, historyOf } from "./api.js";
import { diff } from "./diff.js";
import { h, notice } from "./dom.js";
import { fullTime, valueText } from "./format.js";

const isLater = (one, other) => new Date(one) > new Date(other);

/** The version that was current, and its expiry, just before the event at `position`. It may have ended earlier. */
function stateBefore(events, position) {
  let version, expiry, hasEnded;
  for (const event of events.filter((each) => each.position < position && !each.erased)) {
    const isLive = version && !hasEnded && !(expiry && !isLater(expiry, event.recorded_at));
    if (event.operation === "touch") expiry = event.expires_at;
    else if (["delete", "expire"].includes(event.operation)) hasEnded = true;
    else if (event.operation === "put" && !(isLive && isLater(version.valid_from, event.valid_from)))
      [version, expiry, hasEnded] = [event, event.expires_at, false];
  }
  return { version, expiry };
}

/** `source` is a version's position. Without one it is the version that was current `before` a position, or last. */
export async function planRestoring({ space, id }, { source, before = Infinity }, signal) {
  const events = await historyOf({ space, id }, signal); // first, so that a write after it is a conflict
  const [{ memory: present }, { time }] = await Promise.all([
    ask("get", { space, signal, exact: true, body: { id } }),
    ask("moment", { space, signal }),
  ]);
  const last = stateBefore(events, before);
  const version = source ? events.find((event) => event.position === source && !event.erased) : last.version;
  if (!version) throw new Error("That version has been erased, and nothing brings it back.");
  if (version.dropped) throw new Error("A compaction dropped that version's value. Only a backup has it.");
  const expiry = present ? present.expires_at : last.expiry;
  const write = {
    operation: "reinstate",
    id,
    source: version.position,
    seen: events.at(-1).position,
    // An earlier date than the present version's would only fill in the past.
    valid_from: present && isLater(present.valid_from, version.valid_from) ? present.valid_from : version.valid_from,
    expires_at: expiry && isLater(expiry, time) ? expiry : null,
  };
  const content = ({ value, text, context, kind }) => JSON.stringify([value, text, context, kind]);
  const isNeeded = !present || content(present) !== content(version);
  return { write, version, present, isNeeded, hadExpired: !!expiry && !write.expires_at };
}

export function drawRestoring({ write, version, present, isNeeded, hadExpired }) {
  if (!isNeeded) return notice("Nothing would change", "The memory is already as it was then.");
  const [before, after] = [present ?? version, version].map((side) => valueText(side.context));
  return [
    h("h3", present ? `It goes back to version ${version.version}` : "It comes back"),
    diff(present ? valueText(present.value) : "", valueText(version.value)),
    before !== after && [h("span.meta", "Context"), diff(before, after)],
    hadExpired && h("p.soft", "Its time had run out. It comes back with no expiry."),
    write.expires_at && h("p.soft", `It still expires on ${fullTime(write.expires_at)}.`),
  ];
}
