// Batch normalisation as one op, and its gradient. Every step is in float32. The reserve spaces pass the batch's mean
// and biased variance from the one to the other.

import type { Expr } from "../../compiler/ir/expr.ts";
import { castTo, elementwise, fill } from "../../compiler/ir/map.ts";
import { add, div, mul, sqrt, sub } from "../../compiler/ir/math.ts";
import { reduceAxes } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { product, range } from "../../core/arrays.ts";
import { dispatch } from "../../core/dispatch.ts";
import type { Operand } from "../../core/op.ts";
import { mergeShapes, type Shape } from "../../core/shape.ts";
import { larger, minus } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { dimsOf, scalarLike } from "../gradient-support.ts";
import { requireRank, requireShape, shapeOfRank } from "../shape-support.ts";
import { channelAxisOf, widened } from "./support.ts";
import { FORMAT_2D } from "./window.ts";

interface Settings {
  readonly epsilon: number;
  readonly data_format: string;
  readonly is_training: boolean;
}

const otherAxes = (rank: number, settings: Settings): number[] =>
  range(0, rank).toSpliced(channelAxisOf(rank, settings.data_format), 1);

/** The shape of the vectors, which must each have an element for every channel of `x`. */
function channelShape(x: Operand, vectors: Record<string, Operand>, settings: Settings): Shape {
  const shape = requireRank("x", x, 4, 5);
  const channels: Shape = [shape[channelAxisOf(shape.length, settings.data_format)]];
  return Object.entries(vectors).reduce((known, [name, vector]) => requireShape(name, vector, known), channels);
}

/** Statistics of each channel, in a shape that broadcasts against `x`. */
function byChannel(x: Value, settings: Settings) {
  const axes = otherAxes(x.rank, settings);
  const shape = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  const count = product(axes.map((axis) => x.shape[axis]));
  return {
    count,
    spread: (vector: Value): Value => castTo(vector, "float32").reshape(shape),
    sum: (terms: Value): Value => reduceAxes("add", terms, axes, true),
    perElement: (sums: Value): Value => elementwise([sums], (sum) => div(sum, count)),
    inverseDeviation: (variance: Value): Value =>
      elementwise([variance], (v) => div(1, sqrt(add(v, settings.epsilon)))),
  };
}

type Forward<T> = Readonly<Record<"x" | "scale" | "offset" | "mean" | "variance", T>>;

function normalize(inputs: Forward<Value>, settings: Settings & { readonly exponential_avg_factor: number }): Value[] {
  const { is_training, exponential_avg_factor: factor } = settings;
  const x = widened(inputs.x);
  const { count, spread, sum, perElement, inverseDeviation } = byChannel(x, settings);
  const mean = is_training ? perElement(sum(x)) : spread(inputs.mean);
  const squares = (): Value => elementwise([x, mean], (a, b) => mul(sub(a, b), sub(a, b)));
  const variance = is_training ? perElement(sum(squares())) : spread(inputs.variance);
  const gain = elementwise([inverseDeviation(variance), spread(inputs.scale)], mul);
  const y = elementwise([x, mean, gain, spread(inputs.offset)], (a, m, g, b) => add(mul(sub(a, m), g), b));

  const running = (old: Value, batch: Value): Value => {
    if (x.size === 0) return fill(batch.shape, Number.NaN, "float32");
    if (!is_training || factor === 1) return batch;
    return elementwise([spread(old), batch], (a, b) => add(mul(a, 1 - factor), mul(b, factor)));
  };
  const unbiased = is_training
    ? elementwise([variance], (v) => mul(v, div(count, larger(minus(count, 1), 1))))
    : variance;
  return [y, running(inputs.mean, mean), running(inputs.variance, unbiased), mean, variance];
}

type Backward<T> = Readonly<Record<"y_backprop" | "x" | "scale" | "reserve_space_1" | "reserve_space_2", T>>;

function backpropagate(inputs: Backward<Value>, settings: Settings): Value[] {
  const [x, dy] = [widened(inputs.x), widened(inputs.y_backprop)];
  const { spread, sum, perElement, inverseDeviation } = byChannel(x, settings);
  const mean = spread(inputs.reserve_space_1);
  if (x.size === 0) return [x, fill(mean.shape, 0, "float32"), fill(mean.shape, 0, "float32")];
  const inverse = inverseDeviation(spread(inputs.reserve_space_2));
  const gain = elementwise([inverse, spread(inputs.scale)], mul);
  const dOffset = sum(dy);
  const dScale = elementwise([sum(elementwise([dy, x, mean], (g, a, m) => mul(g, sub(a, m)))), inverse], mul);
  if (!settings.is_training) return [elementwise([dy, gain], mul), dScale, dOffset];
  const slope = elementwise([perElement(dScale), inverse], mul);
  const combine = (g: Expr, a: Expr, m: Expr, shift: Expr, tilt: Expr, factor: Expr): Expr =>
    mul(sub(sub(g, shift), mul(sub(a, m), tilt)), factor);
  return [elementwise([dy, x, mean, perElement(dOffset), slope, gain], combine), dScale, dOffset];
}

