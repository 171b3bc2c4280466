// Makes tensors from JavaScript values. Floats round; integers must be exact and in range.

import { describe } from "./describe.ts";
import { rootInterpreter } from "./dispatch.ts";
import {
  bytesPerElement,
  checkDType,
  type DType,
  holdsObjects,
  integerRange,
  isComplex,
  isHandle,
  isInteger,
} from "./dtype.ts";
import { encodeText, type TypedArray, writeElements } from "./elements.ts";
import { invalidArgument, locating } from "./errors.ts";
import { append, claimItems, STRING_BYTES } from "./js-heap.ts";
import { checkNoSurplus, checkOptions } from "./options.ts";
import { is } from "./rules.ts";
import { checkConcreteShape, elementCount, MAX_RANK, type PartialShape, type Shape, showShape } from "./shape.ts";
import type { Tensor } from "./tensor.ts";

export type Literal = number | bigint | boolean | string | TypedArray | Uint8ClampedArray | readonly Literal[];

/** For `tensor` and `fromBytes`. */
export interface TensorOptions {
  /** By default a typed array's own; float32 for numbers, int64 for bigints, and bool or string. */
  dtype?: DType;
  /** By default the nesting of the values. Complex values are pairs of a real and an imaginary part. */
  shape?: PartialShape;
}

const DTYPE_OF_TYPED_ARRAY: Record<string, DType> = {
  Float32Array: "float32",
  Float64Array: "float64",
  Int8Array: "int8",
  Int16Array: "int16",
  Int32Array: "int32",
  BigInt64Array: "int64",
  Uint8Array: "uint8",
  Uint8ClampedArray: "uint8",
  Uint16Array: "uint16",
  Uint32Array: "uint32",
  BigUint64Array: "uint64",
};

const DTYPE_OF_PRIMITIVE: Record<string, DType> = { bigint: "int64", boolean: "bool", string: "string" };

function typedArrayDType(value: unknown): DType | undefined {
  return ArrayBuffer.isView(value) ? DTYPE_OF_TYPED_ARRAY[(value as TypedArray)[Symbol.toStringTag]] : undefined;
}

const isLiteral = (value: unknown): boolean =>
  typeof value === "number" || (typeof value) in DTYPE_OF_PRIMITIVE || Array.isArray(value) || !!typedArrayDType(value);

/** The dtype that a literal has when none is asked for. */
function naturalDType(values: unknown): DType {
  let first = values;
  for (let depth = 0; Array.isArray(first) && depth < MAX_RANK; depth++) first = first[0];
  return typedArrayDType(first) ?? DTYPE_OF_PRIMITIVE[typeof first] ?? "float32";
}

function isRow(value: unknown, dtype: DType): value is ArrayLike<unknown> {
  return Array.isArray(value) || (dtype !== "string" && typedArrayDType(value) !== undefined);
}

/** The shape that the first of the values have. */
function nestingOf(values: unknown, dtype: DType): Shape {
  const shape: number[] = [];
  for (let row = values; isRow(row, dtype) && shape.length <= MAX_RANK; row = row[0]) shape.push(row.length);
  return Array.isArray(values) ? checkConcreteShape(shape) : shape;
}

/** Rows may be typed arrays, or one array many times, so all of the elements might not fit on the heap. */
const BATCH_LENGTH = 2 ** 14;

/** Hands over the elements in order, some at a time, with the position of the first. */
function inBatches(
  values: unknown,
  shape: Shape,
  dtype: DType,
  take: (elements: ArrayLike<unknown>, start: number) => void,
): void {
  if (!Array.isArray(values)) {
    take(isRow(values, dtype) ? values : [values], 0);
    return;
  }
  let batch: unknown[] = [];
  let start = 0;
  const flush = (): void => {
    take(batch, start);
    start += batch.length;
    batch = [];
  };
  const path: number[] = [];
  const visit = (value: unknown): void => {
    const row = isRow(value, dtype) ? value : undefined;
    if (row?.length !== shape[path.length]) {
      const found = row ? `an array of ${row.length}` : describe(value);
      throw invalidArgument(
        `the values are ragged: the first ones have shape ${showShape(shape)}, but [${path}] is ${found}.`,
      );
    }
    if (!row) {
      if (batch.push(value) === BATCH_LENGTH) flush();
      return;
    }
    for (let index = 0; index < row.length; index++) {
      path.push(index);
      visit(row[index]);
      path.pop();
    }
  };
  visit(values);
  flush();
}

function elementTest(dtype: DType): (element: unknown) => boolean {
  if (dtype === "string") return (element) => typeof element === "string" || typedArrayDType(element) === "uint8";
  if (dtype === "bool") return (element) => typeof element === "boolean" || element === 0 || element === 1;
  if (!isInteger(dtype)) return (element) => typeof element === "number" || typeof element === "bigint";
  const { min, max } = integerRange(dtype);
  const [lowest, highest] = [Number(min), Number(max)];
  return (element) => {
    if (typeof element === "bigint") return element >= min && element <= max;
    return Number.isSafeInteger(element) && (element as number) >= lowest && (element as number) <= highest;
  };
}

