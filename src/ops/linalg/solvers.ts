// Ops that solve linear systems, invert matrices or give determinants.

import { toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { broadcastShapes, mergeShapes, type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { conj, sumToShapeOf } from "../gradient-support.ts";
import { requireRank } from "../shape-support.ts";
import {
  epsilonOf,
  FULL_PRECISIONS,
  MATRIX_TYPE,
  mapMatrices,
  matricesIn,
  SQUARE_TO_SQUARE,
  squaresIn,
} from "./batches.ts";
import {
  determinantFactors,
  factorCholesky,
  factorLu,
  type Lu,
  solveCholesky,
  solveLu,
  solveTriangle,
  triangleOf,
} from "./elimination.ts";
import type { Matrix } from "./matrix.ts";
import {
  adjointDot,
  diagonalOf,
  dot,
  dotAdjoint,
  knownMatrixSizes,
  perMatrix,
  plusAdjoint,
  triangle,
  withDiagonal,
} from "./matrix-ops.ts";
import { type ComplexNumber, divided, isZero, magnitude, multiplied, plus, real, ZERO } from "./scalar.ts";
import { singularValues } from "./spectra.ts";

/** The shape of x in `matrix` x = `rhs`, for matrices of the given sizes. */
export function solutionShape(
  matrix: Operand,
  [rows, columns]: Shape,
  rhs: Operand,
  batches: "equal" | "broadcast",
): Shape {
  const [own, sides] = [matrix.shape.slice(0, -2), matricesIn("rhs", rhs)];
  if (!sizesAgree(rows, sides.rows)) {
    throw invalidArgument(
      `rhs must have ${rows} rows to go with shape ${showShape(matrix.shape)}, but has shape ${showShape(rhs.shape)}.`,
    );
  }
  const batch =
    batches === "equal" ? mergeShapes(own, sides.batch, "the batch axes") : broadcastShapes(own, sides.batch);
  return [...batch, columns, sides.columns];
}

function squareSolutionShape(matrix: Operand, rhs: Operand, batches: "equal" | "broadcast"): Shape {
  const { size } = squaresIn("matrix", matrix);
  return solutionShape(matrix, [size, size], rhs, batches);
}

function invertibleLu(a: Matrix): Lu {
  const lu = factorLu(a);
  const isBad = (pivot: ComplexNumber): boolean => isZero(pivot) || Number.isNaN(pivot.re) || Number.isNaN(pivot.im);
  if (lu.factors.diagonal().some(isBad))
    throw invalidArgument("a matrix is not invertible: it is singular, or has a NaN.");
  return lu;
}

defineOp("Lu", {
  inputs: { input: "T" },
  outputs: { lu: "T", p: "output_idx_type" },
  attrs: { T: MATRIX_TYPE, output_idx_type: attr.type(INDICES, "int32") },
  shape: ({ input }) => {
    const { batch, size } = squaresIn("input", input);
    return [
      [...batch, size, size],
      [...batch, size],
    ];
  },
  host: ({ input }, _, outputs) =>
    mapMatrices([input], outputs, (a) => {
      const { factors, order } = invertibleLu(a);
      return [factors, order];
    }),
});

defineOp("MatrixInverse", {
  ...SQUARE_TO_SQUARE,
  attrs: { adjoint: attr.bool(false), T: MATRIX_TYPE },
  host: ({ input }, { adjoint }, outputs) =>
    mapMatrices([input], outputs, (a) => [solveLu(invertibleLu(adjoint ? a.adjoint() : a), a.identity(a.rows))])[0],
  grad: (dy, _, { attrs, outputs: { output } }) => ({
    input: (attrs.adjoint ? dot(output, adjointDot(dy, output)) : adjointDot(output, dotAdjoint(dy, output))).neg(),
  }),
});

/** The gradient for the whole matrix of a system, from the solution and the gradient for the right-hand sides. */
function matrixGradient(x: Tensor, dRhs: Tensor, adjoint: boolean): Tensor {
  return (adjoint ? dotAdjoint(x, dRhs) : dotAdjoint(dRhs, x)).neg();
}

defineOp("MatrixSolve", {
  inputs: { matrix: "T", rhs: "T" },
  outputs: { output: "T" },
  attrs: { adjoint: attr.bool(false), T: MATRIX_TYPE },
  costly: true,
  shape: ({ matrix, rhs }) => squareSolutionShape(matrix, rhs, "equal"),
  host: ({ matrix, rhs }, { adjoint }, outputs) =>
    mapMatrices([matrix, rhs], outputs, (a, b) => [solveLu(invertibleLu(adjoint ? a.adjoint() : a), b)])[0],
  grad: (dy, { matrix }, { attrs: { adjoint }, outputs: { output } }) => {
    const rhs = call("MatrixSolve", [matrix, dy], { adjoint: !adjoint });
    return { matrix: () => matrixGradient(output, rhs, adjoint), rhs };
  },
});

defineOp("MatrixTriangularSolve", {
  inputs: { matrix: "T", rhs: "T" },
  outputs: { output: "T" },
  attrs: {
    lower: attr.bool(true),
    adjoint: attr.bool(false),
    T: attr.type(["bfloat16", "float16", ...FULL_PRECISIONS]),
  },
  costly: true,
  shape: ({ matrix, rhs }) => squareSolutionShape(matrix, rhs, "broadcast"),
  host: ({ matrix, rhs }, { lower, adjoint }, outputs) =>
    mapMatrices([matrix, rhs], outputs, (a, b) => [solveTriangle(triangleOf(a, lower), adjoint, b)])[0],
  grad: (dy, { matrix, rhs }, { attrs: { lower, adjoint }, outputs: { output } }) => {
    const dRhs = call("MatrixTriangularSolve", [matrix, dy], { lower, adjoint: !adjoint });
    return {
      matrix: () => sumToShapeOf(triangle(matrixGradient(output, dRhs, adjoint), lower), matrix),
      rhs: () => sumToShapeOf(dRhs, rhs),
    };
  },
});

/** By the normal equations. With fewer rows than columns, the solution of least norm. */
function regularizedLeastSquares(a: Matrix, b: Matrix, regularizer: number): Matrix {
  const adjoint = a.adjoint();
  const isTall = a.rows >= a.columns;
  const gram = isTall ? adjoint.times(a) : a.times(adjoint);
  for (let at = 0; at < gram.rows; at++) gram.set(at, at, plus(gram.get(at, at), real(regularizer)));
  const factor = factorCholesky(gram);
  if (!factor) throw invalidArgument("a matrix lacks full rank. Set fast to false, or give a larger l2_regularizer.");
  return isTall ? solveCholesky(factor, adjoint.times(b)) : adjoint.times(solveCholesky(factor, b));
}

/** The solution of least norm at any rank. Singular values that rounding could explain count as zero. */
function minimumNormLeastSquares(a: Matrix, b: Matrix, epsilon: number): Matrix {
  const {
    values,
    vectors: [u, v],
  } = singularValues(a, "thin");
  const coefficients = u.adjoint().times(b);
  const cutoff = values[0] * values.length * epsilon;
  for (const [k, value] of values.entries()) {
    coefficients.divideRow(k, real(value <= cutoff ? Number.POSITIVE_INFINITY : value));
  }
  return v.times(coefficients);
}

/** A function that solves (gram + regularizer I) x = rhs. */
function gramSolver(gram: Tensor, regularizer: Tensor): (rhs: Tensor) => Tensor {
  const factor = call("Cholesky", [withDiagonal(gram, diagonalOf(gram).add(regularizer.cast(gram.dtype)))]);
  return (rhs) =>
    call("MatrixTriangularSolve", [factor, call("MatrixTriangularSolve", [factor, rhs])], { adjoint: true });
}

defineOp("MatrixSolveLs", {
  inputs: { matrix: "T", rhs: "T", l2_regularizer: "float64" },
  outputs: { output: "T" },
  attrs: { T: MATRIX_TYPE, fast: attr.bool(true) },
  costly: true,
  shape: ({ matrix, rhs, l2_regularizer }) => {
    const { rows, columns } = matricesIn("matrix", matrix);
    requireRank("l2_regularizer", l2_regularizer, 0);
    return solutionShape(matrix, [rows, columns], rhs, "equal");
  },
  host: ({ matrix, rhs, l2_regularizer }, { T, fast }, outputs) => {
    const [regularizer] = l2_regularizer.values;
    if (!(regularizer >= 0)) throw invalidArgument(`l2_regularizer must be 0 or more, but is ${regularizer}.`);
    return mapMatrices([matrix, rhs], outputs, (a, b) => [
      fast ? regularizedLeastSquares(a, b, regularizer) : minimumNormLeastSquares(a, b, epsilonOf(T)),
    ])[0];
  },
  grad: (dy, { matrix: a, rhs: b, l2_regularizer }, { attrs, outputs: { output: x } }) => {
    if (!attrs.fast) throw unimplemented("there is a gradient only if fast is true.");
    const [rows, columns] = knownMatrixSizes(a);
    if (rows >= columns) {
      const z = gramSolver(adjointDot(a, a), l2_regularizer)(dy);
      return { matrix: () => dotAdjoint(b, z).sub(dot(a, plusAdjoint(dotAdjoint(x, z)))), rhs: () => dot(a, z) };
    }
    const solve = gramSolver(dotAdjoint(a, a), l2_regularizer);
    const rhs = solve(dot(a, dy));
    return { matrix: () => dotAdjoint(solve(b), dy.sub(adjointDot(a, rhs))).sub(dotAdjoint(rhs, x)), rhs };
  },
});

function signAndLogarithm(factors: readonly ComplexNumber[]): [sign: ComplexNumber, logarithm: number] {
  const signs = factors.map((factor) => (isZero(factor) ? ZERO : divided(factor, real(magnitude(factor)))));
  return [signs.reduce(multiplied), factors.reduce((sum, factor) => sum + Math.log(magnitude(factor)), 0)];
}

/** A partial product may leave the range that the whole one is in, and then logarithms serve. */
function productOf(factors: readonly ComplexNumber[]): ComplexNumber {
  let product = real(1);
  for (const factor of factors) {
    product = multiplied(product, factor);
    if (magnitude(product) > 2 ** -1022 && magnitude(product) < Number.POSITIVE_INFINITY) continue;
    const [sign, logarithm] = signAndLogarithm(factors);
    return multiplied(sign, real(Math.exp(logarithm)));
  }
  return product;
}

const inverseAdjoint = (x: Tensor): Tensor => call("MatrixInverse", [x], { adjoint: true });

defineOp("MatrixDeterminant", {
  inputs: { input: "T" },
  outputs: { output: "T" },
  attrs: { T: MATRIX_TYPE },
  costly: true,
  shape: ({ input }) => squaresIn("input", input).batch,
  host: ({ input }, _, outputs) =>
    mapMatrices([input], outputs, (a) => [a.build(1, 1, () => productOf(determinantFactors(a)))])[0],
  grad: (dy, { input }, { outputs }) => ({ input: perMatrix(dy.mul(conj(outputs.output))).mul(inverseAdjoint(input)) }),
});

defineOp("LogMatrixDeterminant", {
  inputs: { input: "T" },
  outputs: { sign: "T", log_abs_determinant: "T" },
  attrs: { T: MATRIX_TYPE },
  costly: true,
  shape: ({ input }) => {
    const { batch } = squaresIn("input", input);
    return [batch, batch];
  },
  host: ({ input }, _, outputs) =>
    mapMatrices([input], outputs, (a) => {
      const [sign, logarithm] = signAndLogarithm(determinantFactors(a));
      return [a.build(1, 1, () => sign), [logarithm]];
    }),
  grad: ([, dLogarithm], { input }) => ({
    input: perMatrix(dLogarithm ?? toTensor(0, input.dtype)).mul(inverseAdjoint(input)),
  }),
});
