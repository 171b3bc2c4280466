// A study measures what the cases cannot: Millrace against itself, or a whole process from its start.

import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export interface Finding {
  readonly measure: string;
  readonly figure: string;
}

export interface Study {
  readonly name: string;
  run(rounds: number): Promise<Finding[]>;
}

export const median = (values: readonly number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];

export const megabytes = (readings: readonly number[]): string =>
  `${readings.map((bytes) => (bytes / 1e6).toFixed(0)).join(", ")} MB`;

/** Runs a program that prints JSON. */
export async function runCommand<T>([program, ...args]: readonly string[]): Promise<T> {
  return JSON.parse((await promisify(execFile)(program, args)).stdout);
}

/** Runs a script of this folder on the built package, in a process whose heap is its own. */
export function runChild<T>(name: string, args: readonly string[] = [], flags: readonly string[] = []): Promise<T> {
  const script = fileURLToPath(new URL(name, import.meta.url));
  return runCommand([process.execPath, ...flags, "--import", "tsx", script, ...args]);
}

/** Each is a new process, which takes seconds. */
const MOST_ROUNDS = 3;

/** The readings of each contender. They take turns. */
export async function inTurns<T>(rounds: number, contenders: readonly (() => Promise<T>)[]): Promise<T[][]> {
  const readings = contenders.map((): T[] => []);
  for (let round = 0; round < Math.min(rounds, MOST_ROUNDS); round++) {
    for (const [at, contender] of contenders.entries()) readings[at].push(await contender());
  }
  return readings;
}
