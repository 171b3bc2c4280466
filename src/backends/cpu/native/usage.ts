// How a kernel uses its registers, so that a selector can drop dead instructions and merge others into their readers.

import type { Instruction, KernelCode, MemoryAddress, Register, ScalarOperand } from "../../../compiler/vector/code.ts";

export class Usage {
  private readonly accumulators: Uint8Array;
  private readonly reads: Uint32Array;
  /** Stores and the edges of loops cut a kernel into stretches. These are where a register is first read and written. */
  private readonly readStretch: Uint32Array;
  private readonly writeStretch: Uint32Array;
  /** The same, for the shorter stretches between writes to accumulators. */
  private readonly readEpoch: Uint32Array;
  private readonly writeEpoch: Uint32Array;
  private readonly firstReaders: (Instruction | undefined)[];
  private stretch = 0;
  private epoch = 0;

  constructor({ registers, body }: KernelCode) {
    this.accumulators = new Uint8Array(registers.length);
    this.reads = new Uint32Array(registers.length);
    this.readStretch = new Uint32Array(registers.length);
    this.writeStretch = new Uint32Array(registers.length);
    this.readEpoch = new Uint32Array(registers.length);
    this.writeEpoch = new Uint32Array(registers.length);
    this.firstReaders = new Array(registers.length);
    this.findAccumulators(body);
    this.visitBackwards(body);
  }

  isAccumulator(register: Register): boolean {
    return this.accumulators[register] === 1;
  }

  isDead(register: Register): boolean {
    return this.reads[register] === 0 && this.accumulators[register] === 0;
  }

  /** The one instruction that reads `register`, if no store and no edge of a loop comes between the two. */
  soleReader(register: Register): Instruction | undefined {
    if (this.reads[register] !== 1 || this.accumulators[register] === 1) return undefined;
    return this.readStretch[register] === this.writeStretch[register] ? this.firstReaders[register] : undefined;
  }

  /** Whether every accumulator is still the same at the register's sole reader, so that its instruction can wait. */
  isReadBeforeAnyUpdate(register: Register): boolean {
    return this.readEpoch[register] === this.writeEpoch[register];
  }

  private findAccumulators(body: readonly Instruction[]): void {
    for (let i = 0; i < body.length; i++) {
      const instruction = body[i];
      if (instruction.kind === "copy") this.accumulators[instruction.to] = 1;
      else if (instruction.kind === "loop") this.findAccumulators(instruction.body);
    }
  }

  private visitBackwards(body: readonly Instruction[]): void {
    this.stretch++;
    for (let i = body.length - 1; i >= 0; i--) {
      const instruction = body[i];
      if ("to" in instruction) {
        if (this.isDead(instruction.to)) continue;
        this.writeStretch[instruction.to] = this.stretch;
        this.writeEpoch[instruction.to] = this.epoch;
        this.epoch += this.accumulators[instruction.to];
      }
      this.visit(instruction);
    }
    this.stretch++;
  }

  private visit(reader: Instruction): void {
    switch (reader.kind) {
      case "vector":
      case "shuffle":
        for (let i = 0; i < reader.operands.length; i++) this.read(reader.operands[i], reader);
        break;
      case "scalar":
        this.read(reader.a, reader);
        this.readOperand(reader.b, reader);
        break;
      case "loop":
        this.visitBackwards(reader.body);
        this.readOperand(reader.start, reader);
        this.readOperand(reader.end, reader);
        break;
      case "store":
        this.stretch++;
        break;
      case "gather":
        this.read(reader.indices, reader);
        break;
    }
    if ("from" in reader) this.read(reader.from, reader);
    if ("address" in reader) this.readAddress(reader.address, reader);
  }

  private readAddress({ base, index }: MemoryAddress, reader: Instruction): void {
    this.read(base, reader);
    if (index !== undefined) this.read(index, reader);
  }

  private readOperand(operand: ScalarOperand, reader: Instruction): void {
    if ("register" in operand) this.read(operand.register, reader);
  }

  private read(register: Register, reader: Instruction): void {
    this.reads[register]++;
    this.readStretch[register] = this.stretch;
    this.readEpoch[register] = this.epoch;
    this.firstReaders[register] = reader;
  }
}
