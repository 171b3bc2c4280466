// Making, reading, replacing and masking diagonals.

import type { Expr } from "../../compiler/ir/expr.ts";
import type { Index } from "../../compiler/ir/indexing.ts";
import { map } from "../../compiler/ir/map.ts";
import { and, constant, lessEqual, select } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, INDICES, INEXACT, NUMBERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { AttrDef, Operand } from "../../core/op.ts";
import { elementCount, mergeShapes, type Shape } from "../../core/shape.ts";
import { isBelow } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { scalarLike, zerosLike } from "../gradient-support.ts";
import { requireRank, requireShape, soleValue } from "../shape-support.ts";
import {
  ALIGNMENTS,
  type Band,
  bandOf,
  MAIN_DIAGONAL,
  packBand,
  packedShape,
  unpackBand,
  unpackedShape,
} from "./bands.ts";

const zeroOf = (x: Value): Expr => constant(0, x.dtype);

defineOp("Diag", {
  inputs: { diagonal: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type([...INEXACT, ...INDICES]) },
  shape: ({ diagonal }) => [...requireRank("diagonal", diagonal, 1, Infinity), ...diagonal.shape],
  lower: ({ diagonal }) => unpackBand(diagonal, MAIN_DIAGONAL, [diagonal.size, diagonal.size], () => zeroOf(diagonal)),
  grad: (dy) => ({ diagonal: call("DiagPart", [dy]) }),
});

defineOp("DiagPart", {
  inputs: { input: "T" },
  outputs: { diagonal: "T" },
  attrs: { T: attr.type([...INEXACT, ...INDICES]) },
  shape: ({ input: { shape } }) => {
    const half = Math.floor(shape.length / 2);
    return mergeShapes(shape.slice(0, half), shape.slice(half), "the two halves of the input's axes");
  },
  lower: ({ input }, _, { shapes }) => {
    const side = elementCount(shapes[0]);
    return packBand(input.reshape([side, side]), MAIN_DIAGONAL, zeroOf(input));
  },
  grad: (dy) => ({ input: dy.rank === 0 ? dy : call("Diag", [dy]) }),
});

const T = attr.type([...NUMBERS, "bool"]);

function setDiagShape(input: Operand, diagonal: Operand, band: Band): Shape {
  requireShape("diagonal", diagonal, packedShape(input, band));
  return input.shape;
}

const setDiag = (input: Value, diagonal: Value, band: Band): Value =>
  unpackBand(diagonal, band, input.shape, (index) => input.at(index));

defineOp("MatrixDiag", {
  inputs: { diagonal: "T" },
  outputs: { output: "T" },
  attrs: { T },
  shape: ({ diagonal }) => unpackedShape(diagonal, MAIN_DIAGONAL, -1, -1),
  lower: ({ diagonal }, _, { shapes }) => unpackBand(diagonal, MAIN_DIAGONAL, shapes[0], () => zeroOf(diagonal)),
  grad: (dy) => ({ diagonal: call("MatrixDiagPart", [dy]) }),
});

defineOp("MatrixDiagPart", {
  inputs: { input: "T" },
  outputs: { diagonal: "T" },
  attrs: { T },
  shape: ({ input }) => packedShape(input, MAIN_DIAGONAL),
  lower: ({ input }) => packBand(input, MAIN_DIAGONAL, zeroOf(input)),
  grad: (dy, { input }) => ({ input: call("MatrixSetDiag", [zerosLike(input), dy]) }),
});

defineOp("MatrixSetDiag", {
  inputs: { input: "T", diagonal: "T" },
  outputs: { output: "T" },
  attrs: { T },
  shape: ({ input, diagonal }) => setDiagShape(input, diagonal, MAIN_DIAGONAL),
  lower: ({ input, diagonal }) => setDiag(input, diagonal, MAIN_DIAGONAL),
  grad: (dy, { diagonal }) => ({
    input: () => call("MatrixSetDiag", [dy, zerosLike(diagonal)]),
    diagonal: () => call("MatrixDiagPart", [dy]),
  }),
});

type Aligned = { readonly T: DType; readonly align?: Band["align"] };

/** V2 has no attribute for it. */
const alignOf = (attrs: Aligned): Band["align"] => attrs.align ?? "LEFT_LEFT";

function callDiagPart(x: Tensor, k: Tensor, attrs: Aligned): Tensor {
  return call("MatrixDiagPartV3", [x, k, scalarLike(0, x)], { align: alignOf(attrs) });
}

