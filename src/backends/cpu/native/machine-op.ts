// What an instruction selector hands to the register allocator: a flat list of ops over virtual registers. An op
// is one or a few of the processor's instructions.

export const SCALARS = 0;
export const VECTORS = 1;
export type Bank = typeof SCALARS | typeof VECTORS;
export const BANKS: readonly Bank[] = [SCALARS, VECTORS];

/** In place of a register's number. */
export const IN_MEMORY = -1;

/** A "fixed" value is written once and a "mutable" one many times. A "constant" is never written: it is in memory. */
export type ValueKind = "fixed" | "mutable" | "constant";

export class MachineValue {
  /** The positions of the ops that read or rewrite it, and how many of them the allocator has passed. */
  readonly uses: number[] = [];
  usesPassed = 0;
  /** It is live from the op at `start` to the one at `end`. */
  start = -1;
  end = -1;
  /** How many loops surround its definition. */
  depth = 0;
  register = IN_MEMORY;
  /** Whether its register is newer than its home in memory. Only mutable values are ever dirty. */
  dirty = false;
  /** Whether it needs a home in the frame. If it is fixed, it must be stored there right after its definition. */
  spilled = false;

  /**
   * @param offset Of its home. The selector gives that of a constant, and the allocator the others.
   * @param contents What a constant holds: an integer, or the 32-bit words of a vector.
   */
  constructor(
    readonly bank: Bank,
    readonly kind: ValueKind,
    public offset = -1,
    readonly contents?: readonly number[],
  ) {}

  /** Such a vector is cheaper to make than to load. */
  get isAllZeros(): boolean {
    return this.contents?.every((word) => word === 0) ?? false;
  }
}

export const newScalar = (): MachineValue => new MachineValue(SCALARS, "fixed");
export const newVector = (): MachineValue => new MachineValue(VECTORS, "fixed");

/** A copy of a value between two registers, or to or from its home in memory. It must leave the flags alone. */
export interface RegisterMove {
  readonly value: MachineValue;
  readonly to: number;
  readonly from: number;
}

/** Writes an op's bytes, once its registers are chosen. `to` may be the register of any input. */
export type Emit<Operand = number> = (to: number, inputs: Operand[]) => void;

// Bits for the positions of an op's inputs.
export const FIRST = 1;
export const SECOND = 2;
export const THIRD = 4;

export interface MachineOp {
  /**
   * A loop's body lies between an "enter", which may skip it, and a "repeat", which may jump back. Neither has
   * operands, and the registers hold the same values at both.
   */
  readonly role: "plain" | "enter" | "repeat";
  readonly inputs: readonly MachineValue[];
  readonly output: MachineValue | undefined;
  /** A bit for each input that may stay in memory. At most one will. */
  readonly foldable: number;
  /** A bit for each input that may be overwritten. If there are any, one of them will be in the output's register. */
  readonly tied: number;
  /** Called once, so it may change the list that it is given. */
  readonly emit: Emit;

  // The allocator fills in the rest.
  movesBefore: readonly RegisterMove[];
  inputRegisters: number[];
  outputRegister: number;
}
