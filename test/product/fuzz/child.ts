// A fuzzer's side of the child process. It says which trial it is about to run, so that a crash or a hang can be named.

import assert from "node:assert/strict";
import { writeSync } from "node:fs";
import { Worker } from "node:worker_threads";
import { MillraceError } from "../../../src/core/errors.ts";

export interface Job {
  /** They take turns. */
  readonly targets: readonly string[];
  readonly seed: number;
  /** The turn to start with. */
  readonly first: number;
  /** How many rounds there are, if they are counted. A round is one trial, or one call of each op. */
  readonly rounds?: number;
  /** When to stop, as `Date.now()` counts. */
  readonly deadline?: number;
  /** A trial that takes more has hung. 20 by default. */
  readonly mostCpuSeconds?: number;
}

export type Outcome = "result" | "refusal";

export type Report =
  | { readonly kind: "starting"; turn: number; target: string; trial: number; input: string }
  | { readonly kind: Outcome; cpuSeconds: number }
  | { readonly kind: "finding"; cpuSeconds: number; problem: string };

export interface PreparedTrial {
  readonly input: string;
  run(): Outcome | Promise<Outcome>;
}

const REPORTS_DESCRIPTOR = 3;

export const job: Job = JSON.parse(process.argv[2]);

const report = (message: Report) => writeSync(REPORTS_DESCRIPTOR, `${JSON.stringify(message)}\n`);

/** Passes on every error but a proper refusal. */
export function allowRefusal(error: unknown): undefined {
  if (error instanceof MillraceError && error.code !== "INTERNAL") return undefined;
  throw error;
}

/** The results, or undefined if the call is properly refused. */
export function attempt<T>(run: () => T): T | undefined {
  try {
    return run();
  } catch (error) {
    return allowRefusal(error);
  }
}

function problemOf(error: unknown): string {
  if (error instanceof assert.AssertionError) return error.message;
  const lines = String((error as Error)?.stack ?? error).split("\n", 6);
  return lines.map((line) => line.slice(0, 400)).join("\n");
}

export async function runTrials(
  trialsInRound: number,
  prepare: (target: string, trial: number) => PreparedTrial | Promise<PreparedTrial>,
): Promise<void> {
  const { targets, first, rounds = Infinity, deadline = Infinity, mostCpuSeconds = 20 } = job;
  const watched = new Int32Array(new SharedArrayBuffer(4));
  new Worker(new URL("watchdog.mjs", import.meta.url), {
    workerData: { turn: watched, mostCpuSeconds },
    execArgv: [],
  }).unref();

  for (let turn = first; turn < rounds * trialsInRound * targets.length && Date.now() < deadline; turn++) {
    Atomics.store(watched, 0, turn);
    const before = process.cpuUsage();
    const [target, trial] = [targets[turn % targets.length], Math.floor(turn / targets.length)];
    const { input, run } = await prepare(target, trial);
    report({ kind: "starting", turn, target, trial, input });
    const ending = await (async () => ({ kind: await run() }))().catch((error) => ({
      kind: "finding" as const,
      problem: problemOf(error),
    }));
    const { user, system } = process.cpuUsage(before);
    report({ ...ending, cpuSeconds: (user + system) / 1e6 });
  }
}
