// The collective ops as methods of the group whose members call them.

import { isTensorSource, type TensorLike, toTensor } from "../core/convert.ts";
import { call } from "../core/dispatch.ts";
import type { Attrs } from "../core/op.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { scope } from "../core/scope.ts";
import { showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Variable } from "../core/variable.ts";
import { mapInBuckets } from "./buckets.ts";
import { fingerprint } from "./transport.ts";

const REDUCTIONS = {
  sum: { merge_op: "Add", final_op: "Id" },
  mean: { merge_op: "Add", final_op: "Div" },
  prod: { merge_op: "Mul", final_op: "Id" },
  min: { merge_op: "Min", final_op: "Id" },
  max: { merge_op: "Max", final_op: "Id" },
};

/** For `allReduce` of a parallel device or a world. */
export interface AllReduceOptions {
  /** By default "sum". */
  readonly reduction?: "sum" | "mean" | "prod" | "min" | "max";
}

const ALL_REDUCE_OPTIONS = { reduction: is.oneOf(Object.keys(REDUCTIONS)) };

type List = readonly (Tensor | Variable | null)[];

/** An array of numbers is one tensor. */
const isList = (x: unknown): x is List => Array.isArray(x) && x.every((item) => item === null || isTensorSource(item));

/** Far above the keys that people pick by hand. */
let nextKey = 1 << 30;

/** Every member must make the same calls in the same order. They can be traced. */
export abstract class CollectiveGroup {
  /** @internal */
  readonly groupKey: number = nextKey++;

  /** How many members it has. */
  abstract readonly size: number;

  /**
   * Combines the members' tensors element by element, and gives each the result. The tensors of a list, such as
   * gradients, travel together in a few buckets, and its nulls stay null.
   */
  allReduce(tensors: readonly (Tensor | Variable)[], options?: AllReduceOptions): Tensor[];
  allReduce(tensors: readonly (Tensor | Variable | null)[], options?: AllReduceOptions): (Tensor | null)[];
  allReduce(x: TensorLike, options?: AllReduceOptions): Tensor;
  allReduce(x: TensorLike | List, options: AllReduceOptions = {}, ...surplus: []): Tensor | (Tensor | null)[] {
    checkNoSurplus("allReduce", surplus);
    const { reduction = "sum" } = checkOptions("allReduce", options, ALL_REDUCE_OPTIONS);
    const attrs = { ...REDUCTIONS[reduction], subdiv_offsets: [0] };
    if (!isList(x)) return this.collective("CollectiveReduce", [toTensor(x)], attrs);
    return scope(() => {
      const tensors = x.map((item) => item && toTensor(item));
      // A bucket hides the shapes in it, so members whose lists differ are told apart by the instance.
      const instance_key = fingerprint(tensors.map((tensor) => tensor && showShape(tensor.dims)).join()) >>> 1;
      return mapInBuckets(tensors, (bucket) =>
        this.collective("CollectiveReduce", [bucket], { ...attrs, instance_key }),
      );
    });
  }

  /** Joins the members' tensors along the first axis, in order, and gives each the result. */
  allGather(x: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("allGather", surplus);
    return this.collective("CollectiveGather", [toTensor(x)], { shape: null });
  }

  /** @internal */
  protected collective(op: string, inputs: readonly Tensor[], attrs: Attrs): Tensor {
    return call(op, inputs, { group_size: this.size, group_key: this.groupKey, instance_key: 0, ...attrs });
  }
}
