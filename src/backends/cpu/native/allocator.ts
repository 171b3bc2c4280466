// Register allocation for structured loops, in one pass and for any architecture.
//
// On entering a loop, the registers that its own values leave over go to the outside values that it uses most; these
// are its residents, and every other value waits in memory. Within straight code, the value whose next use is
// furthest away gives up its register. The end of a loop puts the residents back where they were at its start.

import { roundUp } from "../../../core/arrays.ts";
import { analyseLiveness, type LoopFacts } from "./liveness.ts";
import { BANKS, type Bank, IN_MEMORY, type MachineOp, type MachineValue, type RegisterMove } from "./machine-op.ts";

export interface RegisterFile {
  /** The numbers, below 32, of the registers that may be handed out. */
  readonly registers: readonly number[];
  readonly valueBytes: number;
}

interface OpenLoop {
  readonly end: number;
  readonly residents: Map<MachineValue, number>;
}

const NEVER = Number.POSITIVE_INFINITY;
const NO_VALUES: readonly MachineValue[] = [];

const lowestBit = (bits: number): number => 31 - Math.clz32(bits & -bits);

/** Fills in the ops' registers and moves, and the spilled values' offsets. Returns the size of the frame. */
export function allocateRegisters(ops: readonly MachineOp[], files: readonly RegisterFile[]): number {
  const allocator = new Allocator(files, ops.length);
  const loops = analyseLiveness(ops);
  for (let position = 0; position < ops.length; position++) {
    const op = ops[position];
    allocator.visit(op, position, op.role === "enter" ? loops.get(position) : undefined);
  }
  return layOutFrame(allocator.spilled, files);
}

/** Values whose lives do not overlap share a home. */
function layOutFrame(spilled: readonly MachineValue[], files: readonly RegisterFile[]): number {
  let frameBytes = 0;
  for (const bank of BANKS) {
    const { valueBytes } = files[bank];
    frameBytes = roundUp(frameBytes, valueBytes);
    const byStart = spilled.filter((value) => value.bank === bank).sort((a, b) => a.start - b.start);
    const byEnd = byStart.toSorted((a, b) => a.end - b.end);
    const vacant: number[] = [];
    let ended = 0;
    for (const value of byStart) {
      while (byEnd[ended].end < value.start) vacant.push(byEnd[ended++].offset);
      value.offset = vacant.pop() ?? frameBytes;
      frameBytes = Math.max(frameBytes, value.offset + valueBytes);
    }
  }
  return frameBytes;
}

class Allocator {
  readonly spilled: MachineValue[] = [];
  /** By bank: the value in each register, and a bit for each register that is free. */
  private readonly holders: (MachineValue | undefined)[][] = BANKS.map(() => new Array(32).fill(undefined));
  private readonly free: number[];
  private readonly usable: readonly number[];
  private readonly enclosing: OpenLoop[] = [];
  private loop: OpenLoop;
  private position = 0;
  /** Moves that go before the op being visited or, once it has its registers, before the next. */
  private moves: RegisterMove[] = [];

  constructor(
    private readonly files: readonly RegisterFile[],
    opCount: number,
  ) {
    this.free = files.map(({ registers }) => registers.reduce((bits, register) => bits | (1 << register), 0));
    this.usable = this.free.slice();
    this.loop = { end: opCount, residents: new Map() };
  }

  visit(op: MachineOp, position: number, entered: LoopFacts | undefined): void {
    this.position = position;
    if (entered) this.enter(entered);
    else if (op.role === "repeat") this.restoreResidents();
    else this.assignOperands(op);

    if (this.moves.length > 0) {
      op.movesBefore = this.moves;
      this.moves = [];
    }
    if (op.role === "repeat") this.leave();
    else if (op.output) this.retire(op.output);
  }

  private enter(facts: LoopFacts): void {
    const residents = new Map<MachineValue, number>();
    for (const bank of BANKS) {
      const chosen = this.chooseResidents(facts, bank);
      for (const value of this.held(bank)) if (!chosen.includes(value)) this.evict(value);
      for (const value of chosen) {
        if (value.register === IN_MEMORY) this.reload(value, this.take(bank, IN_MEMORY, NO_VALUES));
        value.dirty = value.kind === "mutable";
        residents.set(value, value.register);
      }
    }
    this.enclosing.push(this.loop);
    this.loop = { end: facts.end, residents };
  }

