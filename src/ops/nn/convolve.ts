// Grouped convolution in any number of dimensions, and its two gradients, each as a contraction over a padded copy.
//
// Images are [batch, ...positions, channels] and filters [...taps, channels in a group, filters]. With one channel
// and one filter in each group, both factors vary along the last axis, and `contract` gives the depthwise kernel.

import { assemble, type Piece, pad } from "../../compiler/ir/assemble.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import { Index } from "../../compiler/ir/indexing.ts";
import { fill, map, rearrange, slice, stored } from "../../compiler/ir/map.ts";
import { abs, less, mul, reduceOver, select, withShortcut } from "../../compiler/ir/math.ts";
import { contract } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { product, sameItems, total } from "../../core/arrays.ts";
import type { Shape } from "../../core/shape.ts";
import { isOpen, minus, mostOf, plus, scaled, typicalOf } from "../../core/size.ts";
import { missingWindows, type PhaseRun, type Phases, phasesOf, withoutMissingWindows } from "./phases.ts";
import { paddedImage } from "./support.ts";
import {
  inputsOf,
  isInside,
  outputsOf,
  reachOf,
  tapPosition,
  tapsOf,
  type WindowAxis,
  withoutIdleTaps,
} from "./window.ts";
import { winogradConvolve, winogradFilterGradient, winogradPoints } from "./winograd.ts";

export interface Convolution {
  readonly batch: number;
  readonly axes: readonly WindowAxis[];
  readonly groups: number;
  /** Both count within one group. */
  readonly channels: number;
  readonly filters: number;
}

/** Fewer filters in a group than this would leave most lanes of a matrix product empty. */
const FEWEST_FILTERS_FOR_PRODUCT = 8;
/** With this many, the lanes of every target run along the channels. */
const FEWEST_CHANNELS_FOR_MASK = 16;
const MOST_MASKED_TAPS = 9;
/** Along an axis with more cycles than this, the ends are too small a share to be worth kernels of their own. */
const MOST_TRIMMED_CYCLES = 64;
const MOST_TRIMMED_PIECES = 32;
/** What one more product costs: its launch in multiply-adds, and the packing of its weights in rows. */
const LAUNCH_COST = 500_000;
const PACKING_COST = 32;
/** A gradient in pieces takes no epilogue, so a small saving would be lost. */
const HIGHEST_TRIMMED_COST = 0.85;

/** Gives each filter of a depthwise convolution a copy of its channel, so that lanes can run across all filters. */
function withFullLanes(image: Value, convolution: Convolution): [Value, Convolution] {
  const { groups, channels, filters } = convolution;
  if (channels > 1 || groups === 1 || filters === 1 || filters >= FEWEST_FILTERS_FOR_PRODUCT) {
    return [image, convolution];
  }
  const repeated = rearrange(image, [...image.shape, filters], (index) => index.slice(0, -1));
  const shape = image.shape.with(-1, groups * filters);
  return [stored(repeated).reshape(shape), { ...convolution, groups: groups * filters, filters: 1 }];
}

/**
 * A large dilation can put taps far outside the image, and padding up to them would take memory without bound.
 * @returns The convolution without such taps, and the coordinates in the filter of the first that is left.
 */
function withLiveTaps(convolution: Convolution): { live: Convolution; corner: number[] } {
  const axes = convolution.axes.map((axis) => (axis.dilation > 1 ? withoutIdleTaps(axis) : axis));
  const corner = convolution.axes.map(({ before, dilation }, at) => minus(before, axes[at].before) / dilation);
  return { live: { ...convolution, axes }, corner: [...corner, 0, 0] };
}

function filterShape({ axes, groups, channels, filters }: Convolution): number[] {
  return [...tapsOf(axes), channels, groups * filters];
}

/** The part of the filter that can meet the image, with its last axis split into groups. */
function liveWeights(filter: Value, convolution: Convolution, groups: number): Value {
  const { live, corner } = withLiveTaps(convolution);
  const shape = filterShape(live);
  const kept = slice(filter.reshape(filterShape(convolution)), corner, shape);
  return kept.reshape([...shape.slice(0, -1), groups, shape[shape.length - 1] / groups]);
}

/** Splits the last axis into groups, and surrounds the positions with zeros. */
function groupedAndPadded(image: Value, groups: number, paddings: readonly number[][]): Value {
  const padded = paddedImage(image, paddings);
  return padded.reshape([...padded.shape.slice(0, -1), groups, image.shape[image.rank - 1] / groups]);
}

