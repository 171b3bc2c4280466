// Batched matrix algebra on tensors, for gradient rules and public functions.

import { range } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { unimplemented } from "../../core/errors.ts";
import { isKnown, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { conj, countTo, dimsOf, sizeOf, zerosLike } from "../gradient-support.ts";

export const dot = (a: Tensor, b: Tensor): Tensor => call("BatchMatMulV2", [a, b]);
/** a* b */
export const adjointDot = (a: Tensor, b: Tensor): Tensor => call("BatchMatMulV2", [a, b], { adj_x: true });
/** a b* */
export const dotAdjoint = (a: Tensor, b: Tensor): Tensor => call("BatchMatMulV2", [a, b], { adj_y: true });

export function transposeOf(x: Tensor): Tensor {
  const rank = dimsOf(x).length;
  return x.transpose([...range(0, rank - 2), rank - 1, rank - 2]);
}

export const adjointOf = (x: Tensor): Tensor => conj(transposeOf(x));
export const plusAdjoint = (x: Tensor): Tensor => x.add(adjointOf(x));

export const diagonalOf = (x: Tensor): Tensor => call("MatrixDiagPart", [x]);
export const diagonalMatrix = (diagonal: Tensor): Tensor => call("MatrixDiag", [diagonal]);
export const withDiagonal = (x: Tensor, diagonal: Tensor): Tensor => call("MatrixSetDiag", [x, diagonal]);

export function triangle(x: Tensor, lower: boolean): Tensor {
  return call("MatrixBandPart", [x, toIntegers(lower ? -1 : 0), toIntegers(lower ? 0 : -1)]);
}

/** A scalar for each matrix, in a shape that broadcasts against the matrices. */
export const perMatrix = (x: Tensor): Tensor => x.expandDims(-1).expandDims(-1);

export const join = (parts: readonly Tensor[], axis: number): Tensor => call("ConcatV2", [...parts, toIntegers(axis)]);

/** `count` slices along an axis from `start` on; all the rest by default. */
export function sliceAxis(x: Tensor, axis: number, start: number | Tensor, count: number | Tensor = -1): Tensor {
  const onAxis = (value: number | Tensor, elsewhere: number): Tensor =>
    toIntegers(
      dimsOf(x)
        .map((): number | Tensor => elsewhere)
        .with(axis, value),
    );
  return call("Slice", [x, onAxis(start, 0), onAxis(count, -1)]);
}

/** The numbers of rows and columns, for a rule that differs for tall and wide matrices. */
export function knownMatrixSizes(x: Tensor): readonly number[] {
  const sizes = dimsOf(x).slice(-2);
  if (sizes.every(isKnown)) return sizes;
  throw unimplemented(`the last two sizes must be known while tracing, but the shape is ${showShape(dimsOf(x))}.`);
}

/** Of each row of a matrix, what lies `offsets[k]` right of the diagonal of a b*, as row k; zero outside the matrix. */
export function bandsOfProduct(a: Tensor, b: Tensor, offsets: Tensor): Tensor {
  const size = toIntegers(sizeOf(b, -2));
  const columns = offsets.expandDims(-1).add(countTo(size));
  const clamped = columns.maximum(0).minimum(size.sub(1));
  const partners = call("GatherV2", [conj(b), clamped, toIntegers(-2)]);
  const bands = a.expandDims(-3).mul(partners).sum({ axis: -1 });
  return call("SelectV2", [columns.equal(clamped), bands, zerosLike(bands)]);
}
