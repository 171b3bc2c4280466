// Short names for the ops that the gradients of this family are written with.

import { callBinary, type TensorLike } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import type { Tensor } from "../../core/tensor.ts";
import { scalarLike } from "../gradient-support.ts";

export const oneMinus = (x: Tensor): Tensor => callBinary("Sub", 1, x);

/** The product, but zero wherever `dy` is, even if `slope` is not finite there. */
export const timesUnlessZero = (slope: Tensor, dy: Tensor): Tensor => call("MulNoNan", [slope, dy]);

/** `x` where the condition holds, and zero elsewhere. */
export const onlyWhere = (condition: Tensor, x: Tensor): Tensor => call("SelectV2", [condition, x, scalarLike(0, x)]);

/** Zero where the condition holds, and `x` elsewhere. */
export const exceptWhere = (condition: Tensor, x: Tensor): Tensor => replaceWhere(condition, 0, x);

export function replaceWhere(condition: Tensor, replacement: number, x: Tensor): Tensor {
  return call("SelectV2", [condition, scalarLike(replacement, x), x]);
}

export const divideOrZero = (x: Tensor, y: TensorLike): Tensor => callBinary("DivNoNan", x, y);
