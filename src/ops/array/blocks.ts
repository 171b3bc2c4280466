// Moving blocks of space into the batch or the channels, and back. Each is a reshape, a transpose and a reshape.

import { pad } from "../../compiler/ir/assemble.ts";
import { slice, transpose } from "../../compiler/ir/map.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { product, range, times, total } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import { floorDiv, isBelow, minus, plus, scaled } from "../../core/size.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { requireRank, vectorValues } from "../shape-support.ts";
import { pairsIn } from "./pad.ts";
import { invertPermutation } from "./reorder.ts";

function divideEvenly(what: string, size: number, block: number): number {
  const count = floorDiv(size, block);
  if (sizesAgree(scaled(count, block), size)) return count;
  throw invalidArgument(`${what} is ${size}, which is not a multiple of ${block}.`);
}

function blocksIn(input: Operand, blockShape: Operand): Shape {
  const blocks = vectorValues("block_shape", blockShape);
  if (blocks.some((size) => size < 1)) throw invalidArgument(`block_shape ${showShape(blocks)} must be positive.`);
  requireRank("input", input, 1 + blocks.length, Infinity);
  return blocks;
}

function squareBlocks(input: Operand, size: number): Shape {
  requireRank("input", input, 4);
  return [size, size];
}

/** Takes [batch, count0, block0, count1, block1, ..., rest] to [block0, block1, ..., batch, count0, count1, ..., rest]. */
function blocksFirst(axes: number, rank: number): number[] {
  const [blocks, counts] = [times(axes, (at) => 2 * at + 2), times(axes, (at) => 2 * at + 1)];
  return [...blocks, 0, ...counts, ...range(2 * axes + 1, rank + axes)];
}

function spaceToBatchShape({ shape }: Operand, blocks: Shape, paddings: Operand): Shape {
  const counts = pairsIn("paddings", paddings, blocks.length).map(([before, after], at) =>
    divideEvenly(`the padded size of axis ${at + 1}`, total([before, shape[at + 1], after]), blocks[at]),
  );
  return [product([shape[0], ...blocks]), ...counts, ...shape.slice(1 + blocks.length)];
}

function spaceToBatch(input: Value, blocks: Shape, paddings: Operand): Value {
  const pairs = pairsIn("paddings", paddings, blocks.length);
  const counts = times(input.rank, (axis) => pairs[axis - 1] ?? [0, 0]);
  const padded = pad(input, counts);
  const split = padded.shape.flatMap((size, axis) =>
    blocks[axis - 1] ? [floorDiv(size, blocks[axis - 1]), blocks[axis - 1]] : size,
  );
  return transpose(padded.reshape(split), blocksFirst(blocks.length, input.rank));
}

function batchToSpaceShape({ shape }: Operand, blocks: Shape, crops: Operand): Shape {
  const sizes = pairsIn("crops", crops, blocks.length).map(([before, after], at) => {
    const whole = scaled(shape[at + 1], blocks[at]);
    if (isBelow(whole, plus(before, after)))
      throw invalidArgument(`cannot crop ${before} and ${after} from a size of ${whole}.`);
    return minus(whole, plus(before, after));
  });
  return [divideEvenly("the batch size", shape[0], product(blocks)), ...sizes, ...shape.slice(1 + blocks.length)];
}

function batchToSpace(input: Value, blocks: Shape, crops: Operand, shape: Shape): Value {
  const split = input.reshape([...blocks, shape[0], ...input.shape.slice(1)]);
  const moved = transpose(split, invertPermutation(blocksFirst(blocks.length, input.rank)));
  const whole = moved.reshape(input.shape.map((size, axis) => scaled(size, blocks[axis - 1] ?? 1)).with(0, shape[0]));
  const pairs = pairsIn("crops", crops, blocks.length);
  const corner = times(input.rank, (axis) => pairs[axis - 1]?.[0] ?? 0);
  return slice(whole, corner, shape);
}

const INDEX_TYPE = attr.type(INDICES, "int32");

defineOp("SpaceToBatchND", {
  inputs: { input: "T", block_shape: "Tblock_shape", paddings: "Tpaddings" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tblock_shape: INDEX_TYPE, Tpaddings: INDEX_TYPE },
  hostInputs: ["block_shape", "paddings"],
  takesOpenSizes: true,
  shape: ({ input, block_shape, paddings }) => spaceToBatchShape(input, blocksIn(input, block_shape), paddings),
  lower: ({ input, block_shape, paddings }) => spaceToBatch(input, block_shape.values, paddings),
  grad: (dy, { block_shape, paddings }) => ({ input: call("BatchToSpaceND", [dy, block_shape, paddings]) }),
});

