// Pooling in any number of dimensions. The window slides along every axis; along the batch and the channels it has one
// tap, which costs nothing, so every data format is the same case. Gradients gather, so they need no ordered writes.

import type { Expr } from "../../compiler/ir/expr.ts";
import { flattenIndex, Index, unflattenIndex } from "../../compiler/ir/indexing.ts";
import { map, toIndex } from "../../compiler/ir/map.ts";
import {
  and,
  cast,
  constant,
  div,
  equal,
  isNan,
  max,
  mul,
  or,
  reduceOver,
  select,
  toExpr,
} from "../../compiler/ir/math.ts";
import { reduce } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { times } from "../../core/arrays.ts";
import { elementCount } from "../../core/shape.ts";
import { isBelow } from "../../core/size.ts";
import { widened } from "./support.ts";
import { inputsOf, isInside, outputsOf, tapPosition, tapsOf, type WindowAxis } from "./window.ts";

type Axes = readonly WindowAxis[];

/** A read in the padding is clamped to the edge, which is in the window too and so leaves its maximum as it is. */
export function maxPool(x: Value, axes: Axes): Value {
  return reduce("max", outputsOf(axes), tapsOf(axes), (window, tap) => x.at(tapPosition(axes, window, tap)));
}

/** The sizes of the axes along which the window moves, and 1 for the others. A "place" is a position within these. */
function placeShape(axes: Axes): number[] {
  return axes.map(({ input, taps, stride, before }) => (taps > 1 || stride > 1 || before > 0 ? input : 1));
}

function placeOf(position: readonly Index[], axes: Axes): Index {
  const shape = placeShape(axes);
  const clamped = position.map((coordinate, axis) => coordinate.within(shape[axis]));
  return flattenIndex(clamped, shape);
}

/** For each window, the place of its first maximum. A NaN is the maximum of any window that it is in. */
function winningPlaces(x: Value, axes: Axes): Value {
  const nowhere = elementCount(placeShape(axes));
  return map(outputsOf(axes), (window) => {
    const peak = reduceOver("max", tapsOf(axes), (tap) => x.at(tapPosition(axes, window, tap)));
    return reduceOver("min", tapsOf(axes), (tap) => {
      const position = tapPosition(axes, window, tap);
      const element = x.at(position);
      return select(or(equal(element, peak), isNan(element)), placeOf(position, axes), nowhere);
    });
  });
}

/** For each window, the element that `pick` gives for the coordinates of its first maximum. */
export function atMaxima(x: Value, axes: Axes, pick: (position: Index[]) => Expr): Value {
  const [places, shape] = [winningPlaces(x, axes), placeShape(axes)];
  return map(outputsOf(axes), (window) => {
    const place = unflattenIndex(toIndex(places.at(window), elementCount(shape)), shape);
    return pick(place.map((coordinate, axis) => (isBelow(1, shape[axis]) ? coordinate : window[axis])));
  });
}

/**
 * For each position of the image, sums `share` over the windows that may cover it, in those where `receives` holds.
 * Where windows do not overlap there is one, and the sum is a single selection.
 */
function gatherFromWindows(
  share: Value,
  axes: Axes,
  receives: (position: Index[], window: Index[], tap: Index[]) => Expr,
): Value {
  const overlaps = axes.map(({ taps, stride }) => Math.ceil(taps / stride));
  return reduce("add", inputsOf(axes), overlaps, (position, earlier) => {
    const padded = axes.map(({ before }, at) => position[at].add(before));
    const window = axes.map(({ stride }, at) => padded[at].div(stride).sub(earlier[at]));
    const tap = axes.map(({ stride }, at) => padded[at].mod(stride).add(earlier[at].mul(stride)));
    const isTaken = and(isInside(window, share.shape), receives(position, window, tap));
    return select(isTaken, share.at(window), 0);
  });
}

/** Up to this many, looking at a window again for each of its taps costs less than another pass over the image. */
const MOST_TAPS_TO_REVISIT = 4;

/** The number of the tap that has a window's first maximum. No window may start in the padding. */
function winningTap(x: Value, axes: Axes, window: Index[]): Expr {
  const taps = tapsOf(axes);
  const elements = times(elementCount(taps), (tap) =>
    x.at(tapPosition(axes, window, unflattenIndex(Index.of(tap), taps))),
  );
  const peak = elements.reduce((a, b) => max(a, b));
  const wins = elements.slice(0, -1).map((element) => or(equal(element, peak), isNan(element)));
  return wins.reduceRight(
    (later, isWinner, tap) => select(isWinner, Index.of(tap), later),
    toExpr(Index.of(wins.length)),
  );
}

export function maxPoolGradient(x: Value, dy: Value, axes: Axes): Value {
  const areSideBySide = axes.every(({ taps, stride, before }) => taps === stride && before === 0);
  if (areSideBySide && elementCount(tapsOf(axes)) <= MOST_TAPS_TO_REVISIT) {
    return gatherFromWindows(dy, axes, (_, window, tap) =>
      equal(winningTap(x, axes, window), flattenIndex(tap, tapsOf(axes))),
    );
  }
  const places = winningPlaces(x, axes);
  return gatherFromWindows(dy, axes, (position, window) => equal(places.at(window), placeOf(position, axes)));
}

/** Divides by the number of taps of each window that lie in the image. */
function perTap(sums: Value, axes: Axes): Value {
  return map(sums.shape, (window) => {
    const counts = axes.map(({ input, taps, stride, before }, at) => {
      const start = window[at].mul(stride).sub(before);
      return toExpr(start.add(taps).min(input).sub(start.max(0)));
    });
    const count = counts.reduce((a, b) => mul(a, b), toExpr(Index.of(1)));
    return div(sums.at(window), cast(count, sums.dtype));
  });
}

export function averagePool(x: Value, axes: Axes): Value {
  const sums = reduce("add", outputsOf(axes), tapsOf(axes), (window, tap) => {
    const position = tapPosition(axes, window, tap);
    return select(isInside(position, x.shape), x.at(position), constant(0, x.dtype));
  });
  return perTap(sums, axes);
}

export function averagePoolGradient(dy: Value, axes: Axes): Value {
  return gatherFromWindows(perTap(widened(dy), axes), axes, (_, __, tap) => isInside(tap, tapsOf(axes)));
}
