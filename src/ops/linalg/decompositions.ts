// Ops that factor matrices. The gradients follow Giles, "An extended collection of matrix derivative results", 2008,
// and Seeger and others, "Auto-differentiating linear algebra", 2017.

import { call, dispatch } from "../../core/dispatch.ts";
import { isComplex } from "../../core/dtype.ts";
import { unimplemented } from "../../core/errors.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult } from "../../runtime/host.ts";
import type { HostCall, WorkArray } from "../../runtime/host-call.ts";
import { conj, sizeOf, zerosLike } from "../gradient-support.ts";
import {
  MATRIX_TYPE,
  matricesIn,
  newOutput,
  onlyResult,
  placeholder,
  SQUARE_TO_SQUARE,
  sizesOf,
  squaresIn,
  unlessEmpty,
} from "./batches.ts";
import {
  adjointDot,
  adjointOf,
  diagonalMatrix,
  diagonalOf,
  dot,
  dotAdjoint,
  join,
  knownMatrixSizes,
  plusAdjoint,
  sliceAxis,
  triangle,
  withDiagonal,
} from "./matrix-ops.ts";
import { forEachMatrix, workingDType } from "./procedures/batch.ts";
import { factorCholesky } from "./procedures/elimination.ts";
import { Reflections, reduceToTriangle, reflectionScratch } from "./procedures/householder.ts";
import { hermitianEigen, type Spectrum, singularValues } from "./spectra.ts";
import { squareRoots } from "./square-root.ts";

/** The lower triangle with half the diagonal, which with its adjoint adds up to a Hermitian `x`. */
const lowerHalf = (x: Tensor): Tensor => withDiagonal(triangle(x, true), diagonalOf(x).mul(0.5));

/** Like TensorFlow, we answer a matrix that is not positive definite with NaN, so that the rest of a batch is usable. */
function* cholesky(call: HostCall, input: WorkArray): Task<HostResult[]> {
  const factors = newOutput(call);
  yield* forEachMatrix(call, {
    name: "Cholesky",
    dtype: workingDType(input),
    inputs: [input],
    outputs: [factors],
    scratch: [sizesOf(input)],
    write({ inputs: [given], outputs: [lower], scratch: [upper] }, p) {
      upper.copy(given.adjoint(), "upper");
      const hasFailed = factorCholesky(upper);
      lower.fill(0, "upper");
      lower.copy(upper.adjoint(), "lower");
      p.when(hasFailed, () => lower.fill(Number.NaN, "lower"));
    },
  });
  return [factors];
}

defineOp("Cholesky", {
  ...SQUARE_TO_SQUARE,
  hostTask: ({ input }, _, host) => onlyResult(host, cholesky(host, host.arrayOf(input))),
  // The input counts as Hermitian, so both triangles get a share, although only the lower one is read.
  grad: (dy, _, { outputs: { output } }) => {
    const solve = (rhs: Tensor): Tensor => call("MatrixTriangularSolve", [output, rhs], { adjoint: true });
    return { input: plusAdjoint(solve(adjointOf(solve(lowerHalf(adjointDot(output, dy)))))).mul(0.5) };
  },
});

function* qr(call: HostCall, input: WorkArray): Task<HostResult[]> {
  const [[rows, columns], r] = [sizesOf(input), newOutput(call, 1)];
  const q = call.isWanted(0) ? [newOutput(call, 0)] : [];
  const reflecting = reflectionScratch(rows, Math.min(rows, columns), Math.max(columns, sizesOf(r)[0]));
  yield* forEachMatrix(call, {
    name: "QR",
    dtype: workingDType(input),
    inputs: [input],
    outputs: [r, ...q],
    scratch: [sizesOf(input), q.map(sizesOf)[0] ?? [0, 0], ...reflecting],
    write({ inputs: [given], outputs: [triangle, unitary], scratch: [a, product, ...rest] }) {
      const reflections = new Reflections(rest);
      a.copy(given);
      reduceToTriangle(a, reflections);
      triangle.fill(0, "lower");
      triangle.copy(a, "upper");
      if (!unitary) return;
      reflections.undoAll(product);
      unitary.copy(product);
    },
  });
  return [q[0] ?? placeholder(input.dtype), r];
}

