// Turns an elementwise op into a public function. The annotations let a bundler drop those that go unused.

import { callBinary, isTensorSource, type TensorLike, toTensor, toTensors } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { locating } from "../../core/errors.ts";
import { checkNoSurplus } from "../../core/options.ts";
import type { Tensor } from "../../core/tensor.ts";

export type UnaryFunction = (x: TensorLike) => Tensor;
export type BinaryFunction = (x: TensorLike, y: TensorLike) => Tensor;

/* @__NO_SIDE_EFFECTS__ */
export function unary(op: string): UnaryFunction {
  return (x, ...surplus: []) => {
    checkNoSurplus(op, surplus);
    return call(op, [isTensorSource(x) ? x.read() : locating(op, () => toTensor(x))]);
  };
}

/* @__NO_SIDE_EFFECTS__ */
export function binary(op: string): BinaryFunction {
  return (x, y, ...surplus: []) => {
    checkNoSurplus(op, surplus);
    return callBinary(op, x, y);
  };
}

/** For a method that chooses its op by dtype. */
/* @__NO_SIDE_EFFECTS__ */
export function binaryMethod(name: "add" | "div"): BinaryFunction {
  return (x, y, ...surplus: []) => {
    checkNoSurplus(name, surplus);
    const [first, second] = isTensorSource(x) && isTensorSource(y) ? [x, y] : locating(name, () => toTensors([x, y]));
    return first[name](second);
  };
}
