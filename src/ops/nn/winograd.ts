// Convolutions of 3 by 3 taps with fewer multiplications (Lavin and Gray, "Fast algorithms for convolutional neural networks").
//
// A tile of the image and the filter are each transformed, so that one product over the channels for each of the tile's
// places gives a whole block of outputs. The transforms evaluate and interpolate polynomials at 0, at infinity, and at pairs of
// opposite points. They mix all of a tile, so a caller computes any result that is not finite again, directly.

import { mapSeveral, pad } from "../../compiler/ir/assemble.ts";
import { currentCompilation } from "../../compiler/ir/compilation.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import { Index } from "../../compiler/ir/indexing.ts";
import { map, slice } from "../../compiler/ir/map.ts";
import { add, fma, mul, sub } from "../../compiler/ir/math.ts";
import { contract } from "../../compiler/ir/reduce.ts";
import { Value } from "../../compiler/ir/value.ts";
import { product, range, times } from "../../core/arrays.ts";
import { ceilDiv, isBelow, minus, mostOf, plus, scaled, typicalOf } from "../../core/size.ts";
import type { WindowAxis } from "./window.ts";

const TAPS = 3;

/** A convolution of one group. */
interface Layer {
  readonly batch: number;
  readonly axes: readonly WindowAxis[];
  readonly channels: number;
  readonly filters: number;
}

/** The positive points of the blocks of 2 and of 4 outputs. These two lose a third as much to rounding as 1 and 2 would. */
const POINTS = [[1], [0.625, 1.5]];

type Points = readonly number[];

const blockLengthOf = (points: Points): number => 2 * points.length;
const tileLengthOf = (points: Points): number => blockLengthOf(points) + TAPS - 1;

/** Narrower convolutions gain nothing, and stay exact for small whole numbers. */
const FEWEST_CHANNELS = 32;
/** In multiply-adds: transforming one element, and fetching one weight from memory. */
const TRANSFORM_COST = 24;
const WEIGHT_COST = 12;
/** The direct kernel takes an epilogue, and is one launch. */
const HIGHEST_COST = 0.8;

const blocksAlong = ({ output, dilation }: WindowAxis, points: Points): number =>
  ceilDiv(output, blockLengthOf(points) * dilation);

/** Undefined if the direct kernel is the better one. Only a CPU's products are slow enough beside its memory. */
export function winogradPoints({ batch, axes, channels, filters }: Layer, image: Value): Points | undefined {
  const { vectors, tilesItself } = currentCompilation().capabilities;
  if (!vectors || tilesItself || image.dtype !== "float32" || axes.length !== 2) return undefined;
  if (axes.some(({ taps, stride }) => taps !== TAPS || stride !== 1) || Math.min(channels, filters) < FEWEST_CHANNELS)
    return undefined;
  // Explicit padding may be so wide that its gradient has to crop.
  if (axes.some(({ before }) => isBelow(before, 0))) return undefined;
  const countOf = (along: (axis: WindowAxis) => number): number => typicalOf(batch) * product(axes.map(along));
  const direct = TAPS ** 2 * (countOf(({ output }) => typicalOf(output)) + WEIGHT_COST) * channels * filters;
  const costOf = (points: Points): number => {
    const tiles = countOf((axis) => blocksAlong({ ...axis, output: typicalOf(axis.output) }, points) * axis.dilation);
    return (
      tileLengthOf(points) ** 2 *
      ((tiles + WEIGHT_COST) * channels * filters + TRANSFORM_COST * tiles * (channels + filters))
    );
  };
  const best = POINTS.reduce((best, points) => (costOf(points) < costOf(best) ? points : best));
  return costOf(best) < HIGHEST_COST * direct ? best : undefined;
}

/** The coefficients, in rising powers of x², of the product of x² - p² over the points. */
function vanishingAt(points: Points): number[] {
  return points.reduce((sofar, point) => [...sofar, 0].map((own, at) => (sofar[at - 1] ?? 0) - point ** 2 * own), [1]);
}

