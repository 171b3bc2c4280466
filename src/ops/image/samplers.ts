// Where each way of resizing reads. TensorFlow computes coordinates in float32, and one rounding can move a sample to
// another pixel, so every step here rounds as it does.

import type { Expr } from "../../compiler/ir/expr.ts";
import type { Index } from "../../compiler/ir/indexing.ts";
import { toIndex } from "../../compiler/ir/map.ts";
import { add, cast, ceil, div, floor, mul, sub, toExpr } from "../../compiler/ir/math.ts";
import { range } from "../../core/arrays.ts";
import { roundToEven } from "../../core/half.ts";
import { isBelow, minus } from "../../core/size.ts";
import { roundAway } from "./support.ts";
import type { Sampler, Tap } from "./taps.ts";

const single = Math.fround;

export interface Alignment {
  readonly align_corners: boolean;
  readonly half_pixel_centers?: boolean;
}

export type SamplerFactory = (sources: number, targets: number, alignment: Alignment) => Sampler;

/** The lengths, in source and in target pixels, that are laid over each other. */
function spansOf(sources: number, targets: number, { align_corners }: Alignment): [number, number] {
  const areCornersApart = align_corners && isBelow(1, sources) && isBelow(1, targets);
  return areCornersApart ? [minus(sources, 1), minus(targets, 1)] : [sources, targets];
}

/** How many source pixels one target pixel spans. */
export function stepOf(sources: number, targets: number, alignment: Alignment): number {
  const [from, to] = spansOf(sources, targets, alignment);
  return single(from / to);
}

function positionOf(target: number, step: number, { half_pixel_centers }: Alignment): number {
  return half_pixel_centers ? single(single(single(target + 0.5) * step) - 0.5) : single(target * step);
}

const within = (source: number, sources: number): number => Math.min(Math.max(source, 0), sources - 1);

/** Weights that all but cancel are left out rather than blown up. */
function normalized(taps: readonly Tap[]): Tap[] {
  const sum = taps.reduce((sofar, { weight }) => single(sofar + single(weight)), 0);
  const scale = Math.abs(sum) >= 1000 * 2 ** -126 ? single(1 / sum) : 0;
  return taps.map(({ source, weight }) => ({ source, weight: single(weight) * scale }));
}

/** Where the centre of a target pixel lies, if the source's first edge is at 0. */
function centreOf(target: Index, sources: number, targets: number, alignment: Alignment): Expr {
  const step = div(...spansOf(sources, targets, alignment));
  return mul(add(cast(target, "float32"), alignment.half_pixel_centers ? 0.5 : 0), step);
}

export const nearestSampler: SamplerFactory = (sources, targets, alignment) => ({
  count: 1,
  tapsOf(target) {
    const round = alignment.align_corners ? roundAway : floor;
    return [{ source: toIndex(round(centreOf(target, sources, targets, alignment)), sources), weight: toExpr(1) }];
  },
});

export const linearSampler: SamplerFactory = (sources, targets, alignment) => ({
  count: 2,
  tapsOf(target) {
    const position = sub(centreOf(target, sources, targets, alignment), alignment.half_pixel_centers ? 0.5 : 0);
    const fraction = sub(position, floor(position));
    return [
      { source: toIndex(floor(position), sources), weight: sub(1, fraction) },
      { source: toIndex(ceil(position), sources), weight: fraction },
    ];
  },
});

/** The same between the centres of pixels, as numbers: the two sources of each target, and the share of the second. */
export function linearTaps(sources: number, targets: number): { before: number; after: number; fraction: number }[] {
  const alignment = { align_corners: false, half_pixel_centers: true };
  const step = stepOf(sources, targets, alignment);
  return range(0, targets).map((target) => {
    const position = positionOf(target, step, alignment);
    const [before, after] = [Math.floor(position), Math.ceil(position)];
    return { before: within(before, sources), after: within(after, sources), fraction: position - before };
  });
}

/** Keys's cubic convolution kernel, whose slope at 1 is `a`. */
function keysCubic(x: number, a: number): number {
  if (x >= 2) return 0;
  return x > 1 ? a * (((x - 5) * x + 8) * x - 4) : ((a + 2) * x - (a + 3)) * x * x + 1;
}

