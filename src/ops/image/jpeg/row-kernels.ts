// Kernels on rows of samples: those that bring a component to the image's resolution, and those that make RGB pixels.
// They round as libjpeg and TensorFlow do. All work on whole vectors, so rows need slack at their ends.

import { VECTOR_BYTES } from "../../../backends/cpu/wasm/writer.ts";
import { times } from "../../../core/arrays.ts";
import type { ColourSpace } from "./frame.ts";
import {
  constant,
  integer,
  interleave,
  type KernelWriter,
  load,
  loadWidened,
  pickBytes,
  plus,
  type StackValue,
  shuffle,
  simd,
} from "./simd.ts";

/** Samples that are being computed with have 16 bits. */
const LANES = VECTOR_BYTES / 2;
const BRIGHTEST = 255;
const NO_COLOUR = 128;

const add = (a: StackValue, b: StackValue): StackValue => simd("i16x8.add", a, b);
const subtract = (a: StackValue, b: StackValue): StackValue => simd("i16x8.sub", a, b);
const shifted = (a: StackValue, bits: number): StackValue => simd("i16x8.shr_u", a, integer(bits));
const toBytes = (low: StackValue, high: StackValue): StackValue => simd("i8x16.narrow_i16x8_u", low, high);
/** Four times the value a quarter of the way from `near` to `far`. */
const blend = (near: StackValue, far: StackValue): StackValue => add(simd("i16x8.mul", near, constant(3)), far);

/** Repeats each sample. Arguments: the result, its end, and the row. */
export function writeRepetition(kernel: KernelWriter, factor: number): void {
  const [result, end, row] = kernel.arguments(3);
  const step = Math.floor(VECTOR_BYTES / factor);
  kernel.repeatWhileBelow(result, end, () => {
    const samples = kernel.hold(load(row));
    kernel.store(
      result,
      shuffle(samples, samples, 1, (lane) => Math.floor(lane / factor)),
    );
    kernel.advance(row, integer(step));
    kernel.advance(result, integer(step * factor));
  });
}

/**
 * Interpolates a row from the two that are nearest, and if `widens`, two samples from each and its neighbours.
 * Arguments: the result, its end, the near and the far row, and the sixteenths that round even and odd samples, in the
 * low and the high 16 bits.
 */
export function writeInterpolation(kernel: KernelWriter, widens: boolean): void {
  const [result, end, near, far, rounding] = kernel.arguments(5);
  const bias = kernel.hold(simd("i32x4.splat", rounding));
  const between = (offset: number): StackValue =>
    kernel.hold(blend(loadWidened(plus(near, integer(offset))), loadWidened(plus(far, integer(offset)))));
  kernel.repeatWhileBelow(result, end, () => {
    const own = between(0);
    const centres = widens ? interleave(own, own, 2) : [own, between(LANES)];
    const neighbours = widens ? interleave(between(-1), between(1), 2) : centres;
    const [low, high] = times(2, (half) => shifted(add(blend(centres[half], neighbours[half]), bias), 4));
    kernel.store(result, toBytes(low, high));
    for (const row of [near, far]) kernel.advance(row, integer(widens ? LANES : VECTOR_BYTES));
    kernel.advance(result, integer(VECTOR_BYTES));
  });
}

/** What Cb and Cr add to Y in red, green and blue, from JFIF. */
const CHROMA_SHARES = [
  [0, 1.402],
  [-0.34414, -0.71414],
  [1.772, 0],
];
const FRACTION_BITS = 16;

/** Not yet clamped. A share's whole part is applied on its own, so that the rest fits a lane. */
function rgbFromYcc(kernel: KernelWriter, [luma, ...chroma]: readonly StackValue[]): StackValue[] {
  const centred = times(2, (at) => kernel.hold(subtract(chroma[at], constant(NO_COLOUR))));
  const pairs = interleave(centred[0], centred[1], 2).map(kernel.hold);
  const half = simd("i32x4.splat", integer(2 ** (FRACTION_BITS - 1)));
  return CHROMA_SHARES.map((shares) => {
    const wholes = shares.map(Math.round);
    const fractions = constant(...shares.map((share, at) => Math.round((share - wholes[at]) * 2 ** FRACTION_BITS)));
    const sums = pairs.map((pair) => simd("i32x4.add", simd("i32x4.dot_i16x8_s", pair, fractions), half));
    const rest = simd("i16x8.narrow_i32x4_s", ...sums.map((sum) => simd("i32x4.shr_s", sum, integer(FRACTION_BITS))));
    const terms = wholes.flatMap((whole, at) => (whole === 0 ? [] : [simd("i16x8.mul", centred[at], constant(whole))]));
    return [luma, rest, ...terms].reduce(add);
  });
}

/** Each argument is 255 where there is no ink. */
function rgbFromInks(kernel: KernelWriter, inks: readonly StackValue[], black: StackValue): StackValue[] {
  return inks.map((ink) => {
    const product = kernel.hold(simd("i16x8.mul", ink, black));
    // This divides any product of two bytes by 255, rounding down.
    return shifted(add(add(product, constant(1)), shifted(product, 8)), 8);
  });
}

const inverted = (sample: StackValue): StackValue => subtract(constant(BRIGHTEST), sample);
const clamped = (sample: StackValue): StackValue =>
  simd("i16x8.min_s", simd("i16x8.max_s", sample, constant(0)), constant(BRIGHTEST));

const TO_RGB: Record<ColourSpace, (kernel: KernelWriter, samples: readonly StackValue[]) => readonly StackValue[]> = {
  grey: (_, [luma]) => [luma, luma, luma],
  rgb: (_, samples) => samples.slice(0, 3),
  ycc: rgbFromYcc,
  cmyk: (kernel, samples) => rgbFromInks(kernel, samples.slice(0, 3).map(inverted), inverted(samples[3])),
  invertedCmyk: (kernel, samples) => rgbFromInks(kernel, samples.slice(0, 3), samples[3]),
  ycck: (kernel, samples) => rgbFromInks(kernel, rgbFromYcc(kernel, samples).map(clamped).map(inverted), samples[3]),
};

/** Makes a row of RGB pixels. Arguments: the result, its end, and a row of each of four components. */
export function writeColours(kernel: KernelWriter, space: ColourSpace): void {
  const [result, end, ...rows] = kernel.arguments(6);
  kernel.repeatWhileBelow(result, end, () => {
    const [low, high] = [0, LANES].map((offset) => {
      const samples = rows.map((row) => loadWidened(row, offset));
      return TO_RGB[space](kernel, samples);
    });
    const colours = times(3, (colour) => kernel.hold(toBytes(low[colour], high[colour])));
    for (const offset of times(3, (part) => part * VECTOR_BYTES)) {
      const parts = colours.map((samples, colour) =>
        pickBytes(samples, (lane) => ((offset + lane) % 3 === colour ? Math.floor((offset + lane) / 3) : undefined)),
      );
      kernel.store(
        result,
        parts.reduce((a, b) => simd("v128.or", a, b)),
        offset,
      );
    }
    for (const row of rows) kernel.advance(row, integer(VECTOR_BYTES));
    kernel.advance(result, integer(3 * VECTOR_BYTES));
  });
}
