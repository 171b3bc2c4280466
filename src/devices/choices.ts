// What the callbacks around a call have chosen for it. None of this is an interpreter, so it combines with tapes and
// tracers in any order: only the immediate interpreter reads it.

import { ambient, withAmbient } from "../core/ambient.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkCallback } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { throwIfAborted } from "../core/task.ts";
import type { Context } from "./context.ts";
import type { Executor } from "./executor.ts";
import type { DeviceSpec } from "./names.ts";

/** What happens to an input that is on another device: it is refused, copied with a warning, copied, or copied if int32. */
export type PlacementPolicy = "explicit" | "warn" | "silent" | "silentForInt32";

/** @internal */
export const isPlacementPolicy = is.oneOf(["explicit", "warn", "silent", "silentForInt32"]);

/** @internal Where something is left out, the context's own setting holds. */
export interface Choices {
  readonly context?: Context;
  /** Null leaves ops unplaced. */
  readonly device?: DeviceSpec | null;
  readonly policy?: PlacementPolicy;
  /** Null runs ops at once. */
  readonly executor?: Executor | null;
  readonly signal?: AbortSignal;
  /** Makes an op a copy of its input to the device. */
  readonly isCopy?: boolean;
  /** Keeps an unplaced op from the devices that outrank the CPU. */
  readonly prefersCpu?: boolean;
}

/** @internal */
declare module "../core/ambient.ts" {
  interface Ambient {
    readonly choices?: Choices;
  }
}

const NO_CHOICES: Choices = {};

/** @internal */
export const currentChoices = (): Choices => ambient().choices ?? NO_CHOICES;

/** @internal Throws if the run that is under way has been cancelled, or is out of time. */
export function requireNotStopped(): void {
  throwIfAborted(currentChoices().signal);
  ambient().limits?.requireTime();
}

/** @internal What ends the waiting of a call that starts now. */
export function signalOfCall(): AbortSignal | undefined {
  const { signal } = currentChoices();
  return ambient().limits?.withDeadline(signal) ?? signal;
}

/**
 * @internal Runs a callback with these choices in place of all others. It may return the promise of a call that it has
 * started, but not be async itself, since the choices would be gone after its first await.
 */
export function withChoices<T>(choices: Choices, caller: string, run: () => T): T {
  checkCallback(caller, run);
  if (run.constructor.name === "AsyncFunction") {
    throw invalidArgument(
      `${caller}: the callback must not be async. Return the call's promise, and await that outside.`,
    );
  }
  return withAmbient({ choices }, run);
}

/** @internal Runs the runtime's own ops, or a device's: at once, and on the CPU unless their inputs are elsewhere. */
export function unplaced<T>(run: () => T, context = currentChoices().context): T {
  return withAmbient({ choices: { context, device: null, policy: "silent", executor: null, prefersCpu: true } }, run);
}
