// Assembles kernels: selects instructions, allocates registers and writes the bytes.
//
// Only the pool's code calls a kernel, so the convention is our own. The thread's frame, which is aligned to 64, lies
// just above the return address, and the kernel may overwrite every register but the stack pointer.

import type { KernelCode } from "../../../compiler/vector/code.ts";
import type { Target } from "../../../compiler/vector/target.ts";
import { range, roundUp } from "../../../core/arrays.ts";
import type { RegisterFile } from "../native/allocator.ts";
import type { KernelGroup } from "../native/architecture.ts";
import { assembleGroup, CACHE_LINE_BYTES, type ConstantPool, placeValues } from "../native/kernel-group.ts";
import { IN_MEMORY, SCALARS, type Value } from "../native/steps.ts";
import { Assembler, inCode, type Memory, memory, NONE, type Operand, RSP } from "./assembler.ts";
import { BINARY, PLAIN, UNARY, VECTOR } from "./opcodes.ts";
import { RULES } from "./select.ts";
import { PASSING_MASK, Selection, type X64Step } from "./selection.ts";

const RETURN_ADDRESS_BYTES = 8;

const SCALAR_FILE: RegisterFile = { registers: range(0, 16).filter((register) => register !== RSP), valueBytes: 8 };

export function assembleKernels(codes: Iterable<KernelCode>, target: Target): KernelGroup {
  return assembleGroup(new Assembler(), codes, (pool, code) => planKernel(pool, code, target), emitKernel);
}

export function planKernel(pool: ConstantPool<Assembler>, code: KernelCode, target: Target): Selection {
  const selection = new Selection(pool, code, target.vectorBytes, RULES);
  selection.selectBlock(code.body);
  const vectorFile = { registers: range(0, target.vectorRegisters), valueBytes: target.vectorBytes };
  const spillBytes = placeValues(selection.steps, [SCALAR_FILE, vectorFile]);
  selection.frameDistance = roundUp(spillBytes + RETURN_ADDRESS_BYTES, CACHE_LINE_BYTES);
  return selection;
}

function emitKernel(s: Selection): void {
  const { assembler, steps } = s;
  assembler.unary(UNARY.sub, RSP, s.frameDistance - RETURN_ADDRESS_BYTES);
  s.residentMasks.forEach((offset, position) => {
    s.loadMask(PASSING_MASK + 1 + position, offset);
  });
  for (let i = 0; i < steps.length; i++) emitStep(s, steps[i]);
  assembler.unary(UNARY.add, RSP, s.frameDistance - RETURN_ADDRESS_BYTES);
  assembler.plain(PLAIN.ret);
}

function emitStep(s: Selection, step: X64Step): void {
  const { movesBefore, inputs, inputRegisters, output, outputRegister, place } = step;
  for (let i = 0; i < movesBefore.length; i++)
    emitMove(s, movesBefore[i].value, movesBefore[i].to, movesBefore[i].from);

  // A step is emitted once, so its list of registers can become its list of operands.
  const operands: Operand[] = inputRegisters;
  if (place) {
    const index = place.index ? inputRegisters[inputs.length - 1] : NONE;
    const base = inputRegisters[step.placePosition];
    operands[step.placePosition] = memory(base, place.displacement, index, place.scale, place.broadcast);
    if (place.index) operands.pop();
  } else if (step.foldable !== 0) {
    const folded = inputRegisters.indexOf(IN_MEMORY);
    if (folded >= 0) operands[folded] = home(inputs[folded]);
  }
  step.emit(outputRegister, operands);
  if (output?.spilled && output.kind === "fixed") emitMove(s, output, IN_MEMORY, outputRegister);
}

function home({ kind, offset }: Value): Memory {
  return kind === "constant" ? inCode(offset) : memory(RSP, offset);
}

function emitMove({ assembler, size, zeros }: Selection, value: Value, to: number, from: number): void {
  if (value.bank === SCALARS) {
    if (to === IN_MEMORY) assembler.binary(BINARY.store, from, home(value));
    else assembler.binary(BINARY.load, to, from === IN_MEMORY ? home(value) : from);
  } else if (to === IN_MEMORY) {
    assembler.vector(VECTOR.vmovupsStore, size, from, 0, home(value));
  } else if (value === zeros) {
    assembler.vector(VECTOR.vpxor, 16, to, to, to);
  } else {
    assembler.vector(VECTOR.vmovaps, size, to, 0, from === IN_MEMORY ? home(value) : from);
  }
}
