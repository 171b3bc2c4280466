// Moves and adds the elements of any dtype in host routines. A complex element is two neighbouring items of an array.

import { NO_BYTES } from "../core/bytes.ts";
import { type DType, holdsObjects, isBigInteger, isComplex, isFloat, widenedHalf } from "../core/dtype.ts";
import { arrayClassOf, type TypedArray } from "../core/elements.ts";
import { resourceExhausted } from "../core/errors.ts";
import { claimItems } from "../core/js-heap.ts";
import { currentBudget } from "../core/limits.ts";
import { checkConcreteShape, elementCount, type Shape, stridesOf } from "../core/shape.ts";
import type { HostResult, HostTensor } from "../runtime/host.ts";

/** A few bytes of input can ask for any number, and those that fit on the heap may still take minutes. */
const MOST_LIST_ITEMS = 2 ** 24;

/** Refuses a count, taken from data or attributes, of items that are about to be put in a plain array. */
export function checkListLength(count: number): number {
  if (count <= MOST_LIST_ITEMS) return claimItems(count);
  throw resourceExhausted(`cannot make ${count} entries: the limit is ${MOST_LIST_ITEMS}.`);
}

export interface Slots<T = unknown> {
  [position: number]: T;
  readonly length: number;
}

/** A result whose elements can still be written. */
export interface WritableResult {
  readonly shape: Shape;
  readonly data: Slots;
}

export const itemsPerElement = (dtype: DType): number => (isComplex(dtype) ? 2 : 1);

/** Zeros or empty strings, in an array of the kind that an input of this dtype has. */
export function zeros(dtype: DType, shape: Shape): WritableResult {
  const count = elementCount(checkConcreteShape(shape));
  if (holdsObjects(dtype)) return { shape, data: new Array(checkListLength(count)).fill(NO_BYTES) };
  const ArrayClass = arrayClassOf(widenedHalf(dtype));
  const length = count * itemsPerElement(dtype);
  currentBudget()?.requireRoom(length * ArrayClass.BYTES_PER_ELEMENT);
  return { shape, data: new ArrayClass(new ArrayBuffer(length * ArrayClass.BYTES_PER_ELEMENT), 0, length) };
}

/** Zeros to add to. Floats are summed in float64 and rounded once, so counts are exact and long sums keep their digits. */
export function zeroSums(dtype: DType, shape: Shape): WritableResult {
  return zeros(isFloat(dtype) ? "float64" : isComplex(dtype) ? "complex128" : dtype, shape);
}

export const wordsOf = ({ buffer, byteOffset, byteLength }: TypedArray): Int32Array =>
  new Int32Array(buffer, byteOffset, byteLength / 4);

function wordCopier(output: Int32Array, input: Int32Array, width: number): (to: number, from: number) => void {
  return (to, from) => {
    for (let at = to * width, source = from * width, end = at + width; at < end; ) output[at++] = input[source++];
  };
}

/** Copies row `from` of `source` to row `to` of `target`. Rows have `width` elements. */
export function rowCopier(target: WritableResult, source: HostTensor, width = 1): (to: number, from: number) => void {
  const [items, output, input] = [width * itemsPerElement(source.dtype), target.data, source.elements];
  if (
    ArrayBuffer.isView(output) &&
    output.constructor === input.constructor &&
    (input as TypedArray).BYTES_PER_ELEMENT >= 4
  ) {
    // A loop that sees only one class of array is several times as quick.
    const [to, from] = [output as unknown as TypedArray, input as TypedArray];
    return wordCopier(wordsOf(to), wordsOf(from), (items * from.BYTES_PER_ELEMENT) / 4);
  }
  return (to, from) => {
    for (let offset = 0; offset < items; offset++) output[to * items + offset] = input[from * items + offset];
  };
}

/** Like `rowCopier`, but adds. Sums wrap or round as the target does. */
export function rowAdder(target: WritableResult, source: HostTensor, width = 1): (to: number, from: number) => void {
  const items = width * itemsPerElement(source.dtype);
  if (isBigInteger(source.dtype)) {
    const [output, input] = [target.data as Slots<bigint>, source.data as Slots<bigint>];
    return (to, from) => {
      for (let offset = 0; offset < items; offset++) output[to * items + offset] += input[from * items + offset];
    };
  }
  const [output, input] = [target.data as Slots<number>, source.numbers];
  return (to, from) => {
    for (let offset = 0; offset < items; offset++) output[to * items + offset] += input[from * items + offset];
  };
}

/** The given rows of `source`, along its first axis. A negative row stands for zeros. */
export function takeRows(source: HostTensor, rows: ArrayLike<number>): WritableResult {
  const rowShape = source.shape.slice(1);
  const taken = zeros(source.dtype, [rows.length, ...rowShape]);
  const copy = rowCopier(taken, source, elementCount(rowShape));
  for (let row = 0; row < rows.length; row++) if (rows[row] >= 0) copy(row, rows[row]);
  return taken;
}

export const vector = (data: ArrayLike<unknown>): { shape: Shape; data: ArrayLike<unknown> } => ({
  shape: [data.length],
  data,
});

/** Turns the several outputs for each item into the lists that an op gives: all first outputs, and so on. */
export function byOutput(items: readonly (readonly HostResult[])[]): HostResult[] {
  return (items[0] ?? []).flatMap((_, output) => items.map((results) => results[output]));
}

/** Maps a row-major position in `whole` to the position in `part` that broadcasting puts there. */
export function broadcastPosition(part: Shape, whole: Shape): (position: number) => number {
  if (elementCount(part) === elementCount(whole)) return (position) => position;
  const partStrides = stridesOf(part);
  const wholeStrides = stridesOf(whole.slice(whole.length - part.length));
  return (position) =>
    part.reduce((sum, size, axis) => sum + (Math.floor(position / wholeStrides[axis]) % size) * partStrides[axis], 0);
}
