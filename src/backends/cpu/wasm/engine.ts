// What differs between the engines that compile WebAssembly, and between the processors under them.

import { failedPrecondition } from "../../../core/errors.ts";
import { loadKernels } from "./kernels.ts";
import { ARGUMENTS_ADDRESS, SCRATCH_ADDRESS } from "./layout.ts";
import type { LinearMemory } from "./memory.ts";
import { encodeModule } from "./module.ts";
import { VECTOR_BYTES, Writer } from "./writer.ts";

export interface Engine {
  /** Node 22 and recent browsers have it, and with it a fused multiply-add. */
  readonly hasRelaxedSimd: boolean;
  /** How many vector registers the engine allocates. */
  readonly registers: number;
  /** Whether its loops need what fences.ts describes. */
  readonly delaysArithmetic: boolean;
}

/** What V8 leaves to a function, of 16 and of 32. */
const REGISTERS = { x86: 15, other: 28 };
const FIRST_ORDERLY_V8 = 13;
const NO_LOCALS = 0;

/** A function that stores, in its scratch, the result of an op on `operands` vectors of its tile's number. */
function probe(op: "f32x4.relaxed_madd" | "f32x4.div", operands: number): number[] {
  const [scratch, tile] = [1, 2];
  const body = new Writer().unsigned(NO_LOCALS).get(scratch);
  for (let operand = 0; operand < operands; operand++) body.get(tile).simd("i32x4.splat");
  return body.simd(op).simd("v128.store", 0, 0).op("end").bytes;
}

export function requireSimd(): void {
  try {
    new WebAssembly.Module(encodeModule([probe("f32x4.div", 2)], false));
  } catch (cause) {
    throw failedPrecondition(
      `this host cannot compile WebAssembly with SIMD (${cause}). On a page with a Content-Security-Policy, add ` +
        "'wasm-unsafe-eval' to script-src.",
      { cause },
    );
  }
}

/** Only there does 0 / 0 give a NaN whose sign bit is set. */
function isX86(memory: LinearMemory): boolean {
  const [divide] = loadKernels([{ bytes: Uint8Array.from(probe("f32x4.div", 2)), entry: 0 }], memory);
  divide.call(ARGUMENTS_ADDRESS, SCRATCH_ADDRESS, 0);
  return memory.bytes[SCRATCH_ADDRESS + VECTOR_BYTES - 1] >= 0x80;
}

export function examineEngine(memory: LinearMemory): Engine {
  const versions = globalThis.process?.versions;
  // Bun states a version of V8, but runs on another engine.
  const v8 = versions?.bun === undefined ? versions?.v8 : undefined;
  return {
    hasRelaxedSimd: WebAssembly.validate(encodeModule([probe("f32x4.relaxed_madd", 3)], false)),
    registers: isX86(memory) ? REGISTERS.x86 : REGISTERS.other,
    delaysArithmetic: v8 !== undefined && Number.parseInt(v8, 10) < FIRST_ORDERLY_V8,
  };
}
