// How the open sizes of a program follow from those of its inputs, and all that the compiler assumed of them.

import type { SizeOperation } from "../../core/size.ts";

export const SIZE_OPERATIONS: readonly SizeOperation[] = ["add", "sub", "mul", "div", "min", "max", "atMost", "equal"];

/** @param operation Its position in `SIZE_OPERATIONS`. Adding 0 turns -0 into 0. */
export function computeSize(operation: number, a: number, b: number): number {
  switch (operation) {
    case 0:
      return a + b;
    case 1:
      return a - b;
    case 2:
      return a * b + 0;
    case 3:
      return b === 0 ? 0 : Math.floor(a / b) + 0;
    case 4:
      return Math.min(a, b);
    case 5:
      return Math.max(a, b);
    default:
      return Number(operation === 6 ? a <= b : a === b);
  }
}

export interface SizeFormulas {
  /** By the number of each size: its value if it is a constant, and otherwise NaN. The given sizes come first. */
  readonly constants: Float64Array;
  /** Four numbers each: an operation, its operands, and its result. If that is already known, it has to come out again. */
  readonly steps: Int32Array;
}

/** All sizes by their numbers, or undefined if the given ones break an assumption. */
export function solveSizes({ constants, steps }: SizeFormulas, given: readonly number[]): Float64Array | undefined {
  const sizes = constants.slice();
  sizes.set(given);
  for (let at = 0; at < steps.length; at += 4) {
    const result = computeSize(steps[at], sizes[steps[at + 1]], sizes[steps[at + 2]]);
    const known = sizes[steps[at + 3]];
    if (result !== known && !Number.isNaN(known)) return undefined;
    sizes[steps[at + 3]] = result;
  }
  return sizes;
}
