// An argument that is neither a tensor nor a nest reaches a traced body as it is, and the trace takes in whatever the body
// read from it. So the trace is good only for as long as that object, and all that it holds, stays as it was.

import { CollectiveGroup } from "../collectives/group.ts";
import { isTensorSource } from "../core/convert.ts";
import {
  bytesOf,
  isObject,
  listsVariables,
  objectsWithin,
  readerOf,
  type StateReader,
  sameValues,
} from "../core/object-state.ts";
import { Tensor } from "../core/tensor.ts";
import { Context } from "../devices/context.ts";
import { Executor } from "../devices/executor.ts";
import { GraphFunction } from "../devices/graph-functions.ts";
import { TensorArray } from "./control/tensor-array.ts";

/** Whether a value always means the same to a trace. A variable does, since the trace holds only its handle. */
export function isSettled(value: unknown): boolean {
  if (!isObject(value) || isTensorSource(value)) return true;
  return [TensorArray, GraphFunction, CollectiveGroup, Context, Executor].some((type) => value instanceof type);
}

/** A use of a private member, as written or as TypeScript, esbuild and Babel lower it. */
const PRIVATE_MEMBER = /\.#[\w$]|_(classP|p)rivate(Field)?Get/;

function hasHiddenState(object: object): boolean {
  if (object instanceof WeakMap || object instanceof WeakSet) return true;
  const isIterator = Symbol.iterator in object && "next" in object;
  if (isIterator) return true;
  for (let base = Object.getPrototypeOf(object); base !== null; base = Object.getPrototypeOf(base)) {
    if (typeof base.constructor !== "function") continue;
    if (PRIVATE_MEMBER.test(Function.prototype.toString.call(base.constructor))) return true;
  }
  return false;
}

/** Takes the place of a list, so that a call makes none. */
class Comparison {
  private count = 0;
  private differs = false;

  constructor(private readonly expected: readonly unknown[]) {}

  get isEqual(): boolean {
    return !this.differs && this.count === this.expected.length;
  }

  push(value: unknown): void {
    if (!Object.is(value, this.expected[this.count++])) this.differs = true;
  }
}

export class ArgumentState {
  /** An object whose changes could not be seen, if there is one. */
  readonly secretive: object | undefined;
  private readonly readers: readonly StateReader[];
  private readonly state: unknown[] = [];
  private readonly buffers: readonly { readonly holder: object; readonly copy: Uint8Array }[];

  constructor(leaves: readonly unknown[]) {
    const watched = objectsWithin(leaves, isSettled).filter((object) => !isSettled(object));
    this.readers = watched.map(readerOf);
    for (const reader of this.readers) reader(this.state);
    this.buffers = watched.flatMap((holder) => {
      const copy = bytesOf(holder)?.slice();
      return copy ? [{ holder, copy }] : [];
    });
    const isTrusted = (object: object): boolean => isSettled(object) || listsVariables(object);
    this.secretive = objectsWithin(leaves, isTrusted).find((object) => !isTrusted(object) && hasHiddenState(object));
  }

  isCurrent(): boolean {
    if (this.readers.length === 0) return true;
    const comparison = new Comparison(this.state);
    for (const reader of this.readers) reader(comparison);
    if (!comparison.isEqual) return false;
    return this.buffers.every(({ holder, copy }) => sameValues(copy, bytesOf(holder) ?? []));
  }

  /** False if a tensor was replaced in between, as by `state.h = cell(state.h)`, which a graph would not do again. */
  holdsTensorsOf(earlier: ArgumentState): boolean {
    const held = new Set(this.state);
    return earlier.state.every((value) => !(value instanceof Tensor) || value.isSymbolic || held.has(value));
  }
}
