// Comparisons, logical ops, and the choice of elements by a condition.

import { elementwise, fill, map } from "../../compiler/ir/map.ts";
import {
  and,
  equal,
  greater,
  greaterEqual,
  isNan,
  less,
  lessEqual,
  max,
  min,
  not,
  notEqual,
  or,
  select,
  sub,
} from "../../compiler/ir/math.ts";
import { call } from "../../core/dispatch.ts";
import { FLOATS, NUMBERS, REALS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { broadcastShapes, isFullyKnown, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import { areEqual } from "../../core/size.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { choose, sumToShapeOf, zerosLike } from "../gradient-support.ts";
import { commonShape, defineBinary, defineUnary } from "./define-elementwise.ts";
import { isFiniteValue, isInfinite } from "./real-functions.ts";

const ORDERS = { Less: less, LessEqual: lessEqual, Greater: greater, GreaterEqual: greaterEqual };
for (const [name, compute] of Object.entries(ORDERS)) {
  defineBinary(name, { dtypes: REALS, result: "bool", compute, grad: null });
}

const PREDICATES = { IsNan: isNan, IsInf: isInfinite, IsFinite: isFiniteValue };
for (const [name, compute] of Object.entries(PREDICATES)) {
  defineUnary(name, { dtypes: FLOATS, result: "bool", compute, grad: null });
}

function canBroadcast(a: Shape, b: Shape): boolean {
  return a.every((size, axis) => {
    const other = b[axis - a.length + b.length] ?? 1;
    return size === 1 || other === 1 || areEqual(size, other);
  });
}

const VALUE_DTYPES = [...NUMBERS, "bool", "string"] as const;

for (const [name, compare] of Object.entries({ Equal: equal, NotEqual: notEqual })) {
  defineOp(name, {
    inputs: { x: "T", y: "T" },
    outputs: { z: "bool" },
    attrs: { T: attr.type(VALUE_DTYPES), incompatible_shape_error: attr.bool(true) },
    takesOpenSizes: true,
    shape: ({ x, y }, { incompatible_shape_error }) => {
      if (incompatible_shape_error || canBroadcast(x.shape, y.shape)) return broadcastShapes(x.shape, y.shape);
      return isFullyKnown(x.shape) && isFullyKnown(y.shape) ? [] : null;
    },
    lower: ({ x, y }) =>
      canBroadcast(x.shape, y.shape) ? elementwise([x, y], compare) : fill([], compare === notEqual, "bool"),
    grad: null,
  });
}

defineOp("ApproximateEqual", {
  inputs: { x: "T", y: "T" },
  outputs: { z: "bool" },
  attrs: { T: attr.type(FLOATS), tolerance: attr.float(Math.fround(1e-5)) },
  takesOpenSizes: true,
  shape: ({ x, y }) => commonShape([x, y], "x and y"),
  lower: ({ x, y }, { tolerance }) =>
    elementwise([x, y], (a, b) => lessEqual(sub(max(a, b), min(a, b)), Math.fround(tolerance))),
  grad: null,
});

for (const [name, combine] of Object.entries({ LogicalAnd: and, LogicalOr: or })) {
  defineOp(name, {
    inputs: { x: "bool", y: "bool" },
    outputs: { z: "bool" },
    takesOpenSizes: true,
    shape: ({ x, y }) => broadcastShapes(x.shape, y.shape),
    lower: ({ x, y }) => elementwise([x, y], combine),
    grad: null,
  });
}

defineOp("LogicalNot", {
  inputs: { x: "bool" },
  outputs: { y: "bool" },
  takesOpenSizes: true,
  shape: ({ x }) => x.shape,
  lower: ({ x }) => elementwise([x], not),
  grad: null,
});

defineOp("SelectV2", {
  inputs: { condition: "bool", t: "T", e: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(VALUE_DTYPES) },
  takesOpenSizes: true,
  shape: ({ condition, t, e }) => broadcastShapes(condition.shape, t.shape, e.shape),
  lower: ({ condition, t, e }, { T }) => elementwise([condition, t, e], select, T),
  grad: (dy, { condition, t, e }) => ({
    t: () => sumToShapeOf(choose(condition, dy, 0), t),
    e: () => sumToShapeOf(choose(condition, 0, dy), e),
  }),
});

// The older op does not broadcast: its condition picks whole tensors, whole rows or single elements.
defineOp("Select", {
  inputs: { condition: "bool", t: "T", e: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(VALUE_DTYPES) },
  takesOpenSizes: true,
  shape: ({ condition, t, e }) => {
    const shape = commonShape([t, e], "t and e");
    if (!shape || !(condition.rank > 0)) return shape;
    if (shapesAgree(condition.shape, condition.rank === 1 ? shape.slice(0, 1) : shape)) return shape;
    throw invalidArgument(
      `condition must be a scalar, have one element for each row of t, or have its shape ${showShape(shape)}, ` +
        `but has shape ${showShape(condition.shape)}.`,
    );
  },
  lower: ({ condition, t, e }, { T }) =>
    map(t.shape, (index) => select(condition.at(index.slice(0, condition.rank)), t.at(index), e.at(index)), T),
  grad: (dy, { condition }) => ({
    t: () => call("Select", [condition, dy, zerosLike(dy)]),
    e: () => call("Select", [condition, zerosLike(dy), dy]),
  }),
});
