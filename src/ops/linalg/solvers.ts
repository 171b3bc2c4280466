// Ops that solve linear systems, invert matrices or give determinants.

import { times } from "../../core/arrays.ts";
import { toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { broadcastShapes, elementCount, mergeShapes, type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult } from "../../runtime/host.ts";
import type { HostCall, WorkArray } from "../../runtime/host-call.ts";
import { conj, sumToShapeOf } from "../gradient-support.ts";
import { itemsPerElement, zeros } from "../host-elements.ts";
import { requireRank } from "../shape-support.ts";
import {
  epsilonOf,
  FULL_PRECISIONS,
  MATRIX_TYPE,
  mapMatrices,
  matricesIn,
  newOutput,
  newScalars,
  onlyResult,
  SQUARE_TO_SQUARE,
  sizesOf,
  squaresIn,
  unlessEmpty,
} from "./batches.ts";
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
import { forEachMatrix, widestOf, workingDType } from "./procedures/batch.ts";
import { factorCholesky, factorLu, noteBadPivot, substitute } from "./procedures/elimination.ts";
import { multiplyInto } from "./procedures/products.ts";
import { type ComplexNumber, divided, isZero, magnitude, multiplied, real, ZERO } from "./scalar.ts";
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

function requireInvertible(verdicts: WorkArray): void {
  if (verdicts.data.includes(1)) throw invalidArgument("a matrix is not invertible: it is singular, or has a NaN.");
}

function* luFactors(call: HostCall, input: WorkArray): Task<HostResult[]> {
  const [factors, verdicts] = [newOutput(call), newScalars(call, input)];
  // Float32 holds the number of any row of a square matrix.
  const orders = call.newArray("float32", input.shape.with(-2, 1));
  yield* forEachMatrix(call, {
    name: "LU",
    dtype: workingDType(input),
    inputs: [input],
    outputs: [factors, orders, verdicts],
    scratch: [sizesOf(input)],
    write({ inputs: [given], outputs: [result, order, verdict], scratch: [a] }, p) {
      a.copy(given);
      p.loop([0, a.rows], (row) => order.set(0, row, p.float(row)));
      factorLu(a, (row, other) => {
        const moved = order.at(0, row);
        order.set(0, row, order.at(0, other));
        order.set(0, other, moved);
      });
      noteBadPivot(a, verdict);
      result.copy(a);
    },
  });
  requireInvertible(verdicts);
  return [factors, orders.reshape(call.shapes[1])];
}

/** With no right-hand sides, it inverts. */
function* solve(call: HostCall, adjoint: boolean, matrix: WorkArray, ...rhs: WorkArray[]): Task<HostResult[]> {
  const [solutions, verdicts] = [newOutput(call), newScalars(call, matrix)];
  yield* forEachMatrix(call, {
    name: `solve ${adjoint}`,
    dtype: workingDType(matrix),
    inputs: [matrix, ...rhs],
    outputs: [solutions, verdicts],
    scratch: [sizesOf(matrix), sizesOf(solutions)],
    write({ inputs: [given, sides], outputs: [solution, verdict], scratch: [a, x] }) {
      a.copy(adjoint ? given.adjoint() : given);
      if (sides) x.copy(sides);
      else x.setIdentity();
      factorLu(a, (row, other) => x.swapRows(row, other));
      noteBadPivot(a, verdict);
      substitute(a, "unit lower", x);
      substitute(a, "upper", x);
      solution.copy(x);
    },
  });
  requireInvertible(verdicts);
  return [solutions];
}

function* solveTriangle(
  call: HostCall,
  lower: boolean,
  adjoint: boolean,
  matrix: WorkArray,
  rhs: WorkArray,
): Task<HostResult[]> {
  const solutions = newOutput(call);
  yield* forEachMatrix(call, {
    name: `solve triangle ${lower} ${adjoint}`,
    dtype: workingDType(matrix),
    inputs: [matrix, rhs],
    outputs: [solutions],
    scratch: [sizesOf(solutions)],
    write({ inputs: [given, sides], outputs: [solution], scratch: [x] }) {
      x.copy(sides);
      substitute(adjoint ? given.adjoint() : given, lower === adjoint ? "upper" : "lower", x);
      solution.copy(x);
    },
  });
  return [solutions];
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
  hostTask: ({ input }, _, host) => unlessEmpty(host, luFactors(host, host.arrayOf(input))),
});

defineOp("MatrixInverse", {
  ...SQUARE_TO_SQUARE,
  attrs: { adjoint: attr.bool(false), T: MATRIX_TYPE },
  hostTask: ({ input }, { adjoint }, host) => onlyResult(host, solve(host, adjoint, host.arrayOf(input))),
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
  hostTask: ({ matrix, rhs }, { adjoint }, host) =>
    onlyResult(host, solve(host, adjoint, host.arrayOf(matrix), host.arrayOf(rhs))),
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
  hostTask: ({ matrix, rhs }, { lower, adjoint }, host) =>
    onlyResult(host, solveTriangle(host, lower, adjoint, host.arrayOf(matrix), host.arrayOf(rhs))),
  grad: (dy, { matrix, rhs }, { attrs: { lower, adjoint }, outputs: { output } }) => {
    const dRhs = call("MatrixTriangularSolve", [matrix, dy], { lower, adjoint: !adjoint });
    return {
      matrix: () => sumToShapeOf(triangle(matrixGradient(output, dRhs, adjoint), lower), matrix),
      rhs: () => sumToShapeOf(dRhs, rhs),
    };
  },
});

