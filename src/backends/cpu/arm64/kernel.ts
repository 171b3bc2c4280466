// Assembles kernels: selects instructions, allocates registers and writes the bytes.
//
// Only the pool's code calls a kernel, so the convention is our own. The stack pointer is at the thread's frame, and
// the kernel may overwrite every register but x18, which is the system's, the frame pointer and the link.

import type { KernelCode } from "../../../compiler/vector/code.ts";
import { range, roundUp } from "../../../core/arrays.ts";
import type { RegisterFile } from "../native/allocator.ts";
import type { KernelGroup } from "../native/architecture.ts";
import { assembleGroup, type ConstantPool, placeValues } from "../native/kernel-group.ts";
import { IN_MEMORY, type Move, SCALARS, type Value } from "../native/steps.ts";
import { ADDRESS_TEMPORARY, Assembler, FRAME_POINTER, STACK } from "./assembler.ts";
import { TRANSFERS } from "./opcodes.ts";
import { RULES } from "./select.ts";
import { Selection, VECTOR_BYTES } from "./selection.ts";

export const VECTOR_REGISTERS = 32;

const STACK_ALIGNMENT = 16;

const FILES: readonly RegisterFile[] = [
  { registers: [...range(0, ADDRESS_TEMPORARY), ...range(19, FRAME_POINTER)], valueBytes: 8 },
  { registers: range(0, VECTOR_REGISTERS), valueBytes: VECTOR_BYTES },
];

export function assembleKernels(codes: Iterable<KernelCode>): KernelGroup {
  return assembleGroup(new Assembler(), codes, planKernel, emitKernel);
}

function planKernel(pool: ConstantPool<Assembler>, code: KernelCode): Selection {
  const selection = new Selection(pool, code, RULES);
  selection.selectBlock(code.body);
  selection.frameDistance = roundUp(placeValues(selection.steps, FILES), STACK_ALIGNMENT);
  return selection;
}

function emitKernel(s: Selection): void {
  const { assembler, frameDistance } = s;
  if (frameDistance > 0) assembler.addInteger(STACK, STACK, -frameDistance);
  for (const { movesBefore, emit, inputRegisters, output, outputRegister } of s.steps) {
    for (let i = 0; i < movesBefore.length; i++) emitMove(s, movesBefore[i]);
    emit(outputRegister, inputRegisters);
    if (output?.spilled && output.kind === "fixed") emitMove(s, { value: output, to: IN_MEMORY, from: outputRegister });
  }
  if (frameDistance > 0) assembler.addInteger(STACK, STACK, frameDistance);
  assembler.plain("ret");
}

function emitMove({ assembler, contents }: Selection, { value, to, from }: Move): void {
  const isScalar = value.bank === SCALARS;
  const transfer = isScalar ? TRANSFERS.x : TRANSFERS.q;
  const constant = contents.get(value);
  if (to === IN_MEMORY) assembler.store(transfer, from, STACK, value.offset);
  else if (from !== IN_MEMORY && isScalar) assembler.move(to, from);
  else if (from !== IN_MEMORY) assembler.binary("orr.16b", to, from, from);
  else if (constant) emitConstant(assembler, to, value, constant);
  else assembler.load(transfer, to, STACK, value.offset);
}

function emitConstant(assembler: Assembler, to: number, { bank, offset }: Value, contents: readonly number[]): void {
  if (bank === SCALARS) assembler.set(to, contents[0]);
  else if (contents.every((word) => word === 0)) assembler.clearVector(to);
  else assembler.loadFromCode(to, offset);
}
