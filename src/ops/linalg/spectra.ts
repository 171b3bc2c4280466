// Eigenvalues of Hermitian matrices, and singular values. A procedure reduces each matrix to two real diagonals, and sweeps
// then make the second one zero.

import { type DType, realPartOf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Task } from "../../core/task.ts";
import type { HostCall, WorkArray } from "../../runtime/host-call.ts";
import { itemsPerElement } from "../host-elements.ts";
import { Basis } from "./basis.ts";
import { epsilonOf, newScalars, sizesOf } from "./batches.ts";
import { forEachMatrix, workingDType } from "./procedures/batch.ts";
import {
  normalize,
  Reflections,
  reduceToBidiagonal,
  reduceToHessenberg,
  reflectionScratch,
} from "./procedures/householder.ts";
import type { MatrixView } from "./procedures/view.ts";
import { splitIfSmall, sweepBidiagonal, sweepTridiagonal, unreducedBlocks } from "./sweeps.ts";

export interface Spectrum {
  /** A row for each matrix. */
  readonly values: WorkArray;
  /** As columns, if they were asked for. */
  readonly vectors: readonly WorkArray[];
}

interface Reduced {
  /** What it was computed in. */
  readonly dtype: DType;
  /** Two rows for each matrix. The last element of the second is unused. */
  readonly diagonals: WorkArray;
  /** What each matrix was divided by, or NaN if it was not finite. */
  readonly scales: WorkArray;
  readonly bases: readonly Basis[];
}

/** By insertion, which costs less than the sweeps did, and for a tiny matrix far less than a call of `sort`. */
function sortRows(order: Int32Array, d: Float64Array, isSingular: boolean): void {
  for (let row = 0; row < order.length; row++) {
    let place = row;
    for (; place > 0; place--) {
      const earlier = d[order[place - 1]];
      if (!(isSingular ? Math.abs(earlier) < Math.abs(d[row]) : earlier > d[row])) break;
      order[place] = order[place - 1];
    }
    order[place] = row;
  }
}

/** @param isSingular Whether the values are to be positive and descend. Eigenvalues ascend. */
function* diagonalize(call: HostCall, reduced: Reduced, isSingular: boolean, resultDType: DType): Task<Spectrum> {
  const {
    bases,
    diagonals: { shape },
  } = reduced;
  const [diagonals, scales] = [new Float64Array(reduced.diagonals.data), new Float64Array(reduced.scales.data)];
  const [size, parts, epsilon] = [shape[shape.length - 1], itemsPerElement(resultDType), epsilonOf(reduced.dtype)];
  const values = new Float64Array(scales.length * size * parts);
  const [d, e] = [new Float64Array(size), new Float64Array(size)];
  const order = new Int32Array(size);
  const isSplit = (k: number): boolean => splitIfSmall(d, e, k, epsilon / 2);
  const valueAt = (k: number): number => (isSingular ? Math.abs(d[k]) : d[k]);
  const sweep = isSingular ? sweepBidiagonal : sweepTridiagonal;
  for (let item = 0; item < scales.length; item++) {
    const isUsable = !Number.isNaN(scales[item]);
    for (let k = 0; k < size; k++) {
      d[k] = diagonals[2 * item * size + k];
      e[k] = diagonals[(2 * item + 1) * size + k];
    }
    for (const basis of bases) basis.item = item;
    for (const { first, last } of unreducedBlocks(isUsable ? size : 0, isSplit)) {
      for (const basis of bases) if (basis.isFull) yield* basis.applyRotations();
      sweep(d, e, first, last, bases.at(0), bases.at(1));
    }
    sortRows(order, d, isSingular);
    for (let place = 0; place < size; place++)
      values[(item * size + place) * parts] = valueAt(order[place]) * scales[item];
    for (const basis of bases) {
      for (let place = 0; place < basis.count; place++) {
        const row = place < size ? order[place] : place;
        const sign = isSingular && basis === bases[0] && row < size && d[row] < 0 ? -1 : 1;
        basis.choose(place, row, isUsable ? sign : Number.NaN);
      }
    }
  }
  const vectors: WorkArray[] = [];
  for (const basis of bases) vectors.push(yield* basis.finish(resultDType));
  return { values: call.arrayFrom(resultDType, shape.with(-2, 1), values), vectors };
}

