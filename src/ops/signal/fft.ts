// Fourier transforms over the last one, two or three axes. A real signal's spectrum is symmetric, so along the last
// axis only its first half is kept.

import { fill, slice } from "../../compiler/ir/map.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { OutputTypes } from "../../compiler/program/lowerer.ts";
import { range } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { COMPLEXES, type DType, realPartOf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, type Shape, showShape } from "../../core/shape.ts";
import { fixed } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import { countTo, reshapeLike, shapeOf, sizeOf, zerosLike } from "../gradient-support.ts";
import { requireRank, requireShape, vectorValues } from "../shape-support.ts";
import { restoreRealRows, transformAxis, transformRealRows } from "./axes.ts";
import { binsOf } from "./fourier.ts";

const COMPLEX_TYPE = attr.type(COMPLEXES, "complex64");
const REAL_ATTRS = { Treal: attr.type(["float32", "float64"], "float32"), Tcomplex: COMPLEX_TYPE };

/** Transforms along the axes from `first` up to `end`, which count from the end. */
function transformAxes(x: Value, first: number, end: number, inverse: boolean): Value {
  return range(first, end).reduce((sofar, axis) => transformAxis(sofar, x.rank + axis, inverse ? 1 : -1), x);
}

function realToSpectrum(input: Value, lengths: Shape, dtype: DType): Value {
  const signal = slice(
    input,
    input.shape.map(() => 0),
    [...input.shape.slice(0, -lengths.length), ...lengths],
  );
  return transformAxes(transformRealRows(signal, dtype), -lengths.length, -1, false);
}

function spectrumToReal(input: Value, rank: number, shape: Shape): Value {
  const length = fixed(shape[shape.length - 1]);
  const spectrum = slice(
    input,
    shape.map(() => 0),
    shape.with(-1, binsOf(length)),
  );
  return restoreRealRows(transformAxes(spectrum, -rank, -1, true), length);
}

const unlessEmpty = (input: Value, { shapes: [shape], dtypes: [dtype] }: OutputTypes, compute: () => Value): Value =>
  input.size === 0 || elementCount(shape) === 0 ? fill(shape, 0, dtype) : compute();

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
      takesOpenSizes: true,
      shape: ({ input }) => requireRank("input", input, rank, Number.POSITIVE_INFINITY),
      lower: ({ input }, _, outputs) => unlessEmpty(input, outputs, () => transformAxes(input, -rank, 0, inverse)),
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
    takesOpenSizes: true,
    shape: (inputs, attrs) => realTransformShape(inputs, attrs, rank, false),
    lower: ({ input, fft_length }, { Tcomplex }, outputs) =>
      unlessEmpty(input, outputs, () => realToSpectrum(input, fft_length.values, Tcomplex)),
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
    takesOpenSizes: true,
    shape: (inputs, attrs) => realTransformShape(inputs, attrs, rank, true),
    lower: ({ input }, _, outputs) => unlessEmpty(input, outputs, () => spectrumToReal(input, rank, outputs.shapes[0])),
    grad: (dy, { input, fft_length }, { attrs }) => {
      const scaled = dy.div(transformSize(dy, rank));
      const spectrum = call(`RFFT${suffix}`, [scaled, fft_length], { Tcomplex: attrs.Tcomplex });
      return { input: padLike(spectrum.mul(multiplicity(spectrum, lastLength(fft_length, rank))), input) };
    },
  });
}
