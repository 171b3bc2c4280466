// The errors that filesystems share, and the ways to tell them apart.

import { cancelled, type ErrorCode, failedPrecondition, MillraceError, notFound } from "../core/errors.ts";

export const missing = (): MillraceError => notFound("no such file or directory");
export const isADirectory = (): MillraceError => failedPrecondition("is a directory, not a file");
export const notADirectory = (): MillraceError => failedPrecondition("is a file, not a directory");
export const parentIsAFile = (): MillraceError => failedPrecondition("one of its parents is a file");
export const notEmpty = (): MillraceError => failedPrecondition("the directory is not empty");

/** A read that met the end of the file. The first `bytesRead` bytes of its target are valid. */
export class ShortReadError extends MillraceError {
  readonly bytesRead: number;

  constructor(offset: number, length: number, bytesRead: number) {
    super("OUT_OF_RANGE", `wanted ${length} bytes at offset ${offset}, but only ${bytesRead} are there`);
    this.bytesRead = bytesRead;
  }
}

export interface Undeleted {
  files: number;
  directories: number;
}

/** A recursive delete that left something behind. It has the code of the first failure. */
export class IncompleteDeleteError extends MillraceError {
  readonly undeleted: Undeleted;

  constructor(cause: MillraceError, undeleted: Undeleted) {
    super(cause.code, cause.message, { cause });
    this.undeleted = undeleted;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof MillraceError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function asMillraceError(error: unknown): MillraceError {
  return error instanceof MillraceError ? error : new MillraceError("UNKNOWN", messageOf(error), { cause: error });
}

/** The result of `work`, or undefined if it fails with one of `codes`. */
export async function tolerate<T>(work: Promise<T>, ...codes: ErrorCode[]): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  }
}

/** Tidies up after a failure, which is the error to report even if tidying fails too. */
export async function tidyUp(step: () => Promise<unknown> | undefined): Promise<void> {
  try {
    await step();
  } catch {}
}

function abortError({ reason: cause }: AbortSignal): MillraceError {
  return cause instanceof Error && cause.name === "TimeoutError"
    ? new MillraceError("DEADLINE_EXCEEDED", "the caller's deadline passed", { cause })
    : cancelled("cancelled by the caller", { cause });
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw abortError(signal);
}

/** Waits for `work`, but no longer than `timeoutMs` and not after `signal` aborts. It does not stop the work. */
export function waitFor<T>(work: Promise<T>, timeoutMs: number, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const timeOut = () => fail(new MillraceError("DEADLINE_EXCEEDED", `no answer for ${timeoutMs} ms`));
    const timer = setTimeout(timeOut, timeoutMs);
    const abort = () => signal && fail(abortError(signal));
    function stopWatching(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
    function fail(error: unknown): void {
      stopWatching();
      reject(error);
    }
    work.then(resolve, reject).finally(stopWatching);
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort);
  });
}
