// Special functions. Those that need as many steps as their argument asks for are host routines in float64.

import { erf, erfc } from "../../compiler/ir/math.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, FLOATS } from "../../core/dtype.ts";
import { broadcastShapes } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { choose, scalarLike, sumToShapeOf } from "../gradient-support.ts";
import { broadcastOnHost } from "./broadcast-on-host.ts";
import { type BinaryGradient, binaryGradients, commonShape, defineUnary } from "./define-elementwise.ts";
import { oneMinus } from "./gradient-parts.ts";
import { besselI, besselJ, besselK, besselY, type Order, scaledBesselI, scaledBesselK } from "./special/bessel.ts";
import { polygamma, zeta } from "./special/gamma.ts";
import { gammaSampleSlope, incompleteBeta, lowerGamma, lowerGammaSlope, upperGamma } from "./special/incomplete.ts";
import { dawson, exponentialIntegral, fresnel, spence } from "./special/integrals.ts";
import { digamma, inverseErf, logGamma, normalQuantile } from "./special/lowered.ts";

const WIDE_FLOATS: readonly DType[] = ["float32", "float64"];
const ERF_SLOPE_AT_ZERO = 2 / Math.sqrt(Math.PI);

const apply = (name: string, ...inputs: Tensor[]): Tensor => call(name, inputs);
const bell = (x: Tensor): Tensor => x.square().neg().exp();

defineUnary("Erf", { dtypes: FLOATS, compute: erf, grad: (dy, x) => dy.mul(ERF_SLOPE_AT_ZERO).mul(bell(x)) });
defineUnary("Erfc", { dtypes: FLOATS, compute: erfc, grad: (dy, x) => dy.mul(-ERF_SLOPE_AT_ZERO).mul(bell(x)) });

defineUnary("Erfinv", {
  dtypes: FLOATS,
  compute: inverseErf,
  grad: (dy, _, y) => dy.mul(1 / ERF_SLOPE_AT_ZERO).mul(y.square().exp()),
});

defineUnary("Ndtri", {
  dtypes: FLOATS,
  compute: normalQuantile,
  grad: (dy, _, y) => dy.mul(Math.sqrt(2 * Math.PI)).mul(y.square().mul(0.5).exp()),
});

defineUnary("Lgamma", { dtypes: FLOATS, compute: logGamma, grad: (dy, x) => dy.mul(apply("Digamma", x)) });

defineUnary("Digamma", {
  dtypes: FLOATS,
  compute: digamma,
  grad: (dy, x) => {
    const wide = WIDE_FLOATS.includes(x.dtype) ? x : x.cast("float32");
    return dy.mul(apply("Polygamma", scalarLike(1, wide), wide).cast(x.dtype));
  },
});

/** The derivative, from the argument and the result. */
type Slope = (x: Tensor, y: Tensor) => Tensor;

function defineHostUnary(name: string, compute: (x: number) => number, slope: Slope): void {
  defineOp(name, {
    inputs: { x: "T" },
    outputs: { y: "T" },
    attrs: { T: attr.type(FLOATS) },
    shape: ({ x }) => x.shape,
    host: ({ x }) => ({ shape: x.shape, data: new Float64Array(x.numbers).map((element) => compute(element)) }),
    grad: (dy, { x }, { outputs: { y } }) => ({ x: dy.mul(slope(x, y)) }),
  });
}

const fresnelPhase = (x: Tensor): Tensor => x.square().mul(Math.PI / 2);

defineHostUnary("Dawsn", dawson, (x, y) => oneMinus(x.mul(y).mul(2)));
defineHostUnary("Expint", exponentialIntegral, (x) => x.exp().div(x));
defineHostUnary("Spence", spence, (x) => choose(x.equal(1), -1, x.log().div(oneMinus(x))));
defineHostUnary("FresnelCos", fresnel.bind(null, 0), (x) => fresnelPhase(x).cos());
defineHostUnary("FresnelSin", fresnel.bind(null, 1), (x) => fresnelPhase(x).sin());

interface BesselKind {
  compute(order: Order, x: number): number;
  /** The derivative of order 0 is `signs[0]` times order 1. That of order 1 is `signs[1]` times order 0, less y/x. */
  readonly signs: readonly [number, number];
  /** Whether order 1 is finite at zero, where its slope is then 1/2. */
  readonly isRegular?: boolean;
  /** For a function that is scaled by an exponential, the derivative of the exponent. */
  readonly scaleSlope?: (x: Tensor) => Tensor | number;
}

