// Ops that turn a ragged tensor into a sparse or a dense one.

import { mapItems, range, times } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import {
  broadcastShapes,
  coordinatesOf,
  elementCount,
  isKnown,
  mergeShapes,
  type Shape,
  shapesAgree,
  showShape,
  UNKNOWN,
  unknownShape,
} from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { reshapeLike } from "../gradient-support.ts";
import { broadcastPosition, rowCopier, vector, zeros } from "../host-elements.ts";
import { requireRank } from "../shape-support.ts";
import { ABSENT, type Point, readIndices, requireSorted, writePoints } from "../sparse/coordinates.ts";
import { numberedLike, sumByNumber } from "../sparse/routing.ts";
import { readNestedSplits, readSplits, rowIdsOf } from "./splits.ts";

/** One ragged axis: the row that each item is in, and its place in that row. */
interface Level {
  readonly rowIds: readonly number[];
  readonly columns: Int32Array;
  readonly longestRow: number;
}

function levelOf(rowIds: readonly number[]): Level {
  const columns = new Int32Array(rowIds.length);
  let longestRow = 0;
  for (let at = 0; at < rowIds.length; at++) {
    if (at > 0 && rowIds[at] === rowIds[at - 1]) columns[at] = columns[at - 1] + 1;
    longestRow = Math.max(longestRow, columns[at] + 1);
  }
  return { rowIds, columns, longestRow };
}

const innerShapeOf = (values: Operand): Shape =>
  requireRank("the values", values, 1, Number.POSITIVE_INFINITY).slice(1);

defineOp("RaggedTensorToSparse", {
  inputs: { rt_nested_splits: listOf("Tsplits", "RAGGED_RANK"), rt_dense_values: "T" },
  outputs: { sparse_indices: "int64", sparse_values: "T", sparse_dense_shape: "int64" },
  attrs: { RAGGED_RANK: attr.intAtLeast(1), T: attr.type(), Tsplits: attr.type(INDICES, "int64") },
  shape: ({ rt_dense_values }, { RAGGED_RANK }) => {
    const [count, rank] = [elementCount(rt_dense_values.shape), 1 + RAGGED_RANK + innerShapeOf(rt_dense_values).length];
    return [[count, rank], [count], [rank]];
  },
  host: ({ rt_nested_splits, rt_dense_values: values }) => {
    const nested = readNestedSplits("rt_nested_splits", rt_nested_splits, values.shape[0]);
    const [levels, inner] = [nested.map(rowIdsOf).map(levelOf), innerShapeOf(values)];
    const rowCount = nested[0].length - 1;
    const outerPoints = levels.reduce(
      (parents, { rowIds, columns }) => mapItems(rowIds, (row, at) => parents[row].concat(columns[at])),
      times(rowCount, (row): Point => [row]),
    );
    const innerPoints = times(values.size && elementCount(inner), (at) => coordinatesOf(at, inner));
    const points = times(values.size, (at) =>
      outerPoints[Math.floor(at / innerPoints.length)].concat(innerPoints[at % innerPoints.length]),
    );
    const shape = [rowCount, ...levels.map((level) => level.longestRow), ...inner];
    return [writePoints(points, shape.length), { shape: [values.size], data: values.elements }, vector(shape)];
  },
  grad: ([, dy], { rt_dense_values }) => ({ rt_dense_values: dy && reshapeLike(dy, rt_dense_values) }),
});

/** A first size is given apart when the outermost axis has row ids, which cannot tell of empty rows at the end. */
function raggedRankOf(types: readonly string[], tensorCount: number): number {
  const hasFirstSize = types[0] === "FIRST_DIM_SIZE";
  const raggedRank = types.length - Number(hasFirstSize);
  if (
    types.length !== tensorCount ||
    raggedRank < 1 ||
    types.includes("FIRST_DIM_SIZE", 1) ||
    types[0] === "VALUE_ROWIDS"
  ) {
    throw invalidArgument(`row_partition_types [${types}] do not describe ${tensorCount} partition tensors.`);
  }
  return raggedRank;
}

