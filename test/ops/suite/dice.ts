// Seeded random choices.

import { Philox } from "../../../src/ops/random/philox.ts";

export class Dice {
  private readonly generator: Philox;

  /** Each label starts its own stream, so adding an op changes nothing for the others. */
  constructor(seed: number, label: string) {
    const hash = [...label].reduce((sofar, letter) => (Math.imul(sofar, 31) + letter.charCodeAt(0)) | 0, 0);
    this.generator = Philox.fromSeed([seed, hash]);
  }

  between(lowest: number, highest: number): number {
    return lowest + (highest - lowest) * this.generator.nextDouble();
  }

  below(limit: number): number {
    return Math.floor(this.between(0, limit));
  }

  oneIn(count: number): boolean {
    return this.below(count) === 0;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }
}
