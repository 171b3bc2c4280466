// Ops on matrices that are given by a few diagonals. In all of them, an element lies under the number of its row.

import { map } from "../../compiler/ir/map.ts";
import { add, constant, isWithin, mul, select } from "../../compiler/ir/math.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { mergeShapes, showShape, sizesAgree } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { conj, countTo, sizeOf, sumToShapeOf } from "../gradient-support.ts";
import { solveTriangle, solveTridiagonal, type Triangle } from "./band-solvers.ts";
import { epsilonOf, FULL_PRECISIONS, MATRIX_TYPE, mapMatrices, matricesIn } from "./batches.ts";
import type { Matrix } from "./matrix.ts";
import { bandsOfProduct, join, sliceAxis } from "./matrix-ops.ts";
import { magnitude } from "./scalar.ts";
import { solutionShape } from "./solvers.ts";

/** The rows of `bands` are diagonals, from the uppermost down. */
function bandedTriangle(bands: Matrix, lower: boolean): Triangle {
  const main = lower ? 0 : bands.rows - 1;
  for (let row = 0; row < bands.columns; row++) {
    if (magnitude(bands.get(main, row)) > 0) continue;
    throw invalidArgument(`a matrix is not invertible: element ${row} of its diagonal is zero or NaN.`);
  }
  return { lower, bands: bands.rows, element: (row, column) => bands.get(main + row - column, row) };
}

defineOp("BandedTriangularSolve", {
  inputs: { matrix: "T", rhs: "T" },
  outputs: { output: "T" },
  attrs: { lower: attr.bool(true), adjoint: attr.bool(false), T: MATRIX_TYPE },
  costly: true,
  shape: ({ matrix, rhs }) => {
    const { rows: bands, columns: size } = matricesIn("matrix", matrix);
    if (bands === 0) throw invalidArgument(`matrix must hold a band, but has shape ${showShape(matrix.shape)}.`);
    return solutionShape(matrix, [size, size], rhs, "broadcast");
  },
  host: ({ matrix, rhs }, { lower, adjoint }, outputs) =>
    mapMatrices([matrix, rhs], outputs, (bands, b) => [solveTriangle(bandedTriangle(bands, lower), adjoint, b)])[0],
  grad: (dy, { matrix, rhs }, { attrs: { lower, adjoint }, outputs: { output } }) => {
    const dRhs = call("BandedTriangularSolve", [matrix, dy], { lower, adjoint: !adjoint });
    const dMatrix = (): Tensor => {
      const count = toIntegers(sizeOf(matrix, -2));
      const depths = countTo(count);
      const offsets = lower ? depths.neg() : count.sub(1).sub(depths);
      const bands = adjoint ? bandsOfProduct(output, dRhs, offsets) : bandsOfProduct(dRhs, output, offsets);
      return sumToShapeOf(bands.neg(), matrix);
    };
    return { matrix: dMatrix, rhs: () => sumToShapeOf(dRhs, rhs) };
  },
});

/** How far right of the main diagonal the upper, main and lower ones are. */
const OFFSETS = [1, 0, -1];

const rowsOf = (diagonals: Tensor): Tensor[] => OFFSETS.map((_, at) => sliceAxis(diagonals, -2, at, 1));

/** The diagonals of the conjugate transpose. What rolls round the end lands where nothing is read. */
function adjointDiagonals([upper, main, lower]: readonly Tensor[]): Tensor[] {
  const rolled = (x: Tensor, shift: number): Tensor => call("Roll", [x, toIntegers(shift), toIntegers(-1)]);
  return [rolled(lower, -1), main, rolled(upper, 1)].map(conj);
}

defineOp("TridiagonalMatMul", {
  inputs: { superdiag: "T", maindiag: "T", subdiag: "T", rhs: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(FULL_PRECISIONS) },
  shape: ({ rhs, ...diagonals }) => {
    const { batch, rows } = matricesIn("rhs", rhs);
    for (const [name, diagonal] of Object.entries(diagonals)) {
      mergeShapes(diagonal.shape, [...batch, 1, rows], `${name} and a row as long as the columns of rhs`);
    }
    return rhs.shape;
  },
  lower: ({ superdiag, maindiag, subdiag, rhs }, { T }) =>
    map(rhs.shape, (index) => {
      const row = index[rhs.rank - 2];
      const terms = [superdiag, maindiag, subdiag].map((diagonal, at) => {
        const neighbour = row.add(OFFSETS[at]);
        const term = mul(diagonal.at([...index.slice(0, -2), 0, row]), rhs.at(index.with(-2, neighbour)));
        return select(isWithin(neighbour, rhs.shape[rhs.rank - 2]), term, constant(0, T));
      });
      return terms.reduce((sum, term) => add(sum, term));
    }),
  grad: (dy, { superdiag, maindiag, subdiag, rhs }) => {
    const band = (offset: number) => (): Tensor => bandsOfProduct(dy, rhs, toIntegers([offset]));
    return {
      superdiag: band(1),
      maindiag: band(0),
      subdiag: band(-1),
      rhs: () => call("TridiagonalMatMul", [...adjointDiagonals([superdiag, maindiag, subdiag]), dy]),
    };
  },
});

defineOp("TridiagonalSolve", {
  inputs: { diagonals: "T", rhs: "T" },
  outputs: { output: "T" },
  attrs: { partial_pivoting: attr.bool(true), perturb_singular: attr.bool(false), T: attr.type(FULL_PRECISIONS) },
  costly: true,
  shape: ({ diagonals, rhs }, { partial_pivoting, perturb_singular }) => {
    if (perturb_singular && !partial_pivoting) throw invalidArgument("perturb_singular needs partial_pivoting.");
    const { rows, columns: size } = matricesIn("diagonals", diagonals);
    if (!sizesAgree(rows, OFFSETS.length)) {
      throw invalidArgument(`diagonals must have 3 rows, but has shape ${showShape(diagonals.shape)}.`);
    }
    return solutionShape(diagonals, [size, size], rhs, "equal");
  },
  host: ({ diagonals, rhs }, { partial_pivoting, perturb_singular, T }, outputs) =>
    mapMatrices([diagonals, rhs], outputs, (bands, b) => {
      const leastPivot = perturb_singular ? epsilonOf(T) * (bands.largestPart() || 1) : 0;
      return [solveTridiagonal(bands, b, partial_pivoting, leastPivot)];
    })[0],
  grad: (dy, { diagonals }, { attrs, outputs: { output } }) => {
    const rhs = call("TridiagonalSolve", [join(adjointDiagonals(rowsOf(diagonals)), -2), dy], attrs);
    return { diagonals: () => bandsOfProduct(rhs, output, toIntegers(OFFSETS)).neg(), rhs };
  },
});
