// Fourier transforms over the last one, two or three axes. A real signal's spectrum is symmetric, so along the last
// axis only its first half is kept.

import { product } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { COMPLEXES, realPartOf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { checkConcreteShape, elementCount, type Shape, showShape, stridesOf } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { countTo, reshapeLike, shapeOf, sizeOf, zerosLike } from "../gradient-support.ts";
import { requireRank, requireShape, vectorValues } from "../shape-support.ts";
import { lineTransform, transformAxis } from "./fourier.ts";

const COMPLEX_TYPE = attr.type(COMPLEXES, "complex64");
const REAL_ATTRS = { Treal: attr.type(["float32", "float64"], "float32"), Tcomplex: COMPLEX_TYPE };

const binsOf = (length: number): number => Math.floor(length / 2) + 1;

/** Transforms along the axes from `first` up to `end`, which count from the end. */
function transformAxes(data: Float64Array, shape: Shape, first: number, end: number, inverse: boolean): void {
  for (let axis = shape.length + first; axis < shape.length + end; axis++) {
    transformAxis(data, shape[axis], product(shape.slice(axis + 1)), inverse);
  }
}

/** Maps the number of a line along the last axis of `corner` to the position at which it starts in `whole`. */
function lineStart(corner: Shape, whole: Shape): (line: number) => number {
  const lines = corner.slice(0, -1);
  const [lineStrides, strides] = [stridesOf(lines), stridesOf(whole)];
  return (line) =>
    lines.reduce((sum, size, axis) => sum + (Math.floor(line / lineStrides[axis]) % size) * strides[axis], 0);
}

function realToSpectrum(input: HostTensor, lengths: Shape, shape: Shape): HostResult {
  const data = new Float64Array(2 * elementCount(checkConcreteShape(shape)));
  if (data.length === 0 || input.size === 0) return { shape, data };
  const length = lengths[lengths.length - 1];
  const [signal, startOf, transform] = [input.numbers, lineStart(shape, input.shape), lineTransform(length, false)];
  const line = new Float64Array(2 * length);
  const half = line.subarray(0, 2 * binsOf(length));
  for (let row = 0; row * half.length < data.length; row++) {
    const start = startOf(row);
    for (let k = 0; k < length; k++) {
      line[2 * k] = signal[start + k];
      line[2 * k + 1] = 0;
    }
    transform(line);
    // These bins are real, and rounding must not give them a phase.
    half[1] = 0;
    if (length % 2 === 0) half[length + 1] = 0;
    data.set(half, row * half.length);
  }
  transformAxes(data, shape, -lengths.length, -1, false);
  return { shape, data };
}

function spectrumToReal(input: HostTensor, lengths: Shape, shape: Shape): HostResult {
  const data = new Float64Array(elementCount(checkConcreteShape(shape)));
  if (data.length === 0 || input.size === 0) return { shape, data };
  const length = lengths[lengths.length - 1];
  const [rows, width] = [data.length / length, 2 * binsOf(length)];
  const [given, startOf] = [input.numbers, lineStart(shape, input.shape)];
  const spectrum = new Float64Array(rows * width);
  for (let row = 0; row < rows; row++) {
    const start = 2 * startOf(row);
    spectrum.set(given.subarray(start, start + width), row * width);
  }
  transformAxes(spectrum, shape.with(-1, binsOf(length)), -lengths.length, -1, true);

  const transform = lineTransform(length, true);
  const line = new Float64Array(2 * length);
  for (let row = 0; row < rows; row++) {
    line.set(spectrum.subarray(row * width, (row + 1) * width));
    for (let at = width; at < line.length; at += 2) {
      line[at] = line[line.length - at];
      line[at + 1] = -line[line.length - at + 1];
    }
    transform(line);
    for (let k = 0; k < length; k++) data[row * length + k] = line[2 * k];
  }
  return { shape, data };
}

/** An axis that is longer than the transform needs is cut; one that is shorter is refused. */
function realTransformShape(
  { input, fft_length }: Record<string, Operand>,
  { Treal, Tcomplex }: AttrValues<typeof REAL_ATTRS>,
  rank: number,
  inverse: boolean,
): Shape {
  if (realPartOf(Tcomplex) !== Treal) throw invalidArgument(`Treal ${Treal} does not go with Tcomplex ${Tcomplex}.`);
  const shape = requireRank("input", input, rank, Number.POSITIVE_INFINITY);
  requireShape("fft_length", fft_length, [rank]);
  const lengths = vectorValues("fft_length", fft_length);
  if (lengths.some((length) => length < 0)) {
    throw invalidArgument(`fft_length must not be negative, but is ${showShape(lengths)}.`);
  }
  const last = lengths[rank - 1];
  const needed = inverse ? lengths.with(-1, binsOf(last)) : lengths;
  if (shape.slice(-rank).some((size, axis) => size !== 0 && size < needed[axis])) {
    throw invalidArgument(
      `for fft_length ${showShape(lengths)} the last axes of the input must be at least ${showShape(needed)}, ` +
        `but it has shape ${showShape(shape)}.`,
    );
  }
  return [...shape.slice(0, -rank), ...(inverse || last === 0 ? lengths : lengths.with(-1, binsOf(last)))];
}

/** The product of the sizes of the last `rank` axes, in the tensor's dtype. */
function transformSize(x: Tensor, rank: number): Tensor {
  const sizes = [-1, -2, -3].slice(0, rank).map((axis) => sizeOf(x, axis));
  return toIntegers(sizes).prod().cast(x.dtype);
}

/** How often each bin of a half spectrum occurs in the whole one: 1 for the zero and Nyquist bins, otherwise 2. */
function multiplicity(spectrum: Tensor, length: Tensor): Tensor {
  const bins = countTo(sizeOf(spectrum, -1));
  const count = (isMirrored: Tensor): Tensor => isMirrored.cast("int32");
  return count(bins.greater(0))
    .add(count(bins.mul(2).less(length)))
    .cast(spectrum.dtype);
}

const lastLength = (fftLength: Tensor, rank: number): Tensor =>
  call("GatherV2", [fftLength, toIntegers(rank - 1), toIntegers(0)]);

/** What was cut from the input has no effect. */
function padLike(gradient: Tensor, input: Tensor): Tensor {
  const missing = shapeOf(input).sub(shapeOf(gradient));
  const paddings = call("Pack", [zerosLike(missing), missing], { axis: 1 });
  return reshapeLike(call("Pad", [gradient, paddings]), input);
}

for (const [suffix, rank] of [
  ["", 1],
  ["2D", 2],
  ["3D", 3],
] as const) {
  for (const inverse of [false, true]) {
    defineOp(`${inverse ? "IFFT" : "FFT"}${suffix}`, {
      inputs: { input: "Tcomplex" },
      outputs: { output: "Tcomplex" },
      attrs: { Tcomplex: COMPLEX_TYPE },
      costly: true,
      shape: ({ input }) => requireRank("input", input, rank, Number.POSITIVE_INFINITY),
      host: ({ input }) => {
        const data = new Float64Array(input.numbers);
        if (data.length > 0) transformAxes(data, input.shape, -rank, 0, inverse);
        return { shape: input.shape, data };
      },
      grad: (dy) => {
        const size = transformSize(dy, rank);
        return { input: inverse ? call(`FFT${suffix}`, [dy]).div(size) : call(`IFFT${suffix}`, [dy]).mul(size) };
      },
    });
  }

  defineOp(`RFFT${suffix}`, {
    inputs: { input: "Treal", fft_length: "int32" },
    outputs: { output: "Tcomplex" },
    attrs: REAL_ATTRS,
    hostInputs: ["fft_length"],
    costly: true,
    shape: (inputs, attrs) => realTransformShape(inputs, attrs, rank, false),
    host: ({ input, fft_length }, _, { shapes }) => realToSpectrum(input, fft_length.values, shapes[0]),
    grad: (dy, { input, fft_length }, { attrs }) => {
      const shares = dy.div(multiplicity(dy, lastLength(fft_length, rank)));
      const signal = call(`IRFFT${suffix}`, [shares, fft_length], { Treal: attrs.Treal });
      return { input: padLike(signal.mul(fft_length.prod().cast(attrs.Treal)), input) };
    },
  });

  defineOp(`IRFFT${suffix}`, {
    inputs: { input: "Tcomplex", fft_length: "int32" },
    outputs: { output: "Treal" },
    attrs: REAL_ATTRS,
    hostInputs: ["fft_length"],
    costly: true,
    shape: (inputs, attrs) => realTransformShape(inputs, attrs, rank, true),
    host: ({ input, fft_length }, _, { shapes }) => spectrumToReal(input, fft_length.values, shapes[0]),
    grad: (dy, { input, fft_length }, { attrs }) => {
      const scaled = dy.div(transformSize(dy, rank));
      const spectrum = call(`RFFT${suffix}`, [scaled, fft_length], { Tcomplex: attrs.Tcomplex });
      return { input: padLike(spectrum.mul(multiplicity(spectrum, lastLength(fft_length, rank))), input) };
    },
  });
}
