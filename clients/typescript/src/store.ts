/** The verbs. The server checks their arguments. */

import { type Answer, Connection, type Path, type Request } from "./connection.js";
import { checkFilter, digest, fromJson, randomKey, toJson } from "./encoding.js";
import { InvalidInput, MemoryInteropError, NotFound, VersionConflict } from "./errors.js";
import { follow } from "./feed.js";
import type * as T from "./types.js";

const PAGE = 1000; // the most that a server gives at once
const CHUNK_ITEMS = 500;
const CHUNK_LENGTH = 4 * 1024 * 1024;
const OPTIONS = ["token", "space", "timeout", "retry_for", "source_framework", "fetch"];

interface View {
  connection: Connection;
  space: string | null;
  source_framework: string;
  also_read?: string[];
  actor?: string;
  run_id?: string;
  signal?: AbortSignal;
}

/** A shared memory on a server. It holds no connection, so there is nothing to close. */
export class MemoryStore {
  #view: View;

  constructor(url: string | URL, options: T.StoreOptions) {
    const unknown = Object.keys(options ?? {}).find((name) => !OPTIONS.includes(name));
    if (unknown) throw new InvalidInput(`Unknown option '${unknown}'. The options are: ${OPTIONS.join(", ")}.`);
    const connection = new Connection(url, options ?? {});
    // `space: user?.id` with no user must not fall into the default space.
    const space = "space" in options ? (options.space === null ? null : checkSpace(options.space)) : "default";
    this.#view = { connection, space, source_framework: options.source_framework ?? "typescript" };
  }

  /** This view's space, or null if it has none. */
  get spaceName(): string | null {
    return this.#view.space;
  }

