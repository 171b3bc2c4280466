// Where a thread starts: it sends back how its function ended, and then ends too.

import { parentPort, workerData } from "node:worker_threads";

const flush = (stream: NodeJS.WriteStream): Promise<unknown> => new Promise((resolve) => stream.write("", resolve));

async function main(): Promise<void> {
  // A lazy import keeps this entry point from splitting the package's main one into more files.
  const { failureOf, serve } = await import("./serve.ts");
  const uncaught = new Promise((resolve) => process.on("uncaughtException", resolve));
  const { outcome, transferables } = await Promise.race([serve(workerData), uncaught.then(failureOf)]);
  parentPort?.postMessage({ millraceOutcome: outcome }, transferables);
  await Promise.all([flush(process.stdout), flush(process.stderr)]);
  // Timers and sockets that the function left behind would otherwise keep the join waiting.
  process.exit();
}

main();
