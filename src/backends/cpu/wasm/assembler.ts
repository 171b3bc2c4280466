// Turns vector code into the body of a WebAssembly function. Each register is a local, and the engine allocates
// the real ones. Scalars have 64 bits, so that addresses and offsets beyond 2 GB still compare as positive.

import {
  type Instruction,
  type KernelCode,
  type Loop,
  type Register,
  type ScalarOp,
  type ScalarOperand,
  shuffledWords,
} from "../../../compiler/vector/code.ts";
import { times } from "../../../core/arrays.ts";
import { resourceExhausted } from "../../../core/errors.ts";
import { AccessWriter } from "./accesses.ts";
import type { Engine } from "./engine.ts";
import { placeFences } from "./fences.ts";
import { ARGUMENT_BYTES } from "./layout.ts";
import { TYPES } from "./opcodes.ts";
import { SHIFT_OPCODES, type VectorEmitters } from "./vector-ops.ts";
import { VECTOR_BYTES, Writer } from "./writer.ts";

/** The first locals: the three parameters, then one for intermediate vectors. */
const ARGUMENTS = 0;
const SCRATCH = 1;
const TILE = 2;
const TEMPORARY = 3;

/** Engines accept 50,000 locals in a function. */
const MAX_REGISTERS = 50_000 - (TEMPORARY + 1);
const ALIGNED_TO_8 = 3;

type Definition = Extract<Instruction, { readonly to: number }>;

class Assembler {
  readonly writer = new Writer();
  private readonly locals: number[];
  private readonly accesses = new AccessWriter(this.writer, (register) => this.locals[register], TEMPORARY);

  constructor(
    { registers }: KernelCode,
    private readonly engine: Engine,
    private readonly emitters: VectorEmitters,
  ) {
    const vectors = registers.filter((kind) => kind === "vector").length;
    const next = { vector: TEMPORARY + 1, scalar: TEMPORARY + 1 + vectors };
    this.locals = registers.map((kind) => next[kind]++);
    const declarations = [
      [vectors + 1, TYPES.v128],
      [registers.length - vectors, TYPES.i64],
    ];
    this.writer.unsigned(declarations.length);
    for (const [count, type] of declarations) this.writer.unsigned(count).raw([type]);
  }

  /** @param around The loop whose body this is. */
  body(instructions: readonly Instruction[], around?: Loop): void {
    const { delaysArithmetic, registers } = this.engine;
    const fences = around && delaysArithmetic ? placeFences(instructions, registers) : undefined;
    let fenceNumber = 0;
    for (const instruction of instructions) {
      const sums = fences?.get(instruction);
      if (around && sums) this.fence(sums, around, fenceNumber++);
      if (instruction.kind === "loop") {
        this.loop(instruction);
      } else if (instruction.kind === "store") {
        this.accesses.store(instruction);
      } else if (instruction.kind !== "prefetch") {
        this.pushValue(instruction);
        this.writer.set(this.locals[instruction.to]);
      }
    }
  }

  /** Each fence tests for another value that the counter never has, or the engine would know the answer. */
  private fence(sums: readonly Register[], { counter, end }: Loop, number: number): void {
    const { writer, locals } = this;
    this.push({ register: counter }, end, { immediate: number }).op("i64.add").op("i64.eq").op("if", TYPES.none);
    for (const sum of sums) writer.get(SCRATCH, locals[sum]).simd("v128.store", 0, 0);
    writer.op("return").op("end");
  }

  private loop(loop: Loop): void {
    const { counter, start, end, step, body } = loop;
    const local = this.locals[counter];
    const pushCondition = (): Writer => this.push({ register: counter }, end).op("i64.lt_s");
    this.push(start).set(local);
    pushCondition().op("if", TYPES.none).op("loop", TYPES.none);
    this.body(body, loop);
    this.writer.get(local).i64(step).op("i64.add").set(local);
    pushCondition().op("br_if", 0).op("end").op("end");
  }

  private push(...operands: ScalarOperand[]): Writer {
    for (const operand of operands) {
      if ("register" in operand) this.writer.get(this.locals[operand.register]);
      else this.writer.i64(operand.immediate);
    }
    return this.writer;
  }

  private pushScalarOp(op: ScalarOp, a: ScalarOperand, b: ScalarOperand): Writer {
    switch (op) {
      case "add":
      case "sub":
      case "mul":
        return this.push(a, b).op(`i64.${op}`);
      case "div":
        // Engines turn a 32-bit division by a constant into a multiplication.
        this.push(a).op("i32.wrap_i64");
        return this.push(b).op("i32.wrap_i64").op("i32.div_u").op("i64.extend_i32_u");
      case "min":
        return this.push(a, b, a, b).op("i64.lt_s").op("select");
      case "max":
        return this.push(a, b, a, b).op("i64.gt_s").op("select");
      case "less":
        return this.push({ immediate: 0 }, a, b).op("i64.lt_s").op("i64.extend_i32_u").op("i64.sub");
    }
  }

  private pushValue(instruction: Definition): unknown {
    const { writer, locals } = this;
    switch (instruction.kind) {
      case "argument": {
        const offset = instruction.position * ARGUMENT_BYTES;
        return writer.get(ARGUMENTS).op("f64.load", ALIGNED_TO_8, offset).op("i64.trunc_f64_s");
      }
      case "tile":
        return writer.get(TILE).op("i64.extend_i32_u");
      case "scratch":
        return writer.get(SCRATCH).op("i64.extend_i32_u");
      case "integer":
        return writer.i64(instruction.value);
      case "scalar":
        return this.pushScalarOp(instruction.op, { register: instruction.a }, instruction.b);
      case "firstLane":
        return writer.get(locals[instruction.from]).simd("i32x4.extract_lane", 0).op("i64.extend_i32_s");
      case "constant": {
        const { words } = instruction;
        const filled = Uint32Array.from(times(VECTOR_BYTES / 4, (lane) => words[lane % words.length]));
        return writer.simd("v128.const").raw(new Uint8Array(filled.buffer));
      }
      case "splat":
        return writer.get(locals[instruction.from]).op("i32.wrap_i64").simd("i32x4.splat");
      case "copy":
        return writer.get(locals[instruction.from]);
      case "vector": {
        const operands = instruction.operands.map((register) => locals[register]);
        return this.emitters[instruction.op](writer, operands);
      }
      case "shift":
        return writer.get(locals[instruction.from]).i32(instruction.count).simd(SHIFT_OPCODES[instruction.op]);
      case "swapLanes": {
        const from = locals[instruction.from];
        return writer.get(from, from).shuffle(instruction.bits / 8, (lane) => lane ^ instruction.distance);
      }
      case "shuffle": {
        const [words, [a, b]] = [shuffledWords(instruction, 4), instruction.operands];
        return writer.get(locals[a], locals[b]).shuffle(4, (word) => words[word]);
      }
      case "load":
        return this.accesses.load(instruction);
      case "broadcast":
        return this.accesses.broadcast(instruction);
      case "gather":
        return this.accesses.gather(instruction);
      default:
        return instruction satisfies never;
    }
  }
}

/** The locals and instructions of a `KernelFunction`. */
export function assemble(code: KernelCode, engine: Engine, emitters: VectorEmitters): number[] {
  const { length } = code.registers;
  if (length > MAX_REGISTERS) {
    throw resourceExhausted(`a kernel has ${length} values, and WebAssembly allows ${MAX_REGISTERS}.`);
  }
  const assembler = new Assembler(code, engine, emitters);
  assembler.body(code.body);
  return assembler.writer.op("end").bytes;
}
