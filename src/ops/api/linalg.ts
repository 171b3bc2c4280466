// The `tf.linalg` namespace. Functions work on the last two axes; those before them are a batch.

import { type TensorLike, toIntegers, toTensor, toTensors } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { realPartOf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions, copyOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { choose, dimsOf, sizeOf } from "../gradient-support.ts";
import { epsilonOf } from "../linalg/batches.ts";
import { adjointOf, diagonalOf, dotAdjoint, transposeOf } from "../linalg/matrix-ops.ts";
import { withRank } from "./arguments.ts";

/** For `inv` and `solve`. */
export interface AdjointOptions {
  /** Whether to use the conjugate transpose of the matrix instead. */
  adjoint?: boolean;
}

/** For `triangularSolve` and `bandedTriangularSolve`. */
export interface TriangularOptions extends AdjointOptions {
  /** Whether the matrix is lower triangular, as by default, or upper. The other triangle is not read. */
  lower?: boolean;
}

/** For `lstsq`. */
export interface LstsqOptions {
  /** The weight of the solution's squared norm. It needs `fast`. */
  l2Regularizer?: TensorLike;
  /** By default, solves the normal equations, which need full rank. Otherwise any rank will do, with no gradient. */
  fast?: boolean;
}

/** For `qr` and `svd`. */
export interface FullMatricesOptions {
  /** Whether the unitary factors are square. By default they have only the columns that the product needs. */
  fullMatrices?: boolean;
}

/** For `diag`, `diagPart` and `setDiag`. */
export interface DiagonalOptions {
  /** Which diagonal: 0 is the main one and 1 the one above it. A pair is the lowest and highest of a band. */
  k?: number | readonly [number, number];
}

/** For `norm`. */
export interface NormOptions {
  /** "euclidean" (the default), "fro", or a positive number, Infinity included. For matrices, only 1, 2 or Infinity. */
  ord?: "euclidean" | "fro" | number;
  /** One axis for vector norms, or two for matrix norms. By default, the whole tensor is one vector. */
  axis?: number | readonly [number, number];
  /** Whether to leave those axes with size 1. */
  keepDims?: boolean;
}

const ADJOINT_RULES = { adjoint: is.flag };
const TRIANGULAR_RULES = { lower: is.flag, ...ADJOINT_RULES };
const FULL_MATRICES_RULES = { fullMatrices: is.flag };
const DIAGONAL_RULES = { k: is.checkedInUse };

const realPart = (x: Tensor): Tensor => x.cast(realPartOf(x.dtype));

/** Swaps the last two axes. */
export function matrixTranspose(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("matrixTranspose", surplus);
  return transposeOf(withRank("matrixTranspose", x, 2));
}

/** The conjugate transpose. */
export function adjoint(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("adjoint", surplus);
  return adjointOf(withRank("adjoint", x, 2));
}

/** Matrices with the given diagonals, and zeros elsewhere. */
export function diag(diagonal: TensorLike, options: DiagonalOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("diag", surplus);
  const { k = 0 } = checkOptions("diag", options, DIAGONAL_RULES);
  const x = toTensor(diagonal);
  return call("MatrixDiagV3", [x, toIntegers(k), toIntegers(-1), toIntegers(-1), zeroOf(x)]);
}

function zeroOf(x: Tensor): Tensor {
  return x.dtype === "string" ? toTensor("") : toTensor(0).cast(x.dtype);
}

/** The diagonals of matrices. */
export function diagPart(x: TensorLike, options: DiagonalOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("diagPart", surplus);
  const { k = 0 } = checkOptions("diagPart", options, DIAGONAL_RULES);
  const matrices = toTensor(x);
  return call("MatrixDiagPartV3", [matrices, toIntegers(k), zeroOf(matrices)]);
}

/** The matrices with their diagonals replaced. */
export function setDiag(x: TensorLike, diagonal: TensorLike, options: DiagonalOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("setDiag", surplus);
  const { k = 0 } = checkOptions("setDiag", options, DIAGONAL_RULES);
  return call("MatrixSetDiagV3", [...toTensors([x, diagonal]), toIntegers(k)]);
}

/** Keeps this many diagonals below and above the main one, all of them if negative, and zeroes the rest. */
export function bandPart(x: TensorLike, numLower: TensorLike, numUpper: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("bandPart", surplus);
  return call("MatrixBandPart", [toTensor(x), toIntegers(numLower), toIntegers(numUpper)]);
}

/** The sum of the main diagonal. */
export function trace(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("trace", surplus);
  return diagonalOf(toTensor(x)).sum({ axis: -1 });
}

/** The determinant. */
export function det(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("det", surplus);
  return call("MatrixDeterminant", [toTensor(x)]);
}

/** The determinant as a sign and the logarithm of its size, which do not overflow. */
export function slogdet(x: TensorLike, ...surplus: []): { sign: Tensor; logAbsDeterminant: Tensor } {
  checkNoSurplus("slogdet", surplus);
  const [sign, logAbsDeterminant] = dispatch("LogMatrixDeterminant", [toTensor(x)]);
  return { sign, logAbsDeterminant };
}

/** The inverse. A singular matrix is an error. */
export function inv(x: TensorLike, options: AdjointOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("inv", surplus);
  return call("MatrixInverse", [toTensor(x)], { ...copyOptions("inv", options, ADJOINT_RULES) });
}

/** The x for which `matrix` x = `rhs`. A singular matrix is an error. */
export function solve(matrix: TensorLike, rhs: TensorLike, options: AdjointOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("solve", surplus);
  return call("MatrixSolve", toTensors([matrix, rhs]), { ...copyOptions("solve", options, ADJOINT_RULES) });
}

/** Like `solve`, for a triangular matrix. The batch axes are broadcast. */
export function triangularSolve(
  matrix: TensorLike,
  rhs: TensorLike,
  options: TriangularOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("triangularSolve", surplus);
  const attrs = copyOptions("triangularSolve", options, TRIANGULAR_RULES);
  return call("MatrixTriangularSolve", toTensors([matrix, rhs]), { ...attrs });
}

/** Like `triangularSolve`. The rows of `bands` are diagonals from the uppermost down; column i is from matrix row i. */
export function bandedTriangularSolve(
  bands: TensorLike,
  rhs: TensorLike,
  options: TriangularOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("bandedTriangularSolve", surplus);
  const attrs = copyOptions("bandedTriangularSolve", options, TRIANGULAR_RULES);
  return call("BandedTriangularSolve", toTensors([bands, rhs]), { ...attrs });
}

/** Like `solve`. The rows of `diagonals` are the upper, main and lower one; column i is from matrix row i. */
export function tridiagonalSolve(
  diagonals: TensorLike,
  rhs: TensorLike,
  options: { partialPivoting?: boolean } = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("tridiagonalSolve", surplus);
  const { partialPivoting } = checkOptions("tridiagonalSolve", options, { partialPivoting: is.flag });
  return call("TridiagonalSolve", toTensors([diagonals, rhs]), { partial_pivoting: partialPivoting });
}

const LSTSQ_RULES = { l2Regularizer: is.checkedInUse, fast: is.flag };

/** The x that minimises the norm of `matrix` x - `rhs`, and of several such, the one of least norm. */
export function lstsq(matrix: TensorLike, rhs: TensorLike, options: LstsqOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("lstsq", surplus);
  const { l2Regularizer, fast } = checkOptions("lstsq", options, LSTSQ_RULES);
  if (fast === false && l2Regularizer !== undefined) throw invalidArgument("lstsq: l2Regularizer needs fast.");
  const regularizer = toTensor(l2Regularizer ?? 0, "float64").cast("float64");
  return call("MatrixSolveLs", [...toTensors([matrix, rhs]), regularizer], { fast });
}

/** The lower triangular L with L L* = `x`, from the lower triangle of `x`. NaN if that is not positive definite. */
export function cholesky(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("cholesky", surplus);
  return call("Cholesky", [toTensor(x)]);
}

/** Like `solve`, from the matrix's Cholesky factor. */
export function choleskySolve(factor: TensorLike, rhs: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("choleskySolve", surplus);
  const [lower, sides] = toTensors([factor, rhs]);
  return triangularSolve(lower, triangularSolve(lower, sides), { adjoint: true });
}

/** `lu` holds U and, below the diagonal, L, whose own diagonal is ones. Row i of L U is row `p[i]` of `x`. */
export function lu(x: TensorLike, ...surplus: []): { lu: Tensor; p: Tensor } {
  checkNoSurplus("lu", surplus);
  const [factors, p] = dispatch("Lu", [toTensor(x)]);
  return { lu: factors, p };
}

/** `q` has orthonormal columns, `r` is upper triangular, and their product is `x`. */
export function qr(x: TensorLike, options: FullMatricesOptions = {}, ...surplus: []): { q: Tensor; r: Tensor } {
  checkNoSurplus("qr", surplus);
  const { fullMatrices } = checkOptions("qr", options, FULL_MATRICES_RULES);
  const [q, r] = dispatch("Qr", [toTensor(x)], { full_matrices: fullMatrices });
  return { q, r };
}

/** The rising eigenvalues `e` of a Hermitian matrix, given by its lower triangle, and the eigenvectors as columns of `v`. */
export function eigh(x: TensorLike, ...surplus: []): { e: Tensor; v: Tensor } {
  checkNoSurplus("eigh", surplus);
  const [e, v] = dispatch("SelfAdjointEigV2", [toTensor(x)]);
  return { e, v };
}

/** The eigenvalues of `eigh` alone, which is faster. */
export function eigvalsh(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("eigvalsh", surplus);
  return dispatch("SelfAdjointEigV2", [toTensor(x)], { compute_v: false })[0];
}

/** The singular value decomposition: `x` = u diag(s) v*. The values `s` are real, and fall. */
export function svd(
  x: TensorLike,
  options: FullMatricesOptions = {},
  ...surplus: []
): { s: Tensor; u: Tensor; v: Tensor } {
  checkNoSurplus("svd", surplus);
  const { fullMatrices } = checkOptions("svd", options, FULL_MATRICES_RULES);
  const [s, u, v] = dispatch("Svd", [toTensor(x)], { full_matrices: fullMatrices });
  return { s: realPart(s), u, v };
}

/** The singular values of `svd` alone, which is faster. */
export function svdvals(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("svdvals", surplus);
  return realPart(dispatch("Svd", [toTensor(x)], { compute_uv: false })[0]);
}

/** The principal square root. NaN for a real matrix that has a negative eigenvalue. */
export function sqrtm(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("sqrtm", surplus);
  return call("MatrixSquareRoot", [toTensor(x)]);
}

/** The share of the largest singular value that rounding errors could explain. */
function roundingShare(x: Tensor): Tensor {
  const longerSide = toIntegers([sizeOf(x, -2), sizeOf(x, -1)]).max();
  return longerSide.cast(realPartOf(x.dtype)).mul(epsilonOf(x.dtype));
}

const largest = (s: Tensor): Tensor => s.max({ axis: -1, keepDims: true });

/** The Moore-Penrose inverse. Singular values up to `rcond` times the largest count as zero. */
export function pinv(x: TensorLike, options: { rcond?: number } = {}, ...surplus: []): Tensor {
  checkNoSurplus("pinv", surplus);
  const matrices = withRank("pinv", x, 2);
  const { rcond = roundingShare(matrices).mul(10) } = checkOptions("pinv", options, { rcond: is.checkedInUse });
  const { s, u, v } = svd(matrices);
  const kept = choose(s.greater(largest(s).mul(rcond)), s, Number.POSITIVE_INFINITY);
  return dotAdjoint(v.mul(call("Reciprocal", [kept]).cast(v.dtype).expandDims(-2)), u);
}

/** How many singular values are above `tol`; by default, above what rounding could explain. */
export function matrixRank(x: TensorLike, options: { tol?: number } = {}, ...surplus: []): Tensor {
  checkNoSurplus("matrixRank", surplus);
  const matrices = withRank("matrixRank", x, 2);
  const s = svdvals(matrices);
  checkOptions("matrixRank", options, { tol: is.checkedInUse });
  const { tol = largest(s).mul(roundingShare(matrices)) } = options;
  return s.greater(tol).cast("int32").sum({ axis: -1 });
}

function vectorNorm(sizes: Tensor, ord: number, reduce: Pick<NormOptions, "axis" | "keepDims">): Tensor {
  if (ord === Number.POSITIVE_INFINITY) return sizes.max(reduce);
  if (ord === 1) return sizes.sum(reduce);
  return ord === 2
    ? sizes.square().sum(reduce).sqrt()
    : sizes
        .pow(ord)
        .sum(reduce)
        .pow(1 / ord);
}

/** The largest singular value, with both axes kept. */
function spectralNorm(x: Tensor, axes: readonly number[]): Tensor {
  const all = [...dimsOf(x).keys()];
  const last = axes.map((axis) => (axis < 0 ? axis + all.length : axis));
  const order = [...all.filter((axis) => !last.includes(axis)), ...last];
  return largest(svdvals(x.transpose(order)))
    .expandDims(-1)
    .transpose(all.map((axis) => order.indexOf(axis)));
}

const NORM_RULES = {
  ord: is.checkedInUse,
  axis: is.satisfying(
    "one axis or two different ones",
    (axis) => !Array.isArray(axis) || (axis.length === 2 && axis[0] !== axis[1]),
  ),
  keepDims: is.flag,
};

/** The norm of vectors or of matrices. It is real. */
export function norm(x: TensorLike, options: NormOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("norm", surplus);
  const { ord = "euclidean", axis, keepDims } = checkOptions("norm", options, NORM_RULES);
  const input = toTensor(x);
  const isMatrix = Array.isArray(axis);
  if (ord === "euclidean" || (ord === "fro" && isMatrix)) return vectorNorm(input.abs(), 2, { axis, keepDims });
  if (!isMatrix && typeof ord === "number" && ord > 0) return vectorNorm(input.abs(), ord, { axis, keepDims });
  if (!isMatrix || (ord !== 1 && ord !== 2 && ord !== Number.POSITIVE_INFINITY)) {
    throw invalidArgument(`norm: ${describe(ord)} is not an order of ${isMatrix ? "matrix" : "vector"} norms.`);
  }
  const candidates =
    ord === 2 ? spectralNorm(input, axis) : input.abs().sum({ axis: axis[ord === 1 ? 0 : 1], keepDims: true });
  return candidates.max({ axis, keepDims });
}