/** TensorFlow looks its cubic weights up in a table with this many steps to a pixel. */
const CUBIC_STEPS = 1024;

export const cubicSampler: SamplerFactory = (sources, targets, alignment) => {
  const step = stepOf(sources, targets, alignment);
  const slope = alignment.half_pixel_centers ? -0.5 : -0.75;
  return (target) => {
    const position = positionOf(target, step, alignment);
    const whole = Math.floor(position);
    const fraction = roundToEven(single(position - whole) * CUBIC_STEPS) / CUBIC_STEPS;
    const taps = [-1, 0, 1, 2].map((offset) => {
      const source = within(whole + offset, sources);
      const isDropped = alignment.half_pixel_centers && source !== whole + offset;
      return { source, weight: isDropped ? 0 : keysCubic(Math.abs(offset - fraction), slope) };
    });
    return alignment.half_pixel_centers ? normalized(taps) : taps;
  };
};

/** Each weight is the length of the overlap, so they add up to the step and not to 1. */
export const areaSampler: SamplerFactory = (sources, targets, alignment) => {
  const step = stepOf(sources, targets, alignment);
  return (target) => {
    const [start, end] = [single(target * step), single((target + 1) * step)];
    return range(Math.floor(start), Math.ceil(end)).map((pixel) => ({
      source: within(pixel, sources),
      weight: pixel < start && pixel + 1 > end ? step : Math.min(pixel + 1, end) - Math.max(pixel, start),
    }));
  };
};

interface Filter {
  readonly radius: number;
  /** The weight at a distance that is not negative. */
  at(x: number): number;
}

function lanczos(radius: number): Filter {
  const sinc = (x: number): number => Math.sin(Math.PI * x) / (Math.PI * x);
  return { radius, at: (x) => (x > radius ? 0 : x <= 1e-3 ? 1 : sinc(x) * sinc(x / radius)) };
}

/** The Mitchell-Netravali filter with B = C = 1/3. */
function mitchellCubic(x: number): number {
  if (x >= 2) return 0;
  return (x >= 1 ? ((-7 * x + 36) * x - 60) * x + 32 : (21 * x - 36) * x * x + 16) / 18;
}

export const FILTERS: Readonly<Record<string, Filter>> = {
  lanczos1: lanczos(1),
  lanczos3: lanczos(3),
  lanczos5: lanczos(5),
  gaussian: { radius: 1.5, at: (x) => (x >= 1.5 ? 0 : Math.exp(-2 * x * x)) },
  box: { radius: 1, at: (x) => (x < 0.5 ? 1 : x === 0.5 ? 0.5 : 0) },
  triangle: { radius: 1, at: (x) => Math.max(1 - x, 0) },
  keyscubic: { radius: 2, at: (x) => keysCubic(x, -0.5) },
  mitchellcubic: { radius: 2, at: mitchellCubic },
};

interface FilterGeometry {
  readonly scale: number;
  readonly translation: number;
  /** Whether the filter widens when the image shrinks. */
  readonly antialias: boolean;
}

export function filterSampler(
  sources: number,
  filter: Filter,
  { scale, translation, antialias }: FilterGeometry,
): Sampler {
  const step = single(1 / scale);
  const origin = single(-step * translation);
  const stretch = antialias ? Math.max(step, 1) : 1;
  const [reach, shrink] = [single(filter.radius * stretch), single(1 / stretch)];
  return (target) => {
    const centre = single(single(single(target + 0.5) * step) + origin);
    if (!(centre >= 0 && centre <= sources)) return [];
    const first = within(Math.ceil(single(single(centre - reach) - 0.5)), sources);
    const last = within(Math.floor(single(single(centre + reach) - 0.5)), sources);
    const weightOf = (source: number): number => filter.at(Math.abs(single(single(source + 0.5 - centre) * shrink)));
    return normalized(range(first, last + 1).map((source) => ({ source, weight: weightOf(source) })));
  };
}
