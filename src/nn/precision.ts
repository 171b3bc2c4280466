// Mixed precision, as a layer at the dispatch point. Only the products are narrowed, so weights, their small updates,
// statistics and losses stay float32, and no layer meets a dtype that it was not written for.

import type { Interpreter } from "../core/dispatch.ts";
import { type Attrs, getOp, type Op } from "../core/op.ts";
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

function cast(interpreter: Interpreter, tensor: Tensor, DstT: string): Tensor {
  return interpreter.execute(getOp("Cast"), [tensor], { DstT })[0];
}

/**
 * Runs a float32 product on operands rounded to bfloat16, and any other call as it is. The nodes of a graph that is being
 * inlined state their dtype, and keep it, as they would if the graph were called.
 */
export function executeMixed(
  beneath: Interpreter,
  op: Op,
  inputs: readonly Tensor[],
  attrs: Attrs,
  name?: string,
): Tensor[] {
  const isSingle = ({ dtype }: Tensor): boolean => dtype === "float32";
  if (!PRODUCTS.has(op.name) || "T" in attrs || !inputs.some(isSingle)) return beneath.execute(op, inputs, attrs, name);
  const narrowed = inputs.map((input) => (isSingle(input) ? cast(beneath, input, "bfloat16") : input));
  const [product] = beneath.execute(op, narrowed, attrs, name);
  return [cast(beneath, product, "float32")];
}