/** The class cannot be imported, since its methods make literals. */
const isTensor = (value: unknown): boolean => typeof (value as Tensor | undefined)?.read === "function";

function checkElements(elements: ArrayLike<unknown>, dtype: DType, start: number): void {
  if (typedArrayDType(elements) === dtype) return;
  const fits = elementTest(dtype);
  for (let position = 0; position < elements.length; position++) {
    if (!fits(elements[position])) {
      const element = elements[position];
      const advice = isTensor(element) ? " To join tensors, use tf.stack." : "";
      throw invalidArgument(
        `element ${start + position} is ${describe(element)}, which is not a valid ${dtype}.${advice}`,
      );
    }
  }
}

/** A tensor of elements that are known to be valid: numbers, interleaved complex parts, or objects. */
export function fromElements(dtype: DType, shape: Shape, elements: ArrayLike<unknown>): Tensor {
  const result = rootInterpreter().allocate(dtype, shape);
  if (holdsObjects(dtype)) result.storage.objects = Array.from(elements);
  else writeElements(result.storage, dtype, elements as ArrayLike<number>);
  return result;
}

function defaultShape(nesting: Shape, dtype: DType): Shape {
  if (!isComplex(dtype)) return nesting;
  if (nesting.at(-1) === 2) return nesting.slice(0, -1);
  throw invalidArgument(`${dtype} values must be [real, imaginary] pairs, or interleaved with a shape given.`);
}

function appendStrings(strings: Uint8Array[], texts: ArrayLike<unknown>): void {
  for (let at = 0; at < texts.length; at++) {
    const text = texts[at];
    append(strings, typeof text === "string" ? encodeText(text) : new Uint8Array(text as Uint8Array), STRING_BYTES);
  }
}

export function fromLiteral(values: unknown, dtype = naturalDType(values), requestedShape?: Shape): Tensor {
  if (isHandle(dtype)) throw invalidArgument(`a ${dtype} cannot be made from values.`);
  if (typeof values === "number" && isComplex(dtype)) return fromLiteral([values, 0], dtype, requestedShape);
  if (!isLiteral(values)) throw invalidArgument(`expected a tensor or ${dtype} values, but got ${describe(values)}.`);
  const nesting = nestingOf(values, dtype);
  const shape = requestedShape ? [...checkConcreteShape(requestedShape)] : defaultShape(nesting, dtype);
  const [needed, given] = [elementCount(shape) * (isComplex(dtype) ? 2 : 1), elementCount(nesting)];
  if (given !== needed) {
    // If they are ragged, that is the error, and the count is not theirs.
    inBatches(values, nesting, dtype, () => {});
    throw invalidArgument(`${dtype} ${showShape(shape)} needs ${needed} values, but got ${given}.`);
  }
  const result = rootInterpreter().allocate(dtype, shape);
  try {
    if (dtype === "string") claimItems(needed, STRING_BYTES);
    inBatches(values, nesting, dtype, (elements, start) => {
      checkElements(elements, dtype, start);
      if (dtype === "string") appendStrings(result.storage.objects as Uint8Array[], elements);
      else writeElements(result.storage, dtype, elements as ArrayLike<number>, start);
    });
    return result;
  } catch (error) {
    result.dispose();
    throw error;
  }
}

const TENSOR_OPTIONS = { dtype: is.dtype, shape: is.checkedInUse };

/** Copies a value, nested or flat arrays, or a typed array into a new tensor. */
export function tensor(values: Literal, options: TensorOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("tensor", surplus);
  const { dtype, shape } = checkOptions("tensor", options, TENSOR_OPTIONS);
  return locating("tensor", () => {
    if (isTensor(values)) throw invalidArgument("it is a tensor or a variable already. Use cast, reshape or read.");
    return fromLiteral(values, dtype, shape as Shape | undefined);
  });
}

/** Copies little-endian, row-major bytes into a new tensor. */
export function fromBytes(
  bytes: ArrayBufferView | ArrayBuffer,
  options: Required<TensorOptions>,
  ...surplus: []
): Tensor {
  checkNoSurplus("fromBytes", surplus);
  const { dtype } = checkOptions("fromBytes", options, TENSOR_OPTIONS);
  const shape = options.shape as Shape;
  return locating("fromBytes", () => {
    if (holdsObjects(checkDType(dtype))) throw invalidArgument(`${dtype} tensors have no fixed layout in bytes.`);
    if (typeof bytes?.byteLength !== "number") throw invalidArgument(`expected bytes, but got ${describe(bytes)}.`);
    const needed = elementCount(checkConcreteShape(shape)) * bytesPerElement(dtype);
    if (bytes.byteLength !== needed) {
      throw invalidArgument(`${dtype} ${showShape(shape)} needs ${needed} bytes, but got ${bytes.byteLength}.`);
    }
    const source = ArrayBuffer.isView(bytes)
      ? new Uint8Array(bytes.buffer, bytes.byteOffset, needed)
      : new Uint8Array(bytes);
    if (dtype === "bool") return fromElements(dtype, [...shape], source);
    const result = rootInterpreter().allocate(dtype, [...shape]);
    result.storage.bytes().set(source);
    return result;
  });
}
