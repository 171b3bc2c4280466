import { elementwise } from "../../compiler/ir/map.ts";
import { add, div, mul, neg, sub } from "../../compiler/ir/math.ts";
import { INEXACT, NUMBERS, SIGNED_INTEGERS } from "../../core/dtype.ts";
import { mergeShapes } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { conj } from "../gradient-support.ts";
import { defineBinary, defineUnary } from "./define-elementwise.ts";

defineBinary("AddV2", { dtypes: NUMBERS, compute: add, grad: { x: (dz) => dz, y: (dz) => dz } });

defineBinary("Sub", { dtypes: NUMBERS, compute: sub, grad: { x: (dz) => dz, y: (dz) => dz.neg() } });

defineBinary("Mul", {
  dtypes: NUMBERS,
  compute: mul,
  grad: { x: (dz, _, y) => dz.mul(conj(y)), y: (dz, x) => conj(x).mul(dz) },
});

defineBinary("RealDiv", {
  dtypes: NUMBERS,
  compute: div,
  grad: { x: (dz, _, y) => dz.div(conj(y)), y: (dz, x, y) => dz.mul(conj(x.neg().div(y).div(y))) },
});

defineUnary("Neg", { dtypes: [...INEXACT, ...SIGNED_INTEGERS], compute: neg, grad: (dy) => dy.neg() });

defineOp("AddN", {
  inputs: { inputs: listOf("T", "N") },
  outputs: { sum: "T" },
  attrs: { N: attr.intAtLeast(1), T: attr.type(NUMBERS) },
  shape: ({ inputs }) => inputs.map((input) => input.shape).reduce((a, b) => mergeShapes(a, b, "all inputs")),
  lower: ({ inputs }) => inputs.reduce((sum, input) => elementwise([sum, input], add)),
  grad: (dy, { inputs }) => ({ inputs: inputs.map(() => dy) }),
});