function roomForDiagonals(call: HostCall, input: WorkArray, dtype: DType): Pick<Reduced, "diagonals" | "scales"> {
  const shape = [...input.shape.slice(0, -2), 2, Math.min(...sizesOf(input))];
  return { diagonals: call.newArray(realPartOf(dtype), shape), scales: newScalars(call, input, realPartOf(dtype)) };
}

/** @param beside Has the second diagonal as its main one. */
function storeDiagonals(diagonals: MatrixView, a: MatrixView, beside: MatrixView): void {
  diagonals.row(0).copy(a.diagonal());
  diagonals
    .row(1)
    .columnsIn([0, diagonals.columns.sub(1)])
    .copy(beside.diagonal());
}

function storeBasis(rows: MatrixView, reflections: Reflections, product: MatrixView): void {
  reflections.undoAll(product);
  rows.columnsIn([0, product.rows]).copy(product.adjoint());
}

/** Of the Hermitian matrices whose lower triangles are given. */
export function* hermitianEigen(call: HostCall, input: WorkArray, withVectors: boolean): Task<Spectrum> {
  const [batch, [size], dtype] = [input.shape.slice(0, -2), sizesOf(input), workingDType(input)];
  const { diagonals, scales } = roomForDiagonals(call, input, dtype);
  const bases = withVectors ? [new Basis(call, dtype, batch, size, size)] : [];
  yield* forEachMatrix(call, {
    name: "tridiagonalize",
    dtype,
    inputs: [input],
    outputs: [diagonals, scales, ...bases.map(({ rows }) => rows)],
    scratch: [[size, size], ...reflectionScratch(size, size - 1, size)],
    write({ inputs: [given], outputs: [twoDiagonals, scale, basis], scratch: [a, ...rest] }, p) {
      const reflections = new Reflections(rest, 1);
      a.copy(given, "lower");
      a.copy(given.adjoint(), "upper");
      p.loop([0, a.rows], (at) => a.set(at, at, a.at(at, at).real));
      scale.set(0, 0, normalize(a));
      reduceToHessenberg(a, reflections, true);
      storeDiagonals(twoDiagonals, a, a.rowsFrom(1));
      if (basis) storeBasis(basis, reflections, a);
    },
  });
  if (scales.data.some(Number.isNaN)) throw invalidArgument("the input has a NaN or an infinity.");
  return yield* diagonalize(call, { dtype, diagonals, scales, bases }, false, input.dtype);
}

/** The vectors are the left ones and the right ones. Everything is NaN for a matrix with an element that is not finite. */
export function* singularValues(
  call: HostCall,
  input: WorkArray,
  wanted: "none" | "thin" | "full",
  resultDType = input.dtype,
): Task<Spectrum> {
  const [batch, sizes] = [input.shape.slice(0, -2), sizesOf(input)];
  const dtype = resultDType === input.dtype ? workingDType(input) : resultDType;
  const [isWide, long, short] = [sizes[0] < sizes[1], Math.max(...sizes), Math.min(...sizes)];
  const leftCount = wanted === "full" ? long : short;
  const { diagonals, scales } = roomForDiagonals(call, input, dtype);
  const basisSizes =
    wanted === "none"
      ? []
      : [
          [leftCount, long],
          [short, short],
        ];
  const bases = basisSizes.map(([count, length]) => new Basis(call, dtype, batch, count, length));
  const ofLeft = reflectionScratch(long, short, leftCount);
  yield* forEachMatrix(call, {
    name: `bidiagonalize ${isWide}`,
    dtype,
    inputs: [input],
    outputs: [diagonals, scales, ...bases.map(({ rows }) => rows)],
    scratch: [[long, leftCount], ...ofLeft, ...reflectionScratch(short, Math.max(short - 1, 0), long)],
    write({ inputs: [given], outputs: [twoDiagonals, scale, u, v], scratch: [room, ...rest] }) {
      const [left, right] = [new Reflections(rest), new Reflections(rest.slice(ofLeft.length), 1)];
      const a = room.columnsIn([0, twoDiagonals.columns]);
      a.copy(isWide ? given.adjoint() : given);
      scale.set(0, 0, normalize(a));
      reduceToBidiagonal(a, left, right);
      storeDiagonals(twoDiagonals, a, a.transposed().rowsFrom(1));
      if (!u) return;
      storeBasis(u, left, room);
      storeBasis(v, right, a.rowsIn([0, a.columns]));
    },
  });
  const { values, vectors } = yield* diagonalize(call, { dtype, diagonals, scales, bases }, true, resultDType);
  return { values, vectors: isWide ? vectors.toReversed() : vectors };
}
