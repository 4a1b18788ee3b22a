/** LangGraph.js's long-term store. Its items are the ones that Python's `LangGraphAdapter.base_store()` has. */

import {
  BaseStore,
  type GetOperation,
  type Item,
  type ListNamespacesOperation,
  type Operation,
  type OperationResults,
  type PutOperation,
  type SearchItem,
  type SearchOperation,
} from "@langchain/langgraph-checkpoint";
import { InvalidInput, LimitExceeded } from "../errors.js";
import { asQuery, HAS_TEXT, NO_INSTRUCTIONS } from "../recall.js";
import type { MemoryStore } from "../store.js";
import type { Filter, Hit, Kind, Listed, Write } from "../types.js";
import { indexedTexts, isObject, ownFilter, searchedText, sharedFilter, sharedValue } from "./items.js";
import { checkLabels, matches, Router } from "./namespaces.js";

export { label } from "./namespaces.js";

const ITEM = "langgraph_item"; // in an item's context, which a correction from elsewhere keeps
const HIDDEN = "hidden/";
const MAX_TOP_K = 1000;
const KINDS: Kind[] = ["semantic", "episodic", "working", "procedural"];
const COMPARED = 100; // texts in one request for cosines
const LONGEST_FIELD = 8000; // characters
// Other namespaces' items and threads' messages are left out: one space may hold several users' of those.
const SHARED: Filter = {
  $and: [HAS_TEXT, NO_INSTRUCTIONS],
  [`context.${ITEM}`]: { $exists: false },
  "context.langgraph_channel": { $exists: false },
  $not: { "context.role": { $in: ["tool", "function"] } },
  kind: { $in: KINDS },
};

export interface LangGraphStoreOptions {
  /** Such as `["memories", "{space}"]`, where that label names the space. By default all is in the store's own. */
  namespace?: string[];
  agent_id?: string;
  /** If false, other frameworks' memories are left out. */
  shared?: boolean;
  /** The paths of the fields that search reads. By default all. */
  index?: string[];
}

/** Other frameworks' memories are never changed here: a put or a delete only hides one from LangGraph. */
export class LangGraphStore extends BaseStore {
  readonly #router: Router;
  readonly #agent: string;
  readonly #shared: boolean;
  readonly #index?: string[];

  constructor(store: MemoryStore, options: LangGraphStoreOptions = {}) {
    super();
    this.#router = new Router(store.via("langgraph"), options.namespace);
    this.#agent = options.agent_id ?? "langgraph";
    this.#shared = options.shared ?? true;
    this.#index = options.index;
  }

