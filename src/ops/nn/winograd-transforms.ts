// The transforms of Winograd's convolution, as expressions. They evaluate and interpolate polynomials at 0, at infinity, and at
// pairs of opposite points.

import type { Expr } from "../../compiler/ir/expr.ts";
import { add, fma, mul, sub } from "../../compiler/ir/math.ts";
import { range, times } from "../../core/arrays.ts";

export const TAPS = 3;

/** The positive ones. */
export type Points = readonly number[];

export const outputsInTile = (points: Points): number => 2 * points.length;
export const tileLengthOf = (points: Points): number => outputsInTile(points) + TAPS - 1;

/** The coefficients, in rising powers of x², of the product of x² - p² over the points. */
function vanishingAt(points: Points): number[] {
  return points.reduce(
    (sofar, point) => sofar.concat(0).map((own, at) => (sofar[at - 1] ?? 0) - point ** 2 * own),
    [1],
  );
}

/** The terms with a factor of 1 cost no multiplication. */
function weightedSum(terms: readonly Expr[], factors: readonly number[]): Expr {
  const first = Math.max(factors.indexOf(1), 0);
  const start = factors[first] === 1 ? terms[first] : mul(terms[first], factors[first]);
  return factors.reduce((sum, factor, at) => (at === first ? sum : fma(terms[at], factor, sum)), start);
}

/** Places are in this order: 0, each point and its opposite, infinity. */
export type LineTransform = (line: readonly Expr[], points: Points) => Expr[];

const everyOther = (line: readonly Expr[], first: number): Expr[] =>
  line.filter((_, at) => at >= first && (at - first) % 2 === 0);

export const tileToPlaces: LineTransform = (line, points) => {
  const pairs = points.flatMap((point) => {
    const others = vanishingAt(points.filter((other) => other !== point));
    const [odd, even] = [1, 2].map((first) => weightedSum(everyOther(line, first), others));
    return [fma(odd, point, even), fma(odd, -point, even)];
  });
  const [atZero, atInfinity] = [0, 1].map((first) => weightedSum(everyOther(line, first), vanishingAt(points)));
  return [atZero, ...pairs, atInfinity];
};

export const placesToOutputs: LineTransform = (line, points) => {
  const [sums, differences] = [add, sub].map((join) => points.map((_, at) => join(line[2 * at + 1], line[2 * at + 2])));
  const outputs = times(outputsInTile(points), (power) =>
    weightedSum(
      power % 2 === 0 ? sums : differences,
      points.map((point) => point ** power),
    ),
  );
  return outputs.with(0, add(outputs[0], line[0])).with(-1, add(outputs[outputs.length - 1], line[line.length - 1]));
};

/** The transpose of `placesToOutputs`. */
export const outputsToPlaces: LineTransform = (line, points) => {
  const pairs = points.flatMap((point) => {
    const [even, odd] = [0, 1].map((first) =>
      weightedSum(
        everyOther(line, first),
        points.map((_, at) => point ** (2 * at + first)),
      ),
    );
    return [add(even, odd), sub(even, odd)];
  });
  return [line[0], ...pairs, line[line.length - 1]];
};

/** What each tap counts for at each place. */
function tapFactors(points: Points): number[][] {
  const pairs = points.flatMap((point) => {
    const others = points.filter((other) => other !== point).map((other) => point ** 2 - other ** 2);
    const scale = 2 * point ** 2 * others.reduce((a, b) => a * b, 1);
    return [point, -point].map((x) => times(TAPS, (power) => x ** power / scale));
  });
  return [[1 / vanishingAt(points)[0], 0, 0], ...pairs, [0, 0, 1]];
}

/** The terms whose factor is 0 are left out. */
function sparseSum(terms: readonly Expr[], factors: readonly number[]): Expr {
  const used = range(0, terms.length).filter((at) => factors[at] !== 0);
  return weightedSum(
    used.map((at) => terms[at]),
    used.map((at) => factors[at]),
  );
}

export const tapsToPlaces: LineTransform = (line, points) =>
  tapFactors(points).map((factors) => sparseSum(line, factors));

/** The transpose of `tapsToPlaces`. */
export const placesToTaps: LineTransform = (line, points) =>
  times(TAPS, (tap) =>
    sparseSum(
      line,
      tapFactors(points).map((factors) => factors[tap]),
    ),
  );

/** Along both axes of a square. The result is listed row by row. */
export function transformSquare(
  transform: LineTransform,
  points: Points,
  side: number,
  at: (row: number, column: number) => Expr,
): Expr[] {
  const columns = times(side, (column) =>
    transform(
      times(side, (row) => at(row, column)),
      points,
    ),
  );
  return columns[0].flatMap((_, row) =>
    transform(
      columns.map((column) => column[row]),
      points,
    ),
  );
}