/** The terms with a factor of 1 cost no multiplication. */
function weightedSum(terms: readonly Expr[], factors: readonly number[]): Expr {
  const first = Math.max(factors.indexOf(1), 0);
  const start = factors[first] === 1 ? terms[first] : mul(terms[first], factors[first]);
  return factors.reduce((sum, factor, at) => (at === first ? sum : fma(terms[at], factor, sum)), start);
}

/** Places are in this order: 0, each point and its opposite, infinity. */
type LineTransform = (line: readonly Expr[], points: Points) => Expr[];

const everyOther = (line: readonly Expr[], first: number): Expr[] =>
  line.filter((_, at) => at >= first && (at - first) % 2 === 0);

const tileToPlaces: LineTransform = (line, points) => {
  const pairs = points.flatMap((point) => {
    const others = vanishingAt(points.filter((other) => other !== point));
    const [odd, even] = [1, 2].map((first) => weightedSum(everyOther(line, first), others));
    return [fma(odd, point, even), fma(odd, -point, even)];
  });
  const [atZero, atInfinity] = [0, 1].map((first) => weightedSum(everyOther(line, first), vanishingAt(points)));
  return [atZero, ...pairs, atInfinity];
};

const placesToBlock: LineTransform = (line, points) => {
  const [sums, differences] = [add, sub].map((join) => points.map((_, at) => join(line[2 * at + 1], line[2 * at + 2])));
  const block = times(blockLengthOf(points), (power) =>
    weightedSum(
      power % 2 === 0 ? sums : differences,
      points.map((point) => point ** power),
    ),
  );
  return block.with(0, add(block[0], line[0])).with(-1, add(block[block.length - 1], line[line.length - 1]));
};

