// A sparse tensor is a matrix with the coordinates of one entry in each row, a vector of values, and a dense shape.
// Its standard order is row-major.

import { flatItems, mapItems, range, times } from "../../core/arrays.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import { ARRAY_BYTES, append, claimItems } from "../../core/js-heap.ts";
import type { Operand } from "../../core/op.ts";
import { isKnown, MAX_ELEMENTS, MAX_RANK, type Shape, showShape, sizesAgree, UNKNOWN } from "../../core/shape.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { checkListLength } from "../host-elements.ts";
import { shapeOfRank } from "../shape-support.ts";

export type Point = readonly number[];

/** The number of entries and the rank. Either may be unknown while tracing. */
interface SparseSizes {
  readonly count: number;
  readonly rank: number;
}

/** Checks that the parts of a sparse tensor fit together. Some ops take no values or no shape. */
export function sparseSizes(indices: Operand, values?: Operand, shape?: Operand): SparseSizes {
  const [rows, columns] = shapeOfRank("the indices", indices, 2);
  const [count] = values ? shapeOfRank("the values", values, 1) : [rows];
  const [rank] = shape ? shapeOfRank("the dense shape", shape, 1) : [columns];
  if (!sizesAgree(rows, count) || !sizesAgree(columns, rank)) {
    throw invalidArgument(
      `the indices must have shape ${showShape([count, rank])}, not ${showShape([rows, columns])}.`,
    );
  }
  if (columns > MAX_RANK) throw invalidArgument(`a sparse tensor has rank ${columns}, but the limit is ${MAX_RANK}.`);
  return { count: isKnown(rows) ? rows : count, rank: isKnown(columns) ? columns : rank };
}

/** The output shapes for a sparse result whose number of entries depends on data. */
export const sparseResultShapes = (rank: number): Shape[] => [[UNKNOWN, rank], [UNKNOWN], [rank]];

function exactValues(x: HostTensor): readonly number[] {
  if (x.values.every(Number.isSafeInteger)) return x.values;
  throw unimplemented("sparse indices and sizes beyond 2^53 are not supported.");
}

export function readShape(shape: HostTensor): Shape {
  if (shape.values.every((size) => size >= 0)) return exactValues(shape);
  throw invalidArgument(`sizes must not be negative, but got [${shape.values.join(", ")}].`);
}

export const showPoint = (point: Point): string => `[${point.join(", ")}]`;

/** The rows of `indices`. If a shape is given, they must lie within it. */
export function readPoints(indices: HostTensor, shape?: Shape): Point[] {
  const [[count, rank], flat] = [indices.shape, exactValues(indices)];
  const points = times(checkListLength(count), (entry) => flat.slice(entry * rank, (entry + 1) * rank));
  const stray = shape && points.find((point) => point.some((at, axis) => at < 0 || at >= shape[axis]));
  if (stray) throw invalidArgument(`index ${showPoint(stray)} is outside shape ${showShape(shape)}.`);
  return points;
}

export function writePoints(points: readonly Point[], rank: number): HostResult {
  return { shape: [points.length, rank], data: flatItems(points) };
}

export function comparePoints(a: Point, b: Point): number {
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis]) return a[axis] - b[axis];
  return 0;
}

/** The positions of the points in row-major order. Equal ones keep their order. */
export function sortedOrder(points: readonly Point[]): number[] {
  const order = range(0, points.length);
  // Sorting makes a copy and a half.
  claimItems(order.length);
  return order.sort((a, b) => comparePoints(points[a], points[b]));
}

export interface Group {
  readonly point: Point;
  readonly entries: number[];
}

/** The distinct points in row-major order, each with the positions at which it occurs. */
export function groupEqualPoints(points: readonly Point[]): Group[] {
  const groups: Group[] = [];
  for (const entry of sortedOrder(points)) {
    const last = groups.at(-1);
    if (last && comparePoints(last.point, points[entry]) === 0) append(last.entries, entry);
    else append(groups, { point: points[entry], entries: [entry] }, 2 * ARRAY_BYTES);
  }
  return groups;
}

export const ABSENT = -1;

/** A point, with its position in each of two lists or ABSENT. */
export interface Pairing {
  readonly point: Point;
  readonly left: number;
  readonly right: number;
}

/** Merges two lists that are in row-major order. */
export function mergePoints(a: readonly Point[], b: readonly Point[]): Pairing[] {
  const merged: Pairing[] = [];
  for (let left = 0, right = 0; left < a.length || right < b.length; ) {
    const order = left === a.length ? 1 : right === b.length ? -1 : comparePoints(a[left], b[right]);
    const point = order <= 0 ? a[left] : b[right];
    append(merged, { point, left: order <= 0 ? left++ : ABSENT, right: order >= 0 ? right++ : ABSENT }, ARRAY_BYTES);
  }
  return merged;
}

/** Where each point is among `kept`, which has some of them in the same order. The others are ABSENT. */
export function positionsAmong(points: readonly Point[], kept: readonly Point[]): number[] {
  let next = 0;
  const positions = mapItems(points, (point) =>
    next < kept.length && comparePoints(point, kept[next]) === 0 ? next++ : ABSENT,
  );
  if (next === kept.length) return positions;
  throw invalidArgument(
    `index ${showPoint(kept[next])} of the result is not among those of the inputs, or is out of order.`,
  );
}

export function flatPosition(point: Point, shape: Shape): number {
  return point.reduce((position, at, axis) => position * shape[axis] + at, 0);
}

function checkIndices(name: string, { numbers }: HostTensor, limit: number): void {
  for (let at = 0; at < numbers.length; at++) {
    if (numbers[at] >= 0 && numbers[at] < limit) continue;
    throw invalidArgument(`${name}[${at}] is ${numbers[at]}, which is not in [0, ${limit}).`);
  }
}

/** The elements of an input, each of which must be in [0, limit). */
export function readIndices(name: string, x: HostTensor, limit: number): readonly number[] {
  checkIndices(name, x, limit);
  return x.values;
}

/** The same, for the rows of a tensor that exists or is about to. */
export function readRows(name: string, x: HostTensor, rows: number): Int32Array {
  checkIndices(name, x, Math.min(rows, MAX_ELEMENTS));
  return new Int32Array(x.numbers);
}

export function requireSorted<Values extends ArrayLike<number>>(name: string, values: Values): Values {
  for (let at = 1; at < values.length; at++) {
    if (values[at] < values[at - 1])
      throw invalidArgument(`${name} must be sorted, but ${values[at]} follows ${values[at - 1]}.`);
  }
  return values;
}

/** For each coordinate of the first axis, the entries that have it. */
export function entriesByRow(indices: HostTensor, rowCount: number): number[][] {
  const rows = times(checkListLength(rowCount), (): number[] => []);
  const [count, rank] = indices.shape;
  for (let entry = 0; entry < count; entry++) {
    const row = indices.values[entry * rank];
    if (!rows[row]) throw invalidArgument(`entry ${entry} is in row ${row}, which is not in [0, ${rowCount}).`);
    append(rows[row], entry);
  }
  return rows;
}