/** By the normal equations, which lose half the digits, and so are in float64. With fewer rows than columns, the solution of least norm. */
function* regularizedLeastSquares(
  call: HostCall,
  matrix: WorkArray,
  rhs: WorkArray,
  regularizer: number,
): Task<HostResult[]> {
  const [[rows, columns], [, sides]] = [sizesOf(matrix), sizesOf(rhs)];
  const [isTall, rank] = [rows >= columns, Math.min(rows, columns)];
  const [solutions, verdicts] = [newOutput(call), newScalars(call, matrix)];
  yield* forEachMatrix(call, {
    name: `least squares ${isTall}`,
    dtype: widestOf(matrix.dtype),
    inputs: [matrix, rhs, call.arrayFrom("float64", [1, 1], [regularizer])],
    outputs: [solutions, verdicts],
    scratch: [
      [Math.max(rows, columns), rank],
      [rank, rank],
      [rows, sides],
      [columns, sides],
    ],
    write({ inputs: [a, givenSides, shift], outputs: [solution, verdict], scratch: [tall, gram, b, x] }, p) {
      tall.copy(isTall ? a : a.adjoint());
      multiplyInto(gram, tall.adjoint(), tall, [0, gram.columns], { overwrites: true });
      p.loop([0, gram.rows], (at) => gram.set(at, at, gram.at(at, at).add(shift.at(0, 0))));
      verdict.set(0, 0, p.constant(1).where(factorCholesky(gram), 0));
      b.copy(givenSides);
      const multiply = (): void => multiplyInto(x, a.adjoint(), b, [0, x.columns], { overwrites: true });
      if (isTall) multiply();
      substitute(gram.adjoint(), "lower", isTall ? x : b);
      substitute(gram, "upper", isTall ? x : b);
      if (!isTall) multiply();
      solution.copy(x);
    },
  });
  if (!verdicts.data.includes(1)) return [solutions];
  throw invalidArgument("a matrix lacks full rank. Set fast to false, or give a larger l2_regularizer.");
}

/** The solution of least norm at any rank. Singular values that rounding could explain count as zero. */
function* minimumNormLeastSquares(call: HostCall, matrix: WorkArray, rhs: WorkArray): Task<HostResult[]> {
  const { values, vectors } = yield* singularValues(call, matrix, "thin", widestOf(matrix.dtype));
  const epsilon = epsilonOf(matrix.dtype);
  return mapMatrices([values, ...vectors, rhs], call, ({ re: sizes }, u, v, b) => {
    const coefficients = u.adjoint().times(b);
    const cutoff = sizes[0] * sizes.length * epsilon;
    for (const [k, size] of sizes.entries()) {
      coefficients.divideRow(k, real(size <= cutoff ? Number.POSITIVE_INFINITY : size));
    }
    return [v.times(coefficients)];
  });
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
  hostTask: ({ matrix, rhs, l2_regularizer }, { fast }, host) => {
    const [regularizer] = l2_regularizer.values;
    if (!(regularizer >= 0)) throw invalidArgument(`l2_regularizer must be 0 or more, but is ${regularizer}.`);
    const [a, b] = [host.arrayOf(matrix), host.arrayOf(rhs)];
    return onlyResult(
      host,
      fast ? regularizedLeastSquares(host, a, b, regularizer) : minimumNormLeastSquares(host, a, b),
    );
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

/** Gives `combine` the numbers whose product is each determinant, and takes its number for each output. */
function* determinants(
  call: HostCall,
  input: WorkArray,
  combine: (factors: readonly ComplexNumber[]) => ComplexNumber[],
): Task<HostResult[]> {
  const [size, dtype] = [sizesOf(input)[0], workingDType(input)];
  const allFactors = call.newArray(dtype, [...input.shape.slice(0, -2), 1, size + 1]);
  yield* forEachMatrix(call, {
    name: "determinant",
    dtype,
    inputs: [input],
    outputs: [allFactors],
    scratch: [sizesOf(input)],
    write({ inputs: [given], outputs: [factors], scratch: [a] }, p) {
      a.copy(given);
      const sign = p.mutable(1);
      factorLu(a, (row, other) => sign.set(sign.where(p.float(other.sub(row)).isZero(), sign.neg())));
      factors.set(0, 0, sign);
      factors.columnsIn([1, factors.columns]).copy(a.diagonal());
    },
  });
  const [{ data }, parts] = [allFactors, itemsPerElement(dtype)];
  const results = call.shapes.map((shape) => zeros(widestOf(dtype), shape));
  for (let item = 0; item < elementCount(call.shapes[0]); item++) {
    const factors = times(size + 1, (at) => {
      const position = (item * (size + 1) + at) * parts;
      return { re: data[position], im: parts > 1 ? data[position + 1] : 0 };
    });
    combine(factors).forEach(({ re, im }, output) => {
      results[output].data[item * parts] = re;
      if (parts > 1) results[output].data[item * parts + 1] = im;
    });
  }
  return results;
}

const inverseAdjoint = (x: Tensor): Tensor => call("MatrixInverse", [x], { adjoint: true });

defineOp("MatrixDeterminant", {
  inputs: { input: "T" },
  outputs: { output: "T" },
  attrs: { T: MATRIX_TYPE },
  costly: true,
  shape: ({ input }) => squaresIn("input", input).batch,
  hostTask: ({ input }, _, host) =>
    onlyResult(
      host,
      determinants(host, host.arrayOf(input), (factors) => [productOf(factors)]),
    ),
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
  hostTask: ({ input }, _, host) =>
    determinants(host, host.arrayOf(input), (factors) => {
      const [sign, logarithm] = signAndLogarithm(factors);
      return [sign, real(logarithm)];
    }),
  grad: ([, dLogarithm], { input }) => ({
    input: perMatrix(dLogarithm ?? toTensor(0, input.dtype)).mul(inverseAdjoint(input)),
  }),
});
