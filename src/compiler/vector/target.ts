/** What kernel generators know of a processor. */
export interface Target {
  readonly name: string;
  readonly vectorBytes: number;
  /** How many vectors a loop can keep in registers. */
  readonly vectorRegisters: number;
  /** Whether "fma" is one instruction. If not, it needs a register for the product. */
  readonly hasFusedMultiplyAdd: boolean;
  /**
   * Whether a factor of "fma" can be one lane of a vector. If so, the broadcasts of neighbouring elements share a load,
   * and a register that lasts until the last of them.
   */
  readonly multipliesByLane?: boolean;
  /** How many separate sums keep the adders busy in a long reduction, if that is more than four. */
  readonly reductionSums?: number;
  /** The data caches of one core. */
  readonly level1CacheBytes: number;
  readonly level2CacheBytes: number;
}
