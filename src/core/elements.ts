// Typed access to the elements in a storage.

import { type DType, holdsObjects, isBigInteger, isHalf } from "./dtype.ts";
import { resourceExhausted } from "./errors.ts";
import { bfloat16ToNumber, float16ToNumber, numberToBfloat16, numberToFloat16 } from "./half.ts";
import { claimHeap, claimItems } from "./js-heap.ts";
import type { Storage } from "./storage.ts";

export type NumberArray =
  Float32Array | Float64Array | Int8Array | Int16Array | Int32Array | Uint8Array | Uint16Array | Uint32Array;

export type TypedArray = NumberArray | BigInt64Array | BigUint64Array;

/** A tensor's elements: Float32Array for halves, interleaved parts for complex, 0 or 1 for bool, bytes for strings. */
export type TensorData = TypedArray | Uint8Array[];

interface TypedArrayClass {
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): TypedArray;
  readonly BYTES_PER_ELEMENT: number;
}

const STORED_AS: Record<DType, TypedArrayClass> = {
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
  complex128: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  string: Uint8Array,
  resource: Uint8Array,
  variant: Uint8Array,
};

export const arrayClassOf = (dtype: DType): TypedArrayClass => STORED_AS[dtype];

/** The storage's own memory, in which halves are bit patterns. Valid until the next op runs. */
export function viewOf(storage: Storage, dtype: DType): TypedArray {
  const ArrayClass = STORED_AS[dtype];
  return new ArrayClass(storage.block.buffer, storage.byteOffset, storage.byteLength / ArrayClass.BYTES_PER_ELEMENT);
}

/** The elements of a tensor that holds bytes. It may be a view of the storage, so it must not be changed or kept. */
export function readElements(storage: Storage, dtype: DType): TypedArray {
  return decodeHalves(viewOf(storage, dtype), dtype);
}

export function decodeHalves(stored: TypedArray, dtype: DType): TypedArray {
  return isHalf(dtype) ? new Float32Array(stored as Uint16Array).map(halfDecoder(dtype)) : stored;
}

/** A copy of the elements as they lie in memory. */
export function copyOfStored(storage: Storage, dtype: DType): TypedArray | unknown[] {
  return (storage.objects ?? viewOf(storage, dtype)).slice();
}

export const halfDecoder = (dtype: DType): ((bits: number) => number) =>
  dtype === "float16" ? float16ToNumber : bfloat16ToNumber;

/** Fills a storage, from item `start` on. Floats round and integers wrap; complex parts are interleaved. */
export function writeElements(
  storage: Storage,
  dtype: DType,
  elements: ArrayLike<number | bigint | boolean>,
  start = 0,
): void {
  const view = viewOf(storage, dtype);
  const encode = encoderFor(dtype);
  const holdsBigInts = elements instanceof BigInt64Array || elements instanceof BigUint64Array;
  if (ArrayBuffer.isView(elements) && holdsBigInts === isBigInteger(dtype) && !isHalf(dtype) && dtype !== "bool") {
    (view as Float64Array).set(elements as ArrayLike<number>, start);
    return;
  }
  for (let position = 0; position < elements.length; position++) view[start + position] = encode(elements[position]);
}

function encoderFor(dtype: DType): (element: number | bigint | boolean) => number | bigint {
  if (isBigInteger(dtype)) return BigInt;
  if (dtype === "float16") return (element) => numberToFloat16(Number(element));
  if (dtype === "bfloat16") return (element) => numberToBfloat16(Number(element));
  return dtype === "bool" ? (element) => (element ? 1 : 0) : Number;
}

/** The elements as plain numbers, for sizes, axes and the like. 64-bit integers beyond 2^53 round. */
export function readNumbers(storage: Storage, dtype: DType): number[] {
  return holdsObjects(dtype) ? [] : toNumbers(readElements(storage, dtype));
}

export function toNumbers(elements: TypedArray): number[] {
  claimItems(elements.length);
  const numbers: number[] = [];
  for (let position = 0; position < elements.length; position++) numbers.push(Number(elements[position]));
  return numbers;
}

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export const encodeText = (text: string): Uint8Array => encoder.encode(text);

/** The longest string of V8. */
const MAX_TEXT_LENGTH = 2 ** 29 - 24;
/** Text may take two bytes a character, and is seldom used without a copy being made. */
const HEAP_PER_BYTE = 4;

function claimText({ length }: Uint8Array): void {
  if (length > MAX_TEXT_LENGTH) {
    throw resourceExhausted(
      `cannot read ${length} bytes as text: the limit is ${MAX_TEXT_LENGTH}. data() gives bytes.`,
    );
  }
  claimHeap(length * HEAP_PER_BYTE);
}

export function decodeText(bytes: Uint8Array): string {
  claimText(bytes);
  return decoder.decode(bytes);
}

/** Few enough to pass as arguments. */
const BYTES_PER_CALL = 4096;

/** Each byte as one character: a lossless form of a byte string that can be compared and be a Map's key. */
export function byteKey(bytes: Uint8Array): string {
  claimText(bytes);
  let key = "";
  for (let at = 0; at < bytes.length; at += BYTES_PER_CALL) {
    const piece = bytes.length <= BYTES_PER_CALL ? bytes : bytes.subarray(at, at + BYTES_PER_CALL);
    key += Reflect.apply(String.fromCharCode, undefined, piece);
  }
  return key;
}

/** The inverse of `byteKey`. */
export function fromByteKey(key: string): Uint8Array {
  const bytes = new Uint8Array(key.length);
  for (let at = 0; at < key.length; at++) bytes[at] = key.charCodeAt(at);
  return bytes;
}