/** Reads the image by window and tap. It is padded first, so that no read needs a clamp. */
function windowReader(image: Value, { axes, groups }: Convolution) {
  const paddings = axes.map(({ input, output, taps, stride, dilation, before }) => {
    const reach = reachOf(output, stride, (taps - 1) * dilation + 1);
    // An open image gets the most that any of its sizes needs, so that no border comes and goes.
    return [before, minus(reach, plus(before, input))].map((count) => Math.max(mostOf(count), 0));
  });
  const padded = groupedAndPadded(image, groups, paddings);
  const shifted = axes.map((axis, at) => ({ ...axis, before: minus(axis.before, paddings[at][0]) }));
  return (item: Index, window: Index[], tap: Index[], group: Index, channel: Index) =>
    padded.at([item, ...tapPosition(shifted, window, tap), group, channel]);
}

/**
 * An image that the program computes is written straight into its padding, but one that it is given has to be copied
 * there. That takes as long as a small depthwise convolution itself, while a mask that whole vectors share costs little.
 */
function readsInPlace(image: Value, { axes, groups, channels, filters }: Convolution): boolean {
  const isDepthwise = channels === 1 && filters === 1 && groups >= FEWEST_CHANNELS_FOR_MASK;
  return (
    isDepthwise && product(tapsOf(axes)) <= MOST_MASKED_TAPS && image.primitive.kind === "input" && image.size !== 0
  );
}

function maskedReader(image: Value, { axes }: Convolution): ReturnType<typeof windowReader> {
  return (item, window, tap, group) => {
    const position = tapPosition(axes, window, tap);
    return select(isInside(position, inputsOf(axes)), image.at([item, ...position, group]), 0);
  };
}

/** Each element that is not finite is summed directly, since an infinity or NaN must reach only the windows that hold it. */
function directWhereNotFinite(result: Value, extents: Shape, term: (index: Index[], inner: Index[]) => Expr): Value {
  return map(result.shape, (index) => {
    const element = result.at(index);
    const direct = reduceOver("add", extents, (inner) => term(index, inner));
    return withShortcut(less(abs(element), Number.POSITIVE_INFINITY), element, direct);
  });
}

const unpadded = ({ axes }: Convolution): WindowAxis[] => axes.map((axis) => ({ ...axis, before: 0 }));

function convolveByTiles(image: Value, filter: Value, layout: Convolution, points: readonly number[]): Value {
  const { result, padded } = winogradConvolve(image, filter, layout, points);
  const weights = filter.reshape(filterShape(layout));
  return directWhereNotFinite(result, weights.shape.slice(0, -1), ([item, ...window], tap) =>
    mul(padded.at([item, ...tapPosition(unpadded(layout), window, tap), tap[2]]), weights.at([...tap, window[2]])),
  );
}

function filterGradientByTiles(image: Value, dy: Value, layout: Convolution, points: readonly number[]): Value {
  const { result, padded } = winogradFilterGradient(image, dy, layout, points);
  return directWhereNotFinite(result, dy.shape.slice(0, -1), (tap, [item, ...window]) =>
    mul(padded.at([item, ...tapPosition(unpadded(layout), window, tap), tap[2]]), dy.at([item, ...window, tap[3]])),
  );
}

/** With strides of 1, the input's gradient is a convolution with the filter turned round. */
function transposedLayout({ axes, channels, filters, ...rest }: Convolution): Convolution {
  const turned = axes.map((axis) => {
    const before = minus((axis.taps - 1) * axis.dilation, axis.before);
    return { ...axis, input: axis.output, output: axis.input, before };
  });
  return { ...rest, axes: turned, channels: filters, filters: channels };
}

export function convolve(input: Value, filter: Value, convolution: Convolution): Value {
  const [image, layout] = withFullLanes(input, withLiveTaps(convolution).live);
  const { batch, axes, groups, channels, filters } = layout;
  const weights = liveWeights(filter, convolution, groups);
  const shape = [batch, ...outputsOf(axes), groups, filters];
  if (weights.size === 0) return fill(shape, 0, input.dtype);
  const points = groups === 1 && winogradPoints(layout, image);
  if (points) return convolveByTiles(image, weights, layout, points);
  const imageAt = readsInPlace(image, layout) ? maskedReader(image, layout) : windowReader(image, layout);
  return contract(shape, [...tapsOf(axes), channels], ([item, ...window], tap) => {
    const [group, column] = window.slice(-2);
    return [imageAt(item, window, tap, group, tap[axes.length]), weights.at([...tap, group, column])];
  });
}

