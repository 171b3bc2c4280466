// Writes vector code. TypeScript loops around a builder unroll; `loop` runs in the kernel.
//
// A pure instruction goes into the outermost block where its operands exist, and is written there only once. So
// generators need not think about loop-invariant work or common subexpressions.

import type {
  Element,
  Instruction,
  KernelCode,
  MemoryAddress,
  Register,
  ScalarOp,
  ScalarOperand,
  ShiftOp,
  Shuffle,
  VectorOp,
} from "./code.ts";

interface Handle<Kind> {
  readonly kind: Kind;
  readonly register: Register;
  /** How many loops surround its definition. `HERE` while its value can still change. */
  readonly depth: number;
}

export type Scalar = Handle<"scalar">;
export type Vector = Handle<"vector">;

/** A vector that `update` can overwrite. */
export interface Accumulator extends Vector {
  readonly home: number;
}

export interface Pointer {
  readonly address: MemoryAddress;
  readonly depth: number;
}

/** A scalar and what it is multiplied by. */
export type ScaledScalar = readonly [Scalar, number];

interface OpenBlock {
  readonly instructions: Instruction[];
  readonly written: Map<string, Register>;
}

/** Deeper than any loop. Infinity would make V8 store every depth as a boxed float. */
const HERE = 2 ** 29;

const fitsImmediate = (value: number): boolean => value === (value | 0);

const newBlock = (): OpenBlock => ({ instructions: [], written: new Map() });

/** Addresses have a handful of terms, often in order already, and there `toSorted` takes far longer than this. */
function outermostFirst(terms: readonly ScaledScalar[]): ScaledScalar[] {
  const ordered = terms.slice();
  for (let next = 1; next < terms.length; next++) {
    let at = next;
    for (; at > 0 && ordered[at - 1][0].depth > terms[next][0].depth; at--) ordered[at] = ordered[at - 1];
    ordered[at] = terms[next];
  }
  return ordered;
}

function addressKey({ base, index, scale, displacement }: MemoryAddress): string {
  return `${base}+${index}*${scale}+${displacement}`;
}

export class VectorBuilder {
  private readonly registers: ("scalar" | "vector")[] = [];
  private blocks: OpenBlock[] = [newBlock()];
  private scratchBytes = 0;
  /** No instruction moves out of this many loops. */
  private floor = 0;

  constructor(readonly lanes: number) {}

  /** How many loops are open. */
  get depth(): number {
    return this.blocks.length - 1;
  }

  finish(): KernelCode {
    const { lanes, scratchBytes, registers } = this;
    return { lanes, scratchBytes, registers, body: this.blocks[0].instructions };
  }

  argument(position: number): Scalar {
    return this.define("scalar", 0, `argument ${position}`, (to) => ({ kind: "argument", to, position }));
  }

  tile(): Scalar {
    return this.define("scalar", 0, "tile", (to) => ({ kind: "tile", to }));
  }

  /** The address of `bytes` bytes of this thread's own. */
  scratch(bytes: number): Scalar {
    const start = this.define("scalar", 0, "scratch", (to) => ({ kind: "scratch", to }));
    const offset = this.scratchBytes;
    this.scratchBytes += Math.ceil(bytes / 64) * 64;
    return this.scalar("add", start, offset);
  }

  integer(value: number): Scalar {
    return this.define("scalar", 0, `integer ${value}`, (to) => ({ kind: "integer", to, value }));
  }

  scalar(op: ScalarOp, a: Scalar, b: Scalar | number): Scalar {
    const identity = op === "add" || op === "sub" ? 0 : op === "mul" || op === "div" ? 1 : undefined;
    if (b === identity) return a;
    const operand = this.operand(b);
    const depth = typeof b === "number" ? a.depth : Math.max(a.depth, b.depth);
    const key = `${op} ${a.register} ${typeof b === "number" ? `#${b}` : b.register}`;
    return this.define("scalar", depth, key, (to) => ({ kind: "scalar", to, op, a: a.register, b: operand }));
  }

