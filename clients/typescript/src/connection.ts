/** Requests to a server: the token, timeouts, retries, and errors thrown again as what they were. */

import { fromJson, toJson, toQuery } from "./encoding.js";
import { fromProblem, IncompatibleStore, InvalidInput, type MemoryInteropError, StoreUnavailable } from "./errors.js";
import type { paths } from "./openapi.js";
import type { StoreOptions } from "./types.js";

type Method = "get" | "post";
export type Path<M extends Method> = { [P in keyof paths]: paths[P][M] extends object ? P : never }[keyof paths];
export type Answer<M extends Method, P extends keyof paths> = paths[P][M] extends {
  responses: { 200: { content: { "application/json": infer Json } } };
}
  ? Json
  : never;

export interface Request {
  query?: Record<string, unknown>;
  body?: unknown;
  signal?: AbortSignal;
  /** If false, it is sent again only when it surely had no effect. */
  repeatable?: boolean;
  /** It may take any time. */
  slow?: boolean;
}

const FIRST_CONTACT = 2; // seconds: a wrong address should fail soon
const GATEWAY_FAILURES = [502, 503, 504];
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];
const LONGEST_TIMER = 2 ** 31 - 1;

/** A failure that may be over soon. `pause` is how many seconds the server asked for. */
export class Passing {
  constructor(
    readonly error: MemoryInteropError,
    readonly mayHaveRun = true,
    readonly pause = 0,
  ) {}
}

/** The pauses between the attempts of one outage. */
export class Backoff {
  #pause = 0.05;
  #since?: number;

  /** False, at once, if the pause would end more than `patience` seconds after the first failure. */
  async wait(failure: Passing, patience: number, signal?: AbortSignal): Promise<boolean> {
    const seconds = Math.max(failure.pause, (this.#pause * (1 + Math.random())) / 2);
    this.#since ??= now();
    this.#pause = Math.min(2 * this.#pause, 1);
    if (now() + seconds > this.#since + patience) return false;
    const timer = new Timer(seconds, signal);
    if (!timer.signal.aborted) await new Promise((resolve) => timer.signal.addEventListener("abort", resolve));
    timer.stop();
    signal?.throwIfAborted();
    return true;
  }
}

/** A signal that aborts after some seconds, or with its parent. */
export class Timer {
  readonly #controller = new AbortController();
  readonly #abort = () => this.#controller.abort(new Error("timed out"));
  readonly signal = this.#controller.signal;
  #id?: ReturnType<typeof setTimeout>;

  constructor(
    seconds: number,
    private readonly parent?: AbortSignal,
  ) {
    parent?.throwIfAborted();
    parent?.addEventListener("abort", this.#abort);
    this.set(seconds);
  }

  set(seconds: number): void {
    clearTimeout(this.#id);
    if (1000 * seconds <= LONGEST_TIMER) this.#id = setTimeout(this.#abort, 1000 * seconds);
  }

  stop(): void {
    clearTimeout(this.#id);
    this.parent?.removeEventListener("abort", this.#abort);
  }
}

export class Connection {
  readonly url: string;
  readonly timeout: number;
  readonly #retryFor: number;
  readonly #token: string;
  readonly #fetch: typeof fetch;
  #hasAnswered = false;

  constructor(url: string | URL, { token, timeout = 60, retry_for = 30, fetch: own }: StoreOptions) {
    this.url = checkUrl(url);
    this.#token = typeof token === "string" ? token.trim() : "";
    if (!/^[ -~]+$/.test(this.#token)) {
      throw new InvalidInput("token must be the text that `memory-interop token create` printed.");
    }
    if (!(timeout > 0 && retry_for >= 0)) throw new InvalidInput("timeout and retry_for are seconds, such as 30.");
    this.timeout = timeout;
    this.#retryFor = retry_for;
    // A browser's fetch refuses to be called as a method of another object.
    this.#fetch = (...request) => (own ?? fetch)(...request);
  }

  async ask<M extends Method, P extends Path<M>>(method: M, path: P, request: Request = {}): Promise<Answer<M, P>> {
    const { query = {}, signal, repeatable = true, slow = false } = request;
    const target = path + toQuery(query);
    const body = request.body === undefined ? undefined : toJson(request.body);
    const backoff = new Backoff();
    let isInDoubt = false;
    for (;;) {
      const timer = new Timer(slow ? Infinity : this.timeout, signal);
      let failure: Passing;
      try {
        const response = await this.open(method, target, body, "application/json", timer.signal);
        return (await this.reaching(response.text().then(fromJson))) as Answer<M, P>;
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof Passing)) throw error;
        failure = error;
      } finally {
        timer.stop();
      }
      isInDoubt ||= failure.mayHaveRun;
      if ((isInDoubt && !repeatable) || !(await backoff.wait(failure, this.patience(this.#retryFor), signal))) {
        if (!isInDoubt || method === "get") throw failure.error;
        const message = `${failure.error.message} If the call was a change, it may or may not have been made.`;
        throw new StoreUnavailable(message, { cause: failure.error });
      }
    }
  }

  patience(seconds: number): number {
    return this.#hasAnswered ? seconds : Math.min(seconds, FIRST_CONTACT);
  }

  /** One attempt, up to the headers of an answer of that type. It throws an error, or `Passing`. */
  async open(method: Method, target: string, body: string | undefined, type: string, signal: AbortSignal) {
    const headers = { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" };
    const response = await this.reaching(
      this.#fetch(this.url + target, { method: method.toUpperCase(), headers, body, signal, cache: "no-store" }),
    );
    this.#hasAnswered = true;
    const { status } = response;
    const given = response.headers.get("content-type")?.split(";")[0];
    if (response.ok && given === type) return response;
    const text = await this.reaching(response.text());
    const error = (given === "application/problem+json" && readProblem(text)) || this.#foreign(status);
    if (status === 429) throw new Passing(error, false, Number(response.headers.get("retry-after")) || 0);
    const passes = error.code ? error.code === "store_unavailable" : GATEWAY_FAILURES.includes(status);
    throw passes ? new Passing(error) : error;
  }

  /** Turns a failure of the network into `Passing`. */
  async reaching<T>(step: Promise<T>): Promise<T> {
    try {
      return await step;
    } catch (cause) {
      const { message, cause: reason } = Object(cause) as { message?: string; cause?: { code?: string } };
      const text = `No answer from ${this.url} (${reason?.code ?? message}). Check the address, and that it is up.`;
      throw new Passing(new StoreUnavailable(text, { cause }), !NEVER_SENT.includes(reason?.code ?? ""));
    }
  }

  #foreign(status: number): MemoryInteropError {
    return status < 300 || status === 404
      ? new IncompatibleStore(`What answers at ${this.url} is not a memory-interop server. Check the address.`)
      : new StoreUnavailable(`A proxy at ${this.url} answered with status ${status}. Check it, and the address.`);
  }
}

export function now(): number {
  return performance.now() / 1000;
}

function readProblem(text: string): MemoryInteropError | undefined {
  try {
    const problem = fromJson(text);
    return problem.code && problem.detail ? fromProblem(problem) : undefined;
  } catch {
    return undefined;
  }
}

function checkUrl(given: string | URL): string {
  try {
    const url = new URL(given);
    if (/^https?:$/.test(url.protocol) && !(url.username || url.password || url.search || url.hash)) {
      return url.href.replace(/\/+$/, "");
    }
  } catch {
    // The message below covers it.
  }
  throw new InvalidInput("A server's address is like 'https://memory.example.org:8765'. Give its token as an option.");
}
