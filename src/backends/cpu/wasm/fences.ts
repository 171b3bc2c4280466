// Before version 13, V8 keeps the loads of a block in order but puts off all arithmetic until its result is needed. An
// unrolled sum then holds every operand at once, and spills most of them. A fence is a branch that is never taken, on
// whose other side the sums are needed, so that they are brought up to date before any more is loaded. On Node 20,
// fences took a matrix product from 20 to 32 GFLOP/s.

import type { Instruction, Register } from "../../../compiler/vector/code.ts";

const isLoad = ({ kind }: Instruction): boolean => kind === "load" || kind === "broadcast" || kind === "gather";

function vectorsReadBy(instruction: Instruction): readonly Register[] {
  if ("operands" in instruction) return instruction.operands;
  return "from" in instruction ? [instruction.from] : [];
}

/** The accumulator that an instruction adds to, if it does. */
const sumOf = (instruction: Instruction): Register | undefined =>
  instruction.kind === "vector" && instruction.operands.includes(instruction.to) ? instruction.to : undefined;

/**
 * The loads of a loop's body that need a fence before them, each with the sums that it has to name. Those are all that
 * are in progress, since V8 puts off a sum again if any later way out of the loop does without it.
 * @param registers How many vectors the engine can hold.
 */
export function placeFences(body: readonly Instruction[], registers: number): Map<Instruction, Register[]> {
  const lastUses = new Map<Register, number>();
  body.forEach((instruction, at) => {
    for (const register of vectorsReadBy(instruction)) lastUses.set(register, at);
  });
  const copies = new Set(body.flatMap((instruction) => (instruction.kind === "copy" ? instruction.to : [])));
  const carried = new Set(body.flatMap((instruction) => sumOf(instruction) ?? []).filter((sum) => !copies.has(sum)));

  const fences = new Map<Instruction, Register[]>();
  const ownSums = new Set<Register>();
  let loaded: Register[] = [];
  let isBehind = false;
  body.forEach((instruction, at) => {
    const isLive = (register: Register): boolean => (lastUses.get(register) ?? 0) >= at;
    const sum = sumOf(instruction);
    if (sum !== undefined && !carried.has(sum)) ownSums.add(sum);
    isBehind = instruction.kind !== "loop" && (isBehind || sum !== undefined);
    if (instruction.kind === "loop") loaded = [];
    if (!isLoad(instruction) || !("to" in instruction)) return;

    for (const own of ownSums) if (!isLive(own)) ownSums.delete(own);
    const sums = [...carried, ...ownSums];
    // A product needs a register too.
    if (isBehind && sums.length > 0 && sums.length + loaded.length + 1 >= registers) {
      fences.set(instruction, sums);
      loaded = loaded.filter(isLive);
      isBehind = false;
    }
    loaded.push(instruction.to);
  });
  return fences;
}
