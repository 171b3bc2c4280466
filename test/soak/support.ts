// Each soak runs a program in a process of its own, which prints what it measured as JSON.

import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import * as tf from "millrace";

export const TARGETS = [...new Set([tf.info().target, "wasm"])];

export const LINUX_ONLY = { skip: process.platform !== "linux" };

/** It only ends a hang. */
export const TIMEOUT_MS = 30 * 60_000;

/** The arguments with which Node runs a program. */
export const nodeArguments = (program, ...args) => [
  ...process.execArgv,
  "--expose-gc",
  fileURLToPath(program),
  ...args,
];

/** `launcher` is a command that runs its further arguments. */
export async function figuresOf(program, args, { env = {}, launcher = [] } = {}) {
  const [command, ...rest] = [...launcher, process.execPath, ...nodeArguments(program, ...args)];
  const options = { env: { ...process.env, ...env }, timeout: TIMEOUT_MS, killSignal: "SIGKILL" };
  return JSON.parse((await promisify(execFile)(command, rest, options)).stdout);
}

export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
