// Decoding workers on Node.

import type { WorkerEvents } from "../../backends/cpu/wasm/workers.ts";
import { startPackageWorker } from "../../core/package-worker.node.ts";
import type { ImageWorker } from "./workers.ts";

/** A worker keeps nothing from one image to the next. */
const YOUNG_MEBIBYTES = 6;

export function startImageWorker({ onMessage, onLoss }: WorkerEvents): ImageWorker | undefined {
  try {
    const worker = startPackageWorker("#image-worker-main", {
      name: "millrace images",
      env: { ...process.env, MILLRACE_THREADS: "1" },
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_MEBIBYTES },
    });
    worker.on("message", onMessage).on("error", onLoss).on("exit", onLoss);
    return {
      send: (message) => worker.postMessage(message),
      setAwaited: (isAwaited) => (isAwaited ? worker.ref() : worker.unref()),
      stop: () => worker.terminate(),
    };
  } catch {
    // An application's bundle lacks the worker's file, and Node's permissions may forbid workers.
    return undefined;
  }
}
