// The arguments of a traced function: what tells one trace from another, and what a trace could not honour.

import { describe } from "../core/describe.ts";
import { holdsObjects } from "../core/dtype.ts";
import { invalidArgument } from "../core/errors.ts";
import { Key } from "../core/keyed-cache.ts";
import { checkNestDepth, isArrayOrPlainObject, isPlainMap, isPlainObject } from "../core/nest.ts";
import { objectsWithin, sameValues } from "../core/object-state.ts";
import type { Sliced } from "../core/sliced.ts";
import { Tensor } from "../core/tensor.ts";
import { typeKey } from "../ops/lists/contents.ts";
import { TensorArray } from "./control/tensor-array.ts";

/** Adds the structure of the arguments to the key, and collects their tensors in the order of `leavesOf`. */
export function describeArguments(nest: unknown, key: Key, tensors: Tensor[], depth: number): void {
  checkNestDepth(depth);
  if (nest instanceof Tensor) {
    tensors.push(nest);
    key.add(Tensor);
    key.add(nest.dtype);
    key.addNumbers(nest.dims ?? [-1]);
    if (holdsObjects(nest.dtype)) key.add(typeKey(nest.type.contents));
  } else if (nest instanceof TensorArray) {
    key.add(TensorArray);
    key.add(nest.dynamicSize);
    key.addNumbers([nest.declaredShape].flat());
    describeArguments(nest.list, key, tensors, depth);
  } else if (Array.isArray(nest)) {
    key.add(Array);
    key.addNumber(nest.length);
    for (const item of nest) describeArguments(item, key, tensors, depth + 1);
  } else if (isPlainObject(nest)) {
    const names = Object.keys(nest);
    key.add(Object);
    key.addNumber(names.length);
    // Their order counts, since the body may go through them, as `tf.concat(Object.values(features))` does.
    for (const name of names) key.add(name);
    for (const name of names.sort()) describeArguments(nest[name], key, tensors, depth + 1);
  } else if (isPlainMap(nest)) {
    key.add(Map);
    key.addNumber(nest.size);
    for (const [name, item] of nest) {
      key.add(name);
      describeArguments(item, key, tensors, depth + 1);
    }
  } else if (ArrayBuffer.isView(nest)) {
    // Keyed by identity, its later contents would be ignored without a word.
    throw invalidArgument(`an argument is ${describe(nest)}. Make it a tensor first, or give an inputSignature.`);
  } else if (nest instanceof Promise) {
    throw invalidArgument(`an argument is ${describe(nest)}.`);
  } else {
    key.add(nest);
  }
}

/** A nest is walked by its indices or its names, so what any other key holds would be dropped or keep its first value. */
export function requireOrdinaryKeys(args: readonly unknown[]): void {
  const isNest = (object: object): boolean => isArrayOrPlainObject(object) || isPlainMap(object);
  for (const nest of objectsWithin([args], (object) => !isNest(object)).filter(isNest)) {
    const isWalked = (key: string | symbol): boolean =>
      typeof key === "string" && (isPlainObject(nest) || (Array.isArray(nest) && /^\d+$/.test(key)));
    const other = Reflect.ownKeys({ ...nest }).find((key) => !isWalked(key));
    if (other === undefined) continue;
    throw invalidArgument(`an argument has the property ${String(other)}. Pass it in a plain object, under a string.`);
  }
}

/** The body gets copies of the nests, so what it changed in one would be lost. */
export function* leavingUnchanged<T>(args: unknown[], work: Sliced<T>): Sliced<T> {
  const contents = (): unknown[] => {
    const [key, tensors]: [Key, Tensor[]] = [new Key(), []];
    describeArguments(args, key, tensors, 0);
    return [...key.parts, ...tensors];
  };
  const before = contents();
  const result = yield* work;
  if (sameValues(before, contents())) return result;
  throw invalidArgument(
    "the function changed an array, an object or a Map among its arguments, which its caller would never see. " +
      "Change a copy, return the new value, or keep it in a variable.",
  );
}

function refuseThis(): never {
  throw invalidArgument(
    "a traced function has no `this`. Make it an arrow function, or pass the object as an argument.",
  );
}

export const NO_THIS = new Proxy({}, { get: refuseThis, set: refuseThis, has: refuseThis, ownKeys: refuseThis });
