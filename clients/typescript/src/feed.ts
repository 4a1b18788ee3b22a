/** The change feed: server-sent events, read through `fetch` because `EventSource` cannot send a token. */

import { Backoff, type Connection, now, Passing, Timer } from "./connection.js";
import { fromJson, toQuery } from "./encoding.js";
import { fromProblem, InvalidInput, StoreUnavailable } from "./errors.js";
import type { Event, SubscribeOptions } from "./types.js";

const SILENCE = 45; // seconds: a server with no event to send still writes every 15

type Fields = Partial<Record<"id" | "event" | "data", string>>;

export async function* follow(
  connection: Connection,
  space: string,
  { after, agent_ids, timeout, retry_for = 300 }: SubscribeOptions,
  signal?: AbortSignal,
): AsyncGenerator<Event, void, void> {
  // In a query string, an empty list would mean every agent.
  if (agent_ids?.length === 0) throw new InvalidInput("agent_ids is empty. Name some agents, or leave it out.");
  // Ids are cursors, so the server refuses to resume in a log that went back.
  let place = after;
  let backoff = new Backoff();
  let deadline = now() + (timeout ?? Infinity);
  for (;;) {
    const left = Number.isFinite(deadline) ? Math.max(0, deadline - now()) : undefined;
    const target = `/v1/feed${toQuery({ space, after: place, agent_id: agent_ids, timeout: left, cursors: "true" })}`;
    const timer = new Timer(connection.timeout, signal);
    let failure = new Passing(new StoreUnavailable(`The server at ${connection.url} keeps ending the feed.`));
    try {
      const response = await connection.open("get", target, undefined, "text/event-stream", timer.signal);
      let isGreeting = true;
      for await (const { id, event, data } of messages(connection, response, timer)) {
        signal?.throwIfAborted();
        if (event === "problem" && data) {
          const error = fromProblem(fromJson(data));
          throw error.code === "store_unavailable" ? new Passing(error) : error;
        }
        if (!isGreeting) backoff = new Backoff();
        isGreeting = false;
        place = id ?? place;
        if (data && !event) {
          yield fromJson(data);
          deadline = now() + (timeout ?? Infinity);
        }
      }
      if (now() >= deadline) return;
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof Passing)) throw error;
      failure = error;
    } finally {
      timer.stop();
    }
    if (!(await backoff.wait(failure, connection.patience(retry_for), signal))) throw failure.error;
  }
}

/** A message that a lost connection cut short is dropped, and sent again after the last whole one. */
async function* messages(connection: Connection, response: Response, timer: Timer): AsyncGenerator<Fields> {
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  let fields: Fields = {};
  try {
    for (;;) {
      timer.set(SILENCE);
      const { value } = await connection.reaching(reader.read());
      timer.set(Infinity); // the consumer may take any time
      if (value === undefined) return;
      const lines = value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop()!;
      for (const line of lines) {
        const name = /^(id|event|data): /.exec(line)?.[1] as keyof Fields | undefined;
        if (name) {
          fields[name] = line.slice(name.length + 2);
        } else if (!line) {
          yield fields;
          fields = {};
        }
      }
    }
  } finally {
    await reader.cancel().catch(() => undefined);
  }
}
