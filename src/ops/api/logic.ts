// Public comparisons, logical and bitwise functions. Those of two tensors broadcast them.

import { type BinaryFunction, binary, type UnaryFunction, unary } from "./elementwise.ts";

/** Where `x` equals `y`. NaN equals nothing. */
export const equal: BinaryFunction = binary("Equal");

/** Where `x` does not equal `y`. */
export const notEqual: BinaryFunction = binary("NotEqual");

/** Where `x < y`. */
export const less: BinaryFunction = binary("Less");

/** Where `x <= y`. */
export const lessEqual: BinaryFunction = binary("LessEqual");

/** Where `x > y`. */
export const greater: BinaryFunction = binary("Greater");

/** Where `x >= y`. */
export const greaterEqual: BinaryFunction = binary("GreaterEqual");

/** Where a float is NaN. */
export const isNan: UnaryFunction = unary("IsNan");

/** Where a float is infinite. */
export const isInf: UnaryFunction = unary("IsInf");

/** Where a float is neither NaN nor infinite. */
// biome-ignore lint/suspicious/noShadowRestrictedNames: it is TensorFlow's name.
export const isFinite: UnaryFunction = unary("IsFinite");

/** Where both are true. */
export const logicalAnd: BinaryFunction = binary("LogicalAnd");

/** Where either is true. */
export const logicalOr: BinaryFunction = binary("LogicalOr");

/** Where `x` is false. */
export const logicalNot: UnaryFunction = unary("LogicalNot");

/** The bits that are set in both integers. */
export const bitwiseAnd: BinaryFunction = binary("BitwiseAnd");

/** The bits that are set in either integer. */
export const bitwiseOr: BinaryFunction = binary("BitwiseOr");

/** The bits that are set in just one of the integers. */
export const bitwiseXor: BinaryFunction = binary("BitwiseXor");

/** `x << y`. The count is clamped to the dtype's width. */
export const leftShift: BinaryFunction = binary("LeftShift");

/** `x >> y`, keeping the sign of a signed dtype. The count is clamped to the dtype's width. */
export const rightShift: BinaryFunction = binary("RightShift");