function defineBessel(names: readonly [string, string], { compute, signs, isRegular, scaleSlope }: BesselKind): void {
  const slope = (order: Order, x: Tensor, y: Tensor): Tensor => {
    const fromOther = apply(names[1 - order], x).mul(signs[order]);
    const withScale = scaleSlope ? fromOther.add(y.mul(scaleSlope(x))) : fromOther;
    if (order === 0) return withScale;
    const whole = withScale.sub(y.div(x));
    return isRegular ? choose(x.equal(0), 0.5, whole) : whole;
  };
  for (const order of [0, 1] as const)
    defineHostUnary(names[order], compute.bind(null, order), slope.bind(null, order));
}

defineBessel(["BesselI0", "BesselI1"], { compute: besselI, signs: [1, 1], isRegular: true });
defineBessel(["BesselJ0", "BesselJ1"], { compute: besselJ, signs: [-1, 1], isRegular: true });
defineBessel(["BesselK0", "BesselK1"], { compute: besselK, signs: [-1, -1] });
defineBessel(["BesselY0", "BesselY1"], { compute: besselY, signs: [-1, 1] });
defineBessel(["BesselK0e", "BesselK1e"], { compute: scaledBesselK, signs: [-1, -1], scaleSlope: () => 1 });
defineBessel(["BesselI0e", "BesselI1e"], {
  compute: scaledBesselI,
  signs: [1, 1],
  isRegular: true,
  scaleSlope: (x) => apply("Sign", x).neg(),
});

const numbersOf = (input: HostTensor): ArrayLike<number> => input.numbers;

interface HostBinarySpec {
  readonly dtypes?: readonly DType[];
  readonly names?: readonly [string, string, string];
  compute(first: number, second: number): number;
  readonly grad?: BinaryGradient;
}

function defineHostBinary(name: string, spec: HostBinarySpec): void {
  const { dtypes = WIDE_FLOATS, names = ["a", "x", "z"], compute, grad } = spec;
  // The type checker cannot follow computed keys, so it is told other names.
  const [x, y, z] = names as readonly ["x", "y", "z"];
  defineOp(name, {
    inputs: { [x]: "T", [y]: "T" } as { x: string; y: string },
    outputs: { [z]: "T" } as { z: string },
    attrs: { T: attr.type(dtypes) },
    shape: (inputs) => broadcastShapes(inputs[x].shape, inputs[y].shape),
    host: (inputs) => broadcastOnHost([inputs[x], inputs[y]], numbersOf, compute),
    grad: grad && ((dz, inputs, { outputs }) => binaryGradients(grad, names, [dz, inputs[x], inputs[y], outputs[z]])),
  });
}

const gammaDensity = (a: Tensor, x: Tensor): Tensor => a.sub(1).mul(x.log()).sub(x).sub(apply("Lgamma", a)).exp();

for (const [name, compute, sign] of [
  ["Igamma", lowerGamma, 1],
  ["Igammac", upperGamma, -1],
] as const) {
  defineHostBinary(name, {
    dtypes: FLOATS,
    compute,
    grad: {
      x: (dz, a, x) => dz.mul(sign).mul(apply("IgammaGradA", a, x)),
      y: (dz, a, x) => dz.mul(sign).mul(gammaDensity(a, x)),
    },
  });
}

// It takes halves too, so that Igamma has a gradient in every dtype.
defineHostBinary("IgammaGradA", { dtypes: FLOATS, compute: lowerGammaSlope });
defineHostBinary("RandomGammaGrad", { names: ["alpha", "sample", "output"], compute: gammaSampleSlope });

defineHostBinary("Polygamma", {
  compute: polygamma,
  grad: { y: (dz, order, x) => dz.mul(apply("Polygamma", order.add(1), x)) },
});

defineHostBinary("Zeta", {
  names: ["x", "q", "z"],
  compute: zeta,
  grad: { y: (dz, s, q) => dz.mul(s.neg()).mul(apply("Zeta", s.add(1), q)) },
});

function betaDensity(a: Tensor, b: Tensor, x: Tensor): Tensor {
  const logBeta = apply("Lgamma", a)
    .add(apply("Lgamma", b))
    .sub(apply("Lgamma", a.add(b)));
  const logPowers = apply("Xlogy", a.sub(1), x).add(apply("Xlog1py", b.sub(1), x.neg()));
  return logPowers.sub(logBeta).exp();
}

defineOp("Betainc", {
  inputs: { a: "T", b: "T", x: "T" },
  outputs: { z: "T" },
  attrs: { T: attr.type(WIDE_FLOATS) },
  shape: ({ a, b, x }) => {
    const shaped = [a, b, x].filter((input) => input.rank !== 0);
    return shaped.length === 0 ? [] : commonShape(shaped, "those of a, b and x that are not scalars");
  },
  host: ({ a, b, x }) => broadcastOnHost([a, b, x], numbersOf, incompleteBeta),
  grad: (dz, { a, b, x }) => ({ x: () => sumToShapeOf(dz.mul(betaDensity(a, b, x)), x) }),
});
