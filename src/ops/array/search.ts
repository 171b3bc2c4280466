// Finding positions: of elements that are not zero, and of values among sorted ones.

import type { Expr } from "../../compiler/ir/expr.ts";
import { map, toIndex } from "../../compiler/ir/map.ts";
import { abs, and, cast, greater, isWithin, less, select } from "../../compiler/ir/math.ts";
import { reduce } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { mapItems } from "../../core/arrays.ts";
import { INDICES, integerRange, isComplex, isInteger, NUMBERS, REALS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import {
  checkConcreteShape,
  elementCount,
  MAX_ELEMENTS,
  mergeShapes,
  type Shape,
  showShape,
  stridesOf,
  UNKNOWN,
} from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { requireRank, requireShape } from "../shape-support.ts";

function nonzeroPositions({ data, dtype, size }: HostTensor): Int32Array {
  const isZero = (at: number): boolean => data[at] === 0 || data[at] === 0n;
  const hasTwoParts = isComplex(dtype);
  const positions = new Int32Array(size);
  let count = 0;
  for (let at = 0; at < size; at++) {
    if (hasTwoParts ? !isZero(2 * at) || !isZero(2 * at + 1) : !isZero(at)) positions[count++] = at;
  }
  return positions.subarray(0, count);
}

defineOp("Where", {
  inputs: { input: "T" },
  outputs: { index: "int64" },
  attrs: { T: attr.type([...NUMBERS, "bool"], "bool") },
  shape: ({ input }) => {
    if (input.rank === 0) throw invalidArgument("input must have rank 1 or more, but is a scalar.");
    return [UNKNOWN, input.rank];
  },
  host: ({ input }) => {
    const { rank, shape: sizes } = input;
    const [positions, strides] = [nonzeroPositions(input), stridesOf(sizes)];
    const shape = checkConcreteShape([positions.length, rank]);
    const data = new BigInt64Array(positions.length * rank);
    // Coordinates fit in the low words, and writing those makes no bigints.
    const words = new Int32Array(data.buffer);
    for (let row = 0; row < positions.length; row++) {
      for (let axis = 0; axis < rank; axis++) {
        words[2 * (row * rank + axis)] = Math.floor(positions[row] / strides[axis]) % sizes[axis];
      }
    }
    return { shape, data };
  },
});

type Sortable = number | bigint;

/** How many of the `length` sorted elements from `start` come before `value`; with `afterEqual`, equal ones do. */
function bisect(
  sorted: ArrayLike<Sortable>,
  start: number,
  length: number,
  value: Sortable,
  afterEqual: boolean,
): number {
  let low = 0;
  let high = length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    const element = sorted[start + middle];
    if (afterEqual ? !(value < element) : element < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

for (const name of ["LowerBound", "UpperBound"]) {
  defineOp(name, {
    inputs: { sorted_inputs: "T", values: "T" },
    outputs: { output: "out_type" },
    attrs: { T: attr.type(REALS), out_type: attr.type(INDICES, "int32") },
    shape: ({ sorted_inputs, values }) => {
      const [rows] = requireRank("sorted_inputs", sorted_inputs, 2);
      requireShape("values", values, [rows, UNKNOWN]);
      return values.shape;
    },
    host: ({ sorted_inputs, values }) => {
      const [sorted, wanted] = [sorted_inputs.data, values.data];
      const [length, columns] = [sorted_inputs.shape[1], values.shape[1]];
      const afterEqual = name === "UpperBound";
      const data = new Int32Array(wanted.length);
      for (let at = 0; at < data.length; at++) {
        data[at] = bisect(sorted, Math.floor(at / columns) * length, length, wanted[at], afterEqual);
      }
      return { shape: values.shape, data };
    },
  });
}

defineOp("Bucketize", {
  inputs: { input: "T" },
  outputs: { output: "int32" },
  attrs: { T: attr.type([...INDICES, "float32", "float64"]), boundaries: attr.floats() },
  shape: ({ input }, { boundaries }) => {
    const at = boundaries.findIndex((boundary, at) => boundary < boundaries[at - 1]);
    if (at >= 0)
      throw invalidArgument(`boundaries must be sorted, but ${boundaries[at]} follows ${boundaries[at - 1]}.`);
    return input.shape;
  },
  host: ({ input }, { T, boundaries }) => {
    // TensorFlow compares an integer with the float32 boundaries as a float32.
    const values = isInteger(T) ? new Float32Array(input.numbers) : input.numbers;
    const data = new Int32Array(values.length);
    for (let at = 0; at < data.length; at++) data[at] = bisect(boundaries, 0, boundaries.length, values[at], true);
    return { shape: input.shape, data };
  },
});

function inTopKShape(predictions: Operand, targets: Operand): Shape {
  const [rows] = requireRank("predictions", predictions, 2);
  return mergeShapes([rows], targets.shape, "a column of predictions and targets");
}

/** The answer is no for a target that is out of range, and for a row with a prediction that is not finite. */
function inTopK(predictions: Value, targets: Value, isBelowK: (count: Expr) => Expr): Value {
  const [rows, classes] = predictions.shape;
  const better = reduce("add", [rows], [classes], ([row], [column]) => {
    const own = predictions.at([row, toIndex(targets.at([row]), classes)]);
    return cast(greater(predictions.at([row, column]), own), "int32");
  });
  const unusable = reduce("add", [rows], [classes], ([row], [column]) =>
    select(less(abs(predictions.at([row, column])), Infinity), 0, 1),
  );
  return map([rows], (row) => {
    const isKnown = and(isWithin(targets.at(row), Math.min(classes, MAX_ELEMENTS)), less(unusable.at(row), 1));
    return and(isKnown, isBelowK(better.at(row)));
  });
}

defineOp("InTopK", {
  inputs: { predictions: "float32", targets: "T" },
  outputs: { precision: "bool" },
  attrs: { k: attr.int(), T: attr.type(INDICES, "int32") },
  shape: ({ predictions, targets }) => inTopKShape(predictions, targets),
  lower: ({ predictions, targets }, { k }) =>
    inTopK(predictions, targets, (count) => less(count, Math.min(Math.max(k, 0), MAX_ELEMENTS))),
});

defineOp("InTopKV2", {
  inputs: { predictions: "float32", targets: "T", k: "T" },
  outputs: { precision: "bool" },
  attrs: { T: attr.type(INDICES, "int32") },
  shape: ({ predictions, targets, k }) => {
    requireShape("k", k, []);
    return inTopKShape(predictions, targets);
  },
  lower: ({ predictions, targets, k }, { T }) =>
    inTopK(predictions, targets, (count) => less(cast(count, T), k.at([]))),
});

defineOp("UnravelIndex", {
  inputs: { indices: "Tidx", dims: "Tidx" },
  outputs: { output: "Tidx" },
  attrs: { Tidx: attr.type(INDICES, "int32") },
  shape: ({ indices, dims }) => {
    if (requireRank("indices", indices, 0, 1)[0] === 0) throw invalidArgument("indices must not be empty.");
    return [...requireRank("dims", dims, 1), ...indices.shape];
  },
  host: ({ indices, dims }, { Tidx }, { shapes: [shape] }) => {
    const sizes = mapItems<Sortable, bigint>(dims.data, BigInt);
    let count = 1n;
    for (const size of sizes) {
      count *= size;
      if (size > 0n && count <= integerRange(Tidx).max) continue;
      throw invalidArgument(`dims ${showShape(dims.values)} must be positive, with a product that fits in ${Tidx}.`);
    }
    const data = new BigInt64Array(elementCount(checkConcreteShape(shape)));
    for (let at = 0; at < indices.size; at++) {
      let rest = BigInt(indices.data[at]);
      if (rest < 0n || rest >= count) throw invalidArgument(`indices[${at}] = ${rest} is not in [0, ${count}).`);
      for (let axis = sizes.length - 1; axis >= 0; axis--) {
        data[axis * indices.size + at] = rest % sizes[axis];
        rest /= sizes[axis];
      }
    }
    return { shape, data };
  },
});
