// Short Fourier transforms as expressions, and the tables of roots that join them into long ones.

import type { Expr } from "../../compiler/ir/expr.ts";
import { add, complex, fma, imagPart, mul, neg, realPart, sub, toExpr } from "../../compiler/ir/math.ts";
import { Value } from "../../compiler/ir/value.ts";
import { range, times } from "../../core/arrays.ts";
import type { DType } from "../../core/dtype.ts";

/** The sign of the exponent: -1 forward, and 1 for the inverse. */
export type Direction = -1 | 1;

/** The cosine of so many turns. Quarter turns are exact. */
function cosine(numerator: number, denominator: number, quartersLess = 0): number {
  const quarters = Math.round((4 * numerator) / denominator);
  const angle = (Math.PI * (4 * numerator - quarters * denominator)) / (2 * denominator);
  const turn = (quarters - quartersLess) & 3;
  const value = turn % 2 === 0 ? Math.cos(angle) : Math.sin(angle);
  return turn === 1 || turn === 2 ? 0 - value : value;
}

const sine = (numerator: number, denominator: number): number => cosine(numerator, denominator, 1);

/** exp(2πi turn(k) / period) for each k below `count`. */
export function rootsOfUnity(dtype: DType, count: number, period: number, turn: (k: number) => number): Value {
  const parts = dtype === "complex64" ? new Float32Array(2 * count) : new Float64Array(2 * count);
  for (let k = 0; k < count; k++) {
    const numerator = turn(k);
    parts[2 * k] = cosine(numerator, period);
    parts[2 * k + 1] = sine(numerator, period);
  }
  return Value.literal(dtype, [count], parts);
}

export const timesReal = (z: Expr, factor: number): Expr => complex(mul(realPart(z), factor), mul(imagPart(z), factor));

/** a + direction i b. */
export function plusTurned(a: Expr, direction: number, b: Expr): Expr {
  const [toReal, toImag] = direction > 0 ? [sub, add] : [add, sub];
  return complex(toReal(realPart(a), imagPart(b)), toImag(imagPart(a), realPart(b)));
}

export function rotated(z: Expr, root: Expr): Expr {
  const [re, im, cos, sin] = [realPart(z), imagPart(z), realPart(root), imagPart(root)];
  return complex(fma(re, cos, mul(im, neg(sin))), fma(im, cos, mul(re, sin)));
}

function combination(start: Expr | undefined, terms: readonly Expr[], factorOf: (at: number) => number): Expr {
  const plusTerm = (sum: Expr | undefined, term: Expr, at: number): Expr =>
    sum
      ? complex(fma(realPart(term), factorOf(at), realPart(sum)), fma(imagPart(term), factorOf(at), imagPart(sum)))
      : timesReal(term, factorOf(at));
  return terms.reduce<Expr | undefined>(plusTerm, start) as Expr;
}

/** Elements j and n - j meet the same cosine and opposite sines, and so do results k and n - k. */
function oddButterfly([first, ...rest]: readonly Expr[], direction: Direction): Expr[] {
  const length = rest.length + 1;
  const [sums, differences] = [add, sub].map((join) =>
    times(rest.length / 2, (j) => join(rest[j], rest[rest.length - 1 - j])),
  );
  const results = [sums.reduce((sum, term) => add(sum, term), first)];
  for (const k of range(1, sums.length + 1)) {
    const even = combination(first, sums, (j) => cosine((j + 1) * k, length));
    const odd = combination(undefined, differences, (j) => sine((j + 1) * k, length));
    results[k] = plusTurned(even, direction, odd);
    results[length - k] = plusTurned(even, -direction, odd);
  }
  return results;
}

/** The transform of a few complex numbers, without the inverse's scale. */
export function butterfly(elements: readonly Expr[], direction: Direction): Expr[] {
  const { length } = elements;
  if (length % 2 === 1) return oddButterfly(elements, direction);
  const [even, odd] = [0, 1].map((parity) =>
    butterfly(
      elements.filter((_, at) => at % 2 === parity),
      direction,
    ),
  );
  const pairs = odd.map((term, k) => {
    if (4 * k === length) return [plusTurned(even[k], direction, term), plusTurned(even[k], -direction, term)];
    const root = complex(toExpr(cosine(k, length), term.type), direction * sine(k, length));
    const turned = k === 0 ? term : rotated(term, root);
    return [add(even[k], turned), sub(even[k], turned)];
  });
  return [0, 1].flatMap((half) => pairs.map((pair) => pair[half]));
}
