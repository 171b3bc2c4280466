// Finds the broadcasts that are only ever multiplied by. NEON multiplies a vector by any lane of another, so these need
// not fill a register, and up to four that lie side by side in memory come in one load.

import { ELEMENT_BYTES, type Instruction, type MemoryAddress, type Register } from "../../../compiler/vector/code.ts";
import { concatMap } from "../../../core/arrays.ts";
import type { InstructionOf } from "../native/selector.ts";

/** Memory that is loaded at once. */
export interface FactorGroup {
  readonly address: MemoryAddress;
  readonly bytes: number;
}

export interface Factor {
  readonly group: FactorGroup;
  readonly lane: number;
}

type Broadcast = InstructionOf<"broadcast">;

const MULTIPLIED_ELEMENT: Record<string, string | undefined> = {
  "f32.mul": "b32",
  "f32.fma": "b32",
  "f64.mul": "b64",
  "f64.fma": "b64",
};

/** By the register that each broadcast writes. */
export function findFactors(body: readonly Instruction[]): Map<Register, Factor> {
  const candidates = new Map<Register, Broadcast>();
  /** A store or the edge of a loop ends a run. All the broadcasts of a run happen, and could happen at its start. */
  const runs: Broadcast[][] = [];

  function visit(instructions: readonly Instruction[]): void {
    let run: Broadcast[] = [];
    const endRun = (): void => {
      if (run.length === 0) return;
      runs.push(run);
      run = [];
    };
    for (const it of instructions) {
      if (it.kind === "broadcast" && ELEMENT_BYTES[it.element] >= 4) {
        candidates.set(it.to, it);
        run.push(it);
      } else if (it.kind === "vector") {
        const element = MULTIPLIED_ELEMENT[it.op];
        const byLane = element ? [0, 1].find((at) => candidates.get(it.operands[at])?.element === element) : undefined;
        for (let at = 0; at < it.operands.length; at++) if (at !== byLane) candidates.delete(it.operands[at]);
      }
      if ("from" in it) candidates.delete(it.from);
      if (it.kind === "shuffle") for (const operand of it.operands) candidates.delete(operand);
      if (it.kind === "gather") candidates.delete(it.indices);
      if (it.kind === "store" || it.kind === "loop") endRun();
      if (it.kind === "loop") visit(it.body);
    }
    endRun();
  }

  visit(body);
  return new Map(concatMap(runs, (run) => groupNeighbours(run.filter(({ to }) => candidates.has(to)))));
}

/** The key of the element that lies `ahead` elements after a broadcast's. */
function keyOf({ element, address }: Broadcast, ahead: number): string {
  const { base, index, scale, displacement } = address;
  return `${element} ${base} ${index} ${scale} ${displacement + ahead * ELEMENT_BYTES[element]}`;
}

/** A group holds only elements that the run reads, so it never touches a byte that the kernel would not. */
function groupNeighbours(run: readonly Broadcast[]): [Register, Factor][] {
  const ungrouped = new Set(run.map((broadcast) => keyOf(broadcast, 0)));
  const factors = new Map<string, Factor>();
  return run.map((broadcast) => {
    const known = factors.get(keyOf(broadcast, 0));
    if (known) return [broadcast.to, known];
    const elementBytes = ELEMENT_BYTES[broadcast.element];
    let count = 1;
    while (count * elementBytes < 16 && ungrouped.has(keyOf(broadcast, count))) count++;
    if (count === 3) count = 2;
    const group = { address: broadcast.address, bytes: count * elementBytes };
    for (let lane = 0; lane < count; lane++) {
      ungrouped.delete(keyOf(broadcast, lane));
      factors.set(keyOf(broadcast, lane), { group, lane });
    }
    return [broadcast.to, { group, lane: 0 }];
  });
}
