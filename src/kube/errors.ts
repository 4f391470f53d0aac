/** A failure whose message is one line that tells the user what to do. It needs no stack trace. */
export class SetupError extends Error {}

/** The `Status` object that the API server sends with an error. */
export interface Status {
  code?: number;
  reason?: string;
  message?: string;
  details?: { name?: string; causes?: { reason?: string }[] };
}

/** The server answered with an error. */
export class ApiError extends Error {
  constructor(
    readonly code: number,
    readonly status: Status,
  ) {
    super(status.message ?? `HTTP ${code}`);
  }
}

/** No answer came, so a write may or may not have been stored. */
export class ConnectionError extends Error {}

/** The server was silent for longer than the request allowed. */
export class TimeoutError extends ConnectionError {}

/** A write was not sent, because this process no longer holds the right to write. */
export class FencedError extends Error {
  constructor() {
    super('not the leader: the write was not sent');
  }
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

export function isConflict(error: unknown): boolean {
  return hasCode(error, 409);
}

/** The object does not exist, though its kind is served. */
export function isNotFound(error: unknown): boolean {
  return hasCode(error, 404) && error.status.details?.name !== undefined;
}

/** The kind itself is not served, which says nothing about any one object. */
export function isNotServed(error: unknown): boolean {
  return hasCode(error, 404) && !isNotFound(error);
}

/** The server understood the write and said no: nothing was stored, and a resend would fare no better. */
export function isRefusal(error: unknown): boolean {
  return hasCode(error, 400, 403, 404, 405, 413, 422);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** One line on a failed request, with what to do about it. Undefined for errors that are bugs. */
export function adviceFor(error: unknown): string | undefined {
  const cause = messageOf(error).replace(/\s+/g, ' ');
  if (error instanceof SetupError) return cause;
  if (error instanceof ConnectionError) {
    return `${cause}. Check that the cluster is up, and that --kubeconfig and --context name it.`;
  }
  if (hasCode(error, 401))
    return `the API server refused the credentials (${cause}). Log in again, or renew the token.`;
  if (hasCode(error, 403))
    return `${cause}. Grant that permission; the roles in deploy/ have all that the controller needs.`;
  return error instanceof ApiError ? `the API server answered ${error.code}: ${cause}` : undefined;
}
