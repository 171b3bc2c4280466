// Tensors at the edges of what MLIR's text can say.

import * as tf from "millrace";
import { FLOATS, INTEGERS, integerRange, isBigInteger } from "../../../src/core/dtype.ts";

const EDGE_FLOATS = [0, -0, 0.1, -2.5, 6e-8, 1e-7, 65504, 1e21, 3.4028234e38, 1e-45, 5e-324, Infinity, -Infinity, NaN];

export function edgeConstants() {
  const limits = (dtype) => Object.values(integerRange(dtype)).map(isBigInteger(dtype) ? BigInt : Number);
  const counting = tf.tensor(Array.from({ length: 120 }, (_, at) => at)).reshape([2, 3, 20]);
  return [
    ...[...FLOATS].map((dtype) => tf.tensor(EDGE_FLOATS, { dtype })),
    ...["complex64", "complex128"].map((dtype) => tf.tensor(EDGE_FLOATS, { dtype, shape: [7] })),
    ...INTEGERS.map((dtype) => tf.tensor(limits(dtype), { dtype })),
    ...["bfloat16", "int64", "complex64", "bool"].map((dtype) => counting.cast(dtype)),
    tf.tensor([Uint8Array.from({ length: 256 }, (_, at) => at), "", "0x00"], { dtype: "string", shape: [3] }),
    tf.tensor("0x41"),
    tf.tensor([[true], [false]]),
    tf.tensor([], { dtype: "string", shape: [0] }),
    tf.zeros([2, 0, 3]),
  ];
}