/** For a square `r`. */
function qrGradient(q: Tensor, r: Tensor, dq: Tensor, dr: Tensor): Tensor {
  const mixed = lowerHalf(dotAdjoint(r, dr).sub(adjointDot(dq, q)));
  const numerator = dq.add(dot(q, plusAdjoint(mixed)));
  return adjointOf(call("MatrixTriangularSolve", [r, adjointOf(numerator)], { lower: false }));
}

defineOp("Qr", {
  inputs: { input: "T" },
  outputs: { q: "T", r: "T" },
  attrs: { full_matrices: attr.bool(false), T: MATRIX_TYPE },
  costly: true,
  shape: ({ input }, { full_matrices }) => {
    const { batch, rows, columns } = matricesIn("input", input);
    const inner = full_matrices ? rows : Math.min(rows, columns);
    return [
      [...batch, rows, inner],
      [...batch, inner, columns],
    ];
  },
  hostTask: ({ input }, _, host) => unlessEmpty(host, qr(host, host.arrayOf(input))),
  grad: (dy, { input }, { attrs, outputs: { q, r } }) => {
    const [dq, dr] = [dy[0] ?? zerosLike(q), dy[1] ?? zerosLike(r)];
    const [rows, columns] = knownMatrixSizes(input);
    if (rows > columns && attrs.full_matrices) {
      throw unimplemented(`with full_matrices, a ${rows} by ${columns} matrix has no unique q, and so no gradient.`);
    }
    if (rows >= columns) return { input: qrGradient(q, r, dq, dr) };
    // The leading square decides q, and the rest of r is q* times the rest of the input.
    const dRest = sliceAxis(dr, -1, rows);
    const dqWithRest = dq.add(dotAdjoint(sliceAxis(input, -1, rows), dRest));
    const dSquare = qrGradient(q, sliceAxis(r, -1, 0, rows), dqWithRest, sliceAxis(dr, -1, 0, rows));
    return { input: join([dSquare, dot(q, dRest)], -1) };
  },
});

/** 1 / x, but 0 at 0, with TensorFlow's width for the passage between the two. */
const softReciprocal = (x: Tensor): Tensor => x.div(x.square().add(1e-20));

/** The matrix of 1 / (x[column] - x[row]), with zeros where the two are equal. */
function reciprocalGaps(x: Tensor): Tensor {
  return withDiagonal(softReciprocal(x.expandDims(-2).sub(x.expandDims(-1))), zerosLike(x));
}

function* resultsOf({ shapes, dtypes }: HostCall, task: Task<Spectrum>): Task<HostResult[]> {
  const { values, vectors } = yield* task;
  return [values.reshape(shapes[0]), ...dtypes.slice(1).map((dtype, at) => vectors[at] ?? placeholder(dtype))];
}

defineOp("SelfAdjointEigV2", {
  inputs: { input: "T" },
  outputs: { e: "T", v: "T" },
  attrs: { compute_v: attr.bool(true), T: MATRIX_TYPE },
  costly: true,
  shape: ({ input }, { compute_v }) => {
    const { batch, size } = squaresIn("input", input);
    return [[...batch, size], compute_v ? [...batch, size, size] : []];
  },
  hostTask: ({ input }, { compute_v }, host) =>
    unlessEmpty(host, resultsOf(host, hermitianEigen(host, host.arrayOf(input), compute_v && host.isWanted(1)))),
  grad: ([de, dv], { input }, { attrs, outputs }) => {
    const [e, v] = attrs.compute_v ? [outputs.e, outputs.v] : dispatch("SelfAdjointEigV2", [input]);
    let middle = diagonalMatrix(de ?? zerosLike(e));
    if (dv && attrs.compute_v) middle = middle.add(reciprocalGaps(e).mul(adjointDot(v, dv)));
    return { input: lowerHalf(plusAdjoint(dot(v, dotAdjoint(middle, v)))) };
  },
});

