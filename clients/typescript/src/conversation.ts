/** What an integration does with a store in one conversation. The rules are those of the Python adapters. */

import { InvalidInput, NotFound, PermissionDenied, StoreUnavailable } from "./errors.js";
import { asQuery, HAS_TEXT, NO_INSTRUCTIONS } from "./recall.js";
import type { MemoryStore } from "./store.js";
import type { Filter, Listed, Memory, PromptBlockOptions } from "./types.js";

const PROFILE_TOKENS = 300;
const LONGEST_PROMPT = 1000; // an embedder reads only the start of a long text, and would miss a question at its end
const LATEST = 500; // messages
const SEARCH = { top_k: 8, max_tokens: 4000 };
const MIN_RELEVANCE = 0.15;
const USERS = ["user", "human"];
const ASSISTANTS = ["assistant", "ai", "model"];
const MASKS = ["[secret]", "[data]"];

export type Said = { role: "user" | "assistant"; content: string; calls_tools?: true };
export type RecallOptions = Omit<PromptBlockOptions, "history" | "exclude_session"> & { profile_tokens?: number };

export interface ConversationOptions {
  session_id?: string;
  agent_id?: string;
  /** If false, `trace` will not know what the model was shown. */
  record_reads?: boolean;
}

let hasWarned = false;

export class Conversation {
  readonly #reader: MemoryStore;
  readonly #writer: MemoryStore;
  readonly #look: MemoryStore; // for reads that no model is shown
  readonly #agent: string;
  readonly #session?: string;
  readonly #records: boolean;

  constructor(store: MemoryStore, { session_id, agent_id = "default", record_reads = true }: ConversationOptions) {
    const { agent_id: actor, run_id } = store.acting;
    this.#writer = store.actingAs(actor ?? agent_id, run_id ?? session_id);
    this.#look = store.actingAs(null);
    this.#reader = actor ? this.#writer : this.#look;
    this.#records = record_reads && !actor; // the server records the reads of a view that acts as an agent
    this.#agent = agent_id;
    this.#session = session_id;
  }

