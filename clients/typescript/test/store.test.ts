import assert from "node:assert/strict";
import { test } from "node:test";
import * as memory from "memory-interop";
import {
  InvalidInput,
  MemoryStore,
  NotFound,
  PermissionDenied,
  SchemaViolation,
  VersionConflict,
} from "memory-interop";
import { admin, collect, newStore, token, url } from "./support.js";

const texts = (memories: { text: string | null }[]) => memories.map(({ text }) => text);

test("a value and a schema from Python hold here", async () => {
  const store = newStore({ space: "python" });
  const found = await store.get("researcher", "finding");
  assert.deepEqual(found?.value, { topic: "databases 🐘", confidence: 0.9, sources: ["a", null] });
  assert.equal(found?.source_framework, "autogen");
  assert.equal((await store.search("databases"))[0].id, found?.id);
  await assert.rejects(store.put("writer", "bad", { topic: "x", confidence: 7 }, { schema: "finding" }), (error) => {
    assert.ok(error instanceof SchemaViolation && error instanceof InvalidInput);
    assert.deepEqual([error.name, error.code, error.status], ["SchemaViolation", "schema_violation", 422]);
    return /confidence/.test(error.message);
  });
  await store.put("writer", "good", { topic: "typescript 🦕", confidence: 1 }, { schema: "finding" });
});

test("a memory is corrected, read as it was, deleted and erased", async () => {
  const store = newStore();
  const first = await store.remember("The launch is on 3 March", { valid_from: new Date("2024-01-01") });
  const derived = await store.remember("Order cake", { derived_from: [first] });
  assert.deepEqual(derived.derived_from, [{ id: first.id, version: 1 }]);
  assert.equal((await store.correct(first, "The launch is on 9 April")).version, 2);
  const hits = await store.search("launch", { as_of: first.position, explain: true });
  assert.deepEqual([texts(hits), hits.degraded], [["The launch is on 3 March"], false]);
  assert.deepEqual(hits.positions, { [store.spaceName!]: 1 });
  assert.equal((await store.get(first, { valid_at: new Date("2024-06-01") }))?.version, 1);
  assert.match((await store.promptBlock("launch")).text, /9 April/);
  assert.deepEqual(
    (await store.diff(2)).map(({ type }) => type),
    ["changed"],
  );
  assert.equal((await store.diff(new Date(0), new Date(Date.now() + 1000))).length, 2);
  assert.ok((await store.touch(first, 60)).expires_at);
  assert.deepEqual([await store.delete(first), await store.delete(first), await store.get(first)], [true, false, null]);
  const history = await store.history("default", first.key);
  assert.deepEqual(
    history.map(({ operation }) => operation),
    ["put", "put", "touch", "delete"],
  );
  assert.equal((await store.eraseSpace({ dry_run: true })).count, 2);
  assert.equal((await store.erase(first)).count, 2);
  assert.ok((await collect(store.replay())).every((event) => event.text === null));
  await assert.rejects(store.correct(first.id, "again"), NotFound);
});

test("conflicts are thrown, or resolved", async () => {
  const store = newStore();
  await store.put("a", "counter", 0);
  await assert.rejects(store.put("a", "counter", 5, { expected_version: 0 }), (error) => {
    return error instanceof VersionConflict && error.actual === 1 && error.current?.value === 0;
  });
  const on_conflict = async (current: memory.Memory, step: unknown) => Number(current.value) + Number(step);
  await Promise.all(Array.from({ length: 6 }, () => store.put("a", "counter", 1, { on_conflict })));
  for (const _ of [1, 2]) await store.put("a", "counter", 10, { on_conflict, idempotency_key: "once" });
  assert.equal((await store.get("a", "counter"))?.value, 16);
  await store.put("a", "list", [1]);
  assert.deepEqual((await store.put("a", "list", [2], { on_conflict: "append" })).value, [1, 2]);
});

