// Checks what a user asks of a run, and puts it in the graph's names.

import { type TensorLike, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { isPlainObject, leavesOf } from "../../core/nest.ts";
import type { TensorType } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { ExpectedTensor } from "../../trace/input-signature.ts";
import { GraphNode } from "./node.ts";
import type { NodeStore } from "./store.ts";

interface Feed {
  readonly name: string;
  /** What every value that is fed there has. */
  readonly type: TensorType;
  readonly value: Tensor;
}

interface Fetch {
  readonly name: string;
  /** Whether the tensor is a variable's handle, and the value is what is wanted. */
  readonly isRead: boolean;
}

export interface Request {
  /** Sorted by name. */
  readonly feeds: readonly Feed[];
  readonly fetches: readonly Fetch[];
  readonly targets: readonly string[];
}

function pairsOf(feeds: unknown): (readonly unknown[])[] {
  if (isPlainObject(feeds)) return Object.entries(feeds);
  const pairs = feeds instanceof Map ? [...feeds] : feeds;
  if (Array.isArray(pairs) && pairs.every((pair) => Array.isArray(pair) && pair.length === 2)) return pairs;
  throw invalidArgument(`feeds must be an object, a Map or [tensor, value] pairs, but is ${describe(feeds)}.`);
}

function feedOf(store: NodeStore, given: unknown, value: unknown): Feed {
  const name = store.tensorName(given);
  const output = store.findOutput(name);
  if (output?.isFixed)
    throw invalidArgument(`"${name}" cannot be fed: gradients were added for its value. Use a placeholder.`);
  const declared = output?.tensor.type;
  if (declared) {
    // What a handle holds was inferred from the node that is now bypassed.
    const type = { dtype: declared.dtype, shape: declared.shape };
    return { name, type, value: new ExpectedTensor(type, name).accept(value) };
  }
  return locating(`input "${name}"`, () => {
    const tensor = toTensor(value as TensorLike);
    return { name, type: { dtype: tensor.dtype, shape: null }, value: tensor };
  });
}

function fetchOf(store: NodeStore, given: unknown): Fetch {
  if (given instanceof GraphNode) throw invalidArgument(`${given} is a node. Fetch its outputs, or make it a target.`);
  const isRead = given instanceof Variable;
  return { name: store.tensorName(isRead ? given.handle : given), isRead };
}

export function checkRequest(store: NodeStore, nest: unknown, given: unknown, wanted: readonly unknown[]): Request {
  const feeds = pairsOf(given).map(([tensor, value]) => feedOf(store, tensor, value));
  const fetches = leavesOf(nest).map((leaf) => fetchOf(store, leaf));
  const targets = wanted.map((target) => store.nodeOf(target).name);
  if (fetches.length + targets.length === 0) throw invalidArgument("there is nothing to do: give a fetch or a target.");

  const fed = new Set<string>();
  for (const { name } of feeds) {
    if (fed.has(name)) throw invalidArgument(`"${name}" is fed twice.`);
    fed.add(name);
  }
  const both = fetches.find(({ name }) => fed.has(name));
  if (both) throw invalidArgument(`"${both.name}" is both fed and fetched.`);
  return { feeds: feeds.sort((a, b) => (a.name < b.name ? -1 : 1)), fetches, targets };
}