  /** Adds up the terms from the outermost inwards, so that each partial sum leaves every loop it can. */
  sum(terms: readonly ScaledScalar[], constant = 0): Scalar {
    if (terms.length === 0) return this.integer(constant);
    const scaled = outermostFirst(terms).map((term) => this.scalar("mul", term[0], term[1]));
    let sum = this.scalar("add", scaled[0], constant);
    for (let at = 1; at < scaled.length; at++) sum = this.scalar("add", sum, scaled[at]);
    return sum;
  }

  /** The address `base + terms + displacement`, all in bytes. */
  pointer(base: Scalar, terms: readonly ScaledScalar[] = [], displacement = 0): Pointer {
    if (!fitsImmediate(displacement)) return this.pointer(this.scalar("add", base, displacement), terms);
    const ordered = outermostFirst(terms);
    const innermost = ordered.pop();
    const start = ordered.length === 0 ? base : this.sum([[base, 1] as ScaledScalar].concat(ordered));
    const factor = innermost?.[1] ?? 1;
    const scale = factor === 2 || factor === 4 || factor === 8 ? factor : 1;
    const index = innermost && this.scalar("mul", innermost[0], factor / scale);
    const address = { base: start.register, index: index?.register, scale, displacement: displacement | 0 } as const;
    return { address, depth: Math.max(start.depth, index?.depth ?? 0) };
  }

  firstLane(vector: Vector): Scalar {
    const from = vector.register;
    return this.define("scalar", vector.depth, `firstLane ${from}`, (to) => ({ kind: "firstLane", to, from }));
  }

  /** A vector that repeats the given 32-bit words. */
  constant(words: readonly number[]): Vector {
    const unsigned = words.map((word) => word >>> 0);
    return this.define("vector", 0, `constant ${unsigned}`, (to) => ({ kind: "constant", to, words: unsigned }));
  }

  splat(scalar: Scalar): Vector {
    const from = scalar.register;
    return this.define("vector", scalar.depth, `splat ${from}`, (to) => ({ kind: "splat", to, from }));
  }

  apply(op: VectorOp, ...vectors: Vector[]): Vector {
    const operands = vectors.map((vector) => vector.register);
    let depth = 0;
    let key: string = op;
    for (let at = 0; at < vectors.length; at++) {
      depth = Math.max(depth, vectors[at].depth);
      key += ` ${operands[at]}`;
    }
    return this.define("vector", depth, key, (to) => ({ kind: "vector", to, op, operands }));
  }

  shift(op: ShiftOp, vector: Vector, count: number): Vector {
    const from = vector.register;
    const key = `${op} ${from} #${count}`;
    return this.define("vector", vector.depth, key, (to) => ({ kind: "shift", to, op, from, count }));
  }

  swapLanes(vector: Vector, bits: 32 | 64, distance: number): Vector {
    const from = vector.register;
    const key = `swapLanes ${from} ${bits} ${distance}`;
    return this.define("vector", vector.depth, key, (to) => ({ kind: "swapLanes", to, from, bits, distance }));
  }

  shuffle(a: Vector, b: Vector, bits: 32 | 64, picks: Shuffle["picks"]): Vector {
    const operands = [a.register, b.register] as const;
    const make = (to: Register): Instruction => ({ kind: "shuffle", to, operands, bits, picks });
    return this.define("vector", Math.max(a.depth, b.depth), `shuffle ${operands} ${bits} ${picks}`, make);
  }

  /** Marks memory that the kernel itself writes: a load through the result stays where it is asked for. */
  volatile(pointer: Pointer): Pointer {
    return { address: pointer.address, depth: HERE };
  }

  load(element: Element, { address, depth }: Pointer, count = this.lanes): Vector {
    const key = `load ${element} ${addressKey(address)} ${count}`;
    return this.define("vector", depth, key, (to) => ({ kind: "load", to, element, address, count }));
  }

  broadcast(element: Element, { address, depth }: Pointer): Vector {
    const key = `broadcast ${element} ${addressKey(address)}`;
    return this.define("vector", depth, key, (to) => ({ kind: "broadcast", to, element, address }));
  }

