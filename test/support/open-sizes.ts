// Runs programs whose sizes are open where a stray access shows: each buffer touches a guard page, and starts full of NaN.

import * as tf from "millrace";
import { product, times } from "../../src/core/arrays.ts";
import { Arenas } from "../../src/runtime/arena.ts";
import { backendNamed, generatedNames, nativeNames, onTarget } from "./backends.ts";
import { GuardedHeap } from "./guarded-memory.ts";

const NAN_BYTE = 0xff;

function poisoned(storage) {
  storage.bytes().fill(NAN_BYTE);
  return storage;
}

// An arena that is left from a larger run would hide what lies past this one's end.
const { lease } = Arenas.prototype;
Arenas.prototype.lease = function (bytes) {
  this.dropSpare();
  return poisoned(lease.call(this, bytes));
};

const heaps = nativeNames.map((name) => new GuardedHeap(backendNamed(name).memory));
for (const memory of new Set(generatedNames.map((name) => backendNamed(name).memory))) {
  const allocate = memory.allocate.bind(memory);
  memory.allocate = (...args) => poisoned(allocate(...args));
}

export const guardSide = (side) => Promise.all(heaps.map((heap) => heap.guard(side)));

/** Small whole numbers, whose sums are exact in any order. */
export function wholeNumbers(dice, shape, dtype = "float32") {
  const elements = Float32Array.from(times(product(shape), () => dice.below(7) - 3));
  return tf.tensor(elements).reshape(shape).cast(dtype);
}

export const numbersOf = (x) => [...x.shape, ...x.cast("float64").reshape([-1]).toArray()];

/** Whether any kernel of the call takes an open size. */
export function isOpenOn(name, call) {
  return /\bs\d+\b/.test(onTarget(name, () => tf.profile(call, { warmupRuns: 0 }).plan()));
}
