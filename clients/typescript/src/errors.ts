/** The errors, named as in Python. Each has its `name` written out, since a minifier renames classes. */

import type { components } from "./openapi.js";
import type { Memory } from "./types.js";

export type Problem = components["schemas"]["Problem"];

/** The root of all errors. `code` and `status` are set if the server sent the error. */
export class MemoryInteropError extends Error {
  override name = "MemoryInteropError";
  code?: string;
  status?: number;
}

/** An argument is wrong. Nothing was stored. */
export class InvalidInput extends MemoryInteropError {
  override name = "InvalidInput";
}

/** A value does not fit the schema that it names. */
export class SchemaViolation extends InvalidInput {
  override name = "SchemaViolation";
}

/** An input is past a limit, or a space, a subject's rate or its model calls are past a quota. */
export class LimitExceeded extends InvalidInput {
  override name = "LimitExceeded";
}

/** The memory or schema that a call needs does not exist. */
export class NotFound extends MemoryInteropError {
  override name = "NotFound";
}

/** `actual` is 0 and `current` null if the memory does not exist. `index` is the write's place in its batch. */
export class VersionConflict extends MemoryInteropError {
  override name = "VersionConflict";
  expected = 0;
  actual = 0;
  current: Memory | null = null;
  index = 0;
}

/** The token is not valid, or does not allow the call. */
export class PermissionDenied extends MemoryInteropError {
  override name = "PermissionDenied";
}

/** The server or its log cannot be reached. */
export class StoreUnavailable extends MemoryInteropError {
  override name = "StoreUnavailable";
}

/** A search backend or a model cannot be used. */
export class BackendUnavailable extends MemoryInteropError {
  override name = "BackendUnavailable";
}

/** What answers is not a server that this client can use. */
export class IncompatibleStore extends MemoryInteropError {
  override name = "IncompatibleStore";
}

const BY_CODE: Record<string, typeof MemoryInteropError> = {
  invalid_input: InvalidInput,
  schema_violation: SchemaViolation,
  limit_exceeded: LimitExceeded,
  rate_limited: LimitExceeded,
  not_found: NotFound,
  version_conflict: VersionConflict,
  permission_denied: PermissionDenied,
  unauthenticated: PermissionDenied,
  store_unavailable: StoreUnavailable,
  internal_error: StoreUnavailable,
  backend_unavailable: BackendUnavailable,
  incompatible_store: IncompatibleStore,
  no_such_route: IncompatibleStore,
};

export function fromProblem({ code, status, detail, expected, actual, current, index }: Problem): MemoryInteropError {
  const error = Object.assign(new (BY_CODE[code] ?? MemoryInteropError)(detail), { code, status });
  return error instanceof VersionConflict ? Object.assign(error, { expected, actual, current, index }) : error;
}
