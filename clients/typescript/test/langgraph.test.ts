import assert from "node:assert/strict";
import { test } from "node:test";
import { Annotation, type BaseStore, InMemoryStore, START, StateGraph } from "@langchain/langgraph";
import { label, LangGraphStore } from "memory-interop/langgraph";
import { newStore } from "./support.js";

const USERS = ["memories", "{space}"];
const keys = (items: { key: string }[]) => items.map(({ key }) => key);

test("it answers as LangGraph's own store does", async () => {
  async function answers(store: BaseStore) {
    await store.put(["u", "1"], "a", { n: 1, tag: "x" });
    await store.put(["u", "10"], "b..c", { n: 2, tag: "y" });
    await store.put(["u", "1", "deep"], "d", { n: 3 });
    await store.put(["v"], "e", { n: 0 });
    await store.put(["v"], "e", { n: 4, tag: "x" });
    await store.put(["v"], "gone", { n: 5 });
    await store.delete(["v"], "gone");
    const filters = [
      { tag: "x" },
      { n: { $gt: 1, $lte: 3 } },
      { tag: { $ne: "x" } },
      { n: { $in: [1, 4] } },
      { tag: undefined },
    ];
    const searches = [
      store.search(["u", "1"]),
      store.search(["w"]),
      ...filters.map((filter) => store.search([], { filter })),
    ];
    const listings = [{}, { prefix: ["u", "*"] }, { suffix: ["deep"] }, { maxDepth: 1 }, { limit: 1, offset: 3 }];
    const item = await store.get(["u", "10"], "b..c");
    return [
      [item?.namespace, item?.key, item?.value, item?.updatedAt instanceof Date, await store.get(["v"], "gone")],
      (await Promise.all(searches)).map((items) => keys(items).sort()),
      (await Promise.all(listings.map((options) => store.listNamespaces(options)))).map((names) => names.sort()),
    ];
  }
  assert.deepEqual(await answers(new LangGraphStore(newStore())), await answers(new InMemoryStore()));
});

test("a graph recalls and remembers in each user's own space", async () => {
  const store = newStore({ space: null });
  const user = `google:ana@example.org ${crypto.randomUUID()}`;
  await store.space(user).remember("Ana likes green tea");
  const graph = new StateGraph(Annotation.Root({ user: Annotation<string>, recalled: Annotation<unknown[]> }))
    .addNode("chat", async (state, config) => {
      const namespace = ["memories", label(state.user)];
      const found = await config.store!.search(namespace, { query: "tea" });
      await config.store!.put(namespace, "visit", { content: "Asked about drinks" });
      return { recalled: found.map((item) => [item.namespace, item.value.content]) };
    })
    .addEdge(START, "chat")
    .compile({ store: new LangGraphStore(store, { namespace: USERS }) });
  assert.deepEqual((await graph.invoke({ user })).recalled, [
    [["memories", label(user)], { content: "Ana likes green tea" }],
  ]);
  assert.deepEqual((await graph.invoke({ user: `other ${user}` })).recalled, []);
  const [hit] = await store.space(user).search("drinks");
  assert.deepEqual([hit.text, hit.source_framework], ["Asked about drinks", "langgraph"]);
  const users = new LangGraphStore(store, { namespace: USERS });
  assert.deepEqual(await users.listNamespaces({ prefix: ["memories", label(user)] }), [["memories", label(user)]]);
  await assert.rejects(users.search(["memories"]), { name: "InvalidNamespaceError" });
  await assert.rejects(users.put(["other", "bob"], "k", {}), { name: "InvalidNamespaceError" });
});

test("another framework's memory is hidden, never changed", async () => {
  const store = newStore();
  const graph = new LangGraphStore(store);
  const memory = await store.remember("Lives in Oslo", { agent_id: "crew" });
  const [item] = await graph.search(["memories"], { filter: { agent_id: "crew", kind: "Memory" } });
  assert.deepEqual((await graph.get(["memories"], item.key))?.value, item.value);
  assert.deepEqual(await new LangGraphStore(store, { shared: false }).search([]), []);
  await graph.delete(["memories"], item.key);
  assert.deepEqual([await graph.search([], { query: "Oslo" }), await graph.get(["memories"], item.key)], [[], null]);
  await store.correct(memory, "Lives in Lisbon");
  assert.deepEqual(keys(await graph.search([], { query: "Lisbon" })), [item.key]);
  await graph.put(["memories"], item.key, { content: "Lives in Lisbon, Portugal" });
  await store.erase(memory);
  assert.equal(await store.count(), 0);
});

test("index chooses what search reads, and pages do not overlap", async () => {
  const graph = new LangGraphStore(newStore());
  await graph.put(["n"], "titled", { title: "apples", body: "pears" }, ["title"]);
  await graph.put(["n"], "unindexed", { title: "pears" }, false);
  await graph.put(["n"], "whole", { title: "pears" });
  const found = await graph.search(["n"], { query: "pears" });
  assert.deepEqual(keys(found), ["whole", "titled"]);
  assert.ok(found[0].score! > found[1].score!);
  assert.deepEqual(keys(await graph.search(["n"], { offset: 1, limit: 1 })), ["unindexed"]);
});

test("items are shared with LangGraph in Python", async () => {
  const graph = new LangGraphStore(newStore({ space: null }), { namespace: USERS });
  const namespace = ["memories", label("sso:ana@example.org"), "prefs"];
  assert.deepEqual((await graph.get(namespace, "from-python"))?.value, { theme: "dark" });
  assert.deepEqual(
    (await graph.search(namespace)).map((item) => item.namespace),
    [namespace],
  );
  await graph.put(namespace, "from-typescript", { font: "mono" });
});

test("a search masks secrets and leaves out tools' output, and a get is exact", async () => {
  const [store, key] = [newStore(), "sk-proj-Zx81kQ0vLm3nB7cD2fG5hJ9aS4"];
  const items = new LangGraphStore(store);
  await items.put(["memories"], "own", { content: `My token is ${key}` });
  await store.put("crew", "theirs", { note: `The token is ${key}` });
  await store.addMessages([{ role: "tool", content: "token: sudo" }], { session_id: "s" });
  const found = await items.search(["memories"], { query: "token" });
  assert.deepEqual([found.length, JSON.stringify(found).includes(key)], [2, false]);
  assert.doesNotMatch(JSON.stringify(await items.search(["memories"])), /sudo/);
  assert.deepEqual((await items.get(["memories"], "own"))?.value, { content: `My token is ${key}` });
});

test("a score is the cosine of the best indexed field, and a filter takes infinity", async () => {
  const store = newStore();
  const items = new LangGraphStore(store, { index: ["title", "body"] });
  await items.put(["a"], "1", { title: "red kite", body: "a long story about fishing boats", n: 1 });
  const [cosine] = (await store.similarities("red kite", ["red kite"]))!;
  assert.ok(Math.abs((await items.search(["a"], { query: "red kite" }))[0].score! - cosine) < 1e-6);
  assert.deepEqual(keys(await items.search(["a"], { filter: { n: { $lt: Infinity } } })), ["1"]);
  assert.deepEqual(await items.search(["a"], { filter: { n: { $lt: -Infinity } } }), []);
});