  gather(element: Element, { address, depth }: Pointer, offsets: Vector, count = this.lanes): Vector {
    const indices = offsets.register;
    const key = `gather ${element} ${addressKey(address)} ${indices} ${count}`;
    const make = (to: Register): Instruction => ({ kind: "gather", to, element, address, indices, count });
    return this.define("vector", Math.max(depth, offsets.depth), key, make);
  }

  store(element: Element, { address }: Pointer, vector: Vector, count = this.lanes): void {
    this.append({ kind: "store", element, address, from: vector.register, count });
  }

  /** Asks for the cache line that lies `ahead` bytes after the pointer. */
  prefetch({ address }: Pointer, ahead?: Scalar): void {
    const base = ahead
      ? this.scalar("add", { kind: "scalar", register: address.base, depth: HERE }, ahead).register
      : address.base;
    this.append({ kind: "prefetch", address: { ...address, base } });
  }

  accumulator(initial: Vector): Accumulator {
    const to = this.newRegister("vector");
    this.append({ kind: "copy", to, from: initial.register });
    return { kind: "vector", register: to, depth: HERE, home: this.depth };
  }

  assign(accumulator: Accumulator, value: Vector): void {
    this.append({ kind: "copy", to: accumulator.register, from: value.register });
  }

  /** Overwrites an accumulator with the result of an op, which may read it. */
  update(accumulator: Accumulator, op: VectorOp, ...vectors: Vector[]): void {
    this.append({ kind: "vector", to: accumulator.register, op, operands: vectors.map((vector) => vector.register) });
  }

  /** The value of an accumulator that will not be written again. */
  settle({ register, home }: Accumulator): Vector {
    return { kind: "vector", register, depth: home };
  }

  loop(start: Scalar | number, end: Scalar | number, step: number, body: (counter: Scalar) => void): void {
    const bounds = { start: this.operand(start), end: this.operand(end), step };
    const counter = this.newRegister("scalar");
    const block = newBlock();
    this.blocks.push(block);
    body({ kind: "scalar", register: counter, depth: this.depth });
    this.blocks.pop();
    this.append({ kind: "loop", counter, ...bounds, body: block.instructions });
  }

  /** Writes code that runs only if the first lane of the mask is set. None of it moves out. */
  branch(mask: Vector, body: () => void): void {
    this.loop(this.firstLane(mask), 0, 1, () => {
      const { floor } = this;
      this.floor = this.depth;
      body();
      this.floor = floor;
    });
  }

  /** Writes code that runs before the loops open beyond a depth, such as a whole loop that does not depend on them. */
  outside<T>(wanted: number, write: () => T): T {
    const depth = Math.max(wanted, this.floor);
    if (depth >= this.depth) return write();
    const open = this.blocks;
    this.blocks = open.slice(0, depth + 1);
    const result = write();
    this.blocks = open;
    return result;
  }

  private operand(value: Scalar | number): ScalarOperand {
    if (typeof value !== "number") return { register: value.register };
    return fitsImmediate(value) ? { immediate: value | 0 } : { register: this.integer(value).register };
  }

  private newRegister(kind: "scalar" | "vector"): Register {
    return this.registers.push(kind) - 1;
  }

  private append(instruction: Instruction): void {
    this.blocks[this.depth].instructions.push(instruction);
  }

  private define<Kind extends "scalar" | "vector">(
    kind: Kind,
    earliest: number,
    key: string,
    make: (to: Register) => Instruction,
  ): Handle<Kind> {
    const depth = Math.max(earliest, this.floor);
    if (depth === HERE) {
      const register = this.newRegister(kind);
      this.append(make(register));
      return { kind, register, depth: this.depth };
    }
    const { instructions, written } = this.blocks[depth];
    let register = written.get(key);
    if (register === undefined) {
      register = this.newRegister(kind);
      written.set(key, register);
      instructions.push(make(register));
    }
    return { kind, register, depth };
  }
}
