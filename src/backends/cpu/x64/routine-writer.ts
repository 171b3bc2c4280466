// The routines' instructions on x86-64, where every load acquires and every store releases.

import type { Label } from "../native/code-buffer.ts";
import { FRAME } from "../native/layout.ts";
import { type Name, type NameOrInteger, RoutineWriter, type Word } from "../native/routine-writer.ts";
import {
  inCode,
  type MemoryOperand,
  memory,
  R8,
  R9,
  R10,
  R11,
  RAX,
  RBX,
  RDI,
  RDX,
  RSI,
  RSP,
  X64Assembler,
} from "./assembler.ts";
import type { CallingConvention } from "./convention.ts";
import { BINARY, PLAIN, UNARY, VECTOR } from "./opcodes.ts";

/** MXCSR with flush-to-zero, denormals-are-zero, rounding to nearest and every exception masked. */
const KERNEL_FLOAT_MODE = 0x9fc0;

/** The time stamp counter ticks two to four times a nanosecond, which is close enough. */
const TICKS_PER_NANOSECOND = 2.5;

const SYS_FUTEX = 202;

const frame = (field: keyof typeof FRAME): MemoryOperand => memory(RSP, FRAME[field]);

export class X64RoutineWriter extends RoutineWriter {
  protected readonly code = new X64Assembler();
  private readonly registers: Record<Name, number>;

  constructor(private readonly convention: CallingConvention) {
    super();
    const [first, second] = convention.arguments;
    this.registers = { first, second, a: R8, b: R9, c: R11, kept: RBX, stack: RSP };
  }

  move(to: Name, from: NameOrInteger): void {
    this.set(this.registers[to], from);
  }

  add(to: Name, term: NameOrInteger): void {
    if (typeof term === "number") this.code.unary(UNARY.add, this.registers[to], term);
    else this.code.binary(BINARY.add, this.registers[to], this.registers[term]);
  }

  subtract(to: Name, term: Name): void {
    this.code.binary(BINARY.sub, this.registers[to], this.registers[term]);
  }

  indexWords(to: Name, base: Name, index: Name): void {
    this.code.binary(BINARY.lea, this.registers[to], memory(this.registers[base], 0, this.registers[index], 8));
  }

  addressOf(to: Name, word: Word): void {
    this.code.binary(BINARY.lea, this.registers[to], this.memory(word));
  }

  addToCrc32c(state: Name, word: Name): void {
    this.code.binary(BINARY.crc32, this.registers[state], this.registers[word]);
  }

  load(to: Name, word: Word): void {
    this.code.binary(BINARY.load, this.registers[to], this.memory(word));
  }

  loadDouble(to: Name, word: Word): void {
    this.code.vector(VECTOR.vcvttsd2si, 16, this.registers[to], 0, this.memory(word));
  }

  store(word: Word, from: NameOrInteger): void {
    if (typeof from === "number") this.code.unary(UNARY.set, this.memory(word), from);
    else this.code.binary(BINARY.store, this.registers[from], this.memory(word));
  }

  readonly acquire = this.load;
  readonly release = this.store;

  exchange(word: Word, register: Name): void {
    this.code.binary(BINARY.xchg, this.registers[register], this.memory(word));
  }

  fetchAndAdd(word: Word, register: Name): void {
    this.code.binary(BINARY.lockXadd, this.registers[register], this.memory(word));
  }

  /** Changing a page's protection interrupts every core that runs this process, which is enough. */
  refetchCode(): void {}

  protected compare(register: Name, other: NameOrInteger): void {
    if (typeof other === "number") this.code.unary(UNARY.cmp, this.registers[register], other);
    else this.code.binary(BINARY.cmp, this.registers[register], this.registers[other]);
  }

  call(routine: Label | Name): void {
    if (typeof routine === "string") this.code.unary(UNARY.call, this.registers[routine]);
    else this.code.call(routine);
  }

  tailCall(routine: Name): void {
    this.code.unary(UNARY.jmp, this.registers[routine]);
  }

  return(): void {
    this.code.plain(PLAIN.ret);
  }

  save(): void {
    this.code.unary(UNARY.push, this.registers.kept);
  }

  restore(): void {
    this.code.unary(UNARY.pop, this.registers.kept);
  }

  enterFrame(address: Name): void {
    const { code } = this;
    for (const register of this.convention.preserved) code.unary(UNARY.push, register);
    this.store({ base: address, offset: FRAME.hostStack }, "stack");
    this.move("stack", address);
    code.unary(UNARY.stmxcsr, frame("hostFloatMode"));
    code.unary(UNARY.set, frame("floatMode"), KERNEL_FLOAT_MODE);
    code.unary(UNARY.ldmxcsr, frame("floatMode"));
  }

  leaveFrame(): void {
    const { code } = this;
    code.plain(PLAIN.vzeroupper);
    code.unary(UNARY.ldmxcsr, frame("hostFloatMode"));
    code.binary(BINARY.load, RSP, frame("hostStack"));
    for (const register of this.convention.preserved.toReversed()) code.unary(UNARY.pop, register);
  }

  readClock(to: Name): void {
    this.code.plain(PLAIN.rdtsc);
    this.code.unary(UNARY.shl, RDX, 32);
    this.code.binary(BINARY.lea, this.registers[to], memory(RAX, 0, RDX));
  }

  ticksIn(to: Name, nanoseconds: number): void {
    this.move(to, TICKS_PER_NANOSECOND * nanoseconds);
  }

  pause(): void {
    this.code.plain(PLAIN.pause);
  }

  futex(word: Word, operation: number, value: NameOrInteger): void {
    this.set(RDX, value);
    this.code.binary(BINARY.lea, RDI, this.memory(word));
    this.set(RSI, operation);
    this.set(R10, 0);
    this.set(RAX, SYS_FUTEX);
    this.code.plain(PLAIN.syscall);
  }

  private set(register: number, from: NameOrInteger): void {
    if (typeof from === "string") this.code.binary(BINARY.load, register, this.registers[from]);
    else if (from === (from | 0)) this.code.unary(UNARY.set, register, from);
    else this.code.setWide(register, from);
  }

  private memory({ base, offset }: Word): MemoryOperand {
    return base === "range" ? inCode(offset) : memory(this.registers[base], offset);
  }
}
