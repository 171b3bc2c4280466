// What the scripts share that run checkers from outside this repository on the built package.

import { execFile, execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";

/** The folder that the command line names, or else `usual`. Without that, the script says so and ends with success. */
export function materialFolder(usual: string): string {
  const [named] = process.argv.slice(2);
  if (named || existsSync(usual)) return named ?? usual;
  console.log(`Left out, since ${usual} is not there.`);
  process.exit();
}

function isAvailable(target: string): boolean {
  const probe = 'import { info } from "millrace"; try { info(); } catch (error) { console.log(error.code); }';
  const env = { ...process.env, MILLRACE_TARGET: target };
  return (
    execFileSync(process.execPath, ["--input-type=module", "-e", probe], { env, encoding: "utf8" }).trim() !==
    "FAILED_PRECONDITION"
  );
}

/** The targets with generated code that this machine has. It names the others. */
export function generatedTargets(): string[] {
  const all = ["avx512", "avx2", "neon", "wasm"];
  const available = all.filter(isAvailable);
  for (const target of all)
    if (!available.includes(target)) console.log(`${target}: left out, since this CPU lacks it`);
  return available;
}

export interface Outcome {
  readonly passed: boolean;
  /** What it printed. */
  readonly lines: string[];
}

export function runChecker(args: readonly string[], target?: string): Promise<Outcome> {
  const env = { ...process.env, ...(target && { MILLRACE_TARGET: target }) };
  return new Promise((resolve) => {
    execFile(process.execPath, args, { env, maxBuffer: 2 ** 26 }, (error, stdout, stderr) => {
      resolve({ passed: !error, lines: `${stdout}${error ? stderr : ""}`.trim().split("\n") });
    });
  });
}

/** Prints the outcome, and fails the script if the checker failed. */
export function report(title: string, { passed, lines }: Outcome): void {
  console.log(`${title}: ${lines.join("\n  ")}`);
  if (!passed) process.exitCode = 1;
}

export async function onEachCore<T>(items: readonly T[], run: (item: T) => Promise<void>): Promise<void> {
  const queue = items.values();
  await Promise.all(
    Array.from({ length: availableParallelism() }, async () => {
      for (const item of queue) await run(item);
    }),
  );
}
