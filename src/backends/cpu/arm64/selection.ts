// The state of instruction selection for one kernel: its steps so far, its constants and its addresses.

import type { Address, KernelCode, Register } from "../../../compiler/vector/code.ts";
import { getOrCreate, times } from "../../../core/arrays.ts";
import type { ConstantPool } from "../native/kernel-group.ts";
import { newScalar, newVector, type SelectionRules, Selector } from "../native/selector.ts";
import { IN_MEMORY, type Move, SCALARS, type Step, Value, VECTORS } from "../native/steps.ts";
import { type Assembler, fitsOffset } from "./assembler.ts";
import { type Factor, type FactorGroup, findFactors } from "./factors.ts";
import type { VectorBinary, VectorUnary } from "./opcodes.ts";

export const VECTOR_BYTES = 16;

/** Writes a step's instructions, given its registers. `to` may be the register of any input. */
export type Emit = (to: number, inputs: readonly number[]) => void;

export interface Arm64Step extends Step {
  readonly emit: Emit;
}

/** The byte at `offset` from the address in `base`. */
export interface Place {
  readonly base: Value;
  readonly offset: number;
}

/** A register that holds an address's base and scaled index, plus this displacement. */
interface Anchor {
  readonly value: Value;
  readonly displacement: number;
}

/** Older anchors of the same base and index are forgotten, which bounds the search and their lives. */
const MOST_ANCHORS = 8;

const NO_MOVES: readonly Move[] = [];
const NO_REGISTERS: number[] = [];

export class Selection extends Selector {
  readonly assembler: Assembler;
  readonly steps: Arm64Step[] = [];
  readonly factors: ReadonlyMap<Register, Factor>;
  readonly loadedFactors = new Map<FactorGroup, Value>();
  /** What each constant holds: an integer, or the four words of a vector. */
  readonly contents = new Map<Value, readonly number[]>();
  /** From the stack pointer to the thread's frame. It is known once registers are allocated. */
  frameDistance = 0;
  private readonly constants = new Map<string, Value>();
  /** For each open loop, outermost first: the anchors that were made in it, by base, index and scale. */
  private readonly anchors = [new Map<string, Anchor[]>()];

  constructor(
    private readonly pool: ConstantPool<Assembler>,
    code: KernelCode,
    rules: SelectionRules<Selection>,
  ) {
    super(code, rules);
    this.assembler = pool.assembler;
    this.factors = findFactors(code.body);
  }

  /** It is made afresh by instructions whenever it is needed, and so takes no memory. */
  integer(value: number): Value {
    return this.constantOf([value], () => new Value(SCALARS, "constant"));
  }

  /** A vector that repeats `pattern`. */
  constant(pattern: readonly number[]): Value {
    const words = times(VECTOR_BYTES / 4, (lane) => pattern[lane % pattern.length]);
    return this.constantOf(words, () => new Value(VECTORS, "constant", this.pool.offsetOf(words)));
  }

  /**
   * A load or a store takes one register and a short offset. The sum of a base and an index, or of a base and a long
   * displacement, is therefore computed once and shared by the accesses near it.
   * @param bytes The size of the access, which decides the offsets that it can hold.
   */
  place({ base, index, scale, displacement }: Address, bytes: number): Place {
    if (index === undefined && fitsOffset(displacement, bytes)) return { base: this.value(base), offset: displacement };
    const key = `${base} ${index} ${scale}`;
    let start: Anchor | undefined;
    for (const inLoop of this.anchors) {
      const known = inLoop.get(key);
      const near = known?.findLast((anchor) => fitsOffset(displacement - anchor.displacement, bytes));
      if (near) return { base: near.value, offset: displacement - near.displacement };
      start = known?.[0] ?? start;
    }

    const own = getOrCreate(this.anchors[this.anchors.length - 1], key, () => []);
    if (own.length === 0) own.push(start ?? { value: this.indexed(base, index, scale), displacement: 0 });
    if (fitsOffset(displacement, bytes)) return { base: own[0].value, offset: displacement };
    const value = newScalar();
    this.add(value, [own[0].value], (to, inputs) => this.assembler.addInteger(to, inputs[0], displacement));
    // The first anchor, whose displacement is zero, stays.
    if (own.push({ value, displacement }) > MOST_ANCHORS) own.splice(1, 1);
    return { base: value, offset: 0 };
  }

  /** What is computed in a loop's body is not there after it. */
  inLoop(selectBody: () => void): void {
    this.anchors.push(new Map());
    selectBody();
    this.anchors.pop();
  }

  add(output: Value | undefined, inputs: readonly Value[], emit: Emit, tied = 0, role: Step["role"] = "plain"): void {
    this.steps.push({
      role,
      inputs,
      output,
      foldable: 0,
      tied,
      emit,
      movesBefore: NO_MOVES,
      inputRegisters: NO_REGISTERS,
      outputRegister: IN_MEMORY,
    });
  }

  unary(name: VectorUnary, from: Value, to = newVector()): Value {
    this.add(to, [from], (to, inputs) => this.assembler.unary(name, to, inputs[0]));
    return to;
  }

  binary(name: VectorBinary, a: Value, b: Value, to = newVector()): Value {
    this.add(to, [a, b], (to, inputs) => this.assembler.binary(name, to, inputs[0], inputs[1]));
    return to;
  }

  private indexed(base: Register, index: Register | undefined, scale: number): Value {
    if (index === undefined) return this.value(base);
    const sum = newScalar();
    this.add(sum, [this.value(base), this.value(index)], (to, inputs) => {
      this.assembler.addShifted(to, inputs[0], inputs[1], Math.log2(scale));
    });
    return sum;
  }

  private constantOf(contents: readonly number[], create: () => Value): Value {
    const value = getOrCreate(this.constants, contents.join(), create);
    this.contents.set(value, contents);
    return value;
  }
}
