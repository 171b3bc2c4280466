// The state of the stateful random ops: a key and a count of draws. Each op that runs takes the next count as the
// upper half of its Philox counter, so no two draws overlap, whether they are immediate or traced.

export interface RandomState {
  /** Both are unsigned 64-bit integers. */
  key: bigint;
  draws: bigint;
}

let currentKey: bigint | undefined;

export const randomState: RandomState = {
  /** The first key is chosen late, because Node takes several milliseconds to load `crypto`. */
  get key(): bigint {
    currentKey ??= crypto.getRandomValues(new BigUint64Array(1))[0];
    return currentKey;
  },
  set key(key: bigint) {
    currentKey = key;
  },
  draws: 0n,
};

/** Odd, so that each stream has another key. It is 2^64 divided by the golden ratio. */
const KEY_STRIDE = 0x9e3779b97f4a7c15n;

let stream = 0;

/** Processes with equal states draw different numbers in different streams. Gives the stream that was in use. */
export function chooseStream(next: number): number {
  const previous = stream;
  stream = next;
  return previous;
}

/** The key and the number of the next draw. */
export function nextDraw(): BigUint64Array {
  return BigUint64Array.of(randomState.key + BigInt(stream) * KEY_STRIDE, randomState.draws++);
}

/** Starts the sequence of draws afresh under a key. */
export function restartDraws(key: bigint): void {
  randomState.key = BigInt.asUintN(64, key);
  randomState.draws = 0n;
}
