// The collective ops as methods of the group whose members call them.

import { type TensorLike, toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs } from "../../core/op.ts";
import { checkOptions, describe } from "../../core/options.ts";
import type { Tensor } from "../../core/tensor.ts";

const REDUCTIONS = {
  sum: { merge_op: "Add", final_op: "Id" },
  mean: { merge_op: "Add", final_op: "Div" },
  prod: { merge_op: "Mul", final_op: "Id" },
  min: { merge_op: "Min", final_op: "Id" },
  max: { merge_op: "Max", final_op: "Id" },
};

export interface AllReduceOptions {
  /** By default "sum". */
  readonly reduction?: "sum" | "mean" | "prod" | "min" | "max";
}

/** Far above the keys that people pick by hand. */
let nextKey = 1 << 30;

/** Every member must make the same calls in the same order. They can be traced. */
export abstract class CollectiveGroup {
  /** @internal */
  readonly groupKey: number = nextKey++;

  /** How many members it has. */
  abstract readonly size: number;

  /** Combines the members' tensors element by element, and gives each the result. */
  allReduce(x: TensorLike, options: AllReduceOptions = {}): Tensor {
    const { reduction = "sum" } = checkOptions("allReduce", options, ["reduction"]);
    if (!Object.hasOwn(REDUCTIONS, reduction)) {
      const choices = Object.keys(REDUCTIONS).join(", ");
      throw invalidArgument(`allReduce: reduction must be one of ${choices}, but is ${describe(reduction)}.`);
    }
    return this.collective("CollectiveReduce", x, { ...REDUCTIONS[reduction], subdiv_offsets: [0] });
  }

  /** Joins the members' tensors along the first axis, in order, and gives each the result. */
  allGather(x: TensorLike): Tensor {
    return this.collective("CollectiveGather", x, { shape: null });
  }

  /** @internal */
  protected collective(op: string, x: TensorLike, attrs: Attrs): Tensor {
    return call(op, [toTensor(x)], { ...attrs, group_size: this.size, group_key: this.groupKey, instance_key: 0 });
  }
}
