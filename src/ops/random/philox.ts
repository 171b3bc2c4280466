// Philox 4x32-10 on the host (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011).
// A key and a 128-bit counter give a block of four words. Words become numbers by TensorFlow's rules, bit for bit.

export const ROUNDS = 10;
export const MULTIPLIERS = [0xd2511f53, 0xcd9e8d57] as const;
export const KEY_STEPS = [0x9e3779b9, 0xbb67ae85] as const;
/** The key under which TensorFlow scrambles a seed into a key and a counter. */
export const SEED_KEY = [0x3ec8f720, 0x02461e29] as const;
/** Box-Muller takes the logarithm of a uniform number, which TensorFlow first raises to this. */
export const LEAST_UNIFORM = 1e-7;

const [MULTIPLIER_0, MULTIPLIER_1] = MULTIPLIERS;
const [KEY_STEP_0, KEY_STEP_1] = KEY_STEPS;
const WORD_RANGE = 2 ** 32;

/** The product of two words is off by at most 2^11 as a double, so with its exact low half known it rounds right. */
function highHalf(word: number, multiplier: number, lowHalf: number): number {
  return (((word >>> 0) * multiplier - (lowHalf >>> 0)) / WORD_RANGE + 0.5) | 0;
}

/** The words of 64-bit integers, the low one first. Negative integers wrap. */
export function wordsOf(integers: Iterable<number | bigint>): Uint32Array {
  return new Uint32Array(BigUint64Array.from(integers, BigInt).buffer);
}

export class Philox {
  private readonly counter = new Uint32Array(4);
  private readonly block = new Uint32Array(4);
  private wordsUsed = 4;

  /** The key has two words and the first counter four. */
  constructor(
    private readonly key: ArrayLike<number>,
    private readonly start: ArrayLike<number>,
  ) {
    this.seek(0);
  }

  /** The generator that a stateless op derives from its seed of two integers. */
  static fromSeed(seed: Iterable<number | bigint>): Philox {
    const [key0, key1, counter2, counter3] = new Philox(SEED_KEY, wordsOf(seed)).nextBlock();
    return new Philox([key0, key1], [0, 0, counter2, counter3]);
  }

  /** Moves to the block that lies this many after the first. */
  seek(blocks: number): void {
    let carry = blocks;
    for (let at = 0; at < 4; at++) {
      const sum = this.start[at] + carry;
      this.counter[at] = sum;
      carry = Math.floor(sum / WORD_RANGE);
    }
    this.dropRestOfBlock();
  }

  dropRestOfBlock(): void {
    this.wordsUsed = 4;
  }

  /** A fresh block, which is valid until the next one is made. */
  nextBlock(): Uint32Array {
    const { counter, block } = this;
    let key0 = this.key[0] | 0;
    let key1 = this.key[1] | 0;
    let word0 = counter[0] | 0;
    let word1 = counter[1] | 0;
    let word2 = counter[2] | 0;
    let word3 = counter[3] | 0;
    for (let round = 0; round < ROUNDS; round++) {
      const low0 = Math.imul(word0, MULTIPLIER_0);
      const low1 = Math.imul(word2, MULTIPLIER_1);
      const high0 = highHalf(word0, MULTIPLIER_0, low0);
      word0 = highHalf(word2, MULTIPLIER_1, low1) ^ word1 ^ key0;
      word1 = low1;
      word2 = high0 ^ word3 ^ key1;
      word3 = low0;
      key0 = (key0 + KEY_STEP_0) | 0;
      key1 = (key1 + KEY_STEP_1) | 0;
    }
    block[0] = word0;
    block[1] = word1;
    block[2] = word2;
    block[3] = word3;
    for (let at = 0; at < 4; at++) {
      counter[at]++;
      if (counter[at] !== 0) break;
    }
    return block;
  }

  /** A uniform integer in [0, 2^32). */
  nextWord(): number {
    if (this.wordsUsed === 4) {
      this.nextBlock();
      this.wordsUsed = 0;
    }
    return this.block[this.wordsUsed++];
  }

  /** A uniform float32 in [0, 1), from one word. */
  nextFloat(): number {
    return (this.nextWord() & 0x7fffff) / 2 ** 23;
  }

  /** A uniform float64 in [0, 1), from two words. */
  nextDouble(): number {
    const high = this.nextWord() & 0xfffff;
    return (high * WORD_RANGE + this.nextWord()) / 2 ** 52;
  }
}

/** Uniform and normal numbers of one precision from a generator. Normal ones are made in pairs, by Box-Muller. */
export class Variates {
  /** How many numbers one block gives. */
  readonly perBlock: number;
  private spareNormal: number | undefined = undefined;

  constructor(
    private readonly generator: Philox,
    private readonly isDouble: boolean,
  ) {
    this.perBlock = isDouble ? 2 : 4;
  }

  seek(blocks: number): void {
    this.generator.seek(blocks);
    this.spareNormal = undefined;
  }

  dropRestOfBlock(): void {
    this.generator.dropRestOfBlock();
    this.spareNormal = undefined;
  }

  uniform(): number {
    return this.isDouble ? this.generator.nextDouble() : this.generator.nextFloat();
  }

  normal(): number {
    const spare = this.spareNormal;
    if (spare !== undefined) {
      this.spareNormal = undefined;
      return spare;
    }
    const radius = Math.sqrt(-2 * Math.log(Math.max(this.uniform(), LEAST_UNIFORM)));
    const angle = this.round(2 * Math.PI * this.uniform());
    this.spareNormal = this.round(radius * Math.cos(angle));
    return this.round(radius * Math.sin(angle));
  }

  private round(x: number): number {
    return this.isDouble ? x : Math.fround(x);
  }
}