export function filterGradient(input: Value, dy: Value, convolution: Convolution): Value {
  const { live, corner } = withLiveTaps(convolution);
  const [whole, kept] = [filterShape(convolution), filterShape(live)];
  if (kept.includes(0)) return fill(whole, 0, input.dtype);
  const [image, layout] = withFullLanes(input, live);
  const { batch, axes, groups, channels, filters } = layout;
  const points = groups === 1 && sameItems(kept, whole) && winogradPoints(layout, image);
  if (points) return filterGradientByTiles(image, dy, layout, points);
  const imageAt = windowReader(image, layout);
  const grouped = dy.reshape([batch, ...outputsOf(axes), groups, filters]);
  const shape = [...tapsOf(axes), channels, groups, filters];
  const gradient = contract(shape, [batch, ...outputsOf(axes)], (tap, [item, ...window]) => {
    const [channel, group, column] = tap.slice(-3);
    return [imageAt(item, window, tap, group, channel), grouped.at([item, ...window, group, column])];
  });
  const idleTaps = whole.map((size, axis) => [corner[axis], size - corner[axis] - kept[axis]]);
  return pad(gradient.reshape(kept), idleTaps);
}

function combinations<T>(lists: readonly (readonly T[])[]): T[][] {
  return lists.reduce<T[][]>((heads, list) => heads.flatMap((head) => list.map((item) => [...head, item])), [[]]);
}

function costOf(phases: readonly Phases[], { batch, groups, channels, filters }: Convolution): number {
  const sumOverPieces = (measure: (run: PhaseRun) => number): number =>
    product(phases.map(({ runs }) => total(runs.map(measure))));
  const rows = typicalOf(batch) * sumOverPieces(({ length, cycles, taps }) => length * cycles * taps);
  const packing = PACKING_COST * sumOverPieces(({ length, taps }) => length * taps);
  return (rows + packing) * groups * channels * filters + LAUNCH_COST * sumOverPieces(() => 1);
}

/** On a small image, much of what a padded gradient multiplies is padding. Its edges are then done apart. */
function cheapestPhases(convolution: Convolution): Phases[] {
  const { axes, channels } = convolution;
  const padded = axes.map(phasesOf);
  if (channels < FEWEST_FILTERS_FOR_PRODUCT || inputsOf(axes).some(isOpen)) return padded;
  const trimmed = padded.map((phases, at) =>
    phases.cycles > MOST_TRIMMED_CYCLES ? phases : withoutMissingWindows(phases, axes[at].output),
  );
  if (product(trimmed.map(({ runs }) => runs.length)) > MOST_TRIMMED_PIECES) return padded;
  return costOf(trimmed, convolution) < HIGHEST_TRIMMED_COST * costOf(padded, convolution) ? trimmed : padded;
}

/** One contraction for each combination of runs, so that the zeros between strides are never multiplied. */
export function inputGradient(filter: Value, dy: Value, convolution: Convolution): Value {
  const { live } = withLiveTaps(convolution);
  const { batch, axes, groups, channels, filters } = live;
  const weights = liveWeights(filter, convolution, groups);
  if (weights.size === 0) return fill([batch, ...inputsOf(axes), groups * channels], 0, dy.dtype);
  const transposed = transposedLayout(live);
  const points = groups === 1 && winogradPoints(transposed, dy);
  if (points) {
    const turned = rearrange(weights, filterShape(transposed), ([row, column, from, to]) => [
      Index.of(2).sub(row),
      Index.of(2).sub(column),
      to,
      0,
      from,
    ]);
    return convolveByTiles(dy, stored(turned), transposed, points);
  }
  const phases = cheapestPhases(live);
  const paddings = phases.map((axis, at) => missingWindows(axis, axes[at].output));
  const padded = groupedAndPadded(dy, groups, paddings);
  const shapeWith = (positions: readonly number[]): number[] => [batch, ...positions, groups, channels];

  const pieceFor = (runs: readonly PhaseRun[]): Piece => {
    const shape = shapeWith(runs.flatMap(({ cycles, length }) => [cycles, length]));
    const value = contract(shape, [...runs.map(({ taps }) => taps), filters], ([item, ...index], steps) => {
      const [group, channel] = index.slice(-2);
      const column = steps[axes.length];
      const window = runs.map(({ firstWindow }, at) =>
        index[2 * at].add(steps[at].mul(phases[at].windowStep)).add(firstWindow + paddings[at][0]),
      );
      const tap = runs.map(({ lastTap }, at) => index[2 * at + 1].sub(steps[at].mul(phases[at].tapStep)).add(lastTap));
      return [padded.at([item, ...window, group, column]), weights.at([...tap, channel, group, column])];
    });
    return { value, start: [0, ...runs.flatMap(({ firstCycle, start }) => [firstCycle, start])] };
  };

  const pieces = combinations(phases.map(({ runs }) => runs)).map(pieceFor);
  const interleaved = assemble(shapeWith(phases.flatMap(({ cycles, period }) => [cycles, period])), dy.dtype, pieces);
  const whole = interleaved.reshape([
    batch,
    ...phases.map(({ cycles, period }) => scaled(cycles, period)),
    groups * channels,
  ]);
  const origin = whole.shape.map(() => 0);
  return slice(whole, origin, [batch, ...inputsOf(axes), groups * channels]);
}
