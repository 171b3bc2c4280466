// Convolutions of 3 by 3 taps with fewer multiplications (Lavin and Gray, "Fast algorithms for convolutional neural networks").
//
// A tile of the image and the filter are each transformed, so that one product over the channels for each of the tile's
// places gives a whole square of outputs. The transforms mix all of a tile, so a caller computes any result that is not finite
// again, directly.

import { mapSeveral, type Update } from "../../compiler/ir/assemble.ts";
import { BLOCK_BYTES, cutIntoBlocks, evenLength, hasCaches } from "../../compiler/ir/blocks.ts";
import { Index } from "../../compiler/ir/indexing.ts";
import { slice } from "../../compiler/ir/map.ts";
import type { Repetition } from "../../compiler/ir/primitive.ts";
import { contract, reduceAxes } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { product, range } from "../../core/arrays.ts";
import { ceilDiv, isBelow, isOpen, minus, mostOf, plus, scaled, typicalOf } from "../../core/size.ts";
import { paddedImage } from "./support.ts";
import type { WindowAxis } from "./window.ts";
import {
  type LineTransform,
  outputsInTile,
  outputsToPlaces,
  type Points,
  placesToOutputs,
  placesToTaps,
  TAPS,
  tapsToPlaces,
  tileLengthOf,
  tileToPlaces,
  transformSquare,
} from "./winograd-transforms.ts";

/** A convolution of one group. */
interface Layer {
  readonly batch: number;
  readonly axes: readonly WindowAxis[];
  readonly channels: number;
  readonly filters: number;
}

/** The positive points for tiles of 2 and of 4 outputs. The second two lose less to rounding than 1 and 2 would. */
const POINTS = [[1], [0.625, 1.5]];

/** Narrower convolutions gain nothing, and stay exact for small whole numbers. */
const FEWEST_CHANNELS = 32;
/** The transforms double a sum's rounding error, which over more equal terms would then pass 1e-5. */
const MOST_CHANNELS = 512;
/** In multiply-adds: transforming one element, and fetching one weight from memory. */
const TRANSFORM_COST = 24;
const WEIGHT_COST = 12;
/** The direct kernel takes an epilogue, and is one launch. */
const HIGHEST_COST = 0.8;

const tilesAlong = ({ output, dilation }: WindowAxis, points: Points): number =>
  ceilDiv(output, outputsInTile(points) * dilation);

/** Undefined if the direct kernel is the better one. Only a CPU's products are slow enough beside its memory. */
export function winogradPoints({ batch, axes, channels, filters }: Layer, image: Value): Points | undefined {
  if (!hasCaches() || image.dtype !== "float32" || axes.length !== 2) return undefined;
  if (axes.some(({ taps, stride }) => taps !== TAPS || stride !== 1)) return undefined;
  if (Math.min(channels, filters) < FEWEST_CHANNELS || channels > MOST_CHANNELS) return undefined;
  // Explicit padding may be so wide that its gradient has to crop.
  if (axes.some(({ before }) => isBelow(before, 0))) return undefined;
  const countOf = (along: (axis: WindowAxis) => number): number => typicalOf(batch) * product(axes.map(along));
  const direct = TAPS ** 2 * (countOf(({ output }) => typicalOf(output)) + WEIGHT_COST) * channels * filters;
  const costOf = (points: Points): number => {
    const tiles = countOf((axis) => tilesAlong({ ...axis, output: typicalOf(axis.output) }, points) * axis.dilation);
    return (
      tileLengthOf(points) ** 2 *
      ((tiles + WEIGHT_COST) * channels * filters + TRANSFORM_COST * tiles * (channels + filters))
    );
  };
  const best = POINTS.reduce((best, points) => (costOf(points) < costOf(best) ? points : best));
  return costOf(best) < HIGHEST_COST * direct ? best : undefined;
}

/** Each block of tiles fetches the weights again, which this many repay. */
const FEWEST_TILES_IN_BLOCK = 96;
/** The transformed weights lie in panels of this many filters, which a product can read where they are. */
const PANEL_FILTERS = 64;

/** A block's sums may take at most this share of the memory of its transformed tiles. */
const MOST_SHARE_OF_SUMS = 0.3;

