// The state of the stateful random ops: a key and a count of draws. Each op that runs takes the next count as the
// upper half of its Philox counter, so no two draws overlap, whether they are immediate or traced.

export interface RandomState {
  /** Both are unsigned 64-bit integers. */
  key: bigint;
  draws: bigint;
}

export const randomState: RandomState = { key: crypto.getRandomValues(new BigUint64Array(1))[0], draws: 0n };

/** The key and the number of the next draw. */
export function nextDraw(): BigUint64Array {
  return BigUint64Array.of(randomState.key, randomState.draws++);
}

/** Starts the sequence of draws afresh under a key. */
export function restartDraws(key: bigint): void {
  randomState.key = BigInt.asUintN(64, key);
  randomState.draws = 0n;
}
