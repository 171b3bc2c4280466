// How much a kernel computes and moves, for profiles.

import { total } from "../../core/arrays.ts";
import { isFloatType, storedBytes } from "../ir/expr.ts";
import { passCount } from "../ir/indexing.ts";
import type { Primitive } from "../ir/primitive.ts";
import { countersOf, usualWork } from "../ir/walk.ts";
import { type Kernel, rootsOf } from "./kernel.ts";

export interface Workload {
  /** Float operations. A function such as exp counts as one, and a multiply-add as two. */
  readonly operations: number;
  /** Each element that is read or written counts once. */
  readonly bytes: number;
}

export function workloadOf(kernel: Kernel): Workload {
  const touched = new Map<Primitive, number>();
  const touch = (primitive: Primitive, elements: number): void => {
    touched.set(primitive, Math.min(primitive.size, (touched.get(primitive) ?? 0) + elements));
  };
  let operations = 0;
  for (const [expr, loops] of usualWork(rootsOf(kernel.writes), kernel.loops)) {
    if (expr.kind === "read") touch(expr.source, passCount([...countersOf(expr)]));
    else if (isFloatType(expr.type) && (expr.kind === "alu" || expr.kind === "reduce")) operations += passCount(loops);
  }
  for (const { target } of kernel.writes) touch(target, passCount(kernel.loops));
  return { operations, bytes: total([...touched].map(([{ type }, elements]) => elements * storedBytes(type))) };
}
