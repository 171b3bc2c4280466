// Quotients, remainders and rounding. Dividing an integer by zero is an error.

import { type Expr, isFloatType } from "../../compiler/ir/expr.ts";
import {
  add,
  and,
  ceil,
  div,
  equal,
  floor,
  less,
  mul,
  notEqual,
  rem,
  roundEven,
  select,
  sub,
  trunc,
  xor,
} from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { AT, saying } from "../../compiler/schedule/check.ts";
import { call } from "../../core/dispatch.ts";
import { FLOATS, INEXACT, isInteger, NUMBERS, REALS, SIGNED_INTEGERS } from "../../core/dtype.ts";
import { conj } from "../gradient-support.ts";
import { type BinarySpec, defineBinary, defineUnary } from "./define-elementwise.ts";
import { divideOrZero } from "./gradient-parts.ts";

function refuseIntegerZero(y: Value, lowerer: Lowerer): void {
  if (!isInteger(y.dtype)) return;
  lowerer.require(y, (divisor) => notEqual(divisor, 0), saying`integer division by zero: y[${AT}] is 0.`);
}

function defineDivision(name: string | readonly string[], spec: BinarySpec): void {
  defineBinary(name, { ...spec, checkSecond: refuseIntegerZero });
}

defineDivision(["Div", "RealDiv"], {
  dtypes: NUMBERS,
  compute: div,
  onSizes: (x, y) => Math.trunc(x / y),
  grad: { x: (dz, _, y) => dz.div(conj(y)), y: (dz, _, y, z) => dz.mul(conj(z.div(y.neg()))) },
});

defineBinary("DivNoNan", {
  dtypes: INEXACT,
  compute: (x, y) => select(equal(y, 0), 0, div(x, y)),
  grad: { x: (dz, _, y) => divideOrZero(dz, conj(y)), y: (dz, _, y, z) => dz.mul(conj(divideOrZero(z, y.neg()))) },
});

defineDivision("TruncateDiv", {
  dtypes: REALS,
  compute: (x, y) => (isFloatType(x.type) ? trunc(div(x, y)) : div(x, y)),
  grad: null,
});

/** Whether rounding the quotient toward zero, which left this remainder, rounded it up. */
const wasRoundedUp = (remainder: Expr, y: Expr): Expr =>
  and(notEqual(remainder, 0), xor(less(remainder, 0), less(y, 0)));

defineDivision("FloorDiv", {
  dtypes: REALS,
  compute: (x, y) => {
    const quotient = div(x, y);
    if (isFloatType(x.type)) return floor(quotient);
    return select(wasRoundedUp(sub(x, mul(quotient, y)), y), sub(quotient, 1), quotient);
  },
  onSizes: (x, y) => Math.floor(x / y),
  grad: null,
});

defineDivision("FloorMod", {
  dtypes: REALS,
  compute: (x, y) => {
    const remainder = rem(x, y);
    return select(wasRoundedUp(remainder, y), add(remainder, y), remainder);
  },
  onSizes: (x, y) => x - Math.floor(x / y) * y,
  grad: { x: (dz) => dz, y: (dz, x, y) => dz.mul(call("FloorDiv", [x, y]).neg()) },
});

defineDivision(["Mod", "TruncateMod"], { dtypes: [...FLOATS, "int32", "int64"], compute: rem });

defineUnary("Floor", { dtypes: FLOATS, compute: floor, grad: null });
defineUnary("Ceil", { dtypes: FLOATS, compute: ceil, grad: null });
defineUnary("Rint", { dtypes: FLOATS, compute: roundEven, grad: null });

defineUnary("Round", {
  dtypes: [...FLOATS, ...SIGNED_INTEGERS],
  compute: (x) => (isFloatType(x.type) ? roundEven(x) : x),
  grad: null,
});
