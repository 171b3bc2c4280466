// Nests: arrays, plain objects and plain maps, to any depth, with anything else as a leaf.

import { invalidArgument } from "./errors.ts";

const MAX_DEPTH = 200;

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

export const isArrayOrPlainObject = (value: unknown): value is unknown[] | Record<string, unknown> =>
  Array.isArray(value) || isPlainObject(value);

/** A Map whose keys are primitives. A key that is an object could not be copied, or sent to another thread. */
export function isPlainMap(value: unknown): value is Map<unknown, unknown> {
  if (!(value instanceof Map) || Object.getPrototypeOf(value) !== Map.prototype) return false;
  for (const key of value.keys()) if (Object(key) === key) return false;
  return true;
}

/** For JSON from a file: anything but an object has no properties. */
export const propertiesOf = (value: unknown): Record<string, unknown> => (isPlainObject(value) ? value : {});

export function checkNestDepth(depth: number): void {
  if (depth > MAX_DEPTH)
    throw invalidArgument(`arrays and objects nest over ${MAX_DEPTH} deep, or contain themselves.`);
}

/** A copy of the nest with other leaves. An object's are visited in the order of sorted keys, but keys keep their order. */
export function mapLeaves(nest: unknown, replace: (leaf: unknown) => unknown, depth = 0): unknown {
  checkNestDepth(depth);
  if (Array.isArray(nest)) return nest.map((item) => mapLeaves(item, replace, depth + 1));
  if (isPlainMap(nest)) return new Map([...nest].map(([key, item]) => [key, mapLeaves(item, replace, depth + 1)]));
  if (!isPlainObject(nest)) return replace(nest);
  const copy = { ...nest };
  for (const key of Object.keys(nest).sort()) copy[key] = mapLeaves(nest[key], replace, depth + 1);
  return copy;
}

export function leavesOf(nest: unknown): unknown[] {
  const leaves: unknown[] = [];
  mapLeaves(nest, (leaf) => leaves.push(leaf));
  return leaves;
}

/** The nest with its leaves replaced, in the order of `leavesOf`. */
export function withLeaves(nest: unknown, leaves: readonly unknown[]): unknown {
  let next = 0;
  return mapLeaves(nest, () => leaves[next++]);
}
