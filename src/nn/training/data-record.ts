// What a checkpoint of `fit` records of its data, by which a later run tells that its own is plainly other.
//
// Each example's part of a tensor is boiled down to one number, a fixed weighted sum. Unlike a hash, such numbers can be
// compared within rounding and summed in any order, so data that was prepared on another machine, or whose rows were
// shuffled, is still the same. Checkpoints hold them, so the way in which they are computed must never change.

import { product, sameItems } from "../../core/arrays.ts";
import { isComplex } from "../../core/dtype.ts";
import { isArrayOrPlainObject } from "../../core/nest.ts";
import { type Shape, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { type AnyExamples, tensorsOf } from "./data.ts";
import { borrowElements } from "./read-values.ts";

/** How many examples of a data function's first batch are recorded. */
const SAMPLED_EXAMPLES = 16;

/** Of an example's typical number. It is a hundred times float32's rounding. */
const TOLERANCE = 1e-5;

/** Its multiples, less their whole parts, spread evenly and never repeat. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

interface TensorRecord {
  /** Such as `x/0`. */
  readonly name: string;
  readonly shape: Shape;
  /** The root mean square of the examples' numbers. */
  readonly scale: number;
  /** In units of `scale`: of a batch, its first examples' numbers; of all examples, means that ignore their order. */
  readonly marks: readonly number[];
}

export interface DataRecord {
  /** A data function is known by the first batch of epoch 0, on rank 0. */
  readonly covers: "all examples" | "first batch";
  readonly tensors: readonly TensorRecord[];
}

function namedTensors(nest: unknown, path: readonly string[]): [name: string, tensor: Tensor][] {
  if (!isArrayOrPlainObject(nest)) return [[path.join("/"), nest as Tensor]];
  const entries = Object.entries(nest).sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.flatMap(([key, item]) => namedTensors(item, [...path, key]));
}

const weightAt = (position: number): number => (((position + 1) * GOLDEN_RATIO) % 1) - 0.5;

/** Within this, no sum of squares overflows. It also leaves out the NaNs that stand for missing values. */
const LARGEST_COUNTED = 1e100;

function weightedSum(elements: ArrayLike<number | bigint>, start: number, weights: Float64Array): number {
  let sum = 0;
  for (let at = 0; at < weights.length; at++) {
    const element = Number(elements[start + at]);
    if (Math.abs(element) < LARGEST_COUNTED) sum += element * weights[at];
  }
  return sum;
}

const numberOfText = (bytes: Uint8Array): number => bytes.reduce((sum, byte, at) => sum + byte * weightAt(at), 0);

async function numbersOfExamples(tensor: Tensor, most: number): Promise<Float64Array> {
  const [count, ...rowShape] = tensor.dims as Shape;
  const held = await borrowElements(tensor);
  const elements = Array.isArray(held) ? held.map(numberOfText) : held;
  const weights = new Float64Array(product(rowShape) * (isComplex(tensor.dtype) ? 2 : 1)).map((_, at) => weightAt(at));
  return new Float64Array(Math.min(count, most)).map((_, row) => weightedSum(elements, row * weights.length, weights));
}

function meanOf(numbers: Float64Array, term: (number: number, row: number) => number): number {
  return numbers.reduce((sum, number, row) => sum + term(number, row), 0) / (numbers.length || 1);
}

export async function recordData(examples: AnyExamples, covers: DataRecord["covers"]): Promise<DataRecord> {
  const tensors: TensorRecord[] = [];
  let earlier: Float64Array | undefined;
  for (const [name, tensor] of namedTensors(tensorsOf(examples), [])) {
    const numbers = await numbersOfExamples(tensor, covers === "first batch" ? SAMPLED_EXAMPLES : Infinity);
    const scale = Math.sqrt(meanOf(numbers, (number) => number ** 2));
    const scaled = numbers.map((number) => number / (scale || 1));
    const before = earlier ?? new Float64Array(scaled.length);
    // The last mean tells which label goes with which input.
    const terms = [(z: number) => z, Math.abs, Math.sin, (z: number, row: number) => z * before[row]];
    const marks = covers === "first batch" ? [...scaled] : terms.map((term) => meanOf(scaled, term));
    tensors.push({ name, shape: tensor.dims as Shape, scale, marks });
    earlier = scaled.map((z, row) => z + before[row]);
  }
  return { covers, tensors };
}

/** What differs however the examples are batched, padded or augmented. */
export function differenceInLayout(saved: DataRecord, given: DataRecord): string | undefined {
  const [was, is] = [saved, given].map(({ tensors }) =>
    tensors.map(({ name, shape }) => `${name} of rank ${shape.length}`).join(", "),
  );
  return was === is ? undefined : `it had ${was}, and this has ${is}`;
}

/** Batches of two sizes are compared as far as the shorter goes. */
function haveSameValues(saved: TensorRecord, given: TensorRecord): boolean {
  const slack = TOLERANCE * Math.max(saved.scale, given.scale);
  const common = saved.marks.slice(0, given.marks.length);
  const hasSameScale = saved.shape[0] !== given.shape[0] || Math.abs(saved.scale - given.scale) <= slack;
  return (
    hasSameScale && common.every((mark, at) => Math.abs(mark * saved.scale - given.marks[at] * given.scale) <= slack)
  );
}

/** For records of one layout that cover the same. With `mayRebatch`, first batches may differ in size. */
export function differenceInContents(saved: DataRecord, given: DataRecord, mayRebatch: boolean): string | undefined {
  for (const [at, is] of given.tensors.entries()) {
    const was = saved.tensors[at];
    const subject = given.covers === "first batch" ? `the first batch's ${is.name}` : is.name;
    const isRebatched = mayRebatch && was.shape[0] !== is.shape[0];
    if (!isRebatched && !sameItems(was.shape, is.shape)) {
      return `${subject} had shape ${showShape(was.shape)}, and has ${showShape(is.shape)} here`;
    }
    // Another batch may be padded to another length.
    const isComparable = sameItems(was.shape.slice(1), is.shape.slice(1));
    if (isComparable && !haveSameValues(was, is)) return `${subject} had other values`;
  }
  return undefined;
}