  private chooseResidents({ outer, pressure }: LoopFacts, bank: Bank): MachineValue[] {
    const wanted = [...outer].filter((entry) => entry[0].bank === bank).sort((a, b) => b[1].weight - a[1].weight);
    const room = Math.max(0, this.files[bank].registers.length - pressure[bank]);
    const values = wanted.map((entry) => entry[0]);
    if (wanted.length > room) {
      const forReloads = wanted.slice(room).some((entry) => entry[1].needsRegister) ? 1 : 0;
      return values.slice(0, Math.max(0, room - forReloads));
    }
    const idle = this.held(bank).filter((value) => !outer.has(value));
    return values.concat(idle.sort((a, b) => this.nextNeed(a) - this.nextNeed(b))).slice(0, room);
  }

  /** Only residents hold registers by now, but not all of them, and not always their own. */
  private restoreResidents(): void {
    const { residents } = this.loop;
    residents.forEach((register, value) => {
      if (value.register === register) return;
      const occupant = this.holders[value.bank][register];
      if (occupant) this.stepAside(occupant);
      if (value.register === IN_MEMORY) this.reload(value, register);
      else this.relocate(value, register);
    });
    residents.forEach((_, value) => {
      value.dirty = value.kind === "mutable";
    });
  }

  private stepAside(value: MachineValue): void {
    if (this.free[value.bank] !== 0) {
      this.relocate(value, this.take(value.bank, this.residence(value), NO_VALUES));
    } else {
      this.save(value);
      this.release(value);
    }
  }

  private leave(): void {
    const { residents } = this.loop;
    this.loop = this.enclosing[this.enclosing.length - 1];
    this.enclosing.pop();
    for (const value of residents.keys()) this.retire(value);
  }

  private assignOperands(op: MachineOp): void {
    const { inputs, output } = op;
    let preferred = IN_MEMORY;
    if (output?.kind === "mutable") {
      preferred = output.register === IN_MEMORY ? this.residence(output) : output.register;
      if (!inputs.includes(output)) this.release(output);
    }

    const folded = op.foldable === 0 ? -1 : this.chooseFolded(op);
    let reloaded = 0;
    for (let i = 0; i < inputs.length; i++) {
      const value = inputs[i];
      if (value.register !== IN_MEMORY || i === folded) continue;
      this.reload(value, this.take(value.bank, this.residence(value), inputs));
      reloaded |= 1 << i;
    }
    if (folded >= 0) this.needHome(inputs[folded]);
    const registers: number[] = [];
    for (let i = 0; i < inputs.length; i++) registers.push(inputs[i].register);
    op.inputRegisters = registers;

    const tiedRegister = op.tied === 0 ? IN_MEMORY : this.tie(op, reloaded, preferred);
    if (output) this.release(output);
    for (let i = 0; i < inputs.length; i++) this.retire(inputs[i]);
    if (!output) return;
    op.outputRegister = op.tied === 0 ? this.take(output.bank, preferred, NO_VALUES) : tiedRegister;
    this.hold(output, op.outputRegister);
    output.dirty = output.kind === "mutable";
  }

  /** An input stays in memory unless it is needed again and a register is free. */
  private chooseFolded({ inputs, output, foldable }: MachineOp): number {
    let chosen = -1;
    let furthest = -1;
    for (let i = 0; i < inputs.length; i++) {
      const value = inputs[i];
      if ((foldable & (1 << i)) === 0 || value.register !== IN_MEMORY || value === output) continue;
      const next = this.nextNeed(value);
      if (next >= furthest && (next === NEVER || this.free[value.bank] === 0)) {
        chosen = i;
        furthest = next;
      }
    }
    return chosen;
  }

