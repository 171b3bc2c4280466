// Checks of what users pass to the public array functions.

import { type IntegersLike, type TensorLike, toIntegers, toTensors } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Tensor } from "../../core/tensor.ts";

export function checkChoice<const T extends string>(caller: string, name: string, value: T, allowed: readonly T[]): T {
  if (allowed.includes(value)) return value;
  throw invalidArgument(`${caller}: ${name} is ${describe(value)}; it must be one of ${allowed.join(", ")}.`);
}

export function checkList<T>(caller: string, values: readonly T[]): readonly T[] {
  if (Array.isArray(values) && values.length > 0) return values;
  throw invalidArgument(`${caller}: expected an array of one or more tensors, but got ${describe(values)}.`);
}

export const toTensorList = (caller: string, values: readonly TensorLike[]): Tensor[] =>
  toTensors(checkList(caller, values));

/** Two inputs that an op wants in one dtype. An int32 one is widened if the other is int64. */
export function toMatchingIntegers(first: IntegersLike, second: IntegersLike): Tensor[] {
  const both = [toIntegers(first), toIntegers(second)];
  const isWide = both.some((x) => x.dtype === "int64");
  return both.map((x) => (isWide && x.dtype === "int32" ? x.cast("int64") : x));
}
