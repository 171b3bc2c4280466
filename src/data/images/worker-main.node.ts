// Where a decoding worker starts.

import { parentPort } from "node:worker_threads";

// A lazy import keeps this entry point from splitting the package's main one into more files.
import("./worker-job.node.ts").then(({ serve }) =>
  parentPort?.on("message", (job) => parentPort?.postMessage(serve(job))),
);
