// The random choices of a pipeline. Each depends on a seed, the epoch and a position alone, so none depends on how far
// a stage has run ahead of training, which draws from `tf.random` too.

import { Philox } from "../ops/random/philox.ts";
import { nextDraw, randomState } from "../runtime/random-state.ts";

/** Takes one draw of the sequence of `tf.random`. */
export function drawSeed(): number {
  return Philox.fromSeed(nextDraw()).nextDouble() * 2 ** 52;
}

export const generatorFor = (seed: number, epoch: number): Philox => Philox.fromSeed([seed, epoch]);

/** How many draws a call may take before it meets those of the next, as a power of two. */
const BITS_PER_CALL = 24n;

/** The callback, with a sequence of `tf.random` of its own for each element, up to where it first waits. */
export function withOwnDraws<T, U>(
  callback: (element: T, index: number) => U,
  seed: number,
  epoch: number,
): (element: T, index: number) => U {
  const [ownKey] = new BigUint64Array(generatorFor(seed, epoch).nextBlock().buffer);
  return (element, index) => {
    const { key, draws } = randomState;
    randomState.key = ownKey;
    randomState.draws = BigInt(index) << BITS_PER_CALL;
    try {
      return callback(element, index);
    } finally {
      randomState.key = key;
      randomState.draws = draws;
    }
  };
}
