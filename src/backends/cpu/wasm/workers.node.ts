// Worker threads in Node, Bun and Deno.

import { Worker } from "node:worker_threads";
import type { WorkerEvents, WorkerThread } from "./workers.ts";

export { defaultThreadCount as availableThreads } from "../native/thread-count.node.ts";

export function canStartWorkers(): boolean {
  return typeof SharedArrayBuffer === "function";
}

export function startWorker(source: string, { onMessage, onLoss }: WorkerEvents): WorkerThread {
  const script = `const { parentPort } = require("node:worker_threads");
    parentPort.on("message", (${source})((message) => parentPort.postMessage(message)));`;
  // Without the host's options and environment, it does not run the host's loaders and preloaded modules again.
  const worker = new Worker(script, { eval: true, execArgv: [], env: {} });
  worker.on("message", onMessage).on("error", onLoss).on("exit", onLoss).unref();
  return {
    send: (message) => worker.postMessage(message),
    setAwaited: (isAwaited) => (isAwaited ? worker.ref() : worker.unref()),
  };
}