  /** The agent and the run that `actingAs` gave this view. */
  get acting(): { agent_id?: string; run_id?: string } {
    return { agent_id: this.#view.actor, run_id: this.#view.run_id };
  }

  /** The further spaces that `search`, `promptBlock` and `profile` read. */
  get alsoRead(): string[] {
    return [...(this.#view.also_read ?? [])];
  }

  /** A view of another space. The `also_read` spaces join its `search`, `promptBlock` and `profile`. */
  space(name: string, { also_read }: { also_read?: string[] } = {}): MemoryStore {
    return this.#with({ space: checkSpace(name), also_read: also_read?.map(checkSpace) });
  }

  /** A view whose writes carry that actor and run, and whose reads are recorded. Null undoes that. */
  actingAs(agent_id: string | null, run_id?: string): MemoryStore {
    return this.#with({ actor: agent_id ?? undefined, run_id });
  }

  /** A view whose writes name that framework as their source. */
  via(source_framework: string): MemoryStore {
    return this.#with({ source_framework });
  }

  /** A view whose calls and feeds reject with the signal's reason once it aborts. */
  withSignal(signal: AbortSignal | undefined): MemoryStore {
    return this.#with({ signal: signal ?? this.#view.signal });
  }

  /** Writes a new version. It keeps the previous `context`, `kind`, `schema` and `derived_from` unless given. */
  async put(agent_id: string, key: string, value: unknown, options: T.PutOptions = {}): Promise<T.Memory> {
    if (typeof key !== "string") throw new InvalidInput("key must be text. To have one made up, use remember().");
    const { on_conflict, ...rest } = withSources(options);
    if (typeof on_conflict !== "function") {
      return stored(await this.#write({ ...rest, operation: "put", agent_id, key, value, on_conflict }));
    }
    // The fingerprint lets a retry with the caller's key be recognised, though it resolves to another value.
    const put = {
      ...rest,
      operation: "put" as const,
      agent_id,
      key,
      value,
      expected_version: rest.expected_version ?? 0,
    };
    const fingerprint = rest.idempotency_key ? await digest(put) : randomKey();
    for (;;) {
      try {
        return await this.#writeOne({ ...put, fingerprint } as T.Write);
      } catch (error) {
        if (!(error instanceof VersionConflict)) throw error;
        put.expected_version = error.actual;
        put.value = error.current ? await on_conflict(error.current, fromJson(toJson(value))) : value;
      }
    }
  }

  /** Streams items into the log, in atomic chunks. If one fails, the error says how many are stored. */
  async putMany(items: Iterable<T.PutItem> | AsyncIterable<T.PutItem>): Promise<number> {
    let chunk: T.Write[] = [];
    let [length, committed, count] = [0, 0, 0];
    const commit = async () => {
      count += (await this.batch(chunk)).flat().length;
      [committed, chunk, length] = [committed + chunk.length, [], 0];
    };
    try {
      for await (const item of items) {
        const put = withSources({ ...item, operation: "put" as const });
        chunk.push(put);
        length += toJson(put).length;
        if (chunk.length === CHUNK_ITEMS || length > CHUNK_LENGTH) await commit();
      }
      if (chunk.length) await commit();
      return count;
    } catch (error) {
      if (error instanceof MemoryInteropError) error.message += ` The first ${committed} items are stored.`;
      throw error;
    }
  }

  /** Commits the writes together, or not at all. For each: the memories that it stored, touched or deleted. */
  async batch(writes: T.Write[], options: { idempotency_key?: string } = {}): Promise<T.Memory[][]> {
    const checked = writes.map((write) => (write.operation === "put" ? withSources(write) : write));
    if (options.idempotency_key || !checked.some((write) => write.operation === "put" && write.idempotency_key)) {
      return (await this.#post("/v1/batch", withKey({ ...this.#origin(), ...options, writes: checked }))).results;
    }
    // A key for the whole request would take the place of the caller's own, and only a put can have one.
    const keyed = checked.map((write) => (write.operation === "put" ? withKey(write) : write));
    const repeatable = keyed.every((write) => write.operation === "put");
    return (await this.#post("/v1/batch", { ...this.#origin(), ...options, writes: keyed }, { repeatable })).results;
  }

  /** Stores a fact under a new key. If the agent already has this text, it renews that memory and returns it. */
  async remember(text: string, options: T.RememberOptions = {}): Promise<T.Memory> {
    if (typeof text !== "string" || !text.trim()) throw new InvalidInput("There is nothing to remember. Give a text.");
    const agent_id = options.agent_id ?? "default";
    return stored(await this.#write({ ...withSources(options), operation: "put", agent_id, value: text }));
  }

  /** Replaces a live memory's value, and keeps its context and expiry. */
  async correct(memory: string | { id: string }, value: unknown, options: T.CorrectOptions = {}): Promise<T.Memory> {
    return this.#writeOne({
      ...options,
      operation: "put",
      id: typeof memory === "string" ? memory : memory?.id,
      value,
    });
  }

  /** Stores the messages that the session does not have yet, and returns those. */
  async addMessages(messages: T.Message[], options: T.MessagesOptions): Promise<T.Memory[]> {
    return this.#write({ ...options, operation: "add_messages", messages });
  }

  /** Makes a memory absent and leaves its history. False if it was absent already. */
  async delete(...given: T.Addressed<[options?: T.DeleteOptions]>): Promise<boolean> {
    const [address, options] = split(given);
    return (await this.#write({ ...options, ...address, operation: "delete" })).length > 0;
  }

  /** What a model's `forget_memory` does: deletes a memory, and the messages that it came from or that repeat it. */
  async forget(id: string): Promise<Answer<"post", "/v1/forget">> {
    return this.#post("/v1/forget", { ...this.#origin(), id }, { repeatable: false });
  }

  /** Makes a live memory expire `ttl` seconds from now, or never if that is null. It takes no version. */
  async touch(...given: T.Addressed<[ttl: number | null]>): Promise<T.Memory> {
    const [address, ttl] = split(given);
    return stored(await this.#write({ ...address, operation: "touch", ttl }));
  }

  /** The current version. `as_of` asks what the store knew then, and `valid_at` what was true then. */
  async get(...given: T.Addressed<[options?: T.GetOptions]>): Promise<T.Memory | null> {
    const [address, options] = split(given);
    return (await this.#post("/v1/get", { ...options, ...address, ...this.#reader() })).memory;
  }

  /** The best matches by meaning and by keywords, best first. `query` may be null if there is a `vector`. */
  async search(query: string | null, options: T.SearchOptions = {}): Promise<T.Hits> {
    const { hits, ...about } = await this.#post("/v1/search", this.#question(query, options));
    return annotated(hits, about);
  }

  /** Relevant memories as text to append after a conversation's history. With no query, the newest. */
  async promptBlock(query?: string | null, options: T.PromptBlockOptions = {}): Promise<T.PromptBlock> {
    return this.#post("/v1/prompt-block", this.#question(query, options));
  }

  /** The lasting things that the user has said, and saved facts, as text for the start of a conversation. */
  async profile(options: T.ProfileOptions = {}): Promise<T.PromptBlock> {
    return this.#post("/v1/profile", { ...options, also_read: this.#view.also_read, ...this.#reader() });
  }

  /** A project's rules and decisions, and where its last sessions left off, as text for the start of a session. */
  async briefing(options: T.BriefingOptions = {}): Promise<T.PromptBlock> {
    return this.#post("/v1/briefing", { ...options, also_read: this.#view.also_read, ...this.#reader() });
  }

  /** Records, for `trace`, that this view's agent was shown these memories. Unlike its own reads, it keeps no query. */
  async recordRead(verb: string, memories: T.Memory[]): Promise<void> {
    const { actor: agent_id, run_id } = this.#view;
    if (!agent_id) throw new InvalidInput("Say whose read it is first: store.actingAs('planner').");
    const shown = memories.map(({ space, id, version, position }) => ({ space, id, version, position }));
    if (shown.length) await this.#post("/v1/reads", { agent_id, run_id, verb, shown });
  }

  /** Each text's cosine with the query, by the server's embedder. Null if it has none, or that fails. */
  async similarities(query: string, texts: string[]): Promise<number[] | null> {
    return (await this.#post("/v1/similarities", { query, texts })).cosines;
  }

  /** Lists memories: all of them, unless there is a `limit`. */
  async query(filter?: T.Filter | null, options: T.QueryOptions = {}): Promise<T.Page> {
    const wanted = options.limit ?? Infinity;
    const memories: T.Page[number][] = [];
    for (let next = options; ;) {
      const limit = Math.min(wanted - memories.length, PAGE);
      const page = await this.#post("/v1/query", { ...next, filter, limit, ...this.#reader() });
      memories.push(...page.memories);
      if (page.cursor === null || memories.length >= wanted) return annotated(memories, { cursor: page.cursor });
      next = { ...options, offset: 0, cursor: page.cursor };
    }
  }

  /** How many memories `query` would list. */
  async count(filter?: T.Filter | null, options: T.CountOptions = {}): Promise<number> {
    return (await this.#post("/v1/count", { ...options, filter })).count;
  }

  /** Removes a memory for good: every version, and all that was derived from it. */
  async erase(...given: T.Addressed): Promise<T.ErasureReceipt> {
    const [address] = split(given);
    return this.#erase("id" in address ? { ids: [address.id] } : address);
  }

  /** Erases each memory of which any version, deleted and expired ones too, fits all that is given. */
  async eraseWhere(filter: T.Filter | null, options: T.EraseOptions = {}): Promise<T.ErasureReceipt> {
    return this.#erase({ ...options, filter });
  }

  /** Erases every memory of this space. */
  async eraseSpace(options: Pick<T.EraseOptions, "dry_run"> = {}): Promise<T.ErasureReceipt> {
    return this.#erase({ ...options, everything: true });
  }

  /** Erases this space, the spaces below it (`alice/...` for `alice`), and the tokens and consents for them. */
  async eraseUser(options: Pick<T.EraseOptions, "dry_run"> = {}): Promise<T.ErasureReceipt> {
    return this.#erase({ ...options, user: true });
  }

  /** Puts `[redacted]` for a phrase, in any letter case, wherever this space holds it and in every version. */
  async redact(phrase: string, options: Pick<T.EraseOptions, "dry_run"> = {}): Promise<T.ErasureReceipt> {
    return this.#erase({ ...options, phrase }, "/v1/redactions");
  }

  /** A memory's events, oldest first. */
  async history(...given: T.Addressed): Promise<T.Event[]> {
    const [address] = split(given);
    const events: T.Event[] = [];
    let cursor: string | null = null;
    do {
      const page: Answer<"post", "/v1/history"> = await this.#post("/v1/history", { ...address, limit: PAGE, cursor });
      events.push(...page.events);
      cursor = page.cursor;
    } while (cursor !== null);
    return events;
  }

  /** The events past `after`, up to the head when the loop starts. It throws if the log goes back past them. */
  async *replay({ agent_id, from_version = 0, after = 0 }: T.ReplayOptions = {}): AsyncGenerator<T.Event, void, void> {
    const head = await this.head();
    for (let isDone = false; !isDone;) {
      const page: Answer<"get", "/v1/events"> = await this.#get("/v1/events", { after });
      isDone = page.position >= head || page.cursor === after;
      after = page.cursor;
      yield* page.events.filter(
        (event) =>
          event.position <= head && event.version >= from_version && event.agent_id === (agent_id ?? event.agent_id),
      );
    }
  }

  /** The events past `after`, from any process, for as long as the loop goes on. It resumes after a lost connection. */
  subscribe(options: T.SubscribeOptions = {}): AsyncGenerator<T.Event, void, void> {
    return follow(this.#view.connection, this.#scope(), options, this.#view.signal);
  }

  /** The memories that were added, changed or removed between two moments. `end` is now by default. */
  async diff(start: T.AsOf, end?: T.AsOf): Promise<T.Change[]> {
    return (await this.#get("/v1/changes", { start, end })).changes;
  }

  /** The position of this space's last event, or 0. */
  async head(): Promise<number> {
    return (await this.#get("/v1/head")).position;
  }

  /** What to keep for `after`: a position, by default the head, that fails there if the log has gone back. */
  async cursor(position?: number): Promise<string> {
    return (await this.#get("/v1/cursor", { position })).cursor;
  }

  /** The names of the spaces that have events, and that the token can read. */
  async spaces(prefix?: string): Promise<string[]> {
    const spaces: string[] = [];
    let cursor: string | null = null;
    do {
      const query: Request["query"] = { prefix, limit: PAGE, cursor };
      const page: Answer<"get", "/v1/spaces"> = await this.#ask("get", "/v1/spaces", { query });
      spaces.push(...page.spaces);
      cursor = page.cursor;
    } while (cursor !== null);
    return spaces;
  }

  /** Logs a JSON Schema for the whole store (with a tenant's token, for this space), and returns its revision. */
  async registerSchema(name: string, definition: object): Promise<number> {
    const query = { space: this.#view.space ?? undefined };
    return (await this.#ask("post", "/v1/schemas", { query, body: { name, definition } })).revision;
  }

  /** Logs an `expire` event for each memory whose time has passed. They are absent with or without it. */
  async sweep(): Promise<number> {
    return (await this.#post("/v1/sweep", undefined, { slow: true })).count;
  }

  /** Does now the indexing that is due, or with `rebuild` all of it again. Counts the searchable memories. */
  async reindex({ rebuild = false } = {}): Promise<number> {
    return (await this.#ask("post", "/v1/reindex", { query: { space: this.#scope(), rebuild }, slow: true })).count;
  }

  /** The state of the server's log, backend and embedder. It throws if the server itself does not answer. */
  async health(): Promise<T.Health> {
    return this.#ask("get", "/v1/health", { query: { space: this.#view.space } });
  }

  #with(changes: Partial<View>): MemoryStore {
    const view = new MemoryStore(this.#view.connection.url, { token: "replaced" });
    view.#view = { ...this.#view, ...changes };
    return view;
  }

  #scope(): string {
    if (this.#view.space === null) {
      throw new InvalidInput("This store was opened with space: null. Choose a space first: store.space('alice').");
    }
    return this.#view.space;
  }

  #ask<M extends "get" | "post", P extends Path<M>>(method: M, path: P, request: Request) {
    return this.#view.connection.ask(method, path, { ...request, signal: this.#view.signal });
  }

  #get<P extends Path<"get">>(path: P, query: Request["query"] = {}) {
    return this.#ask("get", path, { query: { ...query, space: this.#scope() } });
  }

  #post<P extends Path<"post">>(path: P, body: Record<string, unknown> | undefined, request: Request = {}) {
    checkFilter(body?.filter);
    return this.#ask("post", path, { ...request, query: { space: this.#scope() }, body });
  }

  /** Every write has a key, so that a retry after a lost answer stores nothing twice. */
  async #write({ idempotency_key, actor, ...write }: Record<string, unknown>): Promise<T.Memory[]> {
    const body = { ...this.#origin(), actor: actor ?? this.#view.actor, idempotency_key, writes: [write] };
    return (await this.#post("/v1/batch", withKey(body))).results[0] ?? [];
  }

  async #writeOne(write: T.Write): Promise<T.Memory> {
    return stored((await this.batch([write]))[0] ?? []);
  }

  /** A second erasure would do no harm, but its receipt would count nothing. */
  #erase(body: Record<string, unknown>, path: "/v1/erasures" | "/v1/redactions" = "/v1/erasures") {
    return this.#post(path, { ...this.#origin(), ...body }, { repeatable: !!body.dry_run, slow: true });
  }

  #origin() {
    const { source_framework, actor, run_id } = this.#view;
    return { source_framework, actor, run_id };
  }

  #reader() {
    return { acting_as: this.#view.actor, run_id: this.#view.run_id };
  }

  #question(query: string | null | undefined, options: object) {
    return { ...options, query, also_read: this.#view.also_read, ...this.#reader() };
  }
}

function stored([memory]: T.Memory[]): T.Memory {
  if (!memory) throw new NotFound("What this idempotency key first stored has been erased. It does not come back.");
  return memory;
}

function checkSpace(name: unknown): string {
  if (typeof name !== "string" || !name) throw new InvalidInput("A space must be non-empty text. Is the user known?");
  return name;
}

function split<Rest extends unknown[]>(given: T.Addressed<Rest>) {
  const [first, ...rest] = given as unknown[];
  return (
    typeof first === "object" && first !== null
      ? [{ id: (first as { id: string }).id }, ...rest]
      : [{ agent_id: first, key: rest[0] }, ...rest.slice(1)]
  ) as [{ id: string } | { agent_id: string; key: string }, ...Rest];
}

function withKey<Body extends Record<string, unknown>>(body: Body): Body {
  return { ...body, idempotency_key: body.idempotency_key ?? `$retry-${randomKey()}` };
}

/** `derived_from` takes whole memories too. */
function withSources<Options extends Pick<T.RememberOptions, "derived_from">>(options: Options): Options {
  const sources = options.derived_from;
  if (!Array.isArray(sources)) return options;
  return { ...options, derived_from: sources.map(({ id, version }) => ({ id, version })) };
}

/** The extra properties are not enumerable, so the list compares and prints as a plain one. */
function annotated<Item, Extra extends object>(items: Item[], extra: Extra): Item[] & Extra {
  for (const [name, value] of Object.entries(extra)) Object.defineProperty(items, name, { value });
  return items as Item[] & Extra;
}
