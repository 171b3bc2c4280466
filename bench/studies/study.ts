// A study compares Millrace with itself, or watches it at work. It takes no turns with the peers.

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

/** Runs a script of this folder on the built package, in a process whose heap is its own. It prints JSON. */
export async function runChild<T>(
  name: string,
  args: readonly string[] = [],
  flags: readonly string[] = [],
): Promise<T> {
  const script = fileURLToPath(new URL(name, import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [...flags, "--import", "tsx", script, ...args]);
  return JSON.parse(stdout);
}
