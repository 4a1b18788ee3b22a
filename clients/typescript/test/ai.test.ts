import assert from "node:assert/strict";
import { test } from "node:test";
import { APICallError, generateText, type ModelMessage, stepCountIs, streamText } from "ai";
import { convertArrayToReadableStream, MockLanguageModelV3 } from "ai/test";
import type { MemoryStore } from "memory-interop";
import { memoryTools, withMemory } from "memory-interop/ai";
import { newStore, token, url } from "./support.js";

type Step = [tool: string, input: object] | Error;

const ALLERGY = "I am allergic to shellfish.";
const KEY = "sk-proj-Zx81kQ0vLm3nB7cD2fG5hJ9aS4";
const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** It takes each step, saying "Wait." beside a call, and then answers. `sent` has each call's texts. */
function scripted(...steps: Step[]) {
  const sent: string[][] = [];
  function answer({ prompt }: any): any {
    sent.push(prompt.map(({ content }: any) => content[0].text ?? JSON.stringify(content)));
    const step = steps.shift();
    if (step instanceof Error) throw step;
    const calls = step
      ? [{ type: "tool-call", toolCallId: "1", toolName: step[0], input: JSON.stringify(step[1]) }]
      : [];
    const finishReason = { unified: step ? "tool-calls" : "stop", raw: undefined };
    return {
      content: [{ type: "text", text: step ? "Wait." : "Noted." }, ...calls],
      finishReason,
      usage,
      warnings: [],
    };
  }
  const model = new MockLanguageModelV3({
    doGenerate: async (params) => answer(params),
    doStream: async (params) => {
      const { content, finishReason } = answer(params);
      const deltas = [...content[0].text].map((delta) => ({ type: "text-delta", id: "t", delta }));
      const text = [{ type: "text-start", id: "t" }, ...deltas, { type: "text-end", id: "t" }];
      return {
        stream: convertArrayToReadableStream([...text, ...content.slice(1), { type: "finish", finishReason, usage }]),
      };
    },
  });
  return { model, sent };
}

async function call(store: MemoryStore, name: string, input: object): Promise<any> {
  const { model } = scripted([name, input]);
  const { content } = await generateText({ model, tools: memoryTools(store, { agent_id: "chat" }), prompt: "Go" });
  const result = content.at(-1)!;
  return result.type === "tool-result" ? result.output : result.type === "tool-error" && String(result.error);
}

/** One turn. `said` alternates between the user and the assistant. */
async function turn(store: MemoryStore, session_id: string, said: string[], ...steps: Step[]): Promise<string[][]> {
  const { model, sent } = scripted(...steps);
  const messages = said.map((content, place): ModelMessage => ({ role: place % 2 ? "assistant" : "user", content }));
  await generateText({ ...withMemory(model, store, { session_id }), messages, stopWhen: stepCountIs(5) });
  return sent;
}

const texts = async (store: MemoryStore) => (await store.query()).map(({ text }) => text);

test("a model remembers, searches, corrects and forgets", async () => {
  const store = newStore();
  await store.addMessages([{ role: "system", content: "Ana likes orders" }], { session_id: "s" });
  const { id } = await call(store, "remember", { text: "Ana likes tea" });
  const saved = await store.get({ id });
  assert.deepEqual([saved?.agent_id, saved?.source_framework], ["chat", "vercel_ai"]);
  assert.deepEqual(await call(store, "correct_memory", { memory_id: id, text: "Ana likes coffee" }), {
    id,
    version: 2,
  });
  const { memories } = await call(store, "search_memory", { query: "Ana likes" });
  assert.deepEqual(
    memories.map(({ text }: { text: string }) => text),
    ["Ana likes coffee"],
  );
  assert.deepEqual(await call(store, "forget_memory", { memory_id: id }), { forgotten: true, messages: 0 });
  assert.equal(await store.get({ id }), null);
});

