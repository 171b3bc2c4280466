import * as tf from "millrace";
import { mapLeaves } from "../../src/core/nest.ts";

export const count = (length) => Array.from({ length }, (_, at) => at);

export async function all(elements) {
  const list = [];
  for await (const element of elements) list.push(element);
  return list;
}

/** A nest with arrays in place of its tensors. */
export const plain = (nest) => mapLeaves(nest, (leaf) => (leaf instanceof tf.Tensor ? leaf.toArray() : leaf));
