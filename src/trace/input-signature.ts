// Input signatures: what a function promises to accept, so that one trace serves every call.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { describe } from "../core/describe.ts";
import { checkDType, type DType } from "../core/dtype.ts";
import { invalidArgument, locate } from "../core/errors.ts";
import { checkNestDepth, isPlainObject } from "../core/nest.ts";
import type { TensorType } from "../core/op.ts";
import { checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { fromPartialShape, type PartialShape, shapesAgree, showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";

/** The dtype and shape that an argument or a result has. */
export interface TensorSpec {
  readonly dtype: DType;
  /** A size of null may differ between calls. A shape of null, or none, leaves the rank open too. */
  readonly shape?: PartialShape | null;
  /** What a saved signature calls this input. */
  readonly name?: string;
}

export type NestedSpecs = TensorSpec | readonly NestedSpecs[] | { readonly [key: string]: NestedSpecs };

/** A leaf of a checked signature. */
export class ExpectedTensor {
  constructor(
    readonly type: TensorType,
    readonly name: string,
  ) {}

  /** Converts plain values, and refuses a tensor of another dtype or shape. */
  accept(argument: unknown): Tensor {
    const { dtype, shape } = this.type;
    try {
      const tensor = toTensor(argument as TensorLike, dtype);
      if (tensor.dtype === dtype && shapesAgree(tensor.dims, shape)) return tensor;
      throw invalidArgument(
        `expected ${dtype} ${showShape(shape)}, but got ${tensor.dtype} ${showShape(tensor.dims)}.`,
      );
    } catch (error) {
      throw locate(error, `input "${this.name}"`);
    }
  }
}

const SPEC_FIELDS = { dtype: is.dtype, shape: is.checkedInUse, name: is.text };

export function checkSpec(caller: string, spec: TensorSpec, defaultName: string): ExpectedTensor {
  const { dtype, shape, name = defaultName } = checkOptions(caller, spec, SPEC_FIELDS);
  return new ExpectedTensor({ dtype: checkDType(dtype), shape: shape ? fromPartialShape(shape) : null }, name);
}

/** The same nest with an ExpectedTensor for each spec. Each is named by its spec, or else its key or position. */
export function checkSpecs(specs: unknown, path = "args", depth = 0): unknown {
  checkNestDepth(depth);
  if (Array.isArray(specs)) return specs.map((item, at) => checkSpecs(item, `${path}_${at}`, depth + 1));
  if (!isPlainObject(specs))
    throw invalidArgument(`inputSignature: expected { dtype, shape }, but got ${describe(specs)}.`);
  if (typeof specs.dtype !== "string") {
    return Object.fromEntries(Object.entries(specs).map(([key, item]) => [key, checkSpecs(item, key, depth + 1)]));
  }
  return checkSpec("inputSignature", specs as unknown as TensorSpec, path);
}

/** The tensors that the arguments hold, in the order of the signature's leaves. */
export function matchArguments(expected: unknown, given: unknown, tensors: Tensor[] = []): Tensor[] {
  if (expected instanceof ExpectedTensor) {
    tensors.push(expected.accept(given));
  } else if (Array.isArray(expected)) {
    if (!Array.isArray(given) || given.length !== expected.length) {
      throw invalidArgument(`expected a list of ${expected.length} inputs, but got ${describe(given)}.`);
    }
    for (let at = 0; at < expected.length; at++) matchArguments(expected[at], given[at], tensors);
  } else {
    const items = expected as Record<string, unknown>;
    const keys = Object.keys(items).sort();
    const givenKeys = isPlainObject(given) ? Object.keys(given) : undefined;
    if (givenKeys?.length !== keys.length || !givenKeys.every((key) => Object.hasOwn(items, key))) {
      const found = givenKeys ? `{ ${givenKeys.join(", ")} }` : describe(given);
      throw invalidArgument(`expected an object with the inputs { ${keys.join(", ")} }, but got ${found}.`);
    }
    for (const key of keys) matchArguments(items[key], (given as Record<string, unknown>)[key], tensors);
  }
  return tensors;
}
