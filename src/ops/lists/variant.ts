// The objects inside variant tensors. They never change, and they can be zeroed and added, as gradients must be.

import { NO_BYTES } from "../../core/bytes.ts";
import { rootInterpreter } from "../../core/dispatch.ts";
import { type DType, holdsObjects } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { currentBudget, OBJECT_BYTES } from "../../core/limits.ts";
import { getOp } from "../../core/op.ts";
import { untracked } from "../../core/scope.ts";
import { elementCount, mergeShapes, type Shape, showShape } from "../../core/shape.ts";
import { Storage } from "../../core/storage.ts";
import type { Task } from "../../core/task.ts";
import { type Handle, Tensor } from "../../core/tensor.ts";
import { hostBackend } from "../../devices/immediate.ts";
import type { Runner } from "../../runtime/implementation.ts";
import type { Contents } from "./contents.ts";

export abstract class Variant implements Handle {
  abstract readonly contents: Contents;
  abstract zeroed(): Variant;
  abstract plus(other: Variant, runner: Runner): Task<Variant>;

  toTensor(): Tensor {
    return tensorOfObjects("variant", [], [this]);
  }
}

export function tensorOfObjects(dtype: DType, shape: Shape, objects: unknown[]): Tensor {
  return new Tensor(dtype, shape, Storage.ofObjects(objects));
}

/** The variants of a tensor, which must all be of one kind. `what` names that kind. */
export function variantsIn<T>(x: Tensor, kind: abstract new (...args: never[]) => T, what: string): T[] {
  const objects = x.storage.objects ?? [];
  if (objects.every((object) => object instanceof kind)) return objects as T[];
  throw invalidArgument(`the variant does not hold ${what}.`);
}

export function variantIn<T>(x: Tensor, kind: abstract new (...args: never[]) => T, what: string): T {
  if (x.sizes.length === 0) return variantsIn(x, kind, what)[0];
  throw invalidArgument(`${what} must be a scalar variant, but has shape ${showShape(x.sizes)}.`);
}

const anyVariantsIn = (x: Tensor): Variant[] => variantsIn(x, Variant, "a list or an optional");

/** A tensor that belongs to no scope. Its elements are unspecified. */
export function newTensor(dtype: DType, shape: Shape): Tensor {
  return untracked(() => rootInterpreter().allocate(dtype, shape));
}

/** A count on `x` for a variant to hold. Only garbage collection ends that, so the bytes move to where it reaches. */
export function heldByVariant(x: Tensor): Tensor {
  currentBudget()?.take(OBJECT_BYTES);
  hostBackend().memory.unpin(x.storage);
  return x.alias();
}

export function newZeros(dtype: DType, shape: Shape): Tensor {
  if (holdsObjects(dtype) && dtype !== "string") {
    throw invalidArgument(`an element was never set, and a ${dtype} has no zero to stand for it.`);
  }
  const zeros = newTensor(dtype, shape);
  if (dtype === "string") zeros.storage.objects = new Array(elementCount(shape)).fill(NO_BYTES);
  else zeros.storage.bytes().fill(0);
  return zeros;
}

/** A resource has no zero, and stands for itself. */
export function zeroed(x: Tensor): Tensor {
  if (x.dtype === "resource") return x.alias();
  if (x.dtype !== "variant") return newZeros(x.dtype, x.sizes);
  const zeros = anyVariantsIn(x).map((variant) => variant.zeroed());
  return tensorOfObjects("variant", x.sizes, zeros);
}

/** AddN of variants. */
export function* sumOfVariants([first, ...rest]: readonly Tensor[], runner: Runner): Task<Tensor[]> {
  const sums = [...anyVariantsIn(first)];
  for (const term of rest) {
    mergeShapes(first.sizes, term.sizes, "all inputs");
    for (const [at, variant] of anyVariantsIn(term).entries()) sums[at] = yield* sums[at].plus(variant, runner);
  }
  return [tensorOfObjects("variant", first.sizes, sums)];
}

export function* sumOf(a: Tensor, b: Tensor, runner: Runner): Task<Tensor> {
  const [sum] = yield* runner.runOp(getOp("AddN"), [a, b], {});
  const held = heldByVariant(sum);
  sum.dispose();
  return held;
}

/**
 * The task of an op that has its results at once. Ops on lists are tasks rather than host routines because they run in
 * every iteration of a loop, and so neither run their shape rule again nor copy what they make.
 */
// biome-ignore lint/correctness/useYield: it has no heavy step to yield.
export function* finished(...results: Tensor[]): Task<Tensor[]> {
  return results;
}
