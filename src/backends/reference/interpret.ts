// Runs a procedure's vector code in plain TypeScript. Its vectors have one lane, so a register is the bits of one number.

import type { ProcedureLaunch, VectorShape } from "../../compiler/procedure/procedure.ts";
import type { Instruction, KernelCode, ScalarOp, ScalarOperand } from "../../compiler/vector/code.ts";
import { internal } from "../../core/errors.ts";
import type { Storage } from "../../core/storage.ts";

export const ONE_LANE: VectorShape = { vectorBytes: 4, vectorRegisters: 16 };

/** Slots lie this far apart, so that a stray address is outside them all. */
const SLOT_SPACING = 2 ** 40;

type Arithmetic = (a: number, b: number, c: number) => number;

const SCALAR_OPS: Record<ScalarOp, (a: number, b: number) => number> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => Math.floor(a / b),
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a > b ? a : b),
  less: (a, b) => (a < b ? -1 : 0),
};

/** Those that procedures use. Bitwise ones are applied to each word. */
const LANE_OPS: Partial<Record<string, Arithmetic>> = {
  ...SCALAR_OPS,
  div: (a, b) => a / b,
  fma: (a, b, c) => a * b + c,
  sqrt: Math.sqrt,
  lt: SCALAR_OPS.less,
  le: (a, b) => (a <= b ? -1 : 0),
  eq: (a, b) => (a === b ? -1 : 0),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  select: (mask, a, b) => (mask ? a : b),
  toF32: Number,
  toF64: Number,
  toI32: Number,
  toI64: Number,
};

const MASK_MAKERS = ["lt", "le", "eq", "toI64"];

class Interpreter {
  private readonly scalars: number[] = [];
  /** Two for each register. */
  private readonly words: Int32Array;
  private readonly views: Record<string, Int32Array | Float32Array | Float64Array>;
  private readonly memory: DataView[];
  tile = 0;

  constructor(
    code: KernelCode,
    private readonly sizes: readonly number[],
    slots: readonly Storage[],
  ) {
    this.words = new Int32Array(2 * code.registers.length);
    const { buffer } = this.words;
    this.views = { i32: this.words, i64: this.words, f32: new Float32Array(buffer), f64: new Float64Array(buffer) };
    this.memory = slots.map(({ block, byteOffset, byteLength }) => new DataView(block.buffer, byteOffset, byteLength));
  }

  block(instructions: readonly Instruction[]): () => void {
    const steps = instructions.map((instruction) => this.step(instruction));
    return () => {
      for (const step of steps) step();
    };
  }

  private operand(operand: ScalarOperand): number {
    return "register" in operand ? this.scalars[operand.register] : operand.immediate;
  }

  private setWords(register: number, low: number, high = low): void {
    this.words[2 * register] = low;
    this.words[2 * register + 1] = high;
  }

  private step(one: Instruction): () => unknown {
    const { scalars, words, memory } = this;
    switch (one.kind) {
      case "argument":
        scalars[one.to] = this.sizes[one.position - memory.length] ?? one.position * SLOT_SPACING;
        return () => {};
      case "integer":
        scalars[one.to] = one.value;
        return () => {};
      case "tile":
        return () => (scalars[one.to] = this.tile);
      case "scalar":
        return () => (scalars[one.to] = SCALAR_OPS[one.op](scalars[one.a], this.operand(one.b)));
      case "firstLane":
        return () => (scalars[one.to] = words[2 * one.from]);
      case "constant":
        return () => this.setWords(one.to, one.words[0], one.words[1]);
      case "splat":
        return () => this.setWords(one.to, scalars[one.from]);
      case "copy":
        return () => this.setWords(one.to, words[2 * one.from], words[2 * one.from + 1]);
      case "vector":
        return this.arithmetic(one);
      case "load":
      case "broadcast":
      case "store":
        return this.access(one);
      case "loop": {
        const { counter, start, end, step } = one;
        const body = this.block(one.body);
        return () => {
          for (scalars[counter] = this.operand(start); scalars[counter] < this.operand(end); scalars[counter] += step)
            body();
        };
      }
      default:
        throw internal(`a procedure has a ${one.kind} instruction.`);
    }
  }

  private arithmetic({ to, op, operands }: Instruction & { kind: "vector" }): () => unknown {
    const [type, name] = op.split(".");
    const compute = LANE_OPS[name];
    if (!compute) throw internal(`a procedure uses ${op}.`);
    const resultType = name.startsWith("to") ? name.slice(2).toLowerCase() : type;
    const placeOf = (register: number, as: string): number => (as === "f64" ? register : 2 * register);
    const [a, b = a, c = a] = operands.map((operand) => placeOf(operand, type));
    const [from, results, at] = [this.views[type], this.views[resultType], placeOf(to, resultType)];
    const result = (word = 0): number => compute(from[a + word], from[b + word], from[c + word]);
    if (MASK_MAKERS.includes(name)) return () => this.setWords(to, result());
    return type === "i64" ? () => this.setWords(to, result(), result(1)) : () => (results[at] = result());
  }

  private access(one: Instruction & { kind: "load" | "broadcast" | "store" }): () => void {
    const { scalars, words } = this;
    const { base, index, scale, displacement } = one.address;
    const wordCount = one.element === "b64" ? 2 : 1;
    return () => {
      const address = scalars[base] + (index === undefined ? 0 : scalars[index] * scale) + displacement;
      const slot = Math.round(address / SLOT_SPACING);
      for (let word = 0; word < wordCount; word++) {
        const offset = address - slot * SLOT_SPACING + 4 * word;
        if (one.kind === "store") this.memory[slot].setInt32(offset, words[2 * one.from + word], true);
        else words[2 * one.to + word] = this.memory[slot].getInt32(offset, true);
      }
    };
  }
}

export function interpret(code: KernelCode, { sizes, tiles }: ProcedureLaunch, slots: readonly Storage[]): void {
  const interpreter = new Interpreter(code, sizes, slots);
  const run = interpreter.block(code.body);
  for (; interpreter.tile < tiles; interpreter.tile++) run();
}
