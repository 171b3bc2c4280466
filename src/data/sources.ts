// Data sets of what is in memory, or of what a program gives.

import { isTensorSource } from "../core/convert.ts";
import { copyElements } from "../core/copy-elements.ts";
import { describe } from "../core/describe.ts";
import { rootInterpreter } from "../core/dispatch.ts";
import { isHandle } from "../core/dtype.ts";
import { failedPrecondition, invalidArgument } from "../core/errors.ts";
import { isAnyIterable } from "../core/iterable.ts";
import { leavesOf, withLeaves } from "../core/nest.ts";
import { checkNoSurplus } from "../core/options.ts";
import { elementCount, showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Batched } from "./batch.ts";
import { Dataset } from "./dataset.ts";
import { onHost } from "./host-copies.ts";
import type { AnyIterable } from "./stages.ts";

function requireElements<T>(given: AnyIterable<T>, wanted: string): AnyIterable<T> {
  // A string is iterable, but is more likely to be a path than a list of characters.
  if (typeof given === "object" && isAnyIterable(given)) return given;
  const advice = leavesOf(given).some(isTensorSource) ? " For the rows of tensors, use fromTensorSlices." : "";
  throw invalidArgument(`from: ${wanted}, but got ${describe(given)}.${advice}`);
}

const usedUp = (): Error =>
  failedPrecondition(
    "from: an earlier pass has used up this iterator or stream. Give a function that makes a new one, as in from(() => rows()).",
  );

/** A second pass over a generator or a stream would silently be empty or short. */
function repeatable<T>(elements: AnyIterable<T>): () => AsyncIterable<T> {
  let hasGiven = false;
  return async function* () {
    if (hasGiven && ("next" in elements || "read" in elements || "getReader" in elements)) throw usedUp();
    for await (const element of elements) {
      hasGiven = true;
      yield element;
    }
  };
}

/** The elements of an array or another iterable, or of a function that gives one for each epoch, such as a generator. */
export function from<T>(
  source: Iterable<T> | AsyncIterable<T> | ((epoch: number) => Iterable<T> | AsyncIterable<T>),
  ...surplus: []
): Dataset<Awaited<T>> {
  checkNoSurplus("from", surplus);
  if (source instanceof Dataset) return source;
  if (typeof source !== "function") {
    return new Dataset(repeatable(requireElements(source, "expected an iterable, or a function that gives one")));
  }
  return new Dataset(async function* (epoch) {
    yield* requireElements(source(epoch), "the function must give an iterable");
  });
}

function rowOf(whole: Tensor, index: number): Tensor {
  const shape = whole.sizes.slice(1);
  const length = elementCount(shape);
  const row = rootInterpreter().allocate(whole.dtype, shape);
  copyElements(whole, index * length, row, 0, length);
  return row;
}

/** An element for each first index of `tensors`, which stand alone or in arrays and objects. */
export function fromTensorSlices<T>(tensors: T, ...surplus: []): Dataset<Batched<T>> {
  checkNoSurplus("fromTensorSlices", surplus);
  const leaves = leavesOf(tensors);
  if (leaves.length === 0 || !leaves.every(isTensorSource)) {
    const stray = leaves.length === 0 ? tensors : leaves.find((leaf) => !isTensorSource(leaf));
    throw invalidArgument(
      `fromTensorSlices: expected tensors, but got ${describe(stray)}. For plain values, use from.`,
    );
  }
  const wholes = leaves.map((leaf) => leaf.read());
  const [count] = wholes[0].sizes;
  if (count === undefined || wholes.some(({ dtype, sizes }) => sizes[0] !== count || isHandle(dtype))) {
    const types = wholes.map(({ dtype, sizes }) => `${dtype} ${showShape(sizes)}`).join(" and ");
    throw invalidArgument(`fromTensorSlices: expected values with the same first size, but got ${types}.`);
  }
  return new Dataset(async function* () {
    const present = (await Promise.all(wholes.map(onHost))) as Tensor[];
    for (let index = 0; index < count; index++) {
      const rows = present.map((whole) => rowOf(whole, index));
      yield withLeaves(tensors, rows);
    }
  });
}
