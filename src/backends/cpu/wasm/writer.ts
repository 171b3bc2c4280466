// Writes WebAssembly's binary format: variable-length integers, and instructions for its stack machine.

import { CORE_OPCODES, type CoreOpcode, SIMD_OPCODES, SIMD_PREFIX, type SimdOpcode } from "./opcodes.ts";

export const VECTOR_BYTES = 16;

export class Writer {
  readonly bytes: number[] = [];

  raw(bytes: Iterable<number>): this {
    for (const byte of bytes) this.bytes.push(byte);
    return this;
  }

  unsigned(value: number): this {
    let rest = value;
    for (; rest >= 0x80; rest >>>= 7) this.bytes.push((rest & 0x7f) | 0x80);
    this.bytes.push(rest);
    return this;
  }

  /** Takes any safe integer. */
  signed(value: number): this {
    let rest = value;
    for (; rest < -0x40 || rest >= 0x40; rest = Math.floor(rest / 0x80)) this.bytes.push((rest & 0x7f) | 0x80);
    this.bytes.push(rest & 0x7f);
    return this;
  }

  /** Bytes, after their number. */
  sized(bytes: readonly number[] | Uint8Array): this {
    return this.unsigned(bytes.length).raw(bytes);
  }

  op(name: CoreOpcode, ...immediates: number[]): this {
    this.bytes.push(CORE_OPCODES[name]);
    for (const immediate of immediates) this.unsigned(immediate);
    return this;
  }

  simd(name: SimdOpcode, ...immediates: number[]): this {
    this.bytes.push(SIMD_PREFIX);
    this.unsigned(SIMD_OPCODES[name]);
    for (const immediate of immediates) this.unsigned(immediate);
    return this;
  }

  get(...locals: number[]): this {
    for (const local of locals) this.op("local.get", local);
    return this;
  }

  set(local: number): this {
    return this.op("local.set", local);
  }

  i32(value: number): this {
    return this.op("i32.const").signed(value);
  }

  i64(value: number): this {
    return this.op("i64.const").signed(value);
  }

  /** Takes two vectors, whose lanes are numbered in one run, and gives a vector of the lanes that `pick` names. */
  shuffle(laneBytes: number, pick: (lane: number) => number): this {
    this.simd("i8x16.shuffle");
    for (let byte = 0; byte < VECTOR_BYTES; byte++) {
      this.bytes.push(pick(Math.floor(byte / laneBytes)) * laneBytes + (byte % laneBytes));
    }
    return this;
  }
}
