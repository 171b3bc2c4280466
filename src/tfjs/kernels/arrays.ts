// Kernels that make, move and pick elements.

import { toIntegers } from "../../core/convert.ts";
import { call, dispatch, rootInterpreter } from "../../core/dispatch.ts";
import { bytesPerElement, type DType } from "../../core/dtype.ts";
import { fromLiteral } from "../../core/literal.ts";
import { elementCount, type Shape, stridesOf } from "../../core/shape.ts";
import { Tensor } from "../../core/tensor.ts";
import {
  as,
  givingList,
  immediate,
  numbers,
  padWith,
  pairs,
  promoted,
  scalar,
  sizesOf,
  slice,
  type TfjsKernels,
  traced,
} from "../kernel.ts";

/**
 * Our Slice is compiled for each start, but TensorFlow.js walks through data with it, a batch or a row at a time. Those
 * slices are one run of bytes, and are copied as such.
 */
function sliceAnywhere(x: Tensor, begin: Shape, size: Shape): Tensor {
  const shape = x.sizes;
  const firstWide = size.findIndex((extent) => extent !== 1);
  const isOneRun = firstWide < 0 || size.every((extent, axis) => axis <= firstWide || extent === shape[axis]);
  if (!isOneRun || x.dtype === "string" || elementCount(size) === 0) return slice(x, begin, size);
  if (elementCount(size) === elementCount(shape)) return x;
  const start = stridesOf(shape).reduce((sum, stride, axis) => sum + stride * begin[axis], 0);
  const part = rootInterpreter().allocate(x.dtype, size);
  part.storage.bytes().set(x.storage.bytes(start * bytesPerElement(x.dtype), part.storage.byteLength));
  return part;
}

interface Striding {
  readonly begin: Shape;
  readonly end: Shape;
  readonly strides?: Shape;
  readonly beginMask: number;
  readonly endMask: number;
  readonly ellipsisMask: number;
  readonly newAxisMask: number;
  readonly shrinkAxisMask: number;
}

function stridedSlice(x: Tensor, attrs: Striding): Tensor {
  const { begin, end } = attrs;
  const bounds = [begin, end, attrs.strides ?? begin.map(() => 1)];
  return call("StridedSlice", [x, ...bounds.map(toIntegers)], {
    begin_mask: attrs.beginMask,
    end_mask: attrs.endMask,
    ellipsis_mask: attrs.ellipsisMask,
    new_axis_mask: attrs.newAxisMask,
    shrink_axis_mask: attrs.shrinkAxisMask,
  });
}

interface Range {
  readonly start: number;
  readonly stop: number;
  readonly step: number;
  readonly dtype: DType;
}

/** The default step of 1 counts down too, and any other step in the wrong direction gives nothing. */
function range({ start, stop, step: given, dtype }: Range): Tensor {
  const step = stop < start && given === 1 ? -1 : given;
  const count = Math.max(Math.ceil((stop - start) / step), 0);
  const positions = call("Range", [0, count, 1].map(toIntegers)).cast("float64");
  return positions.mul(scalar(step, "float64")).add(scalar(start, "float64")).cast(dtype);
}

interface Filling {
  readonly shape: Shape;
  readonly value: number | string;
  readonly dtype?: DType;
}

interface OneHot {
  readonly depth: number;
  readonly onValue: number;
  readonly offValue: number;
  readonly dtype: DType;
}

/** TensorFlow.js also takes a vector for a list of single indices, and one update for all. */
function scattered(indices: Tensor, updates: Tensor, shape: Shape): Tensor[] {
  const depth = sizesOf(indices).length > 1 ? sizesOf(indices).at(-1) : 1;
  const rows = indices.reshape([-1, depth as number]);
  const updateShape = [sizesOf(rows)[0], ...shape.slice(depth)];
  return [
    rows,
    updates.rank === 0 ? call("BroadcastTo", [updates, toIntegers(updateShape)]) : updates.reshape(updateShape),
  ];
}

function fill({ shape, value, dtype }: Filling): Tensor {
  const element = dtype && typeof value !== "string" ? scalar(value, dtype) : fromLiteral(value);
  return call("Fill", [toIntegers(shape), element]);
}

