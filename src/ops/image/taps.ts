// Resampling along one axis. Each output coordinate is a weighted sum of a few input coordinates, its taps, which
// depend only on sizes and so are tabulated beforehand. A gradient scatters through the same table.

import { update } from "../../compiler/ir/assemble.ts";
import { currentCompilation } from "../../compiler/ir/compilation.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import type { Index, IndexLike } from "../../compiler/ir/indexing.ts";
import { fill, map, stored, toIndex } from "../../compiler/ir/map.ts";
import { add, cast, greaterEqual, less, mul, reduceOver, select, toExpr } from "../../compiler/ir/math.ts";
import { Value } from "../../compiler/ir/value.ts";
import { evaluatePortably } from "../../compiler/program/constants.ts";
import { product, times } from "../../core/arrays.ts";
import { checkConcreteShape, elementCount, type Shape } from "../../core/shape.ts";
import { floorDiv, isSurelyBelow, scaled } from "../../core/size.ts";

export interface Tap {
  readonly source: number;
  readonly weight: number;
}

/** Taps that a kernel can work out, and so may depend on open sizes. */
interface TapFormula {
  readonly count: number;
  tapsOf(target: Index): readonly { readonly source: Index; readonly weight: Expr }[];
}

type TapList = (target: number) => readonly Tap[];

/** Gives the taps of one output coordinate. */
export type Sampler = TapFormula | TapList;

/** Both values are [tap, target]. */
interface Tabulation {
  readonly sources: Value;
  readonly weights: Value;
  readonly isRagged: boolean;
}

/** Fewer channels than this would leave most lanes idle, so they share the last axis with the columns. */
const FEWEST_VECTORISED_CHANNELS = 8;
const MOST_UNROLLED_TAPS = 8;
const NO_SOURCE = -1;

function tabulateList(sampler: TapList, targets: number, group: number): Tabulation {
  let [width, isRagged] = [0, false];
  for (let target = 0; target < targets; target++) {
    const count = sampler(target).length;
    isRagged ||= target > 0 && count !== width;
    width = Math.max(width, count);
  }
  const shape = checkConcreteShape([width, targets * group]);
  const sources = new Int32Array(elementCount(shape)).fill(NO_SOURCE);
  const weights = new Float32Array(sources.length);
  for (let target = 0; target < targets; target++) {
    for (const [tap, { source, weight }] of sampler(target).entries()) {
      const start = (tap * targets + target) * group;
      for (let member = 0; member < group; member++) sources[start + member] = source * group + member;
      weights.fill(weight, start, start + group);
    }
  }
  return {
    sources: Value.literal("int32", shape, sources),
    weights: Value.literal("float32", shape, weights),
    isRagged,
  };
}

/** Where sizes are fixed it is worked out while compiling, since a GPU may round otherwise and pick another pixel. */
function tabulateFormula({ count, tapsOf }: TapFormula, targets: number, group: number): Tabulation {
  const tableOf = (entry: (tap: ReturnType<typeof tapsOf>[number], member: Index) => Expr): Value => {
    const table = map([count, targets, group], ([tap, target, member]) =>
      tapsOf(target)
        .map((one) => entry(one, member))
        .reduce((earlier, own, at) => select(less(tap, at), earlier, own)),
    ).reshape([count, scaled(targets, group)]);
    return (!currentCompilation().sizeSpace && evaluatePortably(table)) || stored(table);
  };
  const sources = tableOf(({ source }, member) => toExpr(source.mul(group).add(member)));
  return { sources, weights: tableOf(({ weight }) => weight), isRagged: false };
}

class TapTable {
  /** The most taps that a coordinate has. */
  readonly width: number;
  private readonly isRagged: boolean;
  private readonly sources: Value;
  private readonly weights: Value;

  /** Each coordinate of both the source and the target stands for `group` neighbouring elements. */
  constructor(sampler: Sampler, targets: number, group = 1) {
    const { sources, weights, isRagged } =
      "tapsOf" in sampler ? tabulateFormula(sampler, targets, group) : tabulateList(sampler, targets, group);
    this.width = sources.shape[0];
    this.isRagged = isRagged;
    this.sources = sources;
    this.weights = weights;
  }

  source(tap: IndexLike, target: IndexLike, size: number): IndexLike {
    return toIndex(this.sources.at([tap, target]), size);
  }

