// Rounds floats to the grid that a quantised model will use. The range is first nudged so that zero lies on the grid,
// and gradients pass straight through inside it. The order of operations is TensorFlow's, since it decides ties.

import type { Expr } from "../../compiler/ir/expr.ts";
import { elementwise } from "../../compiler/ir/map.ts";
import {
  add,
  and,
  cast,
  div,
  equal,
  floor,
  greater,
  greaterEqual,
  less,
  lessEqual,
  max,
  min,
  mul,
  neg,
  select,
  sub,
  toExpr,
} from "../../compiler/ir/math.ts";
import { reduceAxes } from "../../compiler/ir/reduce.ts";
import { range } from "../../core/arrays.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { mergeShapes, type Shape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import { requireRank } from "../shape-support.ts";

const GRID_ATTRS = { num_bits: attr.int(8), narrow_range: attr.bool(false) };
const RANGE_ATTRS = { min: attr.float(-6), max: attr.float(6), ...GRID_ATTRS };
type GridAttrs = AttrValues<typeof GRID_ATTRS>;
type RangeAttrs = AttrValues<typeof RANGE_ATTRS>;

const roundHalfUp = (x: Expr): Expr => floor(add(x, 0.5));
const maskedBy = (passes: Expr, dy: Expr): Expr => mul(dy, cast(passes, "float32"));

class Grid {
  readonly step: Expr;
  readonly stepsPerUnit: Expr;
  readonly low: Expr;
  readonly high: Expr;
  /** A range of 0 to 0 has not been learnt yet. It gives zeros, and lets every gradient through. */
  readonly isUnset: Expr;

  constructor(from: Expr, to: Expr, { num_bits, narrow_range }: GridAttrs) {
    const [first, last] = [narrow_range ? 1 : 0, 2 ** num_bits - 1];
    this.step = div(sub(to, from), last - first);
    this.stepsPerUnit = div(last - first, sub(to, from));
    const zeroPoint = roundHalfUp(min(max(sub(first, div(from, this.step)), first), last));
    this.low = mul(sub(first, zeroPoint), this.step);
    this.high = mul(sub(last, zeroPoint), this.step);
    this.isUnset = and(equal(from, 0), equal(to, 0));
  }

  /** `inSteps` measures a length in steps. TensorFlow's ops differ in how they round that. */
  snap(x: Expr, inSteps: (length: Expr) => Expr): Expr {
    const aboveLow = sub(max(min(x, this.high), this.low), this.low);
    const stepsToZero = roundHalfUp(mul(neg(this.low), this.stepsPerUnit));
    return select(this.isUnset, 0, mul(roundHalfUp(sub(inSteps(aboveLow), stepsToZero)), this.step));
  }

  passInside(dy: Expr, x: Expr): Expr {
    return select(this.isUnset, dy, maskedBy(and(greaterEqual(x, this.low), lessEqual(x, this.high)), dy));
  }
}

function checkGrid({ num_bits }: GridAttrs): void {
  if (num_bits < 2 || num_bits > 16) throw invalidArgument(`num_bits must be from 2 to 16, but is ${num_bits}.`);
}

function checkRange(attrs: RangeAttrs): void {
  checkGrid(attrs);
  if (!(attrs.min < attrs.max)) throw invalidArgument(`min must be below max, but got ${attrs.min} and ${attrs.max}.`);
}

const fixedGrid = (attrs: RangeAttrs): Grid => new Grid(toExpr(attrs.min), toExpr(attrs.max), attrs);

defineOp("FakeQuantWithMinMaxArgs", {
  inputs: { inputs: "float32" },
  outputs: { outputs: "float32" },
  attrs: RANGE_ATTRS,
  shape: ({ inputs }, attrs) => {
    checkRange(attrs);
    return inputs.shape;
  },
  lower: ({ inputs }, attrs) => {
    const grid = fixedGrid(attrs);
    return elementwise([inputs], (x) => grid.snap(x, (length) => mul(length, grid.stepsPerUnit)));
  },
  grad: (dy, { inputs }, { attrs }) => ({ inputs: call("FakeQuantWithMinMaxArgsGradient", [dy, inputs], attrs) }),
});

