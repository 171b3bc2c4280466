// Turns what users pass to an op into tensors.

import { describe } from "./describe.ts";
import { call } from "./dispatch.ts";
import type { DType } from "./dtype.ts";
import { invalidArgument, locating } from "./errors.ts";
import { fromLiteral, type Literal } from "./literal.ts";
import { Printable } from "./printable.ts";
import type { Tensor } from "./tensor.ts";
import type { Variable } from "./variable.ts";

/** A tensor, a variable, or values. Plain values take the dtype of the other operand; typed arrays keep their own. */
export type TensorLike = Tensor | Variable | Literal;

/**
 * Sizes, axes or indices: an integer tensor, or numbers among which scalar tensors may stand. A tensor's `shape` will
 * do, unless it has a null while tracing.
 */
export type IntegersLike = TensorLike | readonly (number | Tensor | null)[];

// Declared here so that this file need import neither class.
/** What a tensor and a variable have in common. */
export abstract class TensorSource extends Printable {
  /** @internal */
  abstract readonly dtype: DType;
  /** @internal The current value. A tensor gives itself. */
  abstract read(): Tensor;

  /** @internal Without this, `loss < 0.1` would be false and `loss * 2` NaN, whatever the value. */
  [Symbol.toPrimitive](hint: string): string {
    if (hint !== "number") return this.toString();
    throw invalidArgument("a tensor is not a number. Read it with x.item(), or use an op such as x.mul or x.less.");
  }

  /** @internal Without this, JSON would get the fields of the storage. */
  toJSON(): never {
    throw invalidArgument("a tensor cannot be written as JSON. Read it first, with x.toArray() or x.item().");
  }
}

export function isTensorSource(value: unknown): value is Tensor | Variable {
  return value instanceof TensorSource;
}

/** `dtype` is the one that plain values take. Tensors, variables and typed arrays keep theirs. */
export function toTensor(value: TensorLike, dtype?: DType): Tensor {
  if (isTensorSource(value)) return value.read();
  return fromLiteral(value, ArrayBuffer.isView(value) ? undefined : dtype);
}

/** Converts operands that share a dtype: that of the first one that has its own. */
export function toTensors(values: readonly TensorLike[]): Tensor[] {
  const typed = values.map((value) =>
    isTensorSource(value) || ArrayBuffer.isView(value) ? toTensor(value) : undefined,
  );
  const dtype = typed.find((one) => one)?.dtype;
  return values.map((value, position) => typed[position] ?? toTensor(value, dtype));
}

/** Converts sizes, axes or indices, to int32 unless they say otherwise. */
export function toIntegers(value: IntegersLike): Tensor {
  if (Array.isArray(value) && value.includes(null)) {
    throw invalidArgument(
      `expected integers, but got ${describe(value)}. For a size that is not known while tracing, use -1 or tf.shape(x).`,
    );
  }
  if (Array.isArray(value) && value.some(isTensorSource)) return call("Pack", toTensors(value));
  return toTensor(value as TensorLike, "int32");
}

export function callBinary(name: string, a: TensorLike, b: TensorLike): Tensor {
  if (isTensorSource(a) && isTensorSource(b)) return call(name, [a.read(), b.read()]);
  return locating(name, () => call(name, toTensors([a, b])));
}
