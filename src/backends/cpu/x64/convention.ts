// How the host calls our routines, and how they call the C library. Kernels do not depend on it.

import { R12, R13, R14, R15, RBP, RBX, RDI, RDX, RSI } from "./assembler.ts";

export interface CallingConvention {
  readonly arguments: readonly number[];
  /** The registers that a routine must hand back unchanged. */
  readonly preserved: readonly number[];
}

export const SYSTEM_V: CallingConvention = { arguments: [RDI, RSI, RDX], preserved: [RBX, RBP, R12, R13, R14, R15] };