/** Blocks whose results are added up must not overlap, and must be long enough to repay storing those results. */
function lengthsToSum(
  { channels, filters }: Layer,
  whole: readonly number[],
  most: readonly number[],
): number[] | undefined {
  if (whole.some(isOpen)) return undefined;
  const lengths = most.map((length, axis) => range(1, length + 1).findLast((one) => whole[axis] % one === 0) as number);
  const tiles = product([...lengths, ...whole.slice(2)]);
  return channels * filters <= MOST_SHARE_OF_SUMS * tiles * (channels + filters) ? lengths : undefined;
}

/** The tiles of a layer, or of one block of them. With a dilation, the elements of a tile lie that far apart. */
class Tiling {
  /** The batch, and then for each axis the tiles and the phases. */
  readonly extents: readonly number[];
  private readonly starts: readonly Index[] = [];
  private readonly repetition: Repetition | undefined;
  readonly places: number;
  /** The outputs that all the tiles cover along each axis. */
  private readonly covered: readonly number[];

  /** @param isSummed Whether the blocks' results are added up, rather than put side by side. */
  constructor(
    private readonly layer: Layer,
    private readonly points: Points,
    isSummed: boolean,
  ) {
    const { batch, axes, channels, filters } = layer;
    const whole = [batch, ...axes.flatMap((axis) => [tilesAlong(axis, points), axis.dilation])];
    this.places = tileLengthOf(points) ** 2;
    this.covered = axes.map((axis) => scaled(tilesAlong(axis, points), outputsInTile(points) * axis.dilation));
    this.extents = whole;
    const wanted = Math.max(BLOCK_BYTES / (4 * this.places * (channels + filters)), FEWEST_TILES_IN_BLOCK);
    const [inAll, inImage, inRow] = [0, 1, 2].map((axis) => product(whole.slice(axis).map(typicalOf)));
    if (inAll < 2 * wanted) return;
    // A block is several images, or some rows of one.
    const even =
      inImage > 1.5 * wanted
        ? [1, evenLength(whole[1], (1.25 * wanted) / inRow)]
        : [evenLength(batch, (1.25 * wanted) / inImage), whole[1]];
    const lengths = isSummed ? lengthsToSum(layer, whole, even) : even;
    if (!lengths) return;
    ({ starts: this.starts, repetition: this.repetition } = cutIntoBlocks(whole.slice(0, 2), lengths));
    this.extents = [...lengths, ...whole.slice(2)];
  }

  get count(): number {
    return product(this.extents);
  }

  /** The coordinates in an image of an element of a tile. */
  private elementOf(inBlock: readonly Index[], ...offsets: number[]): Index[] {
    const [item, ...index] = inBlock.map((coordinate, axis) => coordinate.add(this.starts[axis] ?? 0));
    const position = this.layer.axes.map(({ dilation }, axis) =>
      index[2 * axis]
        .mul(outputsInTile(this.points))
        .add(offsets[axis])
        .mul(dilation)
        .add(index[2 * axis + 1]),
    );
    return [item, ...position, index[index.length - 1]];
  }

  /**
   * Of shape [tiles, places, channels]. The image has all that the tiles reach.
   * @param placeAxis 0 puts the places first.
   */
  toPlaces(image: Value, transform: LineTransform, side: number, placeAxis: 0 | -1): Value {
    const { extents, places, points } = this;
    const loops = [...extents, image.shape[image.rank - 1]];
    const transformed = mapSeveral(loops.toSpliced(placeAxis, 0, places), "float32", loops, (index) =>
      transformSquare(transform, points, side, (row, column) => image.at(this.elementOf(index, row, column))).map(
        (value, place) => ({ at: index.toSpliced(placeAxis, 0, Index.of(place)), value }),
      ),
    );
    return transformed.reshape([this.count, loops[loops.length - 1]].toSpliced(placeAxis, 0, places));
  }

  toImage(products: Value): Value {
    const { extents, places, points } = this;
    const { batch, axes, filters } = this.layer;
    const [tiles, side, length] = [
      products.reshape([...extents, places, filters]),
      tileLengthOf(points),
      outputsInTile(points),
    ];
    const outputsOf = (index: Index[]): Update[] =>
      transformSquare(placesToOutputs, points, side, (row, column) =>
        tiles.at(index.toSpliced(-1, 0, Index.of(row * side + column))),
      ).map((value, at) => ({ at: this.elementOf(index, Math.floor(at / length), at % length), value }));
    const whole = mapSeveral(
      [batch, ...this.covered, filters],
      "float32",
      [...extents, filters],
      outputsOf,
      this.repetition,
    );
    return slice(whole, [0, 0, 0, 0], [batch, ...axes.map(({ output }) => output), filters]);
  }

