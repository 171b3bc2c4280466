// Graphs take and give flat lists of tensors. A Structure remembers the nest that such a list came from.

import { isTensorSource } from "../core/convert.ts";
import { describe } from "../core/describe.ts";
import { invalidArgument } from "../core/errors.ts";
import { isPlainMap, isPlainObject, leavesOf, mapLeaves } from "../core/nest.ts";
import { listsVariables, objectsWithin } from "../core/object-state.ts";
import { Tensor } from "../core/tensor.ts";
import { isSettled } from "./argument-state.ts";
import { TensorArray } from "./control/tensor-array.ts";

/** Marks the place of a tensor. */
class Slot {
  constructor(
    readonly position: number,
    readonly array?: TensorArray,
  ) {}
}

function show(layout: unknown): string {
  if (layout instanceof Slot) return layout.array ? `TensorArray of ${layout.array.dtype}` : "Tensor";
  if (Array.isArray(layout)) return `[${layout.map(show).join(", ")}]`;
  if (isPlainMap(layout)) {
    return `Map { ${[...layout].map(([key, item]) => `${describe(key)} => ${show(item)}`).join(", ")} }`;
  }
  if (!isPlainObject(layout)) return describe(layout);
  const keys = Object.keys(layout).sort();
  return `{ ${keys.map((key) => `${key}: ${show(layout[key])}`).join(", ")} }`;
}

/** Refuses a result with tensors inside a leaf, such as a Set or an instance, where nothing can put others. */
export function requireNoHiddenResults(result: unknown, counts: (tensor: Tensor) => boolean): void {
  const isCounted = (held: object): boolean => held instanceof Tensor && counts(held);
  const hiding = leavesOf(result).find(
    (leaf) => !isSettled(leaf) && !listsVariables(leaf) && objectsWithin([leaf], isSettled).some(isCounted),
  );
  if (hiding === undefined) return;
  throw invalidArgument(
    `the result has tensors in ${describe(hiding)}. Return them in arrays, plain objects, or Maps with primitive keys.`,
  );
}

export class Structure {
  private constructor(private readonly layout: unknown) {}

  /** Variables are read. Leaves that are not tensors stay in the structure. */
  static flatten(nest: unknown): [Structure, Tensor[]] {
    const tensors: Tensor[] = [];
    const layout = mapLeaves(nest, (leaf) => {
      if (leaf instanceof TensorArray) return new Slot(tensors.push(leaf.list) - 1, leaf);
      return isTensorSource(leaf) ? new Slot(tensors.push(leaf.read()) - 1) : leaf;
    });
    return [new Structure(layout), tensors];
  }

  /** For a nest whose values are decided when the graph runs, which plain values cannot be. `what` names it. */
  static ofTensors(nest: unknown, what: string): [Structure, Tensor[]] {
    const flat = Structure.flatten(nest);
    const plain = leavesOf(flat[0].layout).find(
      (leaf) => !(leaf instanceof Slot) && leaf !== null && leaf !== undefined,
    );
    if (plain === undefined) return flat;
    throw invalidArgument(`${what} must be tensors, alone or in arrays and objects, but one is ${describe(plain)}.`);
  }

  pack<Nest>(tensors: readonly Tensor[]): Nest {
    return mapLeaves(this.layout, (leaf) => {
      if (!(leaf instanceof Slot)) return leaf;
      return leaf.array?.over(tensors[leaf.position]) ?? tensors[leaf.position];
    }) as Nest;
  }

  /** The tensors of a nest that must have this structure. */
  match(nest: unknown, what: string): Tensor[] {
    const [other, tensors] = Structure.ofTensors(nest, what);
    const [wanted, given] = [show(this.layout), show(other.layout)];
    if (wanted === given) return tensors;
    throw invalidArgument(`${what} must have the structure ${wanted}, but have ${given}.`);
  }
}