  async profile({ profile_tokens = PROFILE_TOKENS, filter, agent_ids, kinds, as_of }: RecallOptions): Promise<string> {
    if (!profile_tokens) return "";
    const options = { max_tokens: profile_tokens, exclude_session: this.#session, filter, agent_ids, kinds, as_of };
    const block = await this.#reader.profile(options);
    await this.#record("profile", block.memories);
    return block.text;
  }

  /** For the last of `said`, which is the conversation as the model has it. The last `unsaved` are not stored yet. */
  async recall(said: Said[], unsaved: number, { profile_tokens: _, ...options }: RecallOptions): Promise<string> {
    const query = asQuery(said.at(-1)?.content ?? "", LONGEST_PROMPT);
    if (!query) return "";
    const held = await this.#stillHeld(said, unsaved);
    const block = await this.#reader.promptBlock(query, {
      ...options,
      history: said.slice(-LATEST, -1),
      exclude_session: held ? undefined : this.#session,
      filter: worthRecalling(query, options.filter, held && { $not: { id: { $in: held } } }),
    });
    await this.#record("prompt_block", block.memories);
    return block.text;
  }

  /** Stores these as new messages, whatever they repeat. */
  async save(said: Said[]): Promise<void> {
    if (!said.length || this.#session === undefined) return;
    await this.#writer.addMessages(said, { session_id: this.#session, agent_id: this.#agent, mode: "append" });
  }

  /** The fact names its session, and the user's message that is being answered there. */
  async remember(text: string, supersedes?: Memory): Promise<Memory> {
    const turn = await this.#openTurn();
    // In a conversation its source is the turn, so that erasing the outdated message spares it.
    const source = this.#session === undefined ? supersedes : turn;
    const context = { session_id: this.#session, supersedes: supersedes?.id };
    return this.#writer.remember(text, {
      agent_id: this.#agent,
      context: (this.#session ?? supersedes) ? context : undefined,
      derived_from: source && [source],
    });
  }

  /** A message comes with the fact that supersedes it. */
  async search(asked: string): Promise<{ memories: Listed[]; degraded: boolean }> {
    const query = asQuery(asked);
    const find = (min_score?: number) => this.#reader.promptBlock(query, { ...SEARCH, min_score });
    // A block passes over much that nobody asked for, such as an assistant's replies. Here a model has asked.
    const { memories, degraded } = await find().then((block) => (block.text ? block : find(MIN_RELEVANCE)));
    const ids = memories.filter(isMessage).map(({ id }) => id);
    const newer = { "context.supersedes": { $in: ids }, id: { $nin: memories.map(({ id }) => id) } };
    const facts = ids.length ? await this.#reader.query(newer, { kinds: ["semantic"], readable: true }) : [];
    await this.#record("prompt_block", [...memories, ...facts]);
    return { memories: [...memories, ...facts], degraded };
  }

  /** Gives a fact's new version. A message stays as it was said, and a new fact supersedes it. */
  async correct(id: string, text: string): Promise<Memory> {
    let memory = await this.#changeable(id);
    if (isMessage(memory)) {
      const earlier = await this.#look.query({ "context.supersedes": id }, { kinds: ["semantic"], readable: true });
      if (!earlier.length) return this.remember(text, memory);
      memory = earlier.at(-1)!;
    }
    if (typeof memory.value !== "string") {
      // Its writer expects that shape back.
      throw new InvalidInput("This memory is structured data, not text. Use forget_memory, and then remember.");
    }
    if (memory.readable !== memory.text) {
      if (text === memory.readable) return memory;
      const mask = MASKS.find((each) => text.includes(each));
      if (mask) {
        throw new InvalidInput(
          `The correction has ${mask} in it, which only stands for something that you are not shown, and would ` +
            "overwrite that. Save what has changed as a new memory, or leave the masked part out to drop it.",
        );
      }
    }
    const [turn, { agent_id, key, expires_at, version: expected_version }] = [await this.#openTurn(), memory];
    if (!turn) return this.#writer.correct(memory, text, { expected_version });
    return this.#writer.put(agent_id, key, text, { derived_from: [turn], expires_at, expected_version });
  }

  /** Deletes a memory and the messages behind it, and counts those messages. */
  async forget(id: string): Promise<number> {
    return (await this.#writer.forget(id)).messages.length;
  }

  async #changeable(id: string): Promise<Listed> {
    const [memory] = await this.#look.query({ id }, { readable: true });
    if (!memory || memory.kind === "state") {
      throw new NotFound("No memory that you can change has this id. Use search_memory to find the id.");
    }
    return memory;
  }

  /** The session's last prompt. A reply after it closes the turn, unless the model said it beside a tool call. */
  async #openTurn(): Promise<Listed | undefined> {
    if (this.#session === undefined) return undefined;
    const latest = await this.#latest({ "context.calls_tools": { $exists: false } }, 1);
    return latest.find(isPrompt);
  }

  /** If the model has only a part of the session, the ids of that part. The rest can then be recalled. */
  async #stillHeld(said: Said[], unsaved: number): Promise<string[] | undefined> {
    if ((await this.#look.count(this.#spoken(), { kinds: ["episodic"] })) <= said.length - unsaved) return undefined;
    const texts = new Set(said.map(({ content }) => content));
    return (await this.#latest({}, LATEST)).filter(({ text }) => texts.has(text)).map(({ id }) => id);
  }

  #spoken(): Filter {
    return { "context.session_id": this.#session, "context.role": { $in: [...USERS, ...ASSISTANTS] }, ...HAS_TEXT };
  }

  #latest(filter: Filter, limit: number): Promise<Listed[]> {
    const spoken = { ...this.#spoken(), ...filter };
    return this.#look.query(spoken, { kinds: ["episodic"], order_by: "-created", limit, readable: true });
  }

  async #record(verb: string, memories: Memory[]): Promise<void> {
    try {
      if (this.#records) await this.#writer.recordRead(verb, memories);
    } catch (error) {
      if (!(error instanceof PermissionDenied || error instanceof StoreUnavailable)) throw error;
      if (!hasWarned) console.warn(`Reads are not being recorded, so trace will not show them: ${error.message}`);
      hasWarned = true;
    }
  }
}

/** Each earlier asking of a question matches it perfectly, and would crowd out the answer. */
function worthRecalling(query: string, ...more: (Filter | null | undefined)[]): Filter {
  const asked = /[?？؟]$/.test(query) && { $not: { kind: "episodic", text: query } };
  return { $and: [HAS_TEXT, NO_INSTRUCTIONS, asked, ...more].filter(Boolean) };
}

function isMessage({ kind, context }: Memory): boolean {
  return kind === "episodic" && "role" in context;
}

function isPrompt(memory: Listed): boolean {
  return USERS.includes(String(memory.context.role)) && !memory.is_tool_output;
}
