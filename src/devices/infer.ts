// The types of the results of an op that has not run, for devices that answer before they have computed.

import type { DType } from "../core/dtype.ts";
import { readNumbers } from "../core/elements.ts";
import { knownTypeOf } from "../core/foreign-tensor.ts";
import type { Attrs, Op, Operand, TensorType } from "../core/op.ts";
import type { Shape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { NOT_KNOWN_YET } from "../runtime/define-op.ts";

/** A tensor as a shape rule sees it, if the rule is not to wait for anything. */
class PromptOperand implements Operand {
  readonly dtype: DType;
  readonly rank: number;
  readonly contents: TensorType | undefined;
  private readonly dims: Shape | null;

  constructor(private readonly tensor: Tensor) {
    const { dtype, shape, contents } = knownTypeOf(tensor);
    this.dtype = dtype;
    this.dims = shape;
    this.rank = shape?.length ?? Number.NaN;
    this.contents = contents;
  }

  get shape(): Shape {
    if (!this.dims) throw NOT_KNOWN_YET;
    return this.dims;
  }

  get values(): readonly number[] {
    if (!this.tensor.isOnHost) throw NOT_KNOWN_YET;
    return readNumbers(this.tensor.storage, this.dtype);
  }

  get partialValues(): readonly number[] {
    return this.values;
  }
}

/** Runs the op's shape rule, which may throw. `attrs` are resolved. */
export function inferTypes(op: Op, inputs: readonly Tensor[], attrs: Attrs): TensorType[] {
  const operands = inputs.map((input) => new PromptOperand(input));
  return op.infer(operands, attrs);
}
