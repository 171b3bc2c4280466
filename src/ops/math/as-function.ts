// Turns an elementwise op into a public function.

import { callBinary, type TensorLike, toTensor, toTensors } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import type { Tensor } from "../../core/tensor.ts";

export type UnaryFunction = (x: TensorLike) => Tensor;
export type BinaryFunction = (x: TensorLike, y: TensorLike) => Tensor;

export function unary(op: string): UnaryFunction {
  return (x) => call(op, [toTensor(x)]);
}

export function binary(op: string): BinaryFunction {
  return (x, y) => callBinary(op, x, y);
}

/** For a method that chooses its op by dtype. */
export function binaryMethod(name: "add" | "div"): BinaryFunction {
  return (x, y) => {
    const [first, second] = toTensors([x, y]);
    return first[name](second);
  };
}