  /** Frees a register that holds one of the tied inputs, and returns it. */
  private tie({ inputs, output, tied, inputRegisters }: MachineOp, reloaded: number, preferred: number): number {
    let chosen = -1;
    let bestRank = -1;
    for (let i = 0; i < inputs.length; i++) {
      if ((tied & (1 << i)) === 0 || inputRegisters[i] === IN_MEMORY) continue;
      if (inputs[i] === output) return inputRegisters[i];
      // Overwriting is free if the value is finished with, and no worse than a copy if it has just come from memory.
      const rank = this.nextNeed(inputs[i]) === NEVER ? 2 : (reloaded >> i) & 1;
      if (rank > bestRank) {
        chosen = i;
        bestRank = rank;
      }
    }
    const value = inputs[chosen];
    if (bestRank > 0 && !this.isFree(value.bank, preferred)) {
      this.evict(value);
    } else {
      inputRegisters[chosen] = this.take(value.bank, preferred, inputs);
      this.moves.push({ value, to: inputRegisters[chosen], from: value.register });
    }
    return inputRegisters[chosen];
  }

  /** The position, after this one, at which the innermost loop next wants `value` in a register. */
  private nextNeed(value: MachineValue): number {
    const { uses } = value;
    while (value.usesPassed < uses.length && uses[value.usesPassed] <= this.position) value.usesPassed++;
    const { end, residents } = this.loop;
    if (value.usesPassed < uses.length && uses[value.usesPassed] < end) return uses[value.usesPassed];
    return value.end >= end && residents.has(value) ? end : NEVER;
  }

  private residence(value: MachineValue): number {
    return this.loop.residents.get(value) ?? IN_MEMORY;
  }

  private isFree(bank: Bank, register: number): boolean {
    return register !== IN_MEMORY && (this.free[bank] & (1 << register)) !== 0;
  }

  private held(bank: Bank): MachineValue[] {
    const holders = this.holders[bank];
    const values: MachineValue[] = [];
    for (let taken = this.usable[bank] & ~this.free[bank]; taken !== 0; taken &= taken - 1) {
      values.push(holders[lowestBit(taken)] as MachineValue);
    }
    return values;
  }

  /** Returns a free register, evicting some value outside `keep` if it must. */
  private take(bank: Bank, preferred: number, keep: readonly MachineValue[]): number {
    if (this.isFree(bank, preferred)) return preferred;
    if (this.free[bank] === 0) this.evict(this.chooseVictim(bank, keep));
    return lowestBit(this.free[bank]);
  }

  private chooseVictim(bank: Bank, keep: readonly MachineValue[]): MachineValue {
    const candidates = this.held(bank);
    let victim = candidates[0];
    let furthest = -1;
    for (let i = 0; i < candidates.length; i++) {
      const value = candidates[i];
      // Among equals, one that needs no store goes first.
      const next = this.nextNeed(value) + (value.dirty ? 0 : 0.5);
      if (next > furthest && !keep.includes(value)) {
        victim = value;
        furthest = next;
      }
    }
    return victim;
  }

  private retire(value: MachineValue): void {
    if (value.register !== IN_MEMORY && this.nextNeed(value) === NEVER) this.evict(value);
  }

  private evict(value: MachineValue): void {
    if (value.end > this.position) this.save(value);
    this.release(value);
  }

  private save(value: MachineValue): void {
    if (!value.dirty) return;
    this.needHome(value);
    this.moves.push({ value, to: IN_MEMORY, from: value.register });
  }

  private reload(value: MachineValue, register: number): void {
    this.needHome(value);
    this.moves.push({ value, to: register, from: IN_MEMORY });
    this.hold(value, register);
    value.dirty = false;
  }

  private relocate(value: MachineValue, register: number): void {
    this.moves.push({ value, to: register, from: value.register });
    this.release(value);
    this.hold(value, register);
  }

  private needHome(value: MachineValue): void {
    if (value.spilled || value.kind === "constant") return;
    value.spilled = true;
    this.spilled.push(value);
  }

  private hold(value: MachineValue, register: number): void {
    value.register = register;
    this.holders[value.bank][register] = value;
    this.free[value.bank] &= ~(1 << register);
  }

  private release(value: MachineValue): void {
    if (value.register === IN_MEMORY) return;
    this.holders[value.bank][value.register] = undefined;
    this.free[value.bank] |= 1 << value.register;
    value.register = IN_MEMORY;
  }
}
