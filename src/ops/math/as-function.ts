// Turns an elementwise op into a public function.

import { callBinary, isTensorSource, type TensorLike, toTensor, toTensors } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { checkNoOptions } from "../../core/options.ts";
import type { Tensor } from "../../core/tensor.ts";

export type UnaryFunction = (x: TensorLike) => Tensor;
export type BinaryFunction = (x: TensorLike, y: TensorLike) => Tensor;

export function unary(op: string): UnaryFunction {
  return (x, surplus?: unknown) => {
    checkNoOptions(op, surplus);
    return call(op, [isTensorSource(x) ? x.read() : locating(op, () => toTensor(x))]);
  };
}

function checkTwoOperands(op: string, surplus: unknown): void {
  if (isTensorSource(surplus)) throw invalidArgument(`${op}: it takes two operands, but got a third.`);
  checkNoOptions(op, surplus);
}

export function binary(op: string): BinaryFunction {
  return (x, y, surplus?: unknown) => {
    checkTwoOperands(op, surplus);
    return callBinary(op, x, y);
  };
}

/** For a method that chooses its op by dtype. */
export function binaryMethod(name: "add" | "div"): BinaryFunction {
  return (x, y, surplus?: unknown) => {
    checkTwoOperands(name, surplus);
    const [first, second] = isTensorSource(x) && isTensorSource(y) ? [x, y] : locating(name, () => toTensors([x, y]));
    return first[name](second);
  };
}