/** The transpose of `placesToBlock`. */
const blockToPlaces: LineTransform = (line, points) => {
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

/** Along both axes of a square. The result is listed row by row. */
function transformSquare(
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

/** How the outputs are cut into blocks. With a dilation, the outputs of a block lie that far apart. */
class Tiling {
  /** The batch, and then for each axis the blocks and the phases. */
  private readonly extents: number[];
  readonly count: number;
  readonly places: number;
  /** The outputs that the blocks cover along each axis. */
  readonly covered: number[];

  constructor(
    private readonly layer: Layer,
    private readonly points: Points,
  ) {
    const { batch, axes } = layer;
    this.extents = [batch, ...axes.flatMap((axis) => [blocksAlong(axis, points), axis.dilation])];
    this.count = product(this.extents);
    this.places = tileLengthOf(points) ** 2;
    this.covered = axes.map((axis) => scaled(blocksAlong(axis, points), blockLengthOf(points) * axis.dilation));
  }

  /** The coordinates in an image of an element of a tile. */
  private elementOf([item, ...index]: readonly Index[], ...offsets: number[]): Index[] {
    const position = this.layer.axes.map(({ dilation }, axis) =>
      index[2 * axis]
        .mul(blockLengthOf(this.points))
        .add(offsets[axis])
        .mul(dilation)
        .add(index[2 * axis + 1]),
    );
    return [item, ...position, index[index.length - 1]];
  }

  /** Of shape [tiles, places, channels]. The image has all that the tiles reach. */
  toPlaces(image: Value, transform: LineTransform, side: number): Value {
    const { extents, places, points } = this;
    const channels = image.shape[image.rank - 1];
    const transformed = mapSeveral([...extents, places, channels], "float32", [...extents, channels], (index) =>
      transformSquare(transform, points, side, (row, column) => image.at(this.elementOf(index, row, column))).map(
        (value, place) => ({ at: index.toSpliced(-1, 0, Index.of(place)), value }),
      ),
    );
    return transformed.reshape([this.count, places, channels]);
  }

  toImage(products: Value): Value {
    const { extents, places, points } = this;
    const { batch, axes, filters } = this.layer;
    const [tiles, side, length] = [
      products.reshape([...extents, places, filters]),
      tileLengthOf(points),
      blockLengthOf(points),
    ];
    const whole = mapSeveral([batch, ...this.covered, filters], "float32", [...extents, filters], (index) =>
      transformSquare(placesToBlock, points, side, (row, column) =>
        tiles.at(index.toSpliced(-1, 0, Index.of(row * side + column))),
      ).map((value, at) => ({ at: this.elementOf(index, Math.floor(at / length), at % length), value })),
    );
    return slice(whole, [0, 0, 0, 0], [batch, ...axes.map(({ output }) => output), filters]);
  }

  /** An open image gets the most that any of its sizes needs, so that no border comes and goes. */
  padToReach(image: Value, margins: readonly number[], befores: readonly number[]): Value {
    const paddings = this.covered.map((covered, axis) => {
      const after = minus(plus(covered, margins[axis]), plus(befores[axis], image.shape[axis + 1]));
      return [befores[axis], Math.max(mostOf(after), 0)];
    });
    return pad(image, [[0, 0], ...paddings, [0, 0]]);
  }
}

/** Of shape [places, taps], both row by row. */
function squareFactors(points: Points): Value {
  const factors = tapFactors(points);
  const all = factors.flatMap((down) => factors.flatMap((across) => down.flatMap((a) => across.map((b) => a * b))));
  return Value.literal("float32", [factors.length ** 2, TAPS ** 2], Float32Array.from(all));
}

/** The result of the transforms, and the padded image that they read. */
export interface Transformed {
  readonly result: Value;
  /** Its first element is the one that the first tap of the first window meets. */
  readonly padded: Value;
}

function transformImage(
  image: Value,
  { axes }: Layer,
  tiling: Tiling,
  points: Points,
): { padded: Value; tiles: Value } {
  const padded = tiling.padToReach(
    image,
    axes.map(({ dilation }) => (TAPS - 1) * dilation),
    axes.map(({ before }) => before),
  );
  return { padded, tiles: tiling.toPlaces(padded, tileToPlaces, tileLengthOf(points)) };
}

export function winogradConvolve(image: Value, filter: Value, layer: Layer, points: Points): Transformed {
  const { channels, filters } = layer;
  const [tiling, factors, taps] = [
    new Tiling(layer, points),
    squareFactors(points),
    filter.reshape([TAPS ** 2, channels, filters]),
  ];
  const { padded, tiles } = transformImage(image, layer, tiling, points);
  const weights = map(
    [tiling.places, channels, filters],
    ([place, ...rest]) =>
      times(TAPS ** 2, (tap) => [taps.at([tap, ...rest]), factors.at([place, tap])]).reduce<Expr | undefined>(
        (sum, [weight, factor]) => (sum ? fma(weight, factor, sum) : mul(weight, factor)),
        undefined,
      ) as Expr,
  );
  const products = contract([tiling.count, tiling.places, filters], [channels], ([tile, place, column], [channel]) => [
    tiles.at([tile, place, channel]),
    weights.at([place, channel, column]),
  ]);
  return { result: tiling.toImage(products), padded };
}

/** The same steps backwards, for the filter. */
export function winogradFilterGradient(image: Value, dy: Value, layer: Layer, points: Points): Transformed {
  const { channels, filters } = layer;
  const [tiling, factors] = [new Tiling(layer, points), tapFactors(points)];
  const { padded, tiles } = transformImage(image, layer, tiling, points);
  const blocks = tiling.toPlaces(tiling.padToReach(dy, [0, 0], [0, 0]), blockToPlaces, blockLengthOf(points));
  const products = contract([tiling.places, channels, filters], [tiling.count], ([place, channel, column], [tile]) => [
    tiles.at([tile, place, channel]),
    blocks.at([tile, place, column]),
  ]);
  const placesToTaps: LineTransform = (line) =>
    times(TAPS, (tap) => {
      const used = range(0, line.length).filter((place) => factors[place][tap] !== 0);
      return weightedSum(
        used.map((place) => line[place]),
        used.map((place) => factors[place][tap]),
      );
    });
  const side = tileLengthOf(points);
  const result = mapSeveral([TAPS ** 2, channels, filters], "float32", [channels, filters], (index) =>
    transformSquare(placesToTaps, points, side, (row, column) => products.at([row * side + column, ...index])).map(
      (value, tap) => ({ at: [tap, ...index], value }),
    ),
  );
  return { result: result.reshape([TAPS, TAPS, channels, filters]), padded };
}
