// The gradient of a variable's handle is that of its value; every other gradient is like its tensor.

import { toIntegers, toTensor } from "../core/convert.ts";
import { call } from "../core/dispatch.ts";
import { INEXACT, isDifferentiable } from "../core/dtype.ts";
import { isFullyKnown } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { zerosLike } from "../ops/gradient-support.ts";
import { lastingTypeOf } from "../runtime/resource.ts";

export function takesGradient({ dtype, type }: Tensor): boolean {
  if (dtype !== "resource") return isDifferentiable(dtype);
  return !!type.contents && INEXACT.includes(type.contents.dtype);
}

export function zeroGradientFor(x: Tensor): Tensor {
  if (x.dtype !== "resource") return zerosLike(x);
  const { dtype, shape = null } = lastingTypeOf(x).contents ?? {};
  return call("Fill", [isFullyKnown(shape) ? toIntegers(shape) : call("VariableShape", [x]), toTensor(0, dtype)]);
}
