// Short forms for writing calls. TensorFlow supplies the answers: see `npm run record:ops`.

import * as tf from "millrace";
import { isComplex } from "../../../../src/core/dtype.ts";
import type { Literal } from "../../../../src/core/literal.ts";
import { getOp } from "../../../../src/core/op.ts";
import { elementCount } from "../../../../src/core/shape.ts";
import { dtypesOf, resolveAttrs } from "../../../../src/core/signature.ts";
import { type Call, pack, packAttrs } from "../cases.ts";
import { Dice } from "../dice.ts";

export interface WrittenCall extends Omit<Call, "id"> {
  /** Asks for the gradient too. */
  readonly dy?: true;
  /** The outputs that are not to be compared. */
  readonly unspecified?: readonly number[];
}

const literal = (dtype: tf.DType) => (values: Literal, shape?: tf.Shape) => tf.tensor(values, { dtype, shape });
export const float32 = literal("float32");
export const float64 = literal("float64");
export const int32 = literal("int32");
export const int64 = literal("int64");
export const uint64 = literal("uint64");
export const bool = literal("bool");
export const text = literal("string");

export interface Spread {
  readonly dtype?: tf.DType;
  readonly from?: number;
  readonly to?: number;
  /** Tensors that are otherwise alike need different seeds to differ. */
  readonly seed?: number;
}

/** Uniform numbers, by default float32 in [-2, 2). Integers are truncated. */
export function random(shape: tf.Shape, { dtype = "float32", from = -2, to = 2, seed = 0 }: Spread = {}): tf.Tensor {
  const dice = new Dice(seed, `${shape}`);
  const length = elementCount(shape) * (isComplex(dtype) ? 2 : 1);
  const numbers = Float64Array.from({ length }, () => dice.between(from, to));
  return tf.tensor(numbers, { dtype: isComplex(dtype) ? "complex128" : "float64", shape }).cast(dtype);
}

export function call(op: string, inputs: readonly tf.Tensor[], attrs: Call["attrs"] = {}): WrittenCall {
  return { op, attrs: packAttrs(attrs), inputs: inputs.map(pack) };
}

export function withGradient(op: string, inputs: readonly tf.Tensor[], attrs: Call["attrs"] = {}): WrittenCall {
  return { ...call(op, inputs, attrs), dy: true };
}

/** An output of a step. */
export interface Result {
  readonly dtype: tf.DType;
}

export type AddStep = (op: string, inputs: readonly (tf.Tensor | Result)[], attrs?: Call["attrs"]) => Result[];

/** Several ops that pass handles to one another. The case goes by the name of the first. */
export function inSteps(write: (step: AddStep) => void): WrittenCall {
  const added: { op: string; attrs: Call["attrs"]; operands: readonly Result[]; results: Result[] }[] = [];
  write((op, operands, given = {}) => {
    const attrs = resolveAttrs(
      getOp(op),
      operands.map(({ dtype }) => dtype),
      given,
    );
    const results = dtypesOf(getOp(op).outputs, attrs).map((dtype) => ({ dtype }));
    added.push({ op, attrs: packAttrs(attrs), operands, results });
    return results;
  });
  const inputs = [...new Set(added.flatMap(({ operands }) => operands.filter((x) => x instanceof tf.Tensor)))];
  const values = [...inputs, ...added.flatMap(({ results }) => results)];
  const steps = added.map(({ op, attrs, operands }) => ({ op, attrs, inputs: operands.map((x) => values.indexOf(x)) }));
  return { ...call(steps[0].op, inputs), steps };
}
