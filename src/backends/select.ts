// Chooses the CPU target: the best that this machine has, unless MILLRACE_TARGET names another.

import { nativeTargets, openNativeMachine } from "#native";
import { failedPrecondition, invalidArgument } from "../core/errors.ts";
import type { Backend } from "./backend.ts";
import { VectorBackend } from "./cpu/backend.ts";
import { checkThreadOptions, MOST_THREADS, type ThreadOptions } from "./cpu/thread-options.ts";
import { openWasmMachine } from "./cpu/wasm/machine.ts";
import { referenceBackend } from "./reference/backend.ts";

const NATIVE_TARGETS = ["avx512", "avx2", "neon"];
const PORTABLE_TARGETS = ["wasm", "reference"];

/** An empty variable counts as unset. */
export const setting = (name: string): string | undefined => globalThis.process?.env[name]?.trim() || undefined;

function requestedThreads(): number | undefined {
  const text = setting("MILLRACE_THREADS");
  if (text === undefined) return undefined;
  const threads = Number(text);
  if (Number.isInteger(threads) && threads >= 1 && threads <= MOST_THREADS) return threads;
  throw invalidArgument(`MILLRACE_THREADS is "${text}", but must be an integer from 1 to ${MOST_THREADS}.`);
}

/** The targets that this machine can run, best first. */
export function availableTargets(): string[] {
  return [...nativeTargets().names, ...PORTABLE_TARGETS];
}

/** Why no native target can run, if none can. */
export function whyNotNative(): string | undefined {
  return nativeTargets().reason;
}

export function openBackend(name: string, threads?: number | ThreadOptions): Backend {
  const { count, ...attributes } = checkThreadOptions(threads);
  if (name === "reference") return referenceBackend();
  if (name === "wasm") return new VectorBackend(openWasmMachine(count));
  if (!NATIVE_TARGETS.includes(name)) {
    throw invalidArgument(
      `MILLRACE_TARGET is "${name}", but must be one of ${[...NATIVE_TARGETS, ...PORTABLE_TARGETS].join(", ")}.`,
    );
  }
  if (!nativeTargets().names.includes(name)) {
    throw failedPrecondition(
      `MILLRACE_TARGET is "${name}", but this machine can run only ${availableTargets().join(", ")}.`,
    );
  }
  return new VectorBackend(openNativeMachine(name, count, attributes));
}

export function openDefaultBackend(threads?: number | ThreadOptions): Backend {
  const { count = requestedThreads(), ...attributes } = checkThreadOptions(threads);
  return openBackend(setting("MILLRACE_TARGET") ?? availableTargets()[0], { count, ...attributes });
}
