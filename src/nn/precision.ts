// Mixed precision, at the dispatch point. Only the products are narrowed, so weights, their small updates,
// statistics and losses stay float32, and no layer meets a dtype that it was not written for.

import { currentInterpreter } from "../core/dispatch.ts";
import type { Attrs, Op } from "../core/op.ts";
import { is } from "../core/rules.ts";
import type { Tensor } from "../core/tensor.ts";

/** In which precision a layer multiplies matrices and convolves. */
export type DTypePolicy = "float32" | "mixed_bfloat16";

export const DTYPE_POLICY = is.oneOf(["float32", "mixed_bfloat16", undefined]);

/** What layers compute with. The two last are transposed convolutions. */
const PRODUCTS = new Set([
  "MatMul",
  "BatchMatMul",
  "BatchMatMulV2",
  "Einsum",
  "Conv2D",
  "Conv3D",
  "DepthwiseConv2dNative",
  "Conv2DBackpropInput",
  "Conv3DBackpropInputV2",
]);

/** Runs a float32 product on operands rounded to bfloat16, and any other call as it is. */
export function executeMixed(op: Op, inputs: readonly Tensor[], attrs: Attrs): Tensor[] {
  const isSingle = ({ dtype }: Tensor): boolean => dtype === "float32";
  if (!PRODUCTS.has(op.name) || !inputs.some(isSingle)) return currentInterpreter().execute(op, inputs, attrs);
  const narrowed = inputs.map((input) => (isSingle(input) ? input.cast("bfloat16") : input));
  const [product] = currentInterpreter().execute(op, narrowed, attrs);
  return [product.cast("float32")];
}
