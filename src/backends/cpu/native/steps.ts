// What an instruction selector hands to the register allocator: a flat list of steps over virtual registers.

export const SCALARS = 0;
export const VECTORS = 1;
export type Bank = typeof SCALARS | typeof VECTORS;
export const BANKS: readonly Bank[] = [SCALARS, VECTORS];

/** In place of a register's number. */
export const IN_MEMORY = -1;

/** A "fixed" value is written once and a "mutable" one many times. A "constant" is never written: it is in memory. */
export type ValueKind = "fixed" | "mutable" | "constant";

export class Value {
  /** The positions of the steps that read or rewrite it, and how many of them the allocator has passed. */
  readonly uses: number[] = [];
  usesPassed = 0;
  /** It is live from the step at `start` to the one at `end`. */
  start = -1;
  end = -1;
  /** How many loops surround its definition. */
  depth = 0;
  register = IN_MEMORY;
  /** Whether its register is newer than its place in memory. Only mutable values are ever dirty. */
  dirty = false;
  /** Whether it needs a place in the frame. If it is fixed, it must be stored there right after its definition. */
  spilled = false;

  /** @param offset Its place in memory. The selector gives that of a constant, and the allocator the others. */
  constructor(
    readonly bank: Bank,
    readonly kind: ValueKind,
    public offset = -1,
  ) {}
}

/** A copy of a value between two registers, or to or from its place in memory. It must leave the flags alone. */
export interface Move {
  readonly value: Value;
  readonly to: number;
  readonly from: number;
}

export interface Step {
  /**
   * A loop's body lies between an "enter", which may skip it, and a "repeat", which may jump back. Neither has
   * operands, and the registers hold the same values at both.
   */
  readonly role: "plain" | "enter" | "repeat";
  readonly inputs: readonly Value[];
  /** It may get the register of any input. */
  readonly output: Value | undefined;
  /** A bit for each input that may stay in memory. At most one will. */
  readonly foldable: number;
  /** A bit for each input that may be overwritten. If there are any, one of them will be in the output's register. */
  readonly tied: number;

  // The allocator fills in the rest.
  movesBefore: readonly Move[];
  inputRegisters: number[];
  outputRegister: number;
}
