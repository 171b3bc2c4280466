// How the value of a tensor chooses a branch or ends a loop, and the check that a graph suits its op.

import { sameItems } from "../../core/arrays.ts";
import { type DType, holdsObjects } from "../../core/dtype.ts";
import { readElements } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { OpGraph } from "../../core/graph.ts";
import { elementCount } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { scalarIn } from "../../ops/lists/elements.ts";

/** As in TensorFlow, a scalar is true unless it is zero or "", and any other tensor unless it is empty. */
export function isTrue({ dtype, sizes, storage }: Tensor): boolean {
  if (sizes.length > 0) return elementCount(sizes) > 0;
  if (dtype === "string") return (storage.objects as Uint8Array[])[0].length > 0;
  if (holdsObjects(dtype)) throw invalidArgument(`a ${dtype} cannot be a condition.`);
  const [real, imaginary = 0] = readElements(storage, dtype);
  return Number(real) !== 0 || imaginary !== 0;
}

export type BranchingOp = "If" | "Case";

/** An If has the branch for true and then the one for false. A Case takes its last for an index out of range. */
export function chosenBranch<T>(op: BranchingOp, selector: Tensor, branches: readonly T[]): T {
  if (op === "If") return branches[isTrue(selector) ? 0 : 1];
  return branches[scalarIn("the branch index", selector)] ?? branches[branches.length - 1];
}

export function checkSignature(graph: OpGraph, takes: readonly DType[], gives?: readonly DType[]): void {
  const [own, results] = [graph.parameters, graph.results].map((edges) => edges.map(({ type }) => type.dtype));
  if (sameItems(own, takes) && (gives ? sameItems(results, gives) : results.length === 1)) return;
  throw invalidArgument(`${graph.name} maps (${own}) to (${results}), not (${takes}) to (${gives ?? "a condition"}).`);
}
