// Sums, differences, products, powers, signs and extremes of elements.

import { type Expr, isBigType, isFloatType } from "../../compiler/ir/expr.ts";
import { elementwise, map } from "../../compiler/ir/map.ts";
import {
  abs,
  add,
  and,
  conjugate,
  div,
  equal,
  greater,
  greaterEqual,
  less,
  max,
  min,
  mul,
  neg,
  pow,
  select,
  shiftRight,
  sub,
  toExpr,
} from "../../compiler/ir/math.ts";
import { AT, ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { call } from "../../core/dispatch.ts";
import { FLOATS, INEXACT, isComplex, isInteger, NUMBERS, REALS, SIGNED_INTEGERS } from "../../core/dtype.ts";
import { failedPrecondition, invalidArgument } from "../../core/errors.ts";
import {
  broadcastShapes,
  isKnown,
  mergeShapes,
  type Shape,
  shapesAgree,
  showShape,
  sizesAgree,
} from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { choose, conj, sumToShapeOf, zerosLike } from "../gradient-support.ts";
import { joinTypes, typeOfOperand } from "../lists/contents.ts";
import { sumOfVariants } from "../lists/variant.ts";
import { requireRank } from "../shape-support.ts";
import { joinBytes } from "../strings/bytes.ts";
import { broadcastOnHost } from "./broadcast-on-host.ts";
import * as complex from "./complex-functions.ts";
import { type BinaryGradient, binaryGradients, commonShape, defineBinary, defineUnary } from "./define-elementwise.ts";
import { timesUnlessZero } from "./gradient-parts.ts";
import { square } from "./real-functions.ts";

const SIGNED = [...INEXACT, ...SIGNED_INTEGERS];
const SUM_GRADIENT: BinaryGradient = { x: (dz) => dz, y: (dz) => dz };

defineBinary("AddV2", { dtypes: NUMBERS, compute: add, onSizes: (x, y) => x + y, grad: SUM_GRADIENT });

defineOp("Add", {
  inputs: { x: "T", y: "T" },
  outputs: { z: "T" },
  attrs: { T: attr.type([...NUMBERS, "string"]) },
  takesOpenSizes: true,
  shape: ({ x, y }) => broadcastShapes(x.shape, y.shape),
  lower: ({ x, y }, { T }) => elementwise([x, y], add, T),
  avoidsLowering: ({ T }) => T === "string",
  host: ({ x, y }) =>
    broadcastOnHost(
      [x, y],
      (input) => input.strings,
      (first, second) => joinBytes([first, second]),
    ),
  grad: (dz, { x, y }, { outputs: { z } }) => binaryGradients(SUM_GRADIENT, ["x", "y"], [dz, x, y, z]),
});

defineOp("AddN", {
  inputs: { inputs: listOf("T", "N") },
  outputs: { sum: "T" },
  attrs: { N: attr.intAtLeast(1), T: attr.type([...NUMBERS, "variant"]) },
  takesOpenSizes: true,
  shape: ({ inputs }) => ({
    shape: commonShape(inputs, "all inputs"),
    contents: inputs.map(typeOfOperand).reduce(joinTypes).contents,
  }),
  lower: ({ inputs }) => inputs.reduce((sum, input) => elementwise([sum, input], add)),
  avoidsLowering: ({ T }) => T === "variant",
  task: ({ inputs }, _, runner) => sumOfVariants(inputs, runner),
  grad: (dy, { inputs }) => ({ inputs: inputs.map(() => dy) }),
});

defineOp("AccumulateNV2", {
  inputs: { inputs: listOf("T", "N") },
  outputs: { sum: "T" },
  attrs: { N: attr.intAtLeast(1), T: attr.type(NUMBERS), shape: attr.shape() },
  takesOpenSizes: true,
  shape: ({ inputs }, { shape }) => {
    const common = commonShape(inputs, "all inputs");
    if (shapesAgree(common, shape)) return common ?? shape;
    throw invalidArgument(`shape is ${showShape(shape)}, but the inputs have shape ${showShape(common)}.`);
  },
  lower: ({ inputs }) => inputs.reduce((sum, input) => elementwise([sum, input], add)),
  grad: (dy, { inputs }) => ({ inputs: inputs.map(() => dy) }),
});

defineBinary("Sub", {
  dtypes: NUMBERS,
  compute: sub,
  onSizes: (x, y) => x - y,
  grad: { x: (dz) => dz, y: (dz) => dz.neg() },
});

defineBinary("Mul", {
  dtypes: NUMBERS,
  compute: mul,
  onSizes: (x, y) => x * y,
  grad: { x: (dz, _, y) => dz.mul(conj(y)), y: (dz, x) => conj(x).mul(dz) },
});

defineBinary("MulNoNan", {
  dtypes: INEXACT,
  compute: (x, y) => select(equal(y, 0), 0, mul(x, y)),
  grad: { x: (dz, _, y) => timesUnlessZero(dz, y), y: (dz, x) => timesUnlessZero(x, dz) },
});

defineUnary("Neg", { dtypes: SIGNED, linear: true, compute: neg, grad: (dy) => dy.neg() });

defineUnary("Abs", {
  dtypes: [...FLOATS, ...SIGNED_INTEGERS],
  compute: abs,
  grad: (dy, x) => dy.mul(call("Sign", [x])),
});

defineUnary("Sign", {
  dtypes: SIGNED,
  compute: (x) => select(greater(x, 0), 1, select(less(x, 0), -1, x)),
  onComplex: (z) => select(equal(z, 0), 0, div(z, complex.abs(z))),
  grad: (_, x) => zerosLike(x),
});

defineUnary("Square", { dtypes: NUMBERS, compute: square, grad: (dy, x) => dy.mul(conj(x).mul(2)) });

defineBinary("SquaredDifference", {
  dtypes: SIGNED,
  compute: (x, y) => {
    const difference = sub(x, y);
    return mul(conjugate(difference), difference);
  },
  grad: { x: (dz, x, y) => dz.mul(2).mul(x.sub(y)), y: (dz, x, y) => dz.mul(-2).mul(x.sub(y)) },
});

/** Squares and multiplies, one step for each bit. The steps of a constant exponent fold away. */
function integerPower(base: Expr, exponent: Expr): Expr {
  let power = toExpr(1, base.type);
  for (let bit = isBigType(exponent.type) ? 62 : 30; bit >= 0; bit--) {
    power = mul(square(power), select(equal(and(shiftRight(exponent, bit), 1), 1), base, 1));
  }
  return power;
}

/** The logarithm where it exists, and 0 elsewhere, so that a power of a negative base has a finite gradient. */
function logOrZero(x: Tensor): Tensor {
  return choose(isComplex(x.dtype) ? x.notEqual(0) : x.greater(0), x, 1).log();
}

defineBinary("Pow", {
  dtypes: SIGNED,
  compute: (x, y, dtype) => {
    if (isComplex(dtype)) return complex.pow(x, y);
    return isFloatType(x.type) ? pow(x, y) : integerPower(x, y);
  },
  checkSecond: (y, lowerer) => {
    if (!isInteger(y.dtype)) return;
    lowerer.require(
      y,
      (exponent) => greaterEqual(exponent, 0),
      saying`integers cannot be raised to negative powers, but y[${AT}] is ${ELEMENT}.`,
    );
  },
  grad: {
    x: (dz, x, y) => dz.mul(conj(y)).mul(conj(x).pow(conj(y).sub(1))),
    y: (dz, x, _, z) => dz.mul(conj(z)).mul(logOrZero(conj(x))),
  },
});

/** In a tie, the first input gets all of the gradient. */
function extremeGradient(firstWins: (x: Tensor, y: Tensor) => Tensor): BinaryGradient {
  return { x: (dz, x, y) => choose(firstWins(x, y), dz, 0), y: (dz, x, y) => choose(firstWins(x, y), 0, dz) };
}

defineBinary("Maximum", {
  dtypes: REALS,
  compute: max,
  onSizes: Math.max,
  grad: extremeGradient((x, y) => x.greaterEqual(y)),
});

defineBinary("Minimum", {
  dtypes: REALS,
  compute: min,
  onSizes: Math.min,
  grad: extremeGradient((x, y) => x.lessEqual(y)),
});

function requireBound(name: string, bound: Shape, shape: Shape): void {
  if (bound.length === 0 || shapesAgree(bound, shape)) return;
  throw invalidArgument(
    `${name} must be a scalar or have the shape of t, ${showShape(shape)}, but has shape ${showShape(bound)}.`,
  );
}

defineOp("ClipByValue", {
  inputs: { t: "T", clip_value_min: "T", clip_value_max: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(REALS) },
  takesOpenSizes: true,
  shape: ({ t, ...bounds }) => {
    for (const [name, bound] of Object.entries(bounds)) {
      if (isKnown(bound.rank)) requireBound(name, bound.shape, t.shape);
    }
    return t.shape;
  },
  lower: ({ t, clip_value_min, clip_value_max }, { T }) =>
    elementwise([t, clip_value_min, clip_value_max], (x, low, high) => max(min(x, high), low), T),
  grad: (dy, { t, clip_value_min: low, clip_value_max: high }) => {
    const [isBelow, isAbove] = [t.less(low), t.greater(high)];
    return {
      t: () => choose(call("LogicalOr", [isBelow, isAbove]), 0, dy),
      clip_value_min: () => sumToShapeOf(choose(isBelow, dy, 0), low),
      clip_value_max: () => sumToShapeOf(choose(isAbove, dy, 0), high),
    };
  },
});

defineOp("Cross", {
  inputs: { a: "T", b: "T" },
  outputs: { product: "T" },
  attrs: { T: attr.type(REALS) },
  shape: ({ a, b }) => {
    const shape = mergeShapes(requireRank("a", a, 1, Number.POSITIVE_INFINITY), b.shape, "a and b");
    if (sizesAgree(shape[shape.length - 1], 3)) return shape.with(-1, 3);
    throw failedPrecondition(`the last axis must have size 3, but the shape is ${showShape(shape)}.`);
  },
  lower: ({ a, b }) =>
    map(a.shape, (index) => {
      const [next, last] = [1, 2].map((step) => index.with(-1, index[a.rank - 1].add(step).mod(3)));
      return sub(mul(a.at(next), b.at(last)), mul(a.at(last), b.at(next)));
    }),
  grad: (dy, { a, b }) => ({ a: () => call("Cross", [b, dy]), b: () => call("Cross", [dy, a]) }),
});
