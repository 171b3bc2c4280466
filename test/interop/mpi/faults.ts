// A rank's program: rank 1 goes wrong in the way that the first argument names, while rank 0 waits for it.

import { writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import * as tf from "millrace";
import { initMpi } from "millrace/distribute";

const [fault, report] = process.argv.slice(2);

const faults = {
  throws(world) {
    if (world.rank === 1) throw new Error("a fault of rank 1");
    world.barrier();
  },
  endsEarly(world) {
    if (world.rank === 0) world.barrier();
  },
  async stalls(world) {
    // One call that both join does the tracing, so that the signal finds rank 0 waiting, however slow it is.
    const wait = tf.function(() => world.barrier());
    await wait.callAsync();
    if (world.rank === 1) await setTimeout(3_600_000);
    await tf.withRunOptions({ signal: AbortSignal.timeout(100) }, () => wait.callAsync());
  },
};

// A launcher that stops a job may drop its last output, so the error goes to a file as well.
process.on("uncaughtExceptionMonitor", ({ code, message }) =>
  writeFileSync(report, `${code} ${message}\n`, { flag: "a" }),
);
await faults[fault](initMpi());
