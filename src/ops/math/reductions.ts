// Ops that remove axes by combining the elements along them.

import { update } from "../../compiler/ir/assemble.ts";
import { fromIndex } from "../../compiler/ir/build.ts";
import { isFloatType } from "../../compiler/ir/expr.ts";
import { castTo, elementwise, fill } from "../../compiler/ir/map.ts";
import { conjugate, div, equal, isNan, mul, realPart, select, sqrt } from "../../compiler/ir/math.ts";
import { reduce, reduceAxes } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { product } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import {
  type DType,
  INDICES,
  integerRange,
  isComplex,
  isFloat,
  isInteger,
  isSignedInteger,
  NUMBERS,
  REALS,
} from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { isKnown, normalizeAxis, type Shape, showShape, unknownShape } from "../../core/shape.ts";
import { isBelow } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { conj, scalarLike, shapeOf, valuesOf } from "../gradient-support.ts";
import { requireRank } from "../shape-support.ts";

function checkedAxes(given: readonly number[], shape: Shape): number[] {
  const axes = given.map((axis) => normalizeAxis(axis, shape.length));
  if (new Set(axes).size === axes.length) return axes;
  throw invalidArgument(`the axes [${given.join(", ")}] name an axis of shape ${showShape(shape)} twice.`);
}

const withOnesAt = (shape: Shape, axes: readonly number[]): Shape =>
  shape.map((size, axis) => (axes.includes(axis) ? 1 : size));

function reducedShape(input: Operand, indices: Operand, keepDims: boolean): Shape {
  const { shape } = input;
  const given = indices.partialValues;
  if (!given.every(isKnown)) {
    return unknownShape(keepDims ? shape.length : Math.max(shape.length - given.length, 0));
  }
  const axes = checkedAxes(given, shape);
  return keepDims ? withOnesAt(shape, axes) : shape.filter((_, axis) => !axes.includes(axis));
}

/** A call of a reduction, as its gradient sees it. */
class Reduced {
  constructor(
    readonly input: Tensor,
    readonly axis: Tensor,
    readonly output: Tensor,
    private readonly keepDims: boolean,
  ) {}

  /** In rising order. Undefined while tracing, if they or the rank are not known. */
  get knownAxes(): number[] | undefined {
    const { input, axis } = this;
    if (axis.isSymbolic || !input.dims) return undefined;
    return checkedAxes(valuesOf(axis), input.dims).sort((a, b) => a - b);
  }

  /** Lines up something shaped like the output with the input, so that the two broadcast. */
  align(x: Tensor): Tensor {
    if (this.keepDims) return x;
    const axes = this.knownAxes;
    // Only the shape of this sum is used, so it is never computed.
    if (!axes) return x.reshape(shapeOf(this.sumOf(this.input)));
    const areLeading = axes.every((axis, position) => axis === position);
    return areLeading ? x : axes.reduce((aligned, axis) => aligned.expandDims(axis), x);
  }

  spread(x: Tensor): Tensor {
    return call("BroadcastTo", [this.align(x), shapeOf(this.input)]);
  }

  sumOf(x: Tensor): Tensor {
    return x.sum({ axis: this.axis, keepDims: true });
  }

  /** How many elements each result combines, as a scalar of the input's dtype. */
  count(): Tensor {
    const { input, output } = this;
    const count = product(this.knownAxes?.map((axis) => input.dims?.[axis] ?? Number.NaN) ?? [Number.NaN]);
    if (isKnown(count)) return scalarLike(count, input);
    return call("Size", [input])
      .div(call("Size", [output]).maximum(1))
      .cast(input.dtype);
  }
}

interface ReductionSpec {
  /** Left out for an op that takes only bool. */
  readonly dtypes?: readonly DType[];
  readonly linear?: boolean;
  /** The result may have any shape with the right elements. */
  lower(x: Value, axes: readonly number[]): Value;
  foldSizes?(sizes: readonly number[]): number;
  readonly grad: null | ((dy: Tensor, reduced: Reduced) => Tensor);
}

function defineReduction(name: string, { dtypes, linear, lower, foldSizes, grad }: ReductionSpec): void {
  const type = dtypes ? "T" : "bool";
  defineOp(name, {
    inputs: { input: type, reduction_indices: "Tidx" },
    outputs: { output: type },
    attrs: { keep_dims: attr.bool(false), ...(dtypes && { T: attr.type(dtypes) }), Tidx: attr.type(INDICES, "int32") },
    hostInputs: ["reduction_indices"],
    linear,
    takesOpenSizes: true,
    shape: ({ input, reduction_indices }, { keep_dims }) => reducedShape(input, reduction_indices, keep_dims),
    foldSizes: ({ input, reduction_indices }) => {
      const reducesVector = input.rank === 1 && reduction_indices.values.length === 1;
      return foldSizes && reducesVector ? [foldSizes(input.partialValues)] : undefined;
    },
    lower: ({ input, reduction_indices }) => lower(input, checkedAxes(reduction_indices.values, input.shape)),
    grad:
      grad &&
      ((dy, { input, reduction_indices }, { attrs, outputs }) => ({
        input: grad(dy, new Reduced(input, reduction_indices, outputs.output, attrs.keep_dims)),
      })),
  });
}

defineReduction("Sum", {
  linear: true,
  dtypes: NUMBERS,
  lower: (x, axes) => reduceAxes("add", x, axes),
  grad: (dy, reduced) => reduced.spread(dy),
});

