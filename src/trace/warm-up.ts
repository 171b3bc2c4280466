// Calls a model at few enough sizes to be quick, and at enough that no later size has to be compiled for.

import { kindOfSize } from "../compiler/program/size-choice.ts";
import { getOrCreate } from "../core/arrays.ts";
import { checkCallback, checkOptions } from "../core/options.ts";
import { check, is } from "../core/rules.ts";

const LARGEST_SIZE = 2 ** 24;

/** For `warmUp`: `from`, `from + step` and so on, up to and including `to`. */
export interface SizeRange {
  /** By default 1. */
  readonly from?: number;
  readonly to: number;
  /** By default 1. */
  readonly step?: number;
}

/** Two of each kind, since equal sizes in two places have a program of their own. */
function examplesIn(range: SizeRange): number[] {
  const size = is.integer(0, LARGEST_SIZE);
  const { from = 1, to, step = 1 } = checkOptions("warmUp", range, { from: size, to: size, step: is.integer(1) });
  check("warmUp: to", to, is.integer(from));
  const ends = new Map<number, [number, number]>();
  for (let at = from; at <= to; at += step) getOrCreate(ends, kindOfSize(at), () => [at, at])[1] = at;
  return [...new Set([...ends.values()].flat())];
}

/** Awaits `call` for some sizes from each range. They are real calls, so a training step trains. */
export async function warmUp(call: (...sizes: number[]) => unknown, ...ranges: SizeRange[]): Promise<void> {
  checkCallback("warmUp", call);
  let calls: number[][] = [[]];
  for (const examples of ranges.map(examplesIn)) calls = calls.flatMap((some) => examples.map((one) => [...some, one]));
  for (const sizes of calls) await call(...sizes);
}
