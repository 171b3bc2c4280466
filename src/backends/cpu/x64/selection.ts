// The state of instruction selection for one kernel: its steps so far, its values and its constants.

import type { Address, KernelCode, Register } from "../../../compiler/vector/code.ts";
import { ELEMENT_BYTES } from "../../../compiler/vector/code.ts";
import { getOrCreate, times } from "../../../core/arrays.ts";
import type { ConstantPool } from "../native/kernel-group.ts";
import { FIRST, newVector, SECOND, type SelectionRules, Selector } from "../native/selector.ts";
import { IN_MEMORY, type Move, SCALARS, type Step, Value, VECTORS } from "../native/steps.ts";
import { type Assembler, inCode, type Memory, memory, NONE, type Operand, RSP } from "./assembler.ts";
import { VECTOR, type VectorOpcode } from "./opcodes.ts";

/** A memory operand whose registers are not chosen yet. */
export interface Place {
  readonly base: Value;
  readonly index: Value | undefined;
  readonly scale: number;
  readonly displacement: number;
  readonly broadcast: boolean;
}

export type Source = Value | Place;

/** Writes a step's bytes. `to` may be the register of any operand. */
export type Emit = (to: number, operands: Operand[]) => void;

export interface X64Step extends Step {
  readonly emit: Emit;
  /** The one source that is a place, and its position. Its base stands there in the inputs, and its index is last. */
  readonly place: Place | undefined;
  readonly placePosition: number;
}

/** The mask register that carries a mask from one instruction to the next. The higher ones hold constants. */
export const PASSING_MASK = 1;
const MASK_REGISTERS = 8;

const NO_MOVES: readonly Move[] = [];
const NO_REGISTERS: number[] = [];

/** An operand that was neither foldable nor a place. */
export const asRegister = (operand: Operand): number => operand as number;

export class Selection extends Selector {
  readonly assembler: Assembler;
  readonly steps: X64Step[] = [];
  readonly isAvx512: boolean;
  /** The pool offsets of the masks that the kernel loads on entry, into the registers after PASSING_MASK. */
  readonly residentMasks: number[] = [];
  /** The vector of zeros, if the kernel has one. It is cheaper to make than to load. */
  zeros: Value | undefined;
  /** From the stack pointer to the thread's frame. It is known once registers are allocated. */
  frameDistance = 0;
  private readonly constants = new Map<number, Value>();

  /** @param size The bytes in a vector. */
  constructor(
    readonly pool: ConstantPool<Assembler>,
    code: KernelCode,
    readonly size: number,
    rules: SelectionRules<Selection>,
  ) {
    super(code, rules);
    this.assembler = pool.assembler;
    this.isAvx512 = size === 64;
  }

  /** The memory that a deferred load reads, if `opcode` can read it in the load's stead. */
  absorb(register: Register, opcode: VectorOpcode): Place | undefined {
    const waiting = this.deferred.get(register);
    if (waiting?.kind === "load") return this.place(waiting.address);
    if (waiting?.kind !== "broadcast" || ELEMENT_BYTES[waiting.element] !== opcode.broadcastBytes) return undefined;
    return this.place(waiting.address, true);
  }

  /** The sources of `opcode`. Of those at the `foldable` positions, the last that is a deferred load is absorbed. */
  sources(opcode: VectorOpcode, registers: readonly Register[], foldable: number): Source[] {
    let place: Place | undefined;
    let position = registers.length;
    while (!place && position > 0) {
      position--;
      if (foldable & (1 << position)) place = this.absorb(registers[position], opcode);
    }
    const sources: Source[] = [];
    for (let i = 0; i < registers.length; i++) sources.push(place && i === position ? place : this.value(registers[i]));
    return sources;
  }

  place({ base, index, scale, displacement }: Address, broadcast = false): Place {
    const indexValue = index === undefined ? undefined : this.value(index);
    return { base: this.value(base), index: indexValue, scale, displacement, broadcast };
  }

  /** A field of the thread's frame. Only for use while emitting. */
  inFrame(offset: number): Memory {
    return memory(RSP, this.frameDistance + offset);
  }

  integer(value: number): Value {
    const offset = this.pool.offsetOf([value >>> 0, Math.floor(value / 2 ** 32) >>> 0]);
    return getOrCreate(this.constants, offset, () => new Value(SCALARS, "constant", offset));
  }

  /** A vector that repeats `words`. */
  constant(words: readonly number[]): Value {
    const offset = this.pool.offsetOf(times(this.size / 4, (lane) => words[lane % words.length]));
    const value = getOrCreate(this.constants, offset, () => new Value(VECTORS, "constant", offset));
    if (words.every((word) => word === 0)) this.zeros = value;
    return value;
  }

  /** Returns a function that, while emitting, gives a mask register that holds `bits`. */
  mask(bits: number): () => number {
    const offset = this.pool.offsetOf([bits]);
    const { residentMasks } = this;
    const hasRoom = PASSING_MASK + 1 + residentMasks.length < MASK_REGISTERS;
    if (hasRoom && !residentMasks.includes(offset)) residentMasks.push(offset);
    const position = residentMasks.indexOf(offset);
    return position < 0 ? () => this.loadMask(PASSING_MASK, offset) : () => PASSING_MASK + 1 + position;
  }

  loadMask(register: number, offset: number): number {
    this.assembler.vector(VECTOR.kmovw, 16, register, 0, inCode(offset));
    return register;
  }

  /** Adds a step. At most one source may be a place, and then no other stays in memory. */
  add(output: Value | undefined, sources: Source[], emit: Emit, foldable = 0, tied = 0, role: Step["role"] = "plain") {
    const inputs: Value[] = [];
    let place: Place | undefined;
    let placePosition = NONE;
    for (let i = 0; i < sources.length; i++) {
      const source = sources[i];
      if (source instanceof Value) {
        inputs.push(source);
      } else {
        inputs.push(source.base);
        place = source;
        placePosition = i;
      }
    }
    if (place?.index) inputs.push(place.index);
    this.steps.push({
      role,
      inputs,
      output,
      foldable: place ? 0 : foldable,
      tied: place ? tied & ~(1 << placePosition) : tied,
      movesBefore: NO_MOVES,
      inputRegisters: NO_REGISTERS,
      outputRegister: IN_MEMORY,
      emit,
      place,
      placePosition,
    });
  }

  /** `opcode to, source`. A narrower `size` still finds a spilled source's low bytes. */
  unary(opcode: VectorOpcode, source: Source, to = newVector(), size = this.size, immediate = NONE): Value {
    this.add(to, [source], (to, operands) => this.assembler.vector(opcode, size, to, 0, operands[0], immediate), FIRST);
    return to;
  }

  /** `opcode to, a, b`. */
  binary(opcode: VectorOpcode, a: Value, b: Source, to = newVector(), size = this.size, immediate = NONE): Value {
    const emit: Emit = (to, operands) => {
      this.assembler.vector(opcode, size, to, asRegister(operands[0]), operands[1], immediate);
    };
    this.add(to, [a, b], emit, SECOND);
    return to;
  }
}
