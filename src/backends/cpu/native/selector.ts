// What instruction selection does on any architecture: it walks a kernel, gives its registers values, drops dead
// instructions, and holds back those that their only reader may absorb.

import type { Instruction, KernelCode, Loop, Register, ScalarOperand } from "../../../compiler/vector/code.ts";
import { SCALARS, Value, VECTORS } from "./steps.ts";
import { Usage } from "./usage.ts";

/** A value, or an integer that fits in 32 signed bits. */
export type Term = Value | number;

/** A loop that may run more than once. */
export interface Repetition {
  readonly counter: Value;
  readonly start: Term;
  readonly end: Term;
  readonly step: number;
  readonly mayBeEmpty: boolean;
  readonly isInnermost: boolean;
}

export type StraightInstruction = Exclude<Instruction, Loop>;

export interface SelectionRules<S extends Selector> {
  instruction(s: S, instruction: StraightInstruction): void;
  loop(s: S, loop: Repetition, selectBody: () => void): void;
  /** Whether `reader` may be able to do the work of `instruction` as part of its own. */
  canWaitFor(s: S, instruction: StraightInstruction, reader: Instruction): boolean;
}

// Bits for the positions of a step's inputs.
export const FIRST = 1;
export const SECOND = 2;
export const THIRD = 4;

export const newScalar = (): Value => new Value(SCALARS, "fixed");
export const newVector = (): Value => new Value(VECTORS, "fixed");

export const isPowerOfTwo = (value: number): boolean => value > 0 && (value & (value - 1)) === 0;
export const log2Ceiling = (value: number): number => 32 - Math.clz32(value - 1);

/**
 * Division of a number below 2^31, as a multiplication and a shift to the right.
 *
 * With m = ceil(2^(31 + k) / d) and 2^k >= d, m * d exceeds 2^(31 + k) by less than 2^k. That is too little to change
 * the floor, and the product fits in 64 bits (Granlund and Montgomery, 1994).
 */
export function reciprocalOf(divisor: number): { readonly factor: number; readonly shift: number } {
  if (isPowerOfTwo(divisor)) return { factor: 1, shift: log2Ceiling(divisor) };
  const shift = 31 + log2Ceiling(divisor);
  return { factor: Number((1n << BigInt(shift)) / BigInt(divisor)) + 1, shift };
}

export abstract class Selector {
  readonly usage: Usage;
  /** Instructions that wait for their only reader, which may absorb them. */
  readonly deferred = new Map<Register, StraightInstruction>();
  private readonly values: (Value | undefined)[];

  constructor(
    readonly code: KernelCode,
    private readonly rules: SelectionRules<Selector>,
  ) {
    this.usage = new Usage(code);
    this.values = new Array(code.registers.length);
  }

  /** A constant that holds any safe integer. */
  abstract integer(value: number): Value;

  /** If the register's instruction was deferred, it is selected now. */
  value(register: Register): Value {
    const known = this.values[register];
    if (known) return known;
    const bank = this.code.registers[register] === "scalar" ? SCALARS : VECTORS;
    const value = new Value(bank, this.usage.isAccumulator(register) ? "mutable" : "fixed");
    this.values[register] = value;
    const waiting = this.deferred.get(register);
    if (waiting) {
      this.deferred.delete(register);
      this.rules.instruction(this, waiting);
    }
    return value;
  }

  bind(register: Register, value: Value): void {
    this.values[register] = value;
  }

  term(operand: ScalarOperand): Term {
    return "register" in operand ? this.value(operand.register) : operand.immediate;
  }

  asValue(term: Term): Value {
    return typeof term === "number" ? this.integer(term) : term;
  }

  selectBlock(block: readonly Instruction[]): void {
    for (let i = 0; i < block.length; i++) {
      let instruction = block[i];
      if (instruction.kind === "loop") {
        this.selectLoop(instruction);
        continue;
      }
      if ("to" in instruction) {
        if (this.usage.isDead(instruction.to)) continue;
        const reader = this.usage.soleReader(instruction.to);
        if (reader && this.rules.canWaitFor(this, instruction, reader)) {
          this.deferred.set(instruction.to, instruction);
          continue;
        }
        // An op whose result goes straight into an accumulator writes it there.
        if (instruction.kind === "vector" && reader?.kind === "copy" && reader === block[i + 1]) {
          instruction = { ...instruction, to: reader.to };
          i++;
        }
      }
      this.rules.instruction(this, instruction);
    }
  }

  private selectLoop(loop: Loop): void {
    const { step, body } = loop;
    const start = this.term(loop.start);
    const end = this.term(loop.end);
    const trips = typeof start === "number" && typeof end === "number" ? Math.ceil((end - start) / step) : undefined;
    if (trips !== undefined && trips <= 0) return;
    if (trips === 1) {
      this.bind(loop.counter, this.asValue(start));
      this.selectBlock(body);
      return;
    }
    const counter = new Value(SCALARS, "mutable");
    this.bind(loop.counter, counter);
    const isInnermost = !body.some(({ kind }) => kind === "loop");
    const repetition = { counter, start, end, step, mayBeEmpty: trips === undefined, isInnermost };
    this.rules.loop(this, repetition, () => this.selectBlock(body));
  }
}