defineReduction("Mean", {
  linear: true,
  dtypes: NUMBERS,
  lower: (x, axes) => {
    // As in TensorFlow, the mean of nothing is NaN only for real floats.
    if (x.size === 0 && !isFloat(x.dtype)) return reduceAxes("add", x, axes);
    // Integers are summed in 64 bits, so that a mean which fits is right even if the sum does not.
    const terms = isInteger(x.dtype) ? castTo(x, isSignedInteger(x.dtype) ? "int64" : "uint64") : x;
    const count = product(axes.map((axis) => x.shape[axis]));
    return elementwise([reduceAxes("add", terms, axes)], (sum) => div(sum, count));
  },
  grad: (dy, reduced) => reduced.spread(dy.div(reduced.count())),
});

function complexProduct(x: Value, axes: readonly number[]): Value {
  const ones = fill(withOnesAt(x.shape, axes), 1, x.dtype);
  return update(ones, x.shape, axes, (index, current) => {
    const at = index.map((coordinate, axis) => (axes.includes(axis) ? 0 : coordinate));
    return { at, value: mul(current.at(at), x.at(index)) };
  });
}

/** For each element, the product of the others along the axes. It does not divide, so zeros do no harm. */
function productOfOthers(x: Tensor, axes: readonly number[]): Tensor {
  const [axis, ...rest] = axes;
  if (axis === undefined) return call("OnesLike", [x]);
  const oneSide = (reverse: boolean): Tensor => call("Cumprod", [x, toIntegers(axis)], { exclusive: true, reverse });
  const others = oneSide(false).mul(oneSide(true));
  return rest.length === 0 ? others : others.mul(productOfOthers(x.prod({ axis, keepDims: true }), rest));
}

defineReduction("Prod", {
  dtypes: NUMBERS,
  lower: (x, axes) => (isComplex(x.dtype) ? complexProduct(x, axes) : reduceAxes("mul", x, axes)),
  foldSizes: product,
  grad: (dy, reduced) => reduced.align(dy).mul(conj(productOfOthers(reduced.input, valuesOf(reduced.axis)))),
});

for (const [name, op] of [
  ["Max", "max"],
  ["Min", "min"],
] as const) {
  defineReduction(name, {
    dtypes: REALS,
    lower: (x, axes) => {
      if (x.size !== 0 || !isInteger(x.dtype)) return reduceAxes(op, x, axes);
      // Narrow integers are reduced as int32, whose extremes they cannot hold.
      return fill(withOnesAt(x.shape, axes), integerRange(x.dtype)[op === "max" ? "min" : "max"], x.dtype);
    },
    // Elements that tie share the gradient equally.
    grad: (dy, reduced) => {
      const winners = reduced.input.equal(reduced.align(reduced.output)).cast(dy.dtype);
      return winners.mul(reduced.align(dy).div(reduced.sumOf(winners)));
    },
  });
}

defineReduction("All", { lower: (x, axes) => reduceAxes("min", x, axes), grad: null });
defineReduction("Any", { lower: (x, axes) => reduceAxes("max", x, axes), grad: null });

defineReduction("EuclideanNorm", {
  dtypes: NUMBERS,
  lower: (x, axes) => {
    const squares = elementwise([x], (element) => realPart(mul(element, conjugate(element))));
    const sums = reduceAxes("add", squares, axes);
    return elementwise([isInteger(x.dtype) ? castTo(castTo(sums, x.dtype), "float64") : sums], sqrt);
  },
  grad: (dy, reduced) => reduced.input.div(reduced.align(reduced.output.div(dy))),
});

/** Finds the extreme, then the first place that holds it. Both passes vectorise. NaN never wins, as in TensorFlow. */
function positionOfExtreme(op: "max" | "min", x: Value, axis: number): Value {
  const worst = op === "max" ? Number.NEGATIVE_INFINITY : Number.POSITIVE_INFINITY;
  const ranked = elementwise([x], (element) =>
    isFloatType(element.type) ? select(isNan(element), worst, element) : element,
  );
  const best = reduceAxes(op, ranked, [axis], true);
  const size = x.shape[axis];
  return reduce("min", best.shape, [size], (index, [position]) =>
    select(equal(ranked.at(index.with(axis, position)), best.at(index)), fromIndex(position), size),
  );
}

for (const [name, op, indexTypes, outputTypes] of [
  ["ArgMax", "max", ["int16", ...INDICES], ["int16", "uint16", ...INDICES]],
  ["ArgMin", "min", INDICES, INDICES],
] as const) {
  defineOp(name, {
    inputs: { input: "T", dimension: "Tidx" },
    outputs: { output: "output_type" },
    attrs: {
      T: attr.type([...REALS, "bool"]),
      Tidx: attr.type(indexTypes, "int32"),
      output_type: attr.type(outputTypes, "int64"),
    },
    hostInputs: ["dimension"],
    takesOpenSizes: true,
    shape: ({ input: { shape }, dimension }, { output_type }) => {
      requireRank("dimension", dimension, 0);
      const axis = normalizeAxis(dimension.values[0], shape.length, "dimension");
      if (shape[axis] === 0) throw invalidArgument(`axis ${axis} of shape ${showShape(shape)} is empty.`);
      if (isBelow(Number(integerRange(output_type).max) + 1, shape[axis])) {
        throw invalidArgument(`${output_type} cannot hold every position on an axis of size ${shape[axis]}.`);
      }
      return shape.toSpliced(axis, 1);
    },
    lower: ({ input, dimension }) => positionOfExtreme(op, input, normalizeAxis(dimension.values[0], input.rank)),
    grad: null,
  });
}
