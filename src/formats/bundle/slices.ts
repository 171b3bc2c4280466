// Slices: boxes within a tensor. A checkpoint may store a tensor as slices, and a variable may hold only one.

import { product } from "../../core/arrays.ts";
import { copyElements } from "../../core/copy-elements.ts";
import { rootInterpreter } from "../../core/dispatch.ts";
import { type DType, holdsObjects } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { elementCount, type Shape, stridesOf } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { TensorSliceProto } from "../../proto/bundle_pb.ts";

export interface Slice {
  /** The shape of the whole tensor. */
  readonly whole: Shape;
  readonly start: readonly number[];
  readonly shape: Shape;
}

export function fitsWhole({ whole, start, shape }: Slice): boolean {
  const fits = (size: number, axis: number): boolean =>
    start[axis] >= 0 && size >= 0 && start[axis] + size <= whole[axis];
  return shape.length === whole.length && shape.every(fits);
}

export function sliceFromProto({ extent }: TensorSliceProto, whole: Shape): Slice {
  return {
    whole,
    start: extent.map(({ start }) => Number(start)),
    shape: extent.map(({ length }, axis) => Number(length ?? whole[axis])),
  };
}

/** Reads the form that RestoreV2 takes: "20 6 7,5:-" is five rows, from row 7, of a [20, 6] tensor. */
export function parseSlice(text: string): Slice {
  const words = text.split(" ");
  const whole = words.slice(0, -1).map(Number);
  const extents = words[words.length - 1]
    .split(":")
    .map((extent, axis) => (extent === "-" ? [0, whole[axis]] : extent.split(",").map(Number)));
  const slice = { whole, start: extents.map(([start]) => start), shape: extents.map(([, length]) => length) };
  if (fitsWhole(slice) && [...whole, ...extents.flat()].every(Number.isInteger)) return slice;
  throw invalidArgument(`${JSON.stringify(text)} does not describe a slice of a tensor.`);
}

/** An integer from -1 up, in bytes that sort as the integers do: as many leading ones as there are bytes, then a zero. */
function orderedInteger(value: bigint): number[] {
  if (value < 0n) return [0x7f];
  let length = 1n;
  while (value >> (7n * length - 1n) > 0n) length++;
  const bits = (((1n << length) - 1n) << (7n * length)) | value;
  return Array.from({ length: Number(length) }, (_, at) => Number((bits >> (8n * (length - 1n - BigInt(at)))) & 255n));
}

/** The key under which one slice of the tensor `name` is stored. */
export function sliceKey(name: string, { extent }: TensorSliceProto): Uint8Array {
  const escaped = [...encodeText(name)].flatMap((byte) => (byte === 0 ? [0, 255] : [byte]));
  const rank = extent.length === 0 ? [0] : [1, extent.length];
  const box = extent.flatMap(({ start, length }) => [...orderedInteger(start), ...orderedInteger(length ?? -1n)]);
  return Uint8Array.from([0, ...escaped, 0, 1, ...rank, ...box]);
}

/** Visits the runs of elements that are contiguous both in the whole tensor and in the slice. */
function forEachRun(slice: Slice, visit: (inWhole: number, inSlice: number, length: number) => void): void {
  const { whole, start, shape } = slice;
  const lastCutAxis = shape.findLastIndex((size, axis) => size !== whole[axis]);
  const length = product(shape.slice(Math.max(lastCutAxis, 0)));
  const [wholeStrides, ownStrides] = [stridesOf(whole), stridesOf(shape)];
  const count = elementCount(shape);
  for (let inSlice = 0; inSlice < count; inSlice += length) {
    let inWhole = 0;
    for (let axis = 0; axis <= lastCutAxis; axis++) {
      inWhole += (start[axis] + (Math.floor(inSlice / ownStrides[axis]) % shape[axis])) * wholeStrides[axis];
    }
    visit(inWhole, inSlice, length);
  }
}

/** Slices whose sizes add up to that of the whole still leave a gap if they overlap. */
export function coverWhole(whole: Shape, slices: readonly Slice[]): boolean {
  const isCovered = new Uint8Array(elementCount(whole));
  for (const slice of slices) forEachRun(slice, (start, _, length) => isCovered.fill(1, start, start + length));
  return !isCovered.includes(0);
}

/** Zeros or empty strings. */
export function blankTensor(dtype: DType, shape: Shape): Tensor {
  const tensor = rootInterpreter().allocate(dtype, shape);
  if (holdsObjects(dtype)) tensor.storage.objects = new Array(elementCount(shape)).fill(new Uint8Array());
  else tensor.storage.bytes().fill(0);
  return tensor;
}

export function cutSlice(tensor: Tensor, slice: Slice): Tensor {
  const part = blankTensor(tensor.dtype, slice.shape);
  forEachRun(slice, (inWhole, inSlice, length) => copyElements(tensor, inWhole, part, inSlice, length));
  return part;
}

/** The whole tensor, from the value of each of its slices. */
export function joinSlices(slices: readonly Slice[], values: readonly Tensor[]): Tensor {
  const tensor = blankTensor(values[0].dtype, slices[0].whole);
  for (const [at, slice] of slices.entries()) {
    forEachRun(slice, (inWhole, inSlice, length) => copyElements(values[at], inSlice, tensor, inWhole, length));
  }
  return tensor;
}