test("a batch commits whole or not at all", async () => {
  const store = newStore();
  const put = { operation: "put", agent_id: "a", key: "k", value: null } as const;
  await assert.rejects(store.batch([put, { ...put, key: "l", expected_version: 3 }]), { index: 1 });
  assert.equal(await store.head(), 0);
  const results = await store.batch([put, { operation: "delete", agent_id: "a", key: "absent" }]);
  assert.deepEqual(
    results.map((memories) => memories.length),
    [1, 0],
  );
  for (const key of ["m", "n"])
    await store.putMany([
      { ...put, idempotency_key: "own" },
      { ...put, key },
    ]);
  assert.equal(await store.head(), 4);
});

test("long lists have no hidden cap", async () => {
  const store = newStore();
  async function* items(count: number, key?: string) {
    for (let value = 0; value < count; value++) yield { agent_id: "a", key: key ?? `k${value}`, value };
  }
  assert.equal(await store.putMany(items(1100)), 1100);
  assert.deepEqual(
    (await store.query(null, { offset: 50 })).map(({ value }) => value),
    [...Array(1100).keys()].slice(50),
  );
  const page = await store.query({ value: { $gte: 10 } }, { limit: 1001 });
  assert.equal((await store.query({ value: { $gte: 10 } }, { cursor: page.cursor })).length, 89);
  assert.equal(await store.count({ key_prefix: "k109" }), 11);
  assert.equal((await collect(store.replay({ after: 100 }))).length, 1000);
  await store.putMany(items(1001, "same"));
  assert.equal((await store.history("a", "same")).length, 1001);
  const failing = [...(await collect(items(500))), { agent_id: "", key: "k", value: 1 }];
  await assert.rejects(store.putMany(failing), /The first 500 items are stored/);
});

test("a cursor resumes a replay or a feed, and one of another history is refused", async () => {
  const [store, other] = [newStore(), newStore()];
  for (const each of [store, other]) await each.remember("first");
  const after = await store.cursor();
  for (const each of [store, other]) await each.remember("second");
  assert.equal(await store.cursor(1), after);
  assert.deepEqual(texts(await collect(store.replay({ after }))), ["second"]);
  assert.deepEqual(texts(await collect(store.subscribe({ after, timeout: 0.1 }))), ["second"]);
  await assert.rejects(collect(other.replay({ after })), /went back/);
  await assert.rejects(collect(other.subscribe({ after, timeout: 0.1 })), /went back/);
});

test("a briefing has the project's rules", async () => {
  const store = newStore();
  await store.addMessages([{ role: "user", content: "Never push to main." }], { session_id: "s" });
  assert.match((await store.briefing()).text, /rules and decisions:\n.*\n- user: Never push to main/);
});

test("messages, vectors, schemas, views and upkeep", async () => {
  const [store, team] = [newStore(), newStore()];
  const messages = [{ role: "user", content: "I like tea", tool_calls: [] }];
  assert.equal((await store.addMessages(messages, { session_id: "s" })).length, 1);
  assert.equal((await store.addMessages(messages, { session_id: "s" })).length, 0);
  await team.remember("The team likes tea", { vector: new Float32Array([1, 0]), vector_model: "own" });
  assert.equal((await team.search(null, { vector: [2, 0], vector_model: "own" }))[0].score, 1);
  assert.equal((await store.space(store.spaceName!, { also_read: [team.spaceName!] }).search("tea")).length, 2);
  assert.equal((await store.eraseWhere(null, { session_id: "s" })).count, 1);
  await store.actingAs("planner", "run-1").remember("Plan");
  const [event] = await collect(store.replay({ after: 2 }));
  assert.deepEqual([event.actor, event.run_id, event.source_framework], ["planner", "run-1", "typescript"]);
  await store.actingAs("planner").search("plan");
  const { reads } = await admin("GET", `/v1/reads?space=${encodeURIComponent(store.spaceName!)}`);
  assert.equal(reads[0].query, "plan");
  assert.equal(await store.registerSchema("number", { type: "number" }), 1);
  assert.deepEqual(await store.spaces(store.spaceName!), [store.spaceName]);
  assert.deepEqual([await store.sweep(), await store.reindex(), (await store.health()).ok], [0, 1, true]);
});

