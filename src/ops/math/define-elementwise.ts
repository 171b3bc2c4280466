// Short forms for ops that compute each element on its own.

import type { Expr } from "../../compiler/ir/expr.ts";
import { elementwise } from "../../compiler/ir/map.ts";
import type { DType } from "../../core/dtype.ts";
import { broadcastShapes } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { sumToShapeOf } from "../gradient-support.ts";

interface UnarySpec {
  readonly dtypes: readonly DType[];
  /** TensorFlow's names for the input and the output, if not x and y. */
  readonly names?: readonly [string, string];
  compute(x: Expr, dtype: DType): Expr;
  readonly grad?: null | ((dy: Tensor, x: Tensor, y: Tensor) => Tensor);
}

export function defineUnary(
  name: string | readonly string[],
  { dtypes, names = ["x", "y"], compute, grad }: UnarySpec,
): void {
  // The type checker cannot follow computed keys, so it is told the usual names.
  const [input, output] = names as readonly ["x", "y"];
  defineOp(name, {
    inputs: { [input]: "T" } as { x: string },
    outputs: { [output]: "T" } as { y: string },
    attrs: { T: attr.type(dtypes) },
    shape: (inputs) => inputs[input].shape,
    lower: (inputs, { T }) => elementwise([inputs[input]], (x) => compute(x, T), T),
    grad: grad && ((dy, inputs, { outputs }) => ({ [input]: grad(dy, inputs[input], outputs[output]) })),
  });
}

/** The gradient for one input, in the shape of the output. */
type PartialGradient = (dz: Tensor, x: Tensor, y: Tensor, z: Tensor) => Tensor;

interface BinarySpec {
  readonly dtypes: readonly DType[];
  compute(x: Expr, y: Expr, dtype: DType): Expr;
  readonly grad?: null | { readonly x: PartialGradient; readonly y: PartialGradient };
}

export function defineBinary(name: string | readonly string[], { dtypes, compute, grad }: BinarySpec): void {
  defineOp(name, {
    inputs: { x: "T", y: "T" },
    outputs: { z: "T" },
    attrs: { T: attr.type(dtypes) },
    shape: ({ x, y }) => broadcastShapes(x.shape, y.shape),
    lower: ({ x, y }, { T }) => elementwise([x, y], (a, b) => compute(a, b, T), T),
    grad:
      grad &&
      ((dz, { x, y }, { outputs: { z } }) => ({
        x: () => sumToShapeOf(grad.x(dz, x, y, z), x),
        y: () => sumToShapeOf(grad.y(dz, x, y, z), y),
      })),
  });
}