function callSetDiag(x: Tensor, diagonal: Tensor, k: Tensor, attrs: Aligned): Tensor {
  return call("MatrixSetDiagV3", [x, diagonal, k], { align: alignOf(attrs) });
}

function defineBandOps(version: string, declared: { T: AttrDef<DType> }): void {
  defineOp(`MatrixDiag${version}`, {
    inputs: { diagonal: "T", k: "int32", num_rows: "int32", num_cols: "int32", padding_value: "T" },
    outputs: { output: "T" },
    attrs: declared,
    hostInputs: ["k", "num_rows", "num_cols"],
    shape: ({ diagonal, k, num_rows, num_cols, padding_value }, attrs) => {
      for (const [name, x] of Object.entries({ num_rows, num_cols, padding_value })) requireShape(name, x, []);
      const [rows, columns] = [soleValue("num_rows", num_rows), soleValue("num_cols", num_cols)];
      return unpackedShape(diagonal, bandOf(k, alignOf(attrs)), rows, columns);
    },
    lower: ({ diagonal, k, padding_value }, attrs, { shapes }) =>
      unpackBand(diagonal, bandOf(k, alignOf(attrs)), shapes[0], () => padding_value.at([])),
    grad: (dy, { k }, { attrs }) => ({ diagonal: callDiagPart(dy, k, attrs) }),
  });

  defineOp(`MatrixDiagPart${version}`, {
    inputs: { input: "T", k: "int32", padding_value: "T" },
    outputs: { diagonal: "T" },
    attrs: declared,
    hostInputs: ["k"],
    shape: ({ input, k, padding_value }, attrs) => {
      requireShape("padding_value", padding_value, []);
      return packedShape(input, bandOf(k, alignOf(attrs)));
    },
    lower: ({ input, k, padding_value }, attrs) => packBand(input, bandOf(k, alignOf(attrs)), padding_value.at([])),
    grad: (dy, { input, k }, { attrs }) => ({ input: callSetDiag(zerosLike(input), dy, k, attrs) }),
  });

  defineOp(`MatrixSetDiag${version}`, {
    inputs: { input: "T", diagonal: "T", k: "int32" },
    outputs: { output: "T" },
    attrs: declared,
    hostInputs: ["k"],
    shape: ({ input, diagonal, k }, attrs) => setDiagShape(input, diagonal, bandOf(k, alignOf(attrs))),
    lower: ({ input, diagonal, k }, attrs) => setDiag(input, diagonal, bandOf(k, alignOf(attrs))),
    grad: (dy, { diagonal, k }, { attrs }) => ({
      input: () => callSetDiag(dy, zerosLike(diagonal), k, attrs),
      diagonal: () => callDiagPart(dy, k, attrs),
    }),
  });
}

const WITH_ALIGNMENT = { T, align: attr.choice(ALIGNMENTS, "RIGHT_LEFT") };
defineBandOps("V2", { T });
defineBandOps("V3", WITH_ALIGNMENT);

/** How many diagonals to keep on one side of the main one. A negative count keeps all. */
function diagonalsKept(name: string, count: Operand, side: number): number {
  requireRank(name, count, 0);
  const [given] = count.partialValues;
  if (isBelow(side, given)) throw invalidArgument(`${name} must be negative or at most ${side}, but is ${given}.`);
  return isBelow(given, 0) ? side : given;
}

defineOp("MatrixBandPart", {
  inputs: { input: "T", num_lower: "Tindex", num_upper: "Tindex" },
  outputs: { band: "T" },
  attrs: { T, Tindex: attr.type(INDICES, "int64") },
  hostInputs: ["num_lower", "num_upper"],
  takesOpenSizes: true,
  shape: ({ input, num_lower, num_upper }) => {
    const [rows, columns] = requireRank("input", input, 2, Infinity).slice(-2);
    diagonalsKept("num_lower", num_lower, rows);
    diagonalsKept("num_upper", num_upper, columns);
    return input.shape;
  },
  lower: ({ input, num_lower, num_upper }) => {
    const [rows, columns] = input.shape.slice(-2);
    const [below, above] = [
      diagonalsKept("num_lower", num_lower, rows),
      diagonalsKept("num_upper", num_upper, columns),
    ];
    const element = (index: Index[]): Expr => {
      const [row, column] = index.slice(-2);
      const isKept = and(lessEqual(row.sub(column), below), lessEqual(column.sub(row), above));
      return select(isKept, input.at(index), zeroOf(input));
    };
    return map(input.shape, element, input.dtype);
  },
  grad: (dy, { num_lower, num_upper }) => ({ input: call("MatrixBandPart", [dy, num_lower, num_upper]) }),
});
