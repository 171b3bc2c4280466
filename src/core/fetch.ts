// Waiting, within a task, for bytes that are on an accelerator.

import { MillraceError } from "./errors.ts";
import type { Storage } from "./storage.ts";
import { type Task, waitFor } from "./task.ts";

const ADVICE =
  "and reading from the GPU takes the event loop. Await the tensor's data() first, or put the computation in " +
  "tf.function and await its callAsync.";

/** What reading such bytes throws. */
export class NotOnHostError extends MillraceError {
  readonly #fetch: () => Promise<void>;

  constructor(fetch: () => Promise<void>) {
    super("FAILED_PRECONDITION", `the tensor is on the GPU, ${ADVICE}`);
    this.#fetch = fetch;
  }

  fetch(): Promise<void> {
    return this.#fetch();
  }
}

export const isAway = (storage: Storage): boolean => storage.fetch !== undefined;

/** @param reason Why the host needs them, for the error that a synchronous call gets. */
export function* bringToHost(storages: readonly Storage[], reason: string): Task<void> {
  if (!storages.some(isAway)) return;
  yield waitFor(() => Promise.all(storages.map((storage) => storage.fetch?.())), `${reason}, ${ADVICE}`);
}

/** Tries again after fetching whatever `read` found to be away. So it must change nothing before it has read. */
export function* whenReadable<T>(read: () => T): Task<T> {
  for (;;) {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof NotOnHostError)) throw error;
      yield waitFor(() => error.fetch(), error.message);
    }
  }
}
