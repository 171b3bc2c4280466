// Decoding workers, where there are none to start.

import type { WorkerEvents, WorkerThread } from "../../backends/cpu/wasm/workers.ts";

export interface ImageWorker extends WorkerThread {
  stop(): void;
}

/** Undefined if it cannot be started. */
export const startImageWorker = (_events: WorkerEvents): ImageWorker | undefined => undefined;
