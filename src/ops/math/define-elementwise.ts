// Short forms for ops that compute each element on its own.

import type { Expr } from "../../compiler/ir/expr.ts";
import { elementwise } from "../../compiler/ir/map.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { times } from "../../core/arrays.ts";
import { type DType, INEXACT, isComplex } from "../../core/dtype.ts";
import type { Operand } from "../../core/op.ts";
import { broadcastShapes, elementCount, isKnown, mergeShapes, type Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, type Gradients } from "../../runtime/define-op.ts";
import { sumToShapeOf } from "../gradient-support.ts";

// The type checker cannot follow computed keys, so it is told the usual names of inputs and outputs.
type UnaryNames = readonly ["x", "y"];
type BinaryNames = readonly ["x", "y", "z"];
type Pair = { x: string; y: string };

interface CommonSpec {
  readonly dtypes: readonly DType[];
  /** The dtype of the output, if it is not that of the inputs. */
  readonly result?: DType;
}

export type UnaryGradient = (dy: Tensor, x: Tensor, y: Tensor) => Tensor;

interface UnarySpec extends CommonSpec {
  /** TensorFlow's names for the input and the output, if not x and y. */
  readonly names?: readonly [string, string];
  readonly linear?: boolean;
  compute(x: Expr, dtype: DType): Expr;
  /** Takes the place of `compute` for complex dtypes. */
  readonly onComplex?: (z: Expr) => Expr;
  readonly grad?: null | UnaryGradient;
}

export function defineUnary(name: string | readonly string[], spec: UnarySpec): void {
  const { dtypes, result, names = ["x", "y"], linear, compute, onComplex, grad } = spec;
  const [input, output] = names as UnaryNames;
  defineOp(name, {
    inputs: { [input]: "T" } as { x: string },
    outputs: { [output]: result ?? "T" } as { y: string },
    attrs: { T: attr.type(dtypes) },
    linear,
    elementwise: "alike",
    takesOpenSizes: true,
    shape: (inputs) => inputs[input].shape,
    lower: (inputs, { T }) =>
      elementwise([inputs[input]], (x) => (onComplex && isComplex(T) ? onComplex(x) : compute(x, T)), result ?? T),
    grad: grad && ((dy, inputs, { outputs }) => ({ [input]: grad(dy, inputs[input], outputs[output]) })),
  });
}

/** The gradient for one input, in the shape of the output. */
export type PartialGradient = (dz: Tensor, x: Tensor, y: Tensor, z: Tensor) => Tensor;

/** For the first and the second input, whatever their names. An input that is left out gets no gradient. */
export type BinaryGradient = { readonly x?: PartialGradient; readonly y?: PartialGradient };

export interface BinarySpec extends CommonSpec {
  /** TensorFlow's names for the inputs and the output, if not x, y and z. */
  readonly names?: readonly [string, string, string];
  readonly defaultDType?: DType;
  /** Whether the inputs must have one shape, rather than being broadcast. */
  readonly sameShapes?: boolean;
  compute(x: Expr, y: Expr, dtype: DType): Expr;
  /** Refuses bad values of the second input. It is not called if the result is empty. */
  checkSecond?(y: Value, lowerer: Lowerer): void;
  /** The same operation on sizes, of which an unknown one is NaN. */
  onSizes?(x: number, y: number): number;
  readonly grad?: null | BinaryGradient;
}

/** The shape that all of the operands must have, or null if no rank is known. */
export function commonShape(operands: readonly Operand[], what: string): Shape | null {
  const shapes = operands.filter((operand) => isKnown(operand.rank)).map((operand) => operand.shape);
  return shapes.length === 0 ? null : shapes.reduce((a, b) => mergeShapes(a, b, what));
}

function combineSizes(x: Operand, y: Operand, combine: (x: number, y: number) => number): number[] | undefined {
  const shape = broadcastShapes(x.shape, y.shape);
  if (shape.length > 1) return undefined;
  const [a, b] = [x.partialValues, y.partialValues];
  return times(elementCount(shape), (at) => combine(a[at % a.length], b[at % b.length]));
}

/** Applies the rules of a binary op, and undoes any broadcasting. */
export function binaryGradients(
  rules: BinaryGradient,
  names: readonly string[],
  operands: Parameters<PartialGradient>,
  sameShapes = false,
): Gradients<Pair> {
  const gradientOf = (rule: PartialGradient | undefined, input: Tensor) => () => {
    if (!rule) return null;
    return sameShapes ? rule(...operands) : sumToShapeOf(rule(...operands), input);
  };
  const [, x, y] = operands;
  return { [names[0]]: gradientOf(rules.x, x), [names[1]]: gradientOf(rules.y, y) };
}

export function defineBinary(name: string | readonly string[], spec: BinarySpec): void {
  const { dtypes, result, names = ["x", "y", "z"], sameShapes, compute, checkSecond, onSizes, grad } = spec;
  const [x, y, z] = names as BinaryNames;
  defineOp(name, {
    inputs: { [x]: "T", [y]: "T" } as Pair,
    outputs: { [z]: result ?? "T" } as { z: string },
    attrs: { T: attr.type(dtypes, spec.defaultDType) },
    elementwise: sameShapes ? "alike" : "broadcasting",
    takesOpenSizes: true,
    shape: (inputs) =>
      sameShapes
        ? commonShape([inputs[x], inputs[y]], `${x} and ${y}`)
        : broadcastShapes(inputs[x].shape, inputs[y].shape),
    foldSizes: onSizes && ((inputs) => combineSizes(inputs[x], inputs[y], onSizes)),
    lower: (inputs, { T }, lowerer) => {
      if (inputs[x].size !== 0) checkSecond?.(inputs[y], lowerer);
      return elementwise([inputs[x], inputs[y]], (a, b) => compute(a, b, T), result ?? T);
    },
    grad:
      grad &&
      ((dz, inputs, { outputs }) => binaryGradients(grad, names, [dz, inputs[x], inputs[y], outputs[z]], sameShapes)),
  });
}

/** An op that gives the gradient of a function from its result `y` and that result's gradient `dy`. */
export function defineBackprop(
  name: string | readonly string[],
  compute: (y: Expr, dy: Expr) => Expr,
  grad: BinaryGradient,
): void {
  defineBinary(name, { dtypes: INEXACT, names: ["y", "dy", "z"], sameShapes: true, compute, grad });
}
