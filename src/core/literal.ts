// Makes tensors from JavaScript values. Floats round; integers must be exact and in range.

import { rootContext } from "./dispatch.ts";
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
import { checkOptions, describe } from "./options.ts";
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

function flatten(values: unknown, dtype: DType): { elements: ArrayLike<unknown>; shape: Shape } {
  const isRow = (value: unknown): value is ArrayLike<unknown> =>
    Array.isArray(value) || (dtype !== "string" && typedArrayDType(value) !== undefined);
  if (!isRow(values)) return { elements: [values], shape: [] };
  if (!Array.isArray(values)) return { elements: values, shape: [values.length] };

  const shape: number[] = [];
  for (let row: unknown = values; isRow(row) && shape.length <= MAX_RANK; row = row[0]) shape.push(row.length);
  checkConcreteShape(shape);

  const elements: unknown[] = [];
  const path: number[] = [];
  const visit = (value: unknown): void => {
    const length = isRow(value) ? value.length : undefined;
    if (length !== shape[path.length]) {
      const found = length === undefined ? describe(value) : `an array of ${length}`;
      throw invalidArgument(
        `the values are ragged: the first ones have shape ${showShape(shape)}, but [${path}] is ${found}.`,
      );
    }
    if (!isRow(value)) {
      elements.push(value);
      return;
    }
    for (let index = 0; index < value.length; index++) {
      path.push(index);
      visit(value[index]);
      path.pop();
    }
  };
  visit(values);
  return { elements, shape };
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

function checkElements(elements: ArrayLike<unknown>, dtype: DType): void {
  if (typedArrayDType(elements) === dtype) return;
  const fits = elementTest(dtype);
  for (let position = 0; position < elements.length; position++) {
    if (!fits(elements[position])) {
      const element = elements[position];
      const advice = isTensor(element) ? " To join tensors, use tf.stack." : "";
      throw invalidArgument(`element ${position} is ${describe(element)}, which is not a valid ${dtype}.${advice}`);
    }
  }
}

/** A tensor of elements that are known to be valid: numbers, interleaved complex parts, or objects. */
export function fromElements(dtype: DType, shape: Shape, elements: ArrayLike<unknown>): Tensor {
  const result = rootContext().allocate(dtype, shape);
  if (holdsObjects(dtype)) result.storage.objects = Array.from(elements);
  else writeElements(result.storage, dtype, elements as ArrayLike<number>);
  return result;
}

function defaultShape(nesting: Shape, dtype: DType): Shape {
  if (!isComplex(dtype)) return nesting;
  if (nesting.at(-1) === 2) return nesting.slice(0, -1);
  throw invalidArgument(`${dtype} values must be [real, imaginary] pairs, or interleaved with a shape given.`);
}

export function fromLiteral(values: unknown, dtype = naturalDType(values), requestedShape?: Shape): Tensor {
  if (isHandle(dtype)) throw invalidArgument(`a ${dtype} cannot be made from values.`);
  if (typeof values === "number" && isComplex(dtype)) return fromLiteral([values, 0], dtype, requestedShape);
  if (!isLiteral(values)) throw invalidArgument(`expected a tensor or ${dtype} values, but got ${describe(values)}.`);
  const { elements, shape: nesting } = flatten(values, dtype);
  const shape = requestedShape ? [...checkConcreteShape(requestedShape)] : defaultShape(nesting, dtype);
  const needed = elementCount(shape) * (isComplex(dtype) ? 2 : 1);
  if (elements.length !== needed) {
    throw invalidArgument(`${dtype} ${showShape(shape)} needs ${needed} values, but got ${elements.length}.`);
  }
  checkElements(elements, dtype);
  if (dtype !== "string") return fromElements(dtype, shape, elements);
  const copy = (text: unknown): Uint8Array =>
    typeof text === "string" ? encodeText(text) : new Uint8Array(text as Uint8Array);
  return fromElements(dtype, shape, Array.from(elements, copy));
}

/** Copies a value, nested or flat arrays, or a typed array into a new tensor. */
export function tensor(values: Literal, options: TensorOptions = {}): Tensor {
  const { dtype, shape } = checkOptions("tensor", options, ["dtype", "shape"]);
  return locating("tensor", () => {
    if (isTensor(values)) throw invalidArgument("it is a tensor or a variable already. Use cast, reshape or read.");
    return fromLiteral(values, dtype, shape as Shape | undefined);
  });
}

/** Copies little-endian, row-major bytes into a new tensor. */
export function fromBytes(bytes: ArrayBufferView | ArrayBuffer, options: Required<TensorOptions>): Tensor {
  const { dtype } = checkOptions("fromBytes", options, ["dtype", "shape"]);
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
    const result = rootContext().allocate(dtype, [...shape]);
    result.storage.bytes().set(source);
    return result;
  });
}