/** The share of the vectors' gradients, for a matrix with no more rows than columns. */
function svdVectorsGradient(s: Tensor, [u, fullV]: readonly Tensor[], [du, dFullV]: readonly Tensor[]): Tensor {
  const [rank] = knownMatrixSizes(u);
  const [columns, kept] = knownMatrixSizes(fullV);
  if (kept > rank + 1) {
    throw unimplemented(`with full_matrices, ${kept - rank} singular vectors are not unique, and so have no gradient.`);
  }
  const [v, dv] = [fullV, dFullV].map((x) => sliceAxis(x, -1, 0, rank));
  const gaps = reciprocalGaps(s.square());
  const withinV = adjointDot(v, dv);
  let middle = plusAdjoint(gaps.mul(adjointDot(u, du))).mul(s.expandDims(-2));
  middle = middle.add(plusAdjoint(gaps.mul(withinV)).mul(s.expandDims(-1)));
  if (isComplex(s.dtype)) {
    // A pair of complex vectors shares a phase.
    const phases = diagonalOf(withinV);
    middle = middle.add(diagonalMatrix(conj(phases).sub(phases).mul(softReciprocal(s)).mul(0.5)));
  }
  const inside = dotAdjoint(middle, v);
  if (columns === rank) return dot(u, inside);
  let outside = dv.sub(dot(v, withinV));
  if (kept > rank) outside = outside.sub(dot(sliceAxis(fullV, -1, rank), adjointDot(sliceAxis(dFullV, -1, rank), v)));
  return dot(u, inside.add(adjointOf(outside).mul(softReciprocal(s).expandDims(-1))));
}

defineOp("Svd", {
  inputs: { input: "T" },
  outputs: { s: "T", u: "T", v: "T" },
  attrs: { compute_uv: attr.bool(true), full_matrices: attr.bool(false), T: MATRIX_TYPE },
  costly: true,
  shape: ({ input }, { compute_uv, full_matrices }) => {
    const { batch, rows, columns } = matricesIn("input", input);
    const count = Math.min(rows, columns);
    const vectors = [rows, columns].map((size) => (compute_uv ? [...batch, size, full_matrices ? size : count] : []));
    return [[...batch, count], ...vectors];
  },
  hostTask: ({ input }, { compute_uv, full_matrices }, host) => {
    const extent = full_matrices ? "full" : "thin";
    const wanted = compute_uv && (host.isWanted(1) || host.isWanted(2)) ? extent : "none";
    return unlessEmpty(host, resultsOf(host, singularValues(host, host.arrayOf(input), wanted)));
  },
  grad: ([ds, du, dv], { input }, { attrs, outputs }) => {
    const [s, u, v] = attrs.compute_uv ? [outputs.s, outputs.u, outputs.v] : dispatch("Svd", [input]);
    const [thinU, thinV] = [u, v].map((x) => (attrs.full_matrices ? sliceAxis(x, -1, 0, sizeOf(s, -1)) : x));
    const throughValues = dotAdjoint(thinU.mul((ds ?? zerosLike(s)).expandDims(-2)), thinV);
    if (!attrs.compute_uv || !(du || dv)) return { input: throughValues };
    const [rows, columns] = knownMatrixSizes(input);
    const gradients = [du ?? zerosLike(u), dv ?? zerosLike(v)];
    const throughVectors =
      rows <= columns
        ? svdVectorsGradient(s, [u, v], gradients)
        : adjointOf(svdVectorsGradient(s, [v, u], gradients.toReversed()));
    return { input: throughValues.add(throughVectors) };
  },
});

defineOp("MatrixSquareRoot", {
  ...SQUARE_TO_SQUARE,
  hostTask: ({ input }, _, host) => onlyResult(host, squareRoots(host, host.arrayOf(input))),
  // A function of [[a, e], [0, a]] has its derivative at a along e in the upper right block (Higham, "Functions of
  // Matrices", 3.2). That takes cubic time, where solving for all elements at once would take the sixth power.
  grad: (dy, { input }) => {
    const [a, size] = [adjointOf(input), sizeOf(input, -1)];
    const root = call("MatrixSquareRoot", [join([join([a, dy], -1), join([zerosLike(a), a], -1)], -2)]);
    return { input: sliceAxis(sliceAxis(root, -2, 0, size), -1, size, size) };
  },
});