defineOp("BatchToSpaceND", {
  inputs: { input: "T", block_shape: "Tblock_shape", crops: "Tcrops" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tblock_shape: INDEX_TYPE, Tcrops: INDEX_TYPE },
  hostInputs: ["block_shape", "crops"],
  takesOpenSizes: true,
  shape: ({ input, block_shape, crops }) => batchToSpaceShape(input, blocksIn(input, block_shape), crops),
  lower: ({ input, block_shape, crops }, _, { shapes }) => batchToSpace(input, block_shape.values, crops, shapes[0]),
  grad: (dy, { block_shape, crops }) => ({ input: call("SpaceToBatchND", [dy, block_shape, crops]) }),
});

defineOp("SpaceToBatch", {
  inputs: { input: "T", paddings: "Tpaddings" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tpaddings: INDEX_TYPE, block_size: attr.intAtLeast(2) },
  hostInputs: ["paddings"],
  shape: ({ input, paddings }, { block_size }) => spaceToBatchShape(input, squareBlocks(input, block_size), paddings),
  lower: ({ input, paddings }, { block_size }) => spaceToBatch(input, squareBlocks(input, block_size), paddings),
  grad: (dy, { paddings }, { attrs: { block_size } }) => ({
    input: call("BatchToSpace", [dy, paddings], { block_size }),
  }),
});

defineOp("BatchToSpace", {
  inputs: { input: "T", crops: "Tidx" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), block_size: attr.intAtLeast(2), Tidx: INDEX_TYPE },
  hostInputs: ["crops"],
  shape: ({ input, crops }, { block_size }) => batchToSpaceShape(input, squareBlocks(input, block_size), crops),
  lower: ({ input, crops }, { block_size }, { shapes }) =>
    batchToSpace(input, squareBlocks(input, block_size), crops, shapes[0]),
  grad: (dy, { crops }, { attrs: { block_size } }) => ({ input: call("SpaceToBatch", [dy, crops], { block_size }) }),
});

const DEPTH_SIGNATURE = {
  inputs: { input: "T" },
  outputs: { output: "T" },
  attrs: {
    T: attr.type(),
    block_size: attr.intAtLeast(2),
    data_format: attr.choice(["NHWC", "NCHW", "NCHW_VECT_C"], "NHWC"),
  },
};

/** Applies one rule to the sizes of the two axes of space, and another to the number of channels. */
function resizeImages(
  x: Operand,
  format: string,
  space: (size: number) => number,
  depth: (size: number) => number,
): Shape {
  if (format === "NCHW_VECT_C")
    throw unimplemented("NCHW_VECT_C is a format of quantised tensors, which Millrace lacks.");
  const channelAxis = format === "NHWC" ? 3 : 1;
  return requireRank("input", x, 4).map((size, axis) =>
    axis === 0 ? size : (axis === channelAxis ? depth : space)(size),
  );
}

/** The axes of the wide images with the blocks split off, and the order that moves those before the channels. */
function depthLayout(wide: Shape, block: number, format: string): { split: Shape; order: number[] } {
  const [height, width] = format === "NHWC" ? wide.slice(1, 3) : wide.slice(2);
  const space = [floorDiv(height, block), block, floorDiv(width, block), block];
  if (format === "NHWC") return { split: [wide[0], ...space, wide[3]], order: [0, 1, 3, 2, 4, 5] };
  return { split: [wide[0], wide[1], ...space], order: [0, 3, 5, 1, 2, 4] };
}

defineOp("SpaceToDepth", {
  ...DEPTH_SIGNATURE,
  takesOpenSizes: true,
  shape: ({ input }, { block_size, data_format }) =>
    resizeImages(
      input,
      data_format,
      (size) => divideEvenly("the height or width", size, block_size),
      (channels) => scaled(channels, block_size ** 2),
    ),
  lower: ({ input }, { block_size, data_format }) => {
    const { split, order } = depthLayout(input.shape, block_size, data_format);
    return transpose(input.reshape(split), order);
  },
  grad: (dy, _, { attrs: { block_size, data_format } }) => ({
    input: call("DepthToSpace", [dy], { block_size, data_format }),
  }),
});

defineOp("DepthToSpace", {
  ...DEPTH_SIGNATURE,
  takesOpenSizes: true,
  shape: ({ input }, { block_size, data_format }) =>
    resizeImages(
      input,
      data_format,
      (size) => scaled(size, block_size),
      (channels) => divideEvenly("the number of channels", channels, block_size ** 2),
    ),
  lower: ({ input }, { block_size, data_format }, { shapes }) => {
    const { split, order } = depthLayout(shapes[0], block_size, data_format);
    return transpose(input.reshape(order.map((axis) => split[axis])), invertPermutation(order));
  },
  grad: (dy, _, { attrs: { block_size, data_format } }) => ({
    input: call("SpaceToDepth", [dy], { block_size, data_format }),
  }),
});