  /** Reads do not see the batch's writes, and the writes to one space commit together. */
  async batch<Op extends Operation[]>(operations: Op): Promise<OperationResults<Op>> {
    const spaces = new Map<string | null, { store: MemoryStore; puts: Map<string, PutOperation> }>();
    for (const put of operations.filter((operation) => "value" in operation)) {
      const store = this.#router.storeFor(put.namespace, true);
      if (put.value !== null && !isObject(put.value)) throw new InvalidInput("An item's value must be an object.");
      const space = spaces.get(store.spaceName) ?? { store, puts: new Map() };
      spaces.set(store.spaceName, space);
      space.puts.set(this.#router.toKey(put.namespace, put.key), put);
    }
    const results = await Promise.all(operations.map((operation) => this.#read(operation)));
    for (const { store, puts } of spaces.values()) {
      const writes = await Promise.all([...puts].map(([key, put]) => this.#writes(store, key, put)));
      await store.batch(writes.flat());
    }
    return results as OperationResults<Op>;
  }

  async #read(operation: Operation): Promise<unknown> {
    if ("value" in operation) return undefined;
    if ("namespacePrefix" in operation) return this.#search(operation);
    return "key" in operation ? this.#get(operation) : this.#namespaces(operation);
  }

  async #writes(store: MemoryStore, key: string, { value, index, ...put }: PutOperation): Promise<Write[]> {
    const covered = await this.#sharedMemory(store.actingAs(null), put.key);
    // Erasing a memory then takes what LangGraph made of it too.
    const source = covered?.space === store.spaceName ? { derived_from: [covered] } : {};
    const own = { operation: "put", agent_id: this.#agent, ...source } as const;
    const hiding: Write[] = covered
      ? [{ ...own, key: HIDDEN + covered.id, value: covered.version, kind: "state" }]
      : [];
    if (value === null) return [...hiding, { operation: "delete", agent_id: this.#agent, key }];
    const text = searchedText(value, index ?? this.#index);
    const context = { [ITEM]: { ttl: null, ...(index ? { index } : {}) } };
    return [...hiding, { ...own, key, value, text, kind: "semantic", context }];
  }

  async #get({ namespace, key }: GetOperation): Promise<Item | null> {
    const store = this.#router.storeFor(namespace, true);
    const own = { agent_id: this.#agent, key: this.#router.toKey(namespace, key) };
    const [memory] = await store.query(own, { readable: true });
    const found = memory ?? (await this.#sharedMemory(store, key));
    return found ? this.#item(found, namespace) : null;
  }

  async #search({ namespacePrefix: prefix, limit = 10, offset = 0, ...asked }: SearchOperation): Promise<SearchItem[]> {
    const store = this.#router.storeFor(prefix, false);
    const [end, query, home] = [checkRange(offset, limit), asQuery(asked.query ?? ""), this.#router.home(store)];
    const coversHome = prefix.every((part, place) => part === home[place]);
    let filter: Filter = { $and: [this.#own(prefix), ...ownFilter(asked.filter)] };
    let hidden = new Map<string, unknown>();
    if (this.#shared && (query || coversHome)) {
      filter = { $or: [filter, { $and: [SHARED, ...sharedFilter(asked.filter)] }] };
      hidden = await this.#hidden(store);
    }
    if (!limit) return [];
    const top_k = Math.min(end + hidden.size, MAX_TOP_K);
    const found: (Listed & Partial<Hit>)[] = query
      ? await store.search(query, { top_k, filter: { ...filter, ...HAS_TEXT }, tool_output: false, readable: true })
      : await store.query(filter, { kinds: KINDS, order_by: "-updated", limit: end + hidden.size, readable: true });
    if (query && found.length === MAX_TOP_K && end > MAX_TOP_K) {
      throw new LimitExceeded(`A query ranks at most ${MAX_TOP_K} items. Use a smaller offset and limit.`);
    }
    const page = found
      .filter((each) => hidden.get(each.id) !== each.version && !each.is_tool_output)
      .slice(offset, end);
    const scores = query ? await this.#scores(store, query, page) : null;
    // A model's search is masked, where a listing is a program's.
    const shown = asked.query == null ? page : page.map((each) => ({ ...each, value: each.readable_value }));
    return shown
      .map((each, place) => ({ ...this.#item(each, coversHome ? home : prefix), score: scores?.[place] ?? each.score }))
      .sort((one, other) => (other.score ?? 0) - (one.score ?? 0));
  }

  /** As in LangGraph's stores, the cosine of the best indexed field. Null if the server has no embedder. */
  async #scores(store: MemoryStore, query: string, hits: Listed[]): Promise<number[] | null> {
    const fields = hits.map((hit) => indexedTexts(hit, Object(hit.context[ITEM]).index ?? this.#index));
    const texts = fields.flat().map((text) => asQuery(text, LONGEST_FIELD));
    const cosines: number[] = [];
    for (let start = 0; start < texts.length; start += COMPARED) {
      const some = await store.similarities(query, texts.slice(start, start + COMPARED));
      if (!some) return null;
      cosines.push(...some);
    }
    return fields.map((each) => Math.max(...cosines.splice(0, each.length)));
  }

  async #namespaces({ matchConditions = [], maxDepth, limit = 100, offset = 0 }: ListNamespacesOperation) {
    const end = checkRange(offset, limit);
    const prefix = checkLabels(matchConditions.find(({ matchType }) => matchType === "prefix")?.path ?? []);
    const fixed = prefix.includes("*") ? prefix.slice(0, prefix.indexOf("*")) : prefix;
    const found: string[][] = [];
    for (const view of await this.#router.storesUnder(prefix)) {
      const store = view.actingAs(null);
      for (const { key } of await store.query(this.#own(fixed), { kinds: KINDS })) {
        found.push(this.#router.fromKey(key).namespace);
      }
      if (this.#shared && (await store.query(SHARED, { limit: 1 })).length) found.push(this.#router.home(store));
    }
    const fitting = found.filter((namespace) => matchConditions.every((condition) => matches(namespace, condition)));
    const names = new Set(fitting.map((namespace) => namespace.slice(0, maxDepth).join("\0")));
    return Array.from(names)
      .sort()
      .slice(offset, end)
      .map((name) => (name ? name.split("\0") : []));
  }

  #own(prefix: string[]): Filter {
    return {
      agent_id: this.#agent,
      key_prefix: this.#router.keyPrefix(prefix),
      [`context.${ITEM}`]: { $exists: true },
    };
  }

  /** The hidden version of each memory. One that its writer has since changed is shown again. */
  async #hidden(store: MemoryStore): Promise<Map<string, unknown>> {
    const notes = await store.query(
      { key_prefix: HIDDEN },
      { agent_ids: [this.#agent], kinds: ["state"], order_by: "key" },
    );
    return new Map(notes.map((note) => [note.key.slice(HIDDEN.length), note.value]));
  }

  async #sharedMemory(store: MemoryStore, key: string): Promise<Listed | undefined> {
    const id = key.replaceAll("-", "").toLowerCase();
    if (!this.#shared || !/^[0-9a-f]{32}$/.test(id)) return undefined;
    for (const view of [store, ...store.alsoRead.map((space) => store.space(space))]) {
      const [memory] = await view.query({ ...SHARED, id }, { readable: true });
      if (memory && !memory.is_tool_output) {
        return (await store.get(this.#agent, HIDDEN + id))?.value === memory.version ? undefined : memory;
      }
    }
    return undefined;
  }

  #item(memory: Listed, sharedNamespace: string[]): Item {
    const isOwn = ITEM in memory.context;
    const uuid = memory.id.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    return {
      ...(isOwn ? this.#router.fromKey(memory.key) : { namespace: sharedNamespace, key: uuid }),
      // An item that another framework corrected may no longer be an object.
      value: isOwn && isObject(memory.value) ? memory.value : sharedValue(memory),
      createdAt: new Date(memory.created_at),
      updatedAt: new Date(memory.updated_at),
    };
  }
}

/** Returns the range's end. */
function checkRange(offset: number, limit: number): number {
  if (![offset, limit].every((count) => Number.isInteger(count) && count >= 0)) {
    throw new InvalidInput("offset and limit must be whole numbers of at least 0.");
  }
  return offset + limit;
}