  /** The sum over the blocks of what each gives. */
  summed(ofBlock: Value): Value {
    const { repetition, extents, starts } = this;
    if (!repetition) return ofBlock;
    const counts = [this.layer.batch, tilesAlong(this.layer.axes[0], this.points)].map(
      (whole, axis) => whole / extents[axis],
    );
    const block = starts.map((start, axis) => start.div(extents[axis]));
    const each = (index: Index[]): Update[] => [{ at: [...block, ...index], value: ofBlock.at(index) }];
    return reduceAxes(
      "add",
      mapSeveral([...counts, ...ofBlock.shape], "float32", ofBlock.shape, each, repetition),
      [0, 1],
    );
  }

  /** An open image gets the most that any of its sizes needs, so that no border comes and goes. */
  padded(image: Value, kind: "input" | "output"): Value {
    const paddings = this.layer.axes.map((axis, at) => {
      const [before, margin] = kind === "input" ? [axis.before, (TAPS - 1) * axis.dilation] : [0, 0];
      const after = minus(plus(this.covered[at], margin), plus(before, axis[kind]));
      return [before, Math.max(mostOf(after), 0)];
    });
    return paddedImage(image, paddings);
  }
}

export interface TiledResult {
  readonly result: Value;
  /** The image, from the element that the first tap of the first window meets. */
  readonly padded: Value;
}

/** Of shape [places, panels, channels, filters in a panel]. */
function transformFilter(filter: Value, { channels, filters }: Layer, points: Points): Value {
  const width = filters % PANEL_FILTERS === 0 ? PANEL_FILTERS : filters;
  const [taps, loops] = [
    filter.reshape([TAPS, TAPS, channels, filters / width, width]),
    [filters / width, channels, width],
  ];
  return mapSeveral([tileLengthOf(points) ** 2, ...loops], "float32", loops, ([panel, channel, column]) =>
    transformSquare(tapsToPlaces, points, TAPS, (...tap) => taps.at([...tap, channel, panel, column])).map(
      (value, place) => ({
        at: [place, panel, channel, column],
        value,
      }),
    ),
  );
}

export function winogradConvolve(image: Value, filter: Value, layer: Layer, points: Points): TiledResult {
  const weights = transformFilter(filter, layer, points);
  const [places, panels, channels, width] = weights.shape;
  const tiling = new Tiling(layer, points, false);
  const padded = tiling.padded(image, "input");
  const tiles = tiling.toPlaces(padded, tileToPlaces, tileLengthOf(points), -1);
  const products = contract(
    [tiling.count, places, panels, width],
    [channels],
    ([tile, place, panel, column], [channel]) => [
      tiles.at([tile, place, channel]),
      weights.at([place, panel, channel, column]),
    ],
  );
  return { result: tiling.toImage(products), padded };
}

/** The same steps backwards, for the filter. */
export function winogradFilterGradient(image: Value, dy: Value, layer: Layer, points: Points): TiledResult {
  const { channels, filters } = layer;
  const [tiling, side] = [new Tiling(layer, points, true), tileLengthOf(points)];
  const padded = tiling.padded(image, "input");
  const tiles = tiling.toPlaces(padded, tileToPlaces, side, 0);
  const outputs = tiling.toPlaces(tiling.padded(dy, "output"), outputsToPlaces, outputsInTile(points), 0);
  const ofBlock = contract([tiling.places, channels, filters], [tiling.count], ([place, channel, column], [tile]) => [
    tiles.at([place, tile, channel]),
    outputs.at([place, tile, column]),
  ]);
  const products = tiling.summed(ofBlock);
  const result = mapSeveral([TAPS ** 2, channels, filters], "float32", [channels, filters], (index) =>
    transformSquare(placesToTaps, points, side, (row, column) => products.at([row * side + column, ...index])).map(
      (value, tap) => ({ at: [tap, ...index], value }),
    ),
  );
  return { result: result.reshape([TAPS, TAPS, channels, filters]), padded };
}