  weight(tap: IndexLike, target: IndexLike): Expr {
    return this.weights.at([tap, target]);
  }

  /** A weight of zero would not do for padding, since it turns an infinity into NaN. */
  unlessPadding(tap: IndexLike, target: IndexLike, term: Expr): Expr {
    return this.isRagged ? select(greaterEqual(this.sources.at([tap, target]), 0), term, 0) : term;
  }
}

/** The taps of one output element. */
interface Neighbours {
  readonly count: number;
  element(tap: IndexLike): Expr;
  weight(tap: IndexLike): Expr;
  unlessPadding(tap: IndexLike, term: Expr): Expr;
}

export type Blend = (neighbours: Neighbours) => Expr;

const weightedSum: Blend = ({ count, element, weight, unlessPadding }) => {
  const term = (tap: IndexLike): Expr => unlessPadding(tap, mul(cast(element(tap), "float32"), weight(tap)));
  if (count === 0 || count > MOST_UNROLLED_TAPS) return reduceOver("add", [count], ([tap]) => term(tap));
  return times(count, term).reduce((sum, next) => add(sum, next));
};

function around(x: Value, axis: number): [outer: number, size: number, inner: number] {
  return [product(x.shape.slice(0, axis)), x.shape[axis], product(x.shape.slice(axis + 1))];
}

/** Gives an axis of `x` the size `targets`. */
export function resample(
  x: Value,
  axis: number,
  targets: number,
  sampler: Sampler,
  blend = weightedSum,
  dtype: Value["dtype"] = "float32",
): Value {
  const shape = x.shape.with(axis, targets);
  if (x.size === 0) return fill(shape, 0, dtype);
  const [outer, size, inner] = around(x, axis);
  const group = isSurelyBelow(inner, FEWEST_VECTORISED_CHANNELS) ? inner : 1;
  const table = new TapTable(sampler, targets, group);
  const source = x.reshape([outer, scaled(size, group), floorDiv(inner, group)]);
  const element = ([row, target, column]: IndexLike[]): Expr =>
    blend({
      count: table.width,
      element: (tap) => source.at([row, table.source(tap, target, scaled(size, group)), column]),
      weight: (tap) => table.weight(tap, target),
      unlessPadding: (tap, term) => table.unlessPadding(tap, target, term),
    });
  return map([outer, scaled(targets, group), floorDiv(inner, group)], element, dtype).reshape(shape);
}

/** The transpose of `resample`: adds each element of `dy` to its taps, along an axis that had `size` elements. */
export function scatterToTaps(dy: Value, axis: number, size: number, sampler: Sampler): Value {
  const shape = dy.shape.with(axis, size);
  if (dy.size === 0 || size === 0) return fill(shape, 0, dy.dtype);
  const [outer, targets, inner] = around(dy, axis);
  const table = new TapTable(sampler, targets);
  const rows = dy.reshape([outer, targets, inner]);
  const zeros = fill([outer, size, inner], 0, dy.dtype);
  const sums = update(zeros, [outer, targets, table.width, inner], [1, 2], ([row, target, tap, column], current) => {
    const at = [row, table.source(tap, target, size), column];
    const share = mul(rows.at([row, target, column]), cast(table.weight(tap, target), dy.dtype));
    return { at, value: add(current.at(at), table.unlessPadding(tap, target, share)) };
  });
  return sums.reshape(shape);
}

/**
 * Scatters float32 images along both axes at once and sums in float64. Each term is a float32 product, as in
 * TensorFlow, whose rounding a float64 result shows. Every coordinate must have the same number of taps.
 */
export function scatterInFloat64(dy: Value, shape: Shape, [rows, columns]: readonly Sampler[]): Value {
  const zeros = fill(shape, 0, "float64");
  if (dy.size === 0) return zeros;
  const [batch, height, width, channels] = dy.shape;
  const [down, across] = [new TapTable(rows, height), new TapTable(columns, width)];
  const extents = [batch, height, width, down.width, across.width, channels];
  return update(zeros, extents, [1, 2, 3, 4], ([image, y, x, rowTap, columnTap, channel], current) => {
    const at = [image, down.source(rowTap, y, shape[1]), across.source(columnTap, x, shape[2]), channel];
    const share = mul(mul(dy.at([image, y, x, channel]), down.weight(rowTap, y)), across.weight(columnTap, x));
    return { at, value: add(current.at(at), cast(share, "float64")) };
  });
}
