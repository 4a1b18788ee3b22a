/** Names for the generated types. Fields and options are spelt as in Python and over HTTP. */

import type { components } from "./openapi.js";

type Schemas = components["schemas"];
type Widened<Name, Type> = Name extends "as_of" | "valid_at" | "valid_from" | "expires_at"
  ? Type | Date
  : Name extends "vector"
    ? Type | Float32Array | Float64Array
    : Type;
type SetByTheView = "source_framework" | "run_id" | "acting_as" | "also_read" | "fingerprint" | "import_ids";
/** A request's fields, less those that a verb takes by position. */
type Options<Name extends keyof Schemas, Positional extends string = never> = {
  [Field in keyof Schemas[Name] as Exclude<Field, Positional | SetByTheView>]: Widened<Field, Schemas[Name][Field]>;
};
type AddressField = "agent_id" | "key" | "id";

export type Memory = Schemas["Memory"];
export type Hit = Schemas["Hit"];
/** With `readable: true`, it also has the forms that a model may be shown. */
export type Listed = Schemas["Memory"];
export type Event = Schemas["Event"];
export type Change = Schemas["Change"];
export type ErasureReceipt = Schemas["ErasureReceipt"];
export type Health = Schemas["Health"];
export type PromptBlock = Schemas["PromptBlock"];
export type Kind = Memory["kind"];
/** Further fields, such as `tool_calls`, are kept in the memory's context. */
export type Message = Options<"MessageRequest">;
export type Filter = Record<string, unknown>;
/** A position, or a time. */
export type AsOf = number | string | Date;
export type Hits = Hit[] & Omit<Schemas["Hits"], "hits">;
/** `cursor` continues the listing, and is null on the last page. */
export type Page = Listed[] & { cursor: string | null };
/** A memory's agent and key, or anything that has its id, and then the verb's own arguments. */
export type Addressed<Rest extends unknown[] = []> =
  [agent_id: string, key: string, ...Rest] | [memory: { id: string }, ...Rest];

/** It may be called again, if the memory changes before its result is stored. */
export type Resolver = (current: Memory, incoming: unknown) => unknown;
export type PutOptions = Options<"PutRequest", AddressField | "value" | "on_conflict"> & {
  on_conflict?: Schemas["PutRequest"]["on_conflict"] | Resolver;
};
export type PutItem = Options<"PutWrite", "operation" | "id">;
export type Write = Options<"PutWrite"> | Options<"DeleteWrite"> | Options<"TouchWrite"> | Options<"AddMessagesWrite">;
export type RememberOptions = Options<"RememberRequest", "text">;
export type CorrectOptions = Options<"CorrectRequest", "value">;
export type MessagesOptions = Options<"MessagesRequest", "messages">;
export type DeleteOptions = Options<"DeleteRequest", AddressField>;
export type GetOptions = Options<"GetRequest", AddressField>;
export type SearchOptions = Options<"SearchRequest", "query">;
export type QueryOptions = Options<"QueryRequest", "filter">;
export type CountOptions = Options<"CountRequest", "filter">;
export type PromptBlockOptions = Options<"RecallRequest", "query">;
export type ProfileOptions = Options<"ProfileRequest">;
export type BriefingOptions = Options<"BriefingRequest">;
export type EraseOptions = Options<"EraseRequest", AddressField | "filter" | "everything" | "user">;

export interface StoreOptions {
  token: string;
  /** `"default"` if left out. With null, every verb needs a view from `space()`. */
  space?: string | null;
  /** Seconds to wait for an answer: 60 by default. Erasing, sweeping and indexing may take any time. */
  timeout?: number;
  /** Seconds for which a failure that may pass is retried: 30 by default. */
  retry_for?: number;
  /** What events name as their origin: `"typescript"` by default. */
  source_framework?: string;
  fetch?: typeof fetch;
}

export interface ReplayOptions {
  agent_id?: string;
  from_version?: number;
  /** A position, or a cursor from `cursor()`. */
  after?: number | string;
}

export interface SubscribeOptions {
  /** A position, or a cursor from `cursor()`. By default the head when the loop starts. */
  after?: number | string;
  agent_ids?: string[];
  /** End after this many seconds without an event. */
  timeout?: number;
  /** Seconds for which it tries to reconnect after each loss: 300 by default. */
  retry_for?: number;
}
