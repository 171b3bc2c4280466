// Ops that move the entries of sparse tensors without changing their values.

import { flatMapItems, mapItems, range, times, total } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { NUMBERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { append } from "../../core/js-heap.ts";
import { mergeShapes, normalizeAxis, type Shape, showShape, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { byOutput, checkListLength, rowAdder, rowCopier, takeRows, vector, zeros } from "../host-elements.ts";
import { splitsOfLengths } from "../ragged/splits.ts";
import { shapeOfRank } from "../shape-support.ts";
import {
  ABSENT,
  entriesByRow,
  type Point,
  positionsAmong,
  readIndices,
  readPoints,
  readShape,
  showPoint,
  sortedOrder,
  sparseResultShapes,
  sparseSizes,
  writePoints,
} from "./coordinates.ts";
import { numberedLike } from "./routing.ts";

const T = attr.type();
const SPARSE_OUTPUTS = { output_indices: "int64", output_values: "T", output_shape: "int64" };

defineOp("SparseReorder", {
  inputs: { input_indices: "int64", input_values: "T", input_shape: "int64" },
  outputs: { output_indices: "int64", output_values: "T" },
  attrs: { T },
  shape: ({ input_indices, input_values, input_shape }) => {
    const { count, rank } = sparseSizes(input_indices, input_values, input_shape);
    return [[count, rank], [count]];
  },
  host: ({ input_indices, input_values }) => {
    const order = sortedOrder(readPoints(input_indices));
    return [takeRows(input_indices, order), takeRows(input_values, order)];
  },
  grad: ([, dy], { input_indices, input_values, input_shape }) => {
    const [, order] = dispatch("SparseReorder", [input_indices, numberedLike(input_values), input_shape]);
    return { input_values: dy && call("GatherV2", [dy, call("InvertPermutation", [order]), toIntegers(0)]) };
  },
});

/** The number of elements of a sparse tensor is often beyond 2^53, so these sizes are bigints. */
function resolveSizes(from: Shape, wanted: Shape): bigint[] {
  const countOf = (shape: Shape): bigint => shape.reduce((count, size) => count * BigInt(size), 1n);
  const given = wanted.filter((size) => size !== -1);
  const [count, givenCount, open] = [countOf(from), countOf(given), wanted.length - given.length];
  const fits = open === 0 ? count === givenCount : open === 1 && givenCount > 0n && count % givenCount === 0n;
  if (!fits || given.some((size) => size < 0) || count >= 2n ** 63n) {
    throw invalidArgument(`cannot reshape a sparse tensor of shape ${showShape(from)} to ${showShape(wanted)}.`);
  }
  return wanted.map((size) => (size === -1 ? count / givenCount : BigInt(size)));
}

defineOp("SparseReshape", {
  inputs: { input_indices: "int64", input_shape: "int64", new_shape: "int64" },
  outputs: { output_indices: "int64", output_shape: "int64" },
  shape: ({ input_indices, input_shape, new_shape }) => {
    const [rank] = shapeOfRank("new_shape", new_shape, 1);
    return [[sparseSizes(input_indices, undefined, input_shape).count, rank], [rank]];
  },
  host: ({ input_indices, input_shape, new_shape }, _, { shapes: [shape] }) => {
    const from = readShape(input_shape);
    const to = resolveSizes(from, new_shape.values);
    const indices = zeros("int64", shape);
    readPoints(input_indices, from).forEach((point, entry) => {
      let position = point.reduce((sum, at, axis) => sum * BigInt(from[axis]) + BigInt(at), 0n);
      for (let axis = to.length - 1; axis >= 0; axis--) {
        indices.data[entry * to.length + axis] = position % to[axis];
        position /= to[axis];
      }
    });
    return [indices, vector(to)];
  },
});

defineOp("SparseConcat", {
  inputs: { indices: listOf("int64", "N"), values: listOf("T", "N"), shapes: listOf("int64", "N") },
  outputs: SPARSE_OUTPUTS,
  attrs: { concat_dim: attr.int(), N: attr.intAtLeast(2), T },
  shape: ({ indices, values, shapes }) => {
    const sizes = indices.map((_, at) => sparseSizes(indices[at], values[at], shapes[at]));
    const count = total(sizes.map((part) => part.count));
    const [rank] = sizes.map((part): Shape => [part.rank]).reduce((a, b) => mergeShapes(a, b, "the dense shapes"));
    return [[count, rank], [count], [rank]];
  },
  host: ({ indices, values, shapes }, { concat_dim, T }) => {
    const sizes = shapes.map(readShape);
    const axis = normalizeAxis(concat_dim, sizes[0].length, "concat_dim");
    for (const shape of sizes) mergeShapes(sizes[0].with(axis, UNKNOWN), shape, "apart from concat_dim, the inputs");
    const starts = splitsOfLengths(sizes.map((shape) => shape[axis]));
    const entries = flatMapItems(indices, (part, source) =>
      mapItems(readPoints(part), (point, row) => ({
        point: point.with(axis, point[axis] + starts[source]),
        source,
        row,
      })),
    );
    const sorted = sortedOrder(entries.map(({ point }) => point)).map((entry) => entries[entry]);
    const joined = zeros(T, [sorted.length]);
    const copiers = values.map((part) => rowCopier(joined, part));
    for (const [to, { source, row }] of sorted.entries()) copiers[source](to, row);
    const points = sorted.map(({ point }) => point);
    return [writePoints(points, sizes[0].length), joined, vector(sizes[0].with(axis, starts[sizes.length]))];
  },
});

const relativeTo = (start: Point, point: Point): Point => point.map((at, axis) => at - start[axis]);

/** Some of the entries, as a sparse tensor whose corner is at `start`. */
function part(
  points: readonly Point[],
  values: HostTensor,
  entries: number[],
  start: Point,
  shape: Shape,
): HostResult[] {
  const moved = mapItems(entries, (entry) => relativeTo(start, points[entry]));
  return [writePoints(moved, shape.length), takeRows(values, entries), vector(shape)];
}

defineOp("SparseSlice", {
  inputs: { indices: "int64", values: "T", shape: "int64", start: "int64", size: "int64" },
  outputs: SPARSE_OUTPUTS,
  attrs: { T },
  shape: ({ indices, values, shape, start, size }) => {
    const { rank } = sparseSizes(indices, values, shape);
    const extent = mergeShapes(shapeOfRank("start", start, 1), shapeOfRank("size", size, 1), "start and size");
    return sparseResultShapes(mergeShapes([rank], extent, "shape and start")[0]);
  },
  host: ({ indices, values, shape, start, size }) => {
    const [points, corner, extent] = [readPoints(indices), start.values, size.values];
    if (extent.some((length) => length < 0)) throw invalidArgument(`size ${showPoint(extent)} must not be negative.`);
    const isInside = (point: Point) =>
      point.every((at, axis) => at >= corner[axis] && at - corner[axis] < extent[axis]);
    const entries = range(0, points.length).filter((entry) => isInside(points[entry]));
    const clipped = readShape(shape).map((length, axis) => Math.max(Math.min(extent[axis], length - corner[axis]), 0));
    return part(points, values, entries, corner, clipped);
  },
  grad: ([, dy], { indices, start }, { outputs }) => ({
    values: dy && call("SparseSliceGrad", [dy, indices, start, outputs.output_indices]),
  }),
});

defineOp("SparseSliceGrad", {
  inputs: { backprop_val_grad: "T", input_indices: "int64", input_start: "int64", output_indices: "int64" },
  outputs: { val_grad: "T" },
  attrs: { T: attr.type(NUMBERS) },
  shape: ({ backprop_val_grad, input_indices, input_start, output_indices }) => {
    sparseSizes(output_indices, backprop_val_grad, input_start);
    return [sparseSizes(input_indices, undefined, input_start).count];
  },
  host: ({ backprop_val_grad, input_indices, input_start, output_indices }) => {
    const moved = mapItems(readPoints(input_indices), (point) => relativeTo(input_start.values, point));
    return takeRows(backprop_val_grad, positionsAmong(moved, readPoints(output_indices)));
  },
});

defineOp("SparseSplit", {
  inputs: { split_dim: "int64", indices: "int64", values: "T", shape: "int64" },
  outputs: {
    output_indices: listOf("int64", "num_split"),
    output_values: listOf("T", "num_split"),
    output_shape: listOf("int64", "num_split"),
  },
  attrs: { num_split: attr.intAtLeast(1), T },
  shape: ({ split_dim, indices, values, shape }, { num_split }) => {
    shapeOfRank("split_dim", split_dim, 0);
    const { rank } = sparseSizes(indices, values, shape);
    return sparseResultShapes(rank).flatMap((output) => times(checkListLength(num_split), () => output));
  },
  host: ({ split_dim, indices, values, shape }, { num_split }) => {
    const sizes = readShape(shape);
    const axis = normalizeAxis(split_dim.values[0], sizes.length, "split_dim");
    if (num_split > sizes[axis]) throw invalidArgument(`cannot split an axis of size ${sizes[axis]} in ${num_split}.`);
    // The first parts are each one longer than the others, to take up the remainder.
    const [short, longParts] = [Math.floor(sizes[axis] / num_split), sizes[axis] % num_split];
    const startOf = (number: number): number => number * short + Math.min(number, longParts);
    const numberOf = (at: number) => Math.floor(at < startOf(longParts) ? at / (short + 1) : (at - longParts) / short);
    const points = readPoints(indices, sizes);
    const members = times(num_split, (): number[] => []);
    for (const [entry, point] of points.entries()) append(members[numberOf(point[axis])], entry);
    const parts = members.map((entries, number) => {
      const corner = sizes.map((_, at) => (at === axis ? startOf(number) : 0));
      return part(points, values, entries, corner, sizes.with(axis, startOf(number + 1) - startOf(number)));
    });
    return byOutput(parts);
  },
});

defineOp("SparseFillEmptyRows", {
  inputs: { indices: "int64", values: "T", dense_shape: "int64", default_value: "T" },
  outputs: { output_indices: "int64", output_values: "T", empty_row_indicator: "bool", reverse_index_map: "int64" },
  attrs: { T },
  shape: ({ indices, values, dense_shape, default_value }) => {
    const { count, rank } = sparseSizes(indices, values, dense_shape);
    if (rank === 0) throw invalidArgument("a sparse tensor of rank 0 has no rows to fill.");
    shapeOfRank("default_value", default_value, 0);
    return [[UNKNOWN, rank], [UNKNOWN], [UNKNOWN], [count]];
  },
  host: ({ indices, values, dense_shape, default_value }) => {
    const rows = entriesByRow(indices, readShape(dense_shape)[0]);
    const sources = flatMapItems(rows, (entries) => (entries.length > 0 ? entries : [ABSENT]));
    const [filledIndices, filledValues] = [takeRows(indices, sources), takeRows(values, sources)];
    const copyDefault = rowCopier(filledValues, default_value);
    const destinations = new Int32Array(values.size);
    let to = 0;
    rows.forEach((entries, row) => {
      for (const entry of entries) destinations[entry] = to++;
      if (entries.length > 0) return;
      filledIndices.data[to * dense_shape.size] = BigInt(row);
      copyDefault(to++, 0);
    });
    return [
      filledIndices,
      filledValues,
      vector(mapItems(rows, (entries) => entries.length === 0)),
      vector(destinations),
    ];
  },
  grad: ([, dy], _, { outputs }) => {
    const [values, default_value] = dy ? dispatch("SparseFillEmptyRowsGrad", [outputs.reverse_index_map, dy]) : [];
    return { values, default_value };
  },
});

defineOp("SparseFillEmptyRowsGrad", {
  inputs: { reverse_index_map: "int64", grad_values: "T" },
  outputs: { d_values: "T", d_default_value: "T" },
  attrs: { T: attr.type(NUMBERS) },
  shape: ({ reverse_index_map, grad_values }) => {
    shapeOfRank("grad_values", grad_values, 1);
    return [shapeOfRank("reverse_index_map", reverse_index_map, 1), []];
  },
  host: ({ reverse_index_map, grad_values }, { T }) => {
    const isGiven = new Uint8Array(grad_values.size);
    for (const entry of readIndices("reverse_index_map", reverse_index_map, grad_values.size)) isGiven[entry] = 1;
    const ofDefault = zeros(T, []);
    const add = rowAdder(ofDefault, grad_values);
    for (let entry = 0; entry < grad_values.size; entry++) if (!isGiven[entry]) add(0, entry);
    return [takeRows(grad_values, reverse_index_map.values), ofDefault];
  },
});