test("a token is held to its rights", async () => {
  const { secret } = await admin("POST", "/v1/tokens", { grants: [{ space: "python", rights: ["read"] }] });
  const store = newStore({ token: secret, space: "python" });
  assert.ok(await store.count());
  await assert.rejects(store.remember("x"), { name: "PermissionDenied", status: 403 });
  await assert.rejects(newStore({ token: "wrong" }).head(), PermissionDenied);
  assert.ok(!JSON.stringify(store).includes(secret));
});

test("what JSON would silently change is refused", async () => {
  const store = newStore();
  const loop: unknown[] = [];
  loop.push(loop);
  for (const value of [NaN, { a: new Map() }, new Date("no"), undefined, () => 1, loop, new Uint8Array(1), "\ud800"]) {
    await assert.rejects(store.put("a", "k", value), InvalidInput);
  }
  await store.put("a", "k", 1);
  await assert.rejects(store.eraseWhere({ agent_id: "a", "context.user": undefined }), /'context.user' is undefined/);
  await assert.rejects(store.search("x", { as_of: new Date("no") }), InvalidInput);
  // @ts-expect-error: the types refuse it too
  await assert.rejects(store.search("x", { topK: 1 }), /topK/);
  await assert.rejects(store.space("\ud800").head(), InvalidInput);
  assert.equal(await store.head(), 1);
});

test("a missing user never falls into the default space", async () => {
  assert.throws(() => new MemoryStore(url, { token, space: undefined }), InvalidInput);
  assert.throws(() => newStore().space(""), InvalidInput);
  await assert.rejects(newStore({ space: null }).remember("x"), /Choose a space/);
  assert.equal(new MemoryStore(url, { token }).spaceName, "default");
  assert.throws(() => new MemoryStore("localhost:8765", { token }), /address is like/);
  assert.throws(() => new MemoryStore(url, { token: "" }), /token must be/);
  // @ts-expect-error: the types refuse it too
  assert.throws(() => new MemoryStore(url, { token, spaces: "alice" }), /Unknown option 'spaces'/);
});

test("a block takes the history, a profile the facts, and neither a tool's output", async () => {
  const store = newStore();
  await store.remember("The user is allergic to peanuts");
  await store.addMessages([{ role: "tool", content: "peanuts: 3 in stock" }], { session_id: "shop" });
  assert.equal((await store.search("peanuts")).length, 2);
  assert.deepEqual(texts(await store.search("peanuts", { tool_output: false })), ["The user is allergic to peanuts"]);
  const block = await store.promptBlock("Are peanuts safe?", { history: [{ role: "user", content: "I am hungry" }] });
  for (const { text } of [block, await store.profile({ max_tokens: 200, exclude_session: "today" })]) {
    assert.match(text, /allergic to peanuts/);
    assert.doesNotMatch(text, /in stock/);
  }
});

test("a phrase is redacted in every version, and a filter that rules nothing out erases nothing", async () => {
  const store = newStore();
  const home = await store.remember("Dana lives at 12 Harbour Row, by the sea");
  await store.correct(home, "Dana left 12 HARBOUR ROW");
  assert.deepEqual((await store.redact("12 harbour row", { dry_run: true })).ids, [home.id]);
  const receipt = await store.redact("12 harbour row");
  assert.deepEqual([receipt.count, receipt.complete], [1, true]);
  assert.deepEqual(texts(await store.history(home)), [
    "Dana lives at [redacted], by the sea",
    "Dana left [redacted]",
    null,
  ]);
  assert.equal((await store.search("Dana", { readable: true }))[0].readable, "Dana left [redacted]");
  await assert.rejects(store.eraseWhere({ id: { $nin: [] } }), InvalidInput);
  assert.equal((await store.eraseUser()).count, 1);
});

test("an integer that a number would round comes back whole", async () => {
  const store = newStore();
  const value = {
    id: 1234567890123456789n,
    all: [-9007199254740993n, 2 ** 60, 0.1234567890123456],
    text: ":1234567890123456789,",
  };
  await store.put("a", "k", value);
  assert.deepEqual((await store.get("a", "k"))?.value, value);
  assert.equal(await store.count({ "value.id": value.id }), 1);
});