function readLevels(types: readonly string[], tensors: readonly HostTensor[], valueCount: number) {
  const hasFirstSize = types[0] === "FIRST_DIM_SIZE";
  if (hasFirstSize) requireRank("the first size", tensors[0], 0);
  const rowsAt = (at: number): number => (hasFirstSize && at === 0 ? tensors[0].values[0] : tensors[at].size - 1);
  const rowCount = rowsAt(0);
  let parents = rowCount;
  const levels = range(Number(hasFirstSize), types.length).map((at) => {
    const [name, tensor] = [`row_partition_tensors[${at}]`, tensors[at]];
    requireRank(name, tensor, 1);
    const hasSplits = types[at] === "ROW_SPLITS";
    if (hasSplits && rowsAt(at) !== parents)
      throw invalidArgument(`${name} must split ${parents} rows, not ${rowsAt(at)}.`);
    const itemCount = tensor.values.at(-1) ?? 0;
    const rowIds = hasSplits
      ? rowIdsOf(readSplits(name, tensor, itemCount))
      : requireSorted(name, readIndices(name, tensor, parents));
    parents = rowIds.length;
    return levelOf(rowIds);
  });
  if (parents !== valueCount) throw invalidArgument(`the rows hold ${parents} values, but ${valueCount} are given.`);
  return { rowCount, levels };
}

defineOp("RaggedTensorToTensor", {
  inputs: {
    shape: "Tshape",
    values: "T",
    default_value: "T",
    row_partition_tensors: listOf("Tindex", "num_row_partition_tensors"),
  },
  outputs: { result: "T" },
  attrs: {
    T: attr.type(),
    Tindex: attr.type(INDICES),
    Tshape: attr.type(INDICES),
    num_row_partition_tensors: attr.intAtLeast(1),
    row_partition_types: { ...attr.strings(), allowed: ["FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS"] },
  },
  hostInputs: ["shape"],
  shape: ({ shape, values, default_value, row_partition_tensors }, { row_partition_types }) => {
    const raggedRank = raggedRankOf(row_partition_types, row_partition_tensors.length);
    const inner = innerShapeOf(values);
    if (!shapesAgree(broadcastShapes(default_value.shape, inner), inner)) {
      throw invalidArgument(`cannot broadcast default_value ${showShape(default_value.shape)} to ${showShape(inner)}.`);
    }
    const natural = [...unknownShape(1 + raggedRank), ...inner];
    // A size of -1 asks for the least that holds every row, and a scalar asks that of every axis.
    const isScalar = requireRank("shape", shape, 0, 1).length === 0;
    if (isScalar && isKnown(shape.partialValues[0]) && shape.partialValues[0] !== -1) {
      throw invalidArgument(`a scalar shape must be -1, but is ${shape.partialValues[0]}.`);
    }
    if (isScalar || !isKnown(shape.shape[0])) return natural;
    const wanted = shape.partialValues.map((size) => (size === -1 ? UNKNOWN : size));
    return mergeShapes(wanted, natural, "shape and the ragged tensor");
  },
  host: ({ values, default_value, row_partition_tensors }, { T, row_partition_types }, { shapes: [wanted] }) => {
    const { rowCount, levels } = readLevels(row_partition_types, row_partition_tensors, values.shape[0]);
    const least = [rowCount, ...levels.map((level) => level.longestRow)];
    const shape = wanted.map((size, axis) => (isKnown(size) ? size : least[axis]));
    const result = zeros(T, shape);
    const [count, inner] = [elementCount(shape), innerShapeOf(values)];
    if (count === 0) return result;

    const width = elementCount(inner);
    const defaults = times(width, broadcastPosition(default_value.shape, inner));
    const copyDefault = rowCopier(result, default_value);
    for (let at = 0; at < count; at++) copyDefault(at, defaults[at % width]);

    let placeOf = (row: number): number => (row < shape[0] ? row : ABSENT);
    levels.forEach(({ rowIds, columns }, level) => {
      const [size, places] = [shape[level + 1], new Int32Array(rowIds.length)];
      for (let at = 0; at < places.length; at++) {
        const parent = placeOf(rowIds[at]);
        places[at] = parent !== ABSENT && columns[at] < size ? parent * size + columns[at] : ABSENT;
      }
      placeOf = (at) => places[at];
    });
    const copyValue = rowCopier(result, values, width);
    for (let at = 0; at < values.shape[0]; at++) if (placeOf(at) !== ABSENT) copyValue(placeOf(at), at);
    return result;
  },
  grad: (dy, { shape, values, default_value, row_partition_tensors }, { attrs: { row_partition_types } }) => {
    // The elements of the default are numbered from -1 down.
    const complement = (numbers: Tensor): Tensor => toIntegers(-1).sub(numbers);
    const inputs = [shape, numberedLike(values), complement(numberedLike(default_value)), ...row_partition_tensors];
    const sources = call("RaggedTensorToTensor", inputs, { row_partition_types });
    return {
      values: () => sumByNumber(dy, sources, values),
      default_value: () => sumByNumber(dy, complement(sources), default_value),
    };
  },
});
