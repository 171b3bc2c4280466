// Every failure is a MillraceError that carries one of TensorFlow's status codes.

/** TensorFlow's name for a status other than OK. */
export type ErrorCode =
  | "CANCELLED"
  | "UNKNOWN"
  | "INVALID_ARGUMENT"
  | "DEADLINE_EXCEEDED"
  | "NOT_FOUND"
  | "ALREADY_EXISTS"
  | "PERMISSION_DENIED"
  | "RESOURCE_EXHAUSTED"
  | "FAILED_PRECONDITION"
  | "ABORTED"
  | "OUT_OF_RANGE"
  | "UNIMPLEMENTED"
  | "INTERNAL"
  | "UNAVAILABLE"
  | "DATA_LOSS"
  | "UNAUTHENTICATED";

/** Status names, at the index of their number in TensorFlow. */
export const STATUS_CODES: readonly ("OK" | ErrorCode)[] = [
  "OK",
  "CANCELLED",
  "UNKNOWN",
  "INVALID_ARGUMENT",
  "DEADLINE_EXCEEDED",
  "NOT_FOUND",
  "ALREADY_EXISTS",
  "PERMISSION_DENIED",
  "RESOURCE_EXHAUSTED",
  "FAILED_PRECONDITION",
  "ABORTED",
  "OUT_OF_RANGE",
  "UNIMPLEMENTED",
  "INTERNAL",
  "UNAVAILABLE",
  "DATA_LOSS",
  "UNAUTHENTICATED",
];

/** The error that Millrace throws. Branch on `code`; the message is for people. */
export class MillraceError extends Error {
  /** It tells these errors from others where `instanceof` cannot. */
  override readonly name = "MillraceError";
  /** TensorFlow's name for the status, such as `"INVALID_ARGUMENT"`. */
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

type ErrorFactory = (message: string, options?: ErrorOptions) => MillraceError;

function factoryFor(code: ErrorCode): ErrorFactory {
  return (message, options) => new MillraceError(code, message, options);
}

export const cancelled = factoryFor("CANCELLED");
export const invalidArgument = factoryFor("INVALID_ARGUMENT");
export const notFound = factoryFor("NOT_FOUND");
export const alreadyExists = factoryFor("ALREADY_EXISTS");
export const permissionDenied = factoryFor("PERMISSION_DENIED");
export const resourceExhausted = factoryFor("RESOURCE_EXHAUSTED");
export const failedPrecondition = factoryFor("FAILED_PRECONDITION");
export const outOfRange = factoryFor("OUT_OF_RANGE");
export const unimplemented = factoryFor("UNIMPLEMENTED");
export const internal = factoryFor("INTERNAL");
export const dataLoss = factoryFor("DATA_LOSS");

/** Puts `place` (an op, a node, a file) before the message of one of our errors, and returns it to be thrown. */
export function locate(error: unknown, place: string): unknown {
  if (error instanceof MillraceError && !error.message.startsWith(`${place}:`)) {
    const message = `${place}: ${error.message}`;
    error.stack = error.stack?.replace(error.message, () => message);
    error.message = message;
  }
  return error;
}

/** Runs a synchronous callback, and puts `place` before the message of what it throws. */
export function locating<T>(place: string, run: () => T): T {
  try {
    return run();
  } catch (error) {
    throw locate(error, place);
  }
}

/** As `locating`, for a callback that may give a promise. It starts the callback before it returns. */
export async function locatingAsync<T>(place: string, run: () => T | Promise<T>): Promise<T> {
  try {
    return await run();
  } catch (error) {
    throw locate(error, place);
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof MillraceError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
