// Linear algebra ops work on the last two axes. This is how they check those, and run over the axes before them.

import type { OutputTypes } from "../../compiler/program/lowerer.ts";
import { COMPLEXES, type DType, isComplex, widenedHalf } from "../../core/dtype.ts";
import type { NumberArray } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import {
  broadcastShapes,
  checkConcreteShape,
  elementCount,
  isKnown,
  type Shape,
  showShape,
  sizesAgree,
} from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import { attr } from "../../runtime/attr.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import type { HostCall, WorkArray } from "../../runtime/host-call.ts";
import { broadcastPosition } from "../host-elements.ts";
import { requireRank } from "../shape-support.ts";
import { Matrix } from "./matrix.ts";

export const FULL_PRECISIONS: readonly DType[] = ["float32", "float64", ...COMPLEXES];
export const MATRIX_TYPE = attr.type(["float16", ...FULL_PRECISIONS]);

interface Matrices {
  readonly batch: Shape;
  readonly rows: number;
  readonly columns: number;
}

export function matricesIn(name: string, x: Operand): Matrices {
  const shape = requireRank(name, x, 2, Number.POSITIVE_INFINITY);
  const [rows, columns] = shape.slice(-2);
  return { batch: shape.slice(0, -2), rows, columns };
}

export function squaresIn(name: string, x: Operand): { batch: Shape; size: number } {
  const { batch, rows, columns } = matricesIn(name, x);
  if (!sizesAgree(rows, columns)) throw invalidArgument(`${name} must be square, but has shape ${showShape(x.shape)}.`);
  return { batch, size: isKnown(rows) ? rows : columns };
}

/** What the ops that give a square matrix for each square matrix share. */
export const SQUARE_TO_SQUARE = {
  inputs: { input: "T" },
  outputs: { output: "T" },
  attrs: { T: MATRIX_TYPE },
  costly: true,
  shape: ({ input }: { input: Operand }): Shape => {
    const { batch, size } = squaresIn("input", input);
    return [...batch, size, size];
  },
};

/** An output that was not asked for is a scalar, which alone is no reason to visit a batch of empty matrices. */
const areEmpty = (shapes: readonly Shape[]): boolean =>
  shapes.every((shape, at) => elementCount(shape) === 0 || (at > 0 && shape.length === 0));

const zeroResults = ({ shapes, dtypes }: OutputTypes): { shape: Shape; data: Float64Array }[] =>
  shapes.map((shape, at) => ({
    shape,
    data: new Float64Array(elementCount(checkConcreteShape(shape)) * (isComplex(dtypes[at]) ? 2 : 1)),
  }));

/** Stands for an output that was not asked for. */
export const placeholder = (dtype: DType): HostResult => zeroResults({ shapes: [[]], dtypes: [dtype] })[0];

/** The task is not started if the op's results are empty. */
export function* unlessEmpty(call: HostCall, task: Task<HostResult[]>): Task<HostResult[]> {
  return areEmpty(call.shapes) ? zeroResults(call) : yield* task;
}

export function* onlyResult(call: HostCall, task: Task<HostResult[]>): Task<HostResult> {
  return (yield* unlessEmpty(call, task))[0];
}

export const sizesOf = ({ shape }: WorkArray): Shape => shape.slice(-2);

export const newOutput = (call: HostCall, output = 0): WorkArray =>
  call.newArray(widenedHalf(call.dtypes[output]), call.shapes[output]);

/** One number for each matrix of a batch. */
export const newScalars = (call: HostCall, { shape }: WorkArray, dtype: DType = "float32"): WorkArray =>
  call.newArray(dtype, [...shape.slice(0, -2), 1, 1]);

function matrixAt(stack: HostTensor | WorkArray, position: number): Matrix {
  const { shape, dtype } = stack;
  const numbers = stack.data as NumberArray;
  const matrix = new Matrix(shape[shape.length - 2], shape[shape.length - 1], isComplex(dtype));
  const { re, im } = matrix;
  const start = position * re.length;
  if (!matrix.isComplex) re.set(numbers.subarray(start, start + re.length));
  for (let at = 0; at < im.length; at++) {
    re[at] = numbers[2 * (start + at)];
    im[at] = numbers[2 * (start + at) + 1];
  }
  return matrix;
}

/** One matrix's share of an output. Plain numbers are real. */
type Part = Matrix | readonly number[];

function store(part: Part, data: Float64Array, position: number, interleaved: boolean): void {
  const re = part instanceof Matrix ? part.re : part;
  if (!interleaved) {
    data.set(re, position * re.length);
    return;
  }
  for (let at = 0; at < re.length; at++) {
    data[2 * (position * re.length + at)] = re[at];
    if (part instanceof Matrix) data[2 * (position * re.length + at) + 1] = part.im[at];
  }
}

/**
 * Calls `compute` with a copy of each matrix of the inputs, whose batch axes are broadcast together. It gives a part
 * for each output; those after the last that it gives are zero.
 */
export function mapMatrices(
  inputs: readonly (HostTensor | WorkArray)[],
  outputs: OutputTypes,
  compute: (...matrices: Matrix[]) => readonly Part[],
): HostResult[] {
  const { shapes, dtypes } = outputs;
  const results = zeroResults(outputs);
  if (areEmpty(shapes)) return results;
  const batches = inputs.map(({ shape }) => shape.slice(0, -2));
  const whole = broadcastShapes(...batches);
  const positions = batches.map((batch) => broadcastPosition(batch, whole));
  const count = elementCount(whole);
  for (let position = 0; position < count; position++) {
    const parts = compute(...inputs.map((input, at) => matrixAt(input, positions[at](position))));
    for (const [at, part] of parts.entries()) store(part, results[at].data, position, isComplex(dtypes[at]));
  }
  return results;
}

/** The gap above 1 in the precision that results of this dtype are meant to have. */
export function epsilonOf(dtype: DType): number {
  return dtype === "float64" || dtype === "complex128" ? Number.EPSILON : 2 ** -23;
}