test("its mistakes come back as tool errors, and change nothing", async () => {
  const store = newStore();
  const { id } = await store.put("graph", "prefs", { theme: "dark" });
  const foreign = await newStore().remember("Another user's");
  assert.match(await call(store, "correct_memory", { memory_id: id, text: "light" }), /structured data/);
  assert.match(await call(store, "forget_memory", { memory_id: foreign.id }), /No memory that you can change/);
  assert.match(await call(store, "remember", {}), /text must be/);
  assert.equal(await store.head(), 1);
  assert.throws(() => memoryTools(newStore({ space: null })), /Choose the user's space/);
});

test("the profile comes first and recall after the last message, for that user alone", async () => {
  const store = newStore();
  await turn(store, "old", [ALLERGY]);
  await store.remember("Marta's birthday is on 4 May");
  const said = ["Tell me about Marta's birthday", "Noted.", "And when is hers?"];
  const [profile, ...rest] = (await turn(store, "new", said))[0];
  assert.match(profile, /allergic to shellfish/);
  assert.deepEqual(rest.slice(0, 3), said);
  assert.match(rest[3], /4 May/);
  assert.deepEqual(await turn(newStore(), "new", said), [said]);
  assert.doesNotMatch((await texts(store)).join(), /recalled_memories/);
});

test("every new message is stored once, whatever it repeats and however often it is tried", async () => {
  const store = newStore();
  const responseHeaders = { "retry-after-ms": "1" };
  const busy = new APICallError({ message: "Busy", url, requestBodyValues: {}, isRetryable: true, responseHeaders });
  await turn(store, "s", ["Yes"], busy);
  await turn(store, "s", ["Yes"]);
  await turn(store, "s", ["Yes", "Noted.", "Yes", "Noted.", "Yes"], ["search_memory", { query: "zebra" }]);
  assert.deepEqual(await texts(store), ["Yes", "Noted.", "Yes", "Noted.", "Yes", "Wait.", "Noted."]);
  await store.eraseWhere(null, { session_id: "s" });
  await turn(store, "s", ["Yes"]);
  assert.deepEqual(await texts(store), ["Yes", "Noted."]);
});

test("what the history has lost is recalled, and what it has is not", async () => {
  const store = newStore();
  await turn(store, "s", ["My locker code is 4417"]);
  assert.equal((await turn(store, "s", ["My locker code is 4417", "Noted.", "What is my locker code?"]))[0].length, 3);
  assert.match((await turn(store, "s", ["Which locker code is mine?"])).join(), /4417/);
});

test("a streamed turn is stored, and forgetting its fact takes it out of recall", async () => {
  const store = newStore();
  await turn(store, "s", ["I like tea"]);
  const { model } = scripted(["remember", { text: "Ana's locker code is 4417" }]);
  const memory = withMemory(model, store, { session_id: "s" });
  await streamText({ ...memory, prompt: "My locker code is 4417", stopWhen: stepCountIs(5) }).consumeStream();
  await turn(store, "s", ["I like cake"]);
  const [fact] = await store.query(null, { kinds: ["semantic"] });
  assert.equal(fact.context.session_id, "s");
  assert.deepEqual(await call(store, "forget_memory", { memory_id: fact.id }), { forgotten: true, messages: 3 });
  assert.deepEqual(await texts(store), ["I like tea", "Noted.", "I like cake", "Noted."]);
});

test("correcting a message leaves it as it was said", async () => {
  const store = newStore();
  const [said] = await store.addMessages([{ role: "user", content: "I live in Berlin" }], { session_id: "s" });
  const { id } = await call(store, "correct_memory", { memory_id: said.id, text: "Ana is in Lisbon" });
  assert.deepEqual(await store.get(said), said);
  const { memories } = await call(store, "search_memory", { query: "live in Berlin" });
  assert.equal(memories.find((each: { id: string }) => each.id === id).replaces, said.id);
});

test("a search shows no secret and no tool's output, and a mask overwrites nothing", async () => {
  const store = newStore();
  const fact = await store.remember(`The deploy key is ${KEY}`);
  await store.addMessages([{ role: "tool", content: "deploy key: drizzle" }], { session_id: "s" });
  const { memories } = await call(store, "search_memory", { query: "deploy key" });
  assert.deepEqual(
    memories.map(({ text }: { text: string }) => text),
    ["The deploy key is [secret]"],
  );
  assert.match(
    await call(store, "correct_memory", { memory_id: fact.id, text: "The old key is [secret]" }),
    /overwrite/,
  );
  assert.deepEqual(await store.get(fact), fact);
});

test("tools of another space are refused, unless they are fixed", async () => {
  const { model } = withMemory(scripted().model, newStore(), { session_id: "s" });
  await assert.rejects(generateText({ model, tools: memoryTools(newStore()), prompt: "Go" }), /could mix users/);
  await generateText({ model, tools: memoryTools(newStore(), { fixed: true }), prompt: "Go" });
});

test("reads are recorded with the conversation as the run, and without the prompt", async () => {
  const store = newStore();
  await store.remember("The locker code is 4417");
  await turn(store, "s", ["Which locker code?"]);
  const headers = { Authorization: `Bearer ${token}` };
  const { reads }: any = await (
    await fetch(`${url}/v1/reads?space=${encodeURIComponent(store.spaceName!)}`, { headers })
  ).json();
  assert.deepEqual(reads.map(({ verb, run_id, query }: any) => [verb, run_id, query]).sort(), [
    ["profile", "s", null],
    ["prompt_block", "s", null],
  ]);
});
