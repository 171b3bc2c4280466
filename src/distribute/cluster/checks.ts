// Checks of what users pass to the functions for clusters.

import { invalidArgument } from "../../core/errors.ts";
import { describe } from "../../core/options.ts";

/** The longest delay that `setTimeout` honours. */
const LONGEST_DELAY_MS = 2 ** 31 - 1;

export function checkDuration(name: string, value: unknown, least: number): number {
  if (typeof value === "number" && value >= least && value <= LONGEST_DELAY_MS) return value;
  throw invalidArgument(`${name} must be a number from ${least} to ${LONGEST_DELAY_MS}, but is ${describe(value)}.`);
}

export function checkText(name: string, value: unknown): string {
  if (typeof value === "string") return value;
  throw invalidArgument(`${name} must be a string, but is ${describe(value)}.`);
}

export function checkList<T>(name: string, value: readonly T[]): readonly T[] {
  if (Array.isArray(value)) return value;
  throw invalidArgument(`${name} must be an array, but is ${describe(value)}.`);
}
