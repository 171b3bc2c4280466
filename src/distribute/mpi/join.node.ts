// A rank's life: joining the job, taking its share of the cores, and leaving.

import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { isMainThread } from "node:worker_threads";
import { defaultThreadCount } from "../../backends/cpu/native/thread-count.node.ts";
import { fingerprint, type Transport } from "../../collectives/transport.ts";
import { failedPrecondition, unimplemented } from "../../core/errors.ts";
import { immediate } from "../../devices/immediate.ts";
import { findJob } from "./job.ts";
import { type Mpi, openMpi } from "./library.node.ts";
import { Rounds } from "./rounds.node.ts";
import { MpiTransport } from "./transport.node.ts";

/** A launcher may have bound each rank to a core or a socket, so only ranks with the very same cores divide them. */
function shareCores(rounds: Rounds): void {
  const cores = readFileSync("/proc/self/status", "latin1").match(/^Cpus_allowed:.*/m)?.[0] ?? "";
  const hostAndCores = `${fingerprint(cores)} ${hostname()}`;
  const sharers = rounds.exchange(hostAndCores).filter((other) => other === hostAndCores).length;
  const context = immediate().defaultContext;
  if (context.threadOptions.count !== undefined || process.env.MILLRACE_THREADS?.trim()) return;
  const count = Math.max(1, Math.floor(defaultThreadCount() / sharers));
  context.configureThreads({ ...context.threadOptions, count });
}

/**
 * A rank that has failed just exits, and the launcher then stops the others. MPI_Abort would do that too, but before Node
 * has printed the error.
 */
function leave(mpi: Mpi, rounds: Rounds, status: number): void {
  if (status !== 0 || process.exitCode) return;
  if (rounds.isBusy) {
    console.error(`Millrace: rank ${mpi.rank} ended in the middle of a collective, so the job fails.`);
    process.exitCode = 1;
    return;
  }
  rounds.waitForEnd();
  mpi.finalize();
}

let hasInitialized = false;

/** Undefined if this process is alone. */
export function joinJob(): Transport | undefined {
  const job = findJob(process.env);
  if (!job) return undefined;
  if (process.platform !== "linux") throw unimplemented(`MPI jobs need Linux, but this is ${process.platform}.`);
  if (!isMainThread) throw failedPrecondition("only the main thread of a rank can join its job.");
  if (hasInitialized) throw failedPrecondition("an earlier call failed, and MPI cannot be initialized twice.");
  const mpi = openMpi(job);
  hasInitialized = true;
  if (job.size !== undefined && mpi.size !== job.size) {
    throw failedPrecondition(
      `the launcher says ${job.evidence}, but MPI counts ${mpi.size}, so the library does not go with it. Set ` +
        "MILLRACE_MPI_LIBRARY to the path of the right one, or give srun the --mpi that this one was built for.",
    );
  }
  const rounds = new Rounds(mpi);
  process.on("exit", (status) => leave(mpi, rounds, status));
  shareCores(rounds);
  return new MpiTransport(mpi, rounds);
}
