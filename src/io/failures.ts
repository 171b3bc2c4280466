// The errors that filesystems share, and the ways to tell them apart.

import { type ErrorCode, failedPrecondition, hasCode, MillraceError, messageOf, notFound } from "../core/errors.ts";
import { unlessAborted } from "../core/task.ts";

export const missing = (): MillraceError => notFound("no such file or directory");
export const isADirectory = (): MillraceError => failedPrecondition("is a directory, not a file");
export const notADirectory = (): MillraceError => failedPrecondition("is a file, not a directory");
export const parentIsAFile = (): MillraceError => failedPrecondition("one of its parents is a file");
export const notEmpty = (): MillraceError => failedPrecondition("the directory is not empty");
export const changedWhileRead = (): MillraceError =>
  new MillraceError("ABORTED", "the file changed on the server while it was being read");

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

/** The result of `work`, or undefined if its path leads to nothing, or not to the kind of thing that it needs. */
export function unlessAbsent<T>(work: Promise<T>, ...others: ErrorCode[]): Promise<T | undefined> {
  return tolerate(work, "NOT_FOUND", "FAILED_PRECONDITION", ...others);
}

/** Tidies up after a failure, which is the error to report even if tidying fails too. */
export async function tidyUp(step: () => Promise<unknown> | undefined): Promise<void> {
  try {
    await step();
  } catch {}
}

/** Waits for `work`, but no longer than `timeoutMs` and not after `signal` aborts. It does not stop the work. */
export function waitAtMost<T>(work: Promise<T>, timeoutMs: number, signal?: AbortSignal): Promise<T> {
  let timer: ReturnType<typeof setTimeout>;
  const silence = new Promise<never>((_, reject) => {
    timer = setTimeout(
      () => reject(new MillraceError("DEADLINE_EXCEEDED", `no answer for ${timeoutMs} ms`)),
      timeoutMs,
    );
  });
  return unlessAborted(Promise.race([work, silence]), signal).finally(() => clearTimeout(timer));
}
