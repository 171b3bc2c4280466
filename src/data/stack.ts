// Stacks the values that the elements of a batch have at one place. It copies on the host, since an op would be
// compiled for each count and each length.

import { copyElements } from "../core/copy-elements.ts";
import { describe } from "../core/describe.ts";
import { rootInterpreter } from "../core/dispatch.ts";
import { type DType, isHandle } from "../core/dtype.ts";
import { invalidArgument } from "../core/errors.ts";
import { fromLiteral } from "../core/literal.ts";
import { elementCount, type PartialShape, type Shape, showShape } from "../core/shape.ts";
import { Tensor } from "../core/tensor.ts";

export interface Padding {
  /** Zero, false or the empty string by default. */
  readonly value: unknown;
  /** Null, or no shape at all, stands for the largest size in the batch. */
  readonly shape: PartialShape | undefined;
}

export const isPrimitive = (value: unknown): boolean =>
  ["number", "string", "boolean", "bigint"].includes(typeof value);

function requireAlike(rows: readonly Tensor[], differs: (first: Tensor, other: Tensor) => boolean, advice = ""): void {
  const other = rows.findIndex((row) => differs(rows[0], row));
  if (other < 0) return;
  const show = ({ dtype, sizes }: Tensor): string => `${dtype} ${showShape(sizes)}`;
  throw invalidArgument(
    `the batch's first is ${show(rows[0])}, but its number ${other} is ${show(rows[other])}.${advice}`,
  );
}

function paddedShape(rows: readonly Tensor[], wanted: PartialShape | undefined): Shape {
  const largest = rows[0].sizes.map((_, axis) => rows.reduce((most, { sizes }) => Math.max(most, sizes[axis]), 0));
  if (!wanted) return largest;
  if (wanted.length !== largest.length || wanted.some((size, axis) => size !== null && size < largest[axis])) {
    throw invalidArgument(`values of shapes up to ${showShape(largest)} cannot be padded to ${describe(wanted)}.`);
  }
  return wanted.map((size, axis) => size ?? largest[axis]);
}

function fill(target: Tensor, value: unknown): void {
  const count = elementCount(target.sizes);
  using one = fromLiteral(value ?? (target.dtype === "string" ? "" : 0), target.dtype);
  if (count > 0) copyElements(one, 0, target, 0, 1);
  for (let done = 1; done < count; done *= 2) copyElements(target, 0, target, done, Math.min(done, count - done));
}

/** Copies `row` into the corner of a block of `shape` that starts at element `start` of `target`. */
function place(row: Tensor, target: Tensor, start: number, shape: Shape): void {
  const { sizes } = row;
  const lastPadded = sizes.findLastIndex((size, axis) => size !== shape[axis]);
  const copy = (axis: number, from: number, to: number): void => {
    if (axis >= lastPadded) {
      copyElements(row, from, target, to, elementCount(sizes.slice(axis)));
      return;
    }
    const [fromStep, toStep] = [sizes, shape].map((all) => elementCount(all.slice(axis + 1)));
    for (let at = 0; at < sizes[axis]; at++) copy(axis + 1, from + at * fromStep, to + at * toStep);
  };
  copy(0, 0, start);
}

function stackTensors(rows: readonly Tensor[], padding: Padding | undefined): Tensor {
  const [{ dtype, sizes }] = rows;
  if (isHandle(dtype)) throw invalidArgument(`${dtype} tensors cannot be stacked.`);
  requireAlike(rows, (first, other) => first.dtype !== other.dtype || first.rank !== other.rank);
  if (!padding) {
    requireAlike(rows, (_, other) => other.sizes.some((size, axis) => size !== sizes[axis]), " paddedBatch pads them.");
  }
  const shape = padding ? paddedShape(rows, padding.shape) : sizes;
  const batch = rootInterpreter().allocate(dtype, [rows.length, ...shape]);
  if (padding) fill(batch, padding.value);
  const length = elementCount(shape);
  for (const [at, row] of rows.entries()) place(row, batch, at * length, shape);
  return batch;
}

const isEmptyArray = (value: unknown): boolean => Array.isArray(value) && value.length === 0;

/** A tensor that the caller may dispose. */
function toRow(value: unknown, dtype: DType | undefined): Tensor {
  return value instanceof Tensor ? value.alias() : fromLiteral(value, dtype);
}

/** Tensors among the values must be on the host. */
export function stack(values: readonly unknown[], dtype: DType | undefined, padding: Padding | undefined): Tensor {
  if (!padding?.shape && values.every(isPrimitive)) return fromLiteral(values, dtype);
  const known = values.map((value) => (isEmptyArray(value) ? undefined : toRow(value, dtype)));
  // An empty array says nothing of its dtype, or of its inner axes.
  const model = known.find((row) => row);
  const rows = known.map(
    (row) =>
      row ??
      fromLiteral(
        [],
        model?.dtype ?? dtype,
        model?.sizes.map(() => 0),
      ),
  );
  try {
    using batch = stackTensors(rows, padding);
    return dtype === undefined || dtype === batch.dtype ? batch.alias() : batch.cast(dtype);
  } finally {
    for (const row of rows) row.dispose();
  }
}
