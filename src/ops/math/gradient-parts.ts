// Short names for the ops that the gradients of this family are written with.

import { callBinary, type TensorLike } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import type { Tensor } from "../../core/tensor.ts";

export const oneMinus = (x: Tensor): Tensor => callBinary("Sub", 1, x);

/** The product, but zero wherever `dy` is, even if `slope` is not finite there. */
export const timesUnlessZero = (slope: Tensor, dy: Tensor): Tensor => call("MulNoNan", [slope, dy]);

export const divideOrZero = (x: Tensor, y: TensorLike): Tensor => callBinary("DivNoNan", x, y);
