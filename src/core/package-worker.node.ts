// Starts a worker thread on one of the package's own files.

import type { Worker, WorkerOptions } from "node:worker_threads";

/** @param entry Its name among the `imports` of package.json. */
export function startPackageWorker(entry: string, options: WorkerOptions): Worker {
  // Static imports would slow every program's start.
  const { createRequire } = process.getBuiltinModule("node:module");
  const { pathToFileURL } = process.getBuiltinModule("node:url");
  const { Worker } = process.getBuiltinModule("node:worker_threads");
  const main = pathToFileURL(createRequire(import.meta.url ?? __filename).resolve(entry));
  // A worker inherits Node's flags, and one that starts from a file refuses --input-type.
  return new Worker(`import(${JSON.stringify(main)})`, { ...options, eval: true });
}
