// Writes WebAssembly kernels as nested expressions. The compiler's vector builder has lanes of 32 bits and no
// shuffles, while an image wants eight or sixteen samples in a vector, and transposes.

import { CORE_OPCODES, SIMD_OPCODES, SIMD_PREFIX, TYPES } from "../../../backends/cpu/wasm/opcodes.ts";
import { VECTOR_BYTES, Writer } from "../../../backends/cpu/wasm/writer.ts";
import { times } from "../../../core/arrays.ts";

/** Instructions that leave one value. They run again wherever they are used, unless `hold` has been given them. */
export type StackValue = readonly number[];

/** From the specification's binary format. */
const OPCODES = {
  ...SIMD_OPCODES,
  "v128.load8x8_u": 0x02,
  "i8x16.swizzle": 0x0e,
  "i8x16.narrow_i16x8_u": 0x66,
  "i16x8.narrow_i32x4_s": 0x85,
  "i16x8.shr_u": 0x8d,
  "i16x8.add": 0x8e,
  "i16x8.sub": 0x91,
  "i16x8.mul": 0x95,
  "i16x8.min_s": 0x96,
  "i16x8.max_s": 0x98,
  "i32x4.dot_i16x8_s": 0xba,
} as const;
const [I32_LOAD, I32_LESS_UNSIGNED] = [0x28, 0x49];
const NO_ALIGNMENT = 0;
const NO_LANE = 0x80;
/** Every kernel has three, of which the first is the address of its arguments. */
const PARAMETERS = 3;
const MOST_INTEGER_LOCALS = 16;

export function simd(name: keyof typeof OPCODES, ...operands: StackValue[]): StackValue {
  return new Writer().raw(operands.flat()).raw([SIMD_PREFIX]).unsigned(OPCODES[name]).bytes;
}

export const integer = (value: number): StackValue => new Writer().i32(value).bytes;
export const plus = (a: StackValue, b: StackValue): StackValue => [...a, ...b, CORE_OPCODES["i32.add"]];

function access(instruction: StackValue, offset: number): StackValue {
  return new Writer().raw(instruction).unsigned(NO_ALIGNMENT).unsigned(offset).bytes;
}

export const load = (address: StackValue, offset = 0): StackValue => access(simd("v128.load", address), offset);
/** Eight bytes, each in a lane of 16 bits. */
export const loadWidened = (address: StackValue, offset = 0): StackValue =>
  access(simd("v128.load8x8_u", address), offset);

/** Four bytes, in each lane of 32 bits. */
export const loadRepeated = (address: StackValue, offset = 0): StackValue =>
  access(simd("v128.load32_splat", address), offset);
export const loadInteger = (address: StackValue, offset: number): StackValue => access([...address, I32_LOAD], offset);

/** Lanes of 16 bits that repeat the values. */
export function constant(...values: number[]): StackValue {
  const lanes = Int16Array.from(times(VECTOR_BYTES / 2, (lane) => values[lane % values.length]));
  return [...simd("v128.const"), ...new Uint8Array(lanes.buffer)];
}

/** The lanes of `a` and then `b` are numbered in one run. */
export function shuffle(a: StackValue, b: StackValue, laneBytes: number, source: (lane: number) => number): StackValue {
  return new Writer().raw(a).raw(b).shuffle(laneBytes, source).bytes;
}

/**
 * Bytes of `a`, or zero where `source` names none. V8 builds the pattern of an irregular `shuffle` again each time,
 * but takes this one out of a loop.
 */
export function pickBytes(a: StackValue, source: (lane: number) => number | undefined): StackValue {
  return simd("i8x16.swizzle", a, [...simd("v128.const"), ...times(VECTOR_BYTES, (lane) => source(lane) ?? NO_LANE)]);
}

/** Lanes from `a` and `b` in turn: those of their low halves, and those of their high halves. */
export function interleave(a: StackValue, b: StackValue, laneBytes: number): StackValue[] {
  const lanes = VECTOR_BYTES / laneBytes;
  const from = (first: number): StackValue =>
    shuffle(a, b, laneBytes, (lane) => first + (lane >> 1) + (lane % 2) * lanes);
  return [from(0), from(lanes / 2)];
}

export class KernelWriter {
  private readonly code = new Writer();
  private integers = 0;
  private vectors = 0;

  /** The first arguments, which are integers of 32 bits. */
  arguments(count: number): StackValue[] {
    const block = new Writer().get(0).bytes;
    return times(count, (index) => this.assign(PARAMETERS + this.integers++, loadInteger(block, 4 * index)));
  }

  /** Computes a vector here, once. */
  readonly hold = (vector: StackValue): StackValue =>
    this.assign(PARAMETERS + MOST_INTEGER_LOCALS + this.vectors++, vector);

  store(address: StackValue, vector: StackValue, offset = 0): void {
    this.code.raw(access(simd("v128.store", address, vector), offset));
  }

  /** Stores the low or the high eight bytes. */
  storeHalf(address: StackValue, vector: StackValue, half: number): void {
    this.code.raw(access(simd("v128.store64_lane", address, vector), 0)).raw([half]);
  }

  /** Adds to an argument. */
  advance(argument: StackValue, step: StackValue): void {
    const [, local] = argument;
    this.assign(local, plus(argument, step));
  }

  /** Runs the body at least once, and again while one argument is below another. */
  repeatWhileBelow(address: StackValue, end: StackValue, body: () => void): void {
    this.code.op("loop", TYPES.none);
    body();
    this.code.raw(address).raw(end).raw([I32_LESS_UNSIGNED]).op("br_if", 0).op("end");
  }

  finish(): number[] {
    const locals = new Writer().unsigned(2).unsigned(MOST_INTEGER_LOCALS).raw([TYPES.i32]);
    return locals.unsigned(this.vectors).raw([TYPES.v128]).raw(this.code.bytes).op("end").bytes;
  }

  private assign(local: number, value: StackValue): StackValue {
    this.code.raw(value).set(local);
    return new Writer().get(local).bytes;
  }
}