export const ARRAYS: TfjsKernels = {
  Fill: immediate((_, attrs: Filling) => fill(attrs)),
  Range: immediate((_, attrs: Range) => range(attrs)),
  LinSpace: immediate((_, { start, stop, num }: { start: number; stop: number; num: number }) =>
    call("LinSpace", [scalar(start, "float32"), scalar(stop, "float32"), toIntegers(num)]),
  ),
  OneHot: traced(({ indices }, { depth, onValue, offValue, dtype }: OneHot) =>
    call("OneHot", [indices, toIntegers(depth), scalar(onValue, dtype), scalar(offValue, dtype)]),
  ),
  Diag: traced(({ x }) => as(x.dtype, call("Diag", [numbers(x)]))),
  BroadcastArgs: immediate(({ s0, s1 }, _, tf) =>
    toIntegers(tf.backend_util.assertAndGetBroadcastShape(s0.toArray() as number[], s1.toArray() as number[])),
  ),
  Reshape: immediate(
    ({ x }, { shape }: { shape: Shape }, tf) =>
      new Tensor(x.dtype, tf.util.inferFromImplicitShape(shape, elementCount(x.sizes)), x.storage),
  ),
  ExpandDims: immediate(({ input }, { dim }: { dim: number }) => input.expandDims(dim)),
  Transpose: traced(({ x }, { perm }: { perm: Shape }) => x.transpose(perm)),
  Reverse: traced(({ x }, { dims }: { dims: number | Shape }, tf) =>
    x.rank === 0 ? x : call("ReverseV2", [x, toIntegers([...new Set(tf.util.parseAxisParam(dims, sizesOf(x)))])]),
  ),
  Tile: traced(({ x }, { reps }: { reps: Shape }) => call("Tile", [x, toIntegers(reps)])),
  Concat: traced((parts: Tensor[], { axis }: { axis: number }) =>
    parts.length === 1 ? parts[0] : call("ConcatV2", [...promoted(...parts), toIntegers(axis)]),
  ),
  Pack: traced((parts: Tensor[], { axis }: { axis: number }) => call("Pack", parts, { axis })),
  Unpack: givingList(
    traced(({ value }, { axis }: { axis: number }) =>
      dispatch("Unpack", [value], { axis, num: sizesOf(value).at(axis) }),
    ),
  ),
  SplitV: givingList(
    traced(({ x }, attrs: { numOrSizeSplits: number | Shape; axis: number }, tf) => {
      const [axis] = tf.util.parseAxisParam(attrs.axis, sizesOf(x));
      // A size of -1 is filled in where it stands, so the caller's list is copied.
      const sizes = tf.backend_util.prepareSplitSize(x, structuredClone(attrs.numOrSizeSplits), axis);
      return dispatch("SplitV", [x, toIntegers(sizes), toIntegers(axis)], { num_split: sizes.length });
    }),
  ),
  Slice: immediate(({ x }, attrs: { begin: number | Shape; size?: number | Shape }, tf) => {
    const whole = { shape: x.sizes };
    const [begin, size] = tf.slice_util.parseSliceParams(whole, attrs.begin, attrs.size);
    tf.slice_util.assertParamsValid(whole, begin, size);
    const isPlain = [...begin, ...size].every((count) => Number.isInteger(count) && count >= 0);
    return isPlain ? sliceAnywhere(x, begin, size) : slice(x, begin, size);
  }),
  StridedSlice: traced(({ x }, attrs: Striding) => stridedSlice(x, attrs)),
  PadV2: traced(({ x }, { paddings, constantValue }: { paddings: Shape[]; constantValue: number }) =>
    padWith(x, paddings, constantValue),
  ),
  MirrorPad: traced(({ x }, { paddings, mode }: { paddings: Shape[]; mode: string }) =>
    call("MirrorPad", [x, pairs(paddings)], { mode: mode.toUpperCase() }),
  ),
  SpaceToBatchND: traced(({ x }, { blockShape, paddings }: { blockShape: Shape; paddings: Shape[] }) =>
    call("SpaceToBatchND", [x, toIntegers(blockShape), pairs(paddings)]),
  ),
  BatchToSpaceND: traced(({ x }, { blockShape, crops }: { blockShape: Shape; crops: Shape[] }) =>
    call("BatchToSpaceND", [x, toIntegers(blockShape), pairs(crops)]),
  ),
  DepthToSpace: traced(({ x }, { blockSize, dataFormat }: { blockSize: number; dataFormat: string }) =>
    call("DepthToSpace", [x], { block_size: blockSize, data_format: dataFormat }),
  ),
  GatherV2: traced(({ x, indices }, { axis, batchDims }: { axis: number; batchDims?: number }, tf) =>
    call("GatherV2", [x, indices, toIntegers(tf.util.parseAxisParam(axis, sizesOf(x))[0])], {
      batch_dims: batchDims ?? 0,
    }),
  ),
  GatherNd: immediate(({ params, indices }) => call("GatherNd", [params, indices])),
  ScatterNd: traced(({ indices, updates }, { shape }: { shape: Shape }) =>
    call("ScatterNd", [...scattered(indices, updates, shape), toIntegers(shape)]),
  ),
  TensorScatterUpdate: traced(({ tensor, indices, updates }) =>
    call("TensorScatterUpdate", [tensor, ...scattered(indices, updates, sizesOf(tensor))]),
  ),
  SparseToDense: traced(({ sparseIndices, sparseValues, defaultValue }, { outputShape }: { outputShape: Shape }) =>
    call("SparseToDense", [sparseIndices, toIntegers(outputShape), sparseValues, defaultValue], {
      validate_indices: false,
    }),
  ),
};
