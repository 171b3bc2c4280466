// A tensor's elements as JavaScript values. What would not fit on the heap is refused before any of it is made.

import { mapItems, times } from "./arrays.ts";
import { type DType, isBigInteger, isComplex, isHalf } from "./dtype.ts";
import { decodeText, halfDecoder, readElements, type TensorData, viewOf } from "./elements.ts";
import {
  ARRAY_BYTES,
  BIGINT_BYTES,
  checkArrayLength,
  claimHeap,
  ITEM_BYTES,
  STRING_BYTES,
  withinEngineLimits,
} from "./js-heap.ts";
import { REFERENCE_BYTES } from "./limits.ts";
import { elementCount, type Shape } from "./shape.ts";
import type { Storage } from "./storage.ts";

/** One element: a bigint for 64-bit integers, text for strings, and `[real, imaginary]` for complex numbers. */
export type Item = number | bigint | boolean | string | [number, number];

export type NestedItems = Item | NestedItems[];

type ItemReader = (position: number) => Item;

export const READ_IN_PARTS = "Read it in parts, with slice()";
const USE_TYPED_ARRAY = "Use data(), which gives a typed array";

/** Of a JavaScript string, beside its characters. */
const TEXT_BYTES = 24;
const MOST_PRINTED_BYTES = 1000;

export function itemReader(storage: Storage, dtype: DType): ItemReader {
  if (dtype === "string") return (position) => decodeText((storage.objects as Uint8Array[])[position]);
  const elements = viewOf(storage, dtype);
  if (dtype === "bool") return (position) => elements[position] !== 0;
  if (isComplex(dtype)) return (position) => [Number(elements[2 * position]), Number(elements[2 * position + 1])];
  if (!isHalf(dtype)) return (position) => elements[position];
  const decode = halfDecoder(dtype);
  return (position) => decode(Number(elements[position]));
}

/** For printing. It gives only the start of a long string. */
export function abridgedItemReader(storage: Storage, dtype: DType): ItemReader {
  if (dtype !== "string") return itemReader(storage, dtype);
  return (position) => {
    const bytes = (storage.objects as Uint8Array[])[position];
    if (bytes.length <= MOST_PRINTED_BYTES) return decodeText(bytes);
    return `${decodeText(bytes.subarray(0, MOST_PRINTED_BYTES))}... (${bytes.length} bytes)`;
  };
}

const lengthOfAll = (strings: readonly Uint8Array[]): number => strings.reduce((sum, { length }) => sum + length, 0);

function bytesOfItems(storage: Storage, dtype: DType, count: number): number {
  if (dtype === "string") return count * (REFERENCE_BYTES + TEXT_BYTES) + lengthOfAll(storage.objects as Uint8Array[]);
  if (isComplex(dtype)) return count * (ARRAY_BYTES + 2 * REFERENCE_BYTES);
  return count * (isBigInteger(dtype) ? BIGINT_BYTES : REFERENCE_BYTES);
}

function claimNested(storage: Storage, dtype: DType, shape: Shape): void {
  const remedy = dtype === "string" ? READ_IN_PARTS : USE_TYPED_ARRAY;
  let [bytes, arrays] = [bytesOfItems(storage, dtype, elementCount(shape)), 1];
  for (const size of shape) {
    if (arrays === 0) break;
    checkArrayLength(size, remedy);
    bytes += arrays * ARRAY_BYTES + size * (ITEM_BYTES - REFERENCE_BYTES);
    arrays *= size;
  }
  claimHeap(bytes, remedy);
}

/** V8 makes a slow dictionary of an array that starts out longer. */
const MOST_PREALLOCATED = 2 ** 25;

export function nestedItems(storage: Storage, dtype: DType, shape: Shape): NestedItems {
  const itemAt = itemReader(storage, dtype);
  claimNested(storage, dtype, shape);
  let position = 0;
  const nest = (axis: number): NestedItems => {
    if (axis === shape.length) return itemAt(position++);
    const length = shape[axis];
    const next = (): NestedItems => nest(axis + 1);
    return length <= MOST_PREALLOCATED ? Array.from({ length }, next) : times(length, next);
  };
  return nest(0);
}

export function copyOfElements(storage: Storage, dtype: DType): TensorData {
  return withinEngineLimits(() => {
    if (dtype !== "string") return isHalf(dtype) ? readElements(storage, dtype) : viewOf(storage, dtype).slice();
    const strings = storage.objects as Uint8Array[];
    claimHeap(strings.length * STRING_BYTES, READ_IN_PARTS);
    return mapItems(strings, (bytes) => new Uint8Array(bytes));
  }, READ_IN_PARTS);
}