defineOp("FakeQuantWithMinMaxArgsGradient", {
  inputs: { gradients: "float32", inputs: "float32" },
  outputs: { backprops: "float32" },
  attrs: RANGE_ATTRS,
  shape: ({ gradients, inputs }, attrs) => {
    checkRange(attrs);
    return mergeShapes(gradients.shape, inputs.shape, "gradients and inputs");
  },
  lower: ({ gradients, inputs }, attrs) =>
    elementwise([gradients, inputs], (dy, x) => fixedGrid(attrs).passInside(dy, x)),
});

/** @param boundRank 0 for one range, or 1 for a range for each position on the last axis. */
function defineWithLearntRange(name: string, boundRank: number): void {
  const rangeInputs = { inputs: "float32", min: "float32", max: "float32" };

  const boundShape = (operands: Record<keyof typeof rangeInputs, Operand>, attrs: GridAttrs): Shape => {
    checkGrid(attrs);
    const [low, high] = (["min", "max"] as const).map((bound) => requireRank(bound, operands[bound], boundRank));
    const shape = requireRank("inputs", operands.inputs, boundRank, Number.POSITIVE_INFINITY);
    const channels = shape.slice(shape.length - boundRank);
    return mergeShapes(mergeShapes(low, high, "min and max"), channels, "min and the last axis of inputs");
  };

  defineOp(name, {
    inputs: rangeInputs,
    outputs: { outputs: "float32" },
    attrs: GRID_ATTRS,
    shape: (operands, attrs) => {
      boundShape(operands, attrs);
      return operands.inputs.shape;
    },
    lower: (values, attrs) =>
      elementwise([values.inputs, values.min, values.max], (x, from, to) => {
        const grid = new Grid(from, to, attrs);
        return grid.snap(x, (length) => div(length, grid.step));
      }),
    grad: (dy, tensors, { attrs }) => {
      const [inputs, low, high] = dispatch(`${name}Gradient`, [dy, tensors.inputs, tensors.min, tensors.max], attrs);
      return { inputs, min: low, max: high };
    },
  });

  defineOp(`${name}Gradient`, {
    inputs: { gradients: "float32", ...rangeInputs },
    outputs: { backprops_wrt_input: "float32", backprop_wrt_min: "float32", backprop_wrt_max: "float32" },
    attrs: GRID_ATTRS,
    shape: (operands, attrs) => {
      const bound = boundShape(operands, attrs);
      return [mergeShapes(operands.gradients.shape, operands.inputs.shape, "gradients and inputs"), bound, bound];
    },
    lower: (values, attrs) => {
      const perElement = (compute: (grid: Grid, dy: Expr, x: Expr) => Expr) =>
        elementwise([values.gradients, values.inputs, values.min, values.max], (dy, x, from, to) =>
          compute(new Grid(from, to, attrs), dy, x),
        );
      // The bounds of an unset grid are NaN, so nothing lies beyond them.
      const sumWhere = (isBeyond: (grid: Grid, x: Expr) => Expr) => {
        const terms = perElement((grid, dy, x) => maskedBy(isBeyond(grid, x), dy));
        return reduceAxes("add", terms, range(0, terms.rank - boundRank));
      };
      return [
        perElement((grid, dy, x) => grid.passInside(dy, x)),
        sumWhere((grid, x) => less(x, grid.low)),
        sumWhere((grid, x) => greater(x, grid.high)),
      ];
    },
  });
}

defineWithLearntRange("FakeQuantWithMinMaxVars", 0);
defineWithLearntRange("FakeQuantWithMinMaxVarsPerChannel", 1);
