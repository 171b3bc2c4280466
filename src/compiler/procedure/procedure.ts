// A procedure is vector code that is written out by hand, for work that the loops of a kernel cannot express: their bounds
// depend on each other or on data. Sizes are arguments, so it is generated once in a process.
//
// Nothing proves its accesses to be in bounds. Its author checks every size and index first, and the reference target,
// which refuses a stray access, tests that.

import type { KernelCode } from "../vector/code.ts";
import type { Target } from "../vector/target.ts";

/** What a procedure needs to know of a processor. */
export type VectorShape = Pick<Target, "vectorBytes" | "vectorRegisters">;

export interface Procedure {
  /** Procedures with one name have the same code. */
  readonly name: string;
  generate(shape: VectorShape): KernelCode;
}

/** The arguments are the slots in order, and then the sizes. */
export interface ProcedureLaunch {
  readonly procedure: Procedure;
  /** The first slots are only read. */
  readonly inputCount: number;
  readonly slotCount: number;
  readonly sizes: readonly number[];
  readonly tiles: number;
  /** A guess at the time that all the tiles take on one core. */
  readonly nanoseconds: number;
}