/** In training, the statistics are functions of `x`, so they are computed again rather than read from the reserves. */
function secondDerivatives(upstream: readonly (Tensor | null)[], inputs: Backward<Tensor>, settings: Settings) {
  const [x, dy] = [inputs.x.cast("float32"), inputs.y_backprop.cast("float32")];
  const axis = otherAxes(dimsOf(x).length, settings);
  const spread = (vector: Tensor): Tensor => vector.reshape(dimsOf(x).map((_, at) => (axis.includes(at) ? 1 : -1)));
  const average = (terms: Tensor): Tensor => terms.mean({ axis, keepDims: true });
  const centred = x.sub(settings.is_training ? average(x) : spread(inputs.reserve_space_1));
  const variance = settings.is_training ? average(centred.square()) : spread(inputs.reserve_space_2);
  const inverse = variance.add(settings.epsilon).rsqrt();
  const [standard, gain] = [centred.mul(inverse), spread(inputs.scale).mul(inverse)];
  // Standardising ignores shifts of `x` and stretches of it, and this removes both from a gradient.
  const project = (v: Tensor): Tensor =>
    settings.is_training ? v.sub(average(v)).sub(standard.mul(average(v.mul(standard)))) : v;

  const ofX = upstream[0]?.cast("float32") ?? x.mul(0);
  const [ofScale, ofOffset] = [upstream[1], upstream[2]].map((vector) => (vector ? spread(vector) : scalarLike(0, x)));
  const alignment = ofX.mul(project(dy));
  const throughX = (): Tensor => {
    if (!settings.is_training) return ofScale.mul(dy).mul(inverse);
    const cross = ofX.mul(average(dy.mul(standard))).add(dy.mul(average(ofX.mul(standard))));
    const ofStandard = ofScale.mul(dy).sub(gain.mul(cross));
    return project(ofStandard)
      .sub(gain.mul(standard).mul(average(alignment)))
      .mul(inverse);
  };
  return {
    y_backprop: () => gain.mul(project(ofX)).add(ofScale.mul(standard)).add(ofOffset).cast(inputs.x.dtype),
    x: () => throughX().cast(inputs.x.dtype),
    scale: () => alignment.mul(inverse).sum({ axis }),
  };
}

const FLOAT32 = attr.type(["float32"]);
const SHORT_FLOATS = attr.type(["float16", "bfloat16", "float32"]);

for (const version of ["", "V2", "V3"]) {
  const [U, isLatest] = [version ? "U" : "T", version === "V3"];
  const types = { T: version ? SHORT_FLOATS : FLOAT32, ...(version ? { U: FLOAT32 } : {}) } as { T: typeof FLOAT32 };
  const epsilon = attr.float(Math.fround(1e-4));
  const mode = {
    data_format: isLatest ? attr.choice(["NHWC", "NCHW", "NDHWC", "NCDHW"], "NHWC") : FORMAT_2D,
    is_training: attr.bool(true),
  };
  // The third reserve holds nothing. The type checker is told that every version has it.
  const third = (isLatest ? { reserve_space_3: U } : {}) as { reserve_space_3: string };

  defineOp(`FusedBatchNorm${version}`, {
    inputs: { x: "T", scale: U, offset: U, mean: U, variance: U },
    outputs: { y: "T", batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U, ...third },
    attrs: {
      ...types,
      ...(isLatest && { U: attr.type(["bfloat16", "float32"]) }),
      epsilon,
      exponential_avg_factor: attr.float(1),
      ...mode,
    },
    takesOpenSizes: true,
    shape: ({ x, scale, offset, mean, variance }, attrs) => {
      const ignoresOld = attrs.is_training && attrs.exponential_avg_factor === 1;
      if (ignoresOld) for (const [name, old] of Object.entries({ mean, variance })) shapeOfRank(name, old, 1);
      const vector = channelShape(x, { scale, offset, ...(!ignoresOld && { mean, variance }) }, attrs);
      return [x.shape, vector, vector, vector, vector, ...(isLatest ? [[]] : [])];
    },
    lower: (inputs, attrs) => [...normalize(inputs, attrs), ...(isLatest ? [fill([], 0, "float32")] : [])],
    grad: ([dy], { x, scale, mean, variance }, { outputs, attrs: { epsilon, data_format, is_training } }) => {
      if (!dy) return {};
      const statistics = is_training ? [outputs.reserve_space_1, outputs.reserve_space_2] : [mean, variance];
      const vectors = [scale, ...statistics, ...(isLatest ? [outputs.reserve_space_3] : [])];
      const operands = [dy, x, ...vectors.map((vector) => vector.cast("float32"))];
      const [dx, dScale, dOffset] = dispatch(`FusedBatchNormGrad${version}`, operands, {
        epsilon,
        data_format,
        is_training,
      });
      return { x: dx, scale: dScale.cast(scale.dtype), offset: dOffset.cast(scale.dtype) };
    },
  });

  const unused: Record<string, string> = isLatest
    ? { reserve_space_4: U, reserve_space_5: U }
    : { reserve_space_3: U, reserve_space_4: U };

  defineOp(`FusedBatchNormGrad${version}`, {
    inputs: {
      y_backprop: "T",
      x: "T",
      scale: version ? "float32" : "T",
      reserve_space_1: U,
      reserve_space_2: U,
      ...third,
    },
    outputs: { x_backprop: "T", scale_backprop: U, offset_backprop: U, ...unused },
    attrs: { ...types, epsilon, ...mode },
    takesOpenSizes: true,
    shape: ({ y_backprop, x, scale, reserve_space_1, reserve_space_2 }, attrs) => {
      const vector = channelShape(x, { scale, reserve_space_1, reserve_space_2 }, attrs);
      return [mergeShapes(y_backprop.shape, x.shape, "y_backprop and x"), vector, vector, [0], [0]];
    },
    lower: (inputs, attrs) => [...backpropagate(inputs, attrs), fill([0], 0, "float32"), fill([0], 0, "float32")],
    grad: (upstream, inputs, { attrs }) => secondDerivatives(upstream, inputs, attrs),
  });
}
