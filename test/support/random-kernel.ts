// Seeded random kernels that keep more values alive than any processor has registers, across nested loops. Each
// value is mixed into the output at the end of its block, so a register allocator that loses one is found out.

import type { Accumulator, Scalar, Vector, VectorBuilder } from "../../src/compiler/vector/builder.ts";
import { type KernelCase, noise, seededIntegers, type Width } from "./check-kernel.ts";

const INPUT_BYTES = 2048;
const SCALAR_LIMIT = 1000;
const OUTPUT_ROWS = 16;
const ROW_BYTES = 64;
const TILES = 2;
const MAX_DEPTH = 4;

/** What a block can use. All vectors have lanes of the kernel's full width, and all scalars are small. */
interface Scope {
  readonly scalars: Scalar[];
  readonly vectors: Vector[];
  readonly accumulators: Accumulator[];
}

class RandomKernel {
  private readonly integer: string;
  private readonly element: "b32" | "b64";

  constructor(
    private readonly v: VectorBuilder,
    private readonly bits: 32 | 64,
    private readonly below: (limit: number) => number,
    private readonly inputs: Scalar[],
    private readonly output: Scalar,
  ) {
    this.integer = `i${bits}`;
    this.element = `b${bits}`;
  }

  block(outer: Scope, steps: number): void {
    const scope = { scalars: [...outer.scalars], vectors: [...outer.vectors], accumulators: [...outer.accumulators] };
    const scalarShare = 1 + this.below(5);
    for (let step = 0; step < steps; step++) {
      const choice = this.below(16);
      if (choice < scalarShare) scope.scalars.push(this.scalar(scope));
      else if (choice < 11) scope.vectors.push(this.vector(scope));
      else if (choice < 13) scope.accumulators.push(this.v.accumulator(this.operand(scope)));
      else if (choice < 15) this.update(scope);
      else if (this.v.depth < MAX_DEPTH) this.loop(scope, steps >> 1);
    }
    const fresh = (kind) => scope[kind].slice(outer[kind].length);
    // Some values go unobserved, so that they die early or are never used.
    const observed = [...fresh("accumulators"), ...fresh("vectors"), ...fresh("scalars")].filter(() => this.below(6));
    for (const value of observed) this.observe(value.kind === "scalar" ? this.v.splat(value) : value);
  }

  private pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }

  private operand(scope: Scope): Vector {
    return this.pick(scope.accumulators.length > 0 && this.below(4) === 0 ? scope.accumulators : scope.vectors);
  }

  private clamp(scalar: Scalar, low: number, high: number): Scalar {
    return this.v.scalar("max", this.v.scalar("min", scalar, high), low);
  }

  private scalar(scope: Scope): Scalar {
    const { v } = this;
    const a = this.pick(scope.scalars);
    const b = this.below(3) === 0 ? this.below(21) - 10 : this.pick(scope.scalars);
    const fold = (large) => {
      const positive = v.scalar("add", large, SCALAR_LIMIT ** 2);
      const quotient = v.scalar("div", positive, 97);
      return v.scalar("sub", v.scalar("sub", positive, v.scalar("mul", quotient, 97)), 48);
    };
    return this.pick([
      () => v.scalar(this.pick(["min", "max", "less"]), a, b),
      () => this.clamp(v.scalar(this.pick(["add", "sub"]), a, b), -SCALAR_LIMIT, SCALAR_LIMIT),
      () => fold(v.scalar("mul", a, b)),
      () => v.firstLane(v.shift("i32.shiftRightSigned", this.operand(scope), 24)),
    ])();
  }

  private pointer(scope: Scope) {
    const terms = this.below(4) === 0 ? [] : [[this.clamp(this.pick(scope.scalars), -60, 60), this.pick([1, 2, 4, 8])]];
    return this.v.pointer(this.pick(this.inputs), terms, 500 + this.below(400));
  }

  /** A whole number from 1 to 255 as a float, so that arithmetic on a few of them is the same fused or not. */
  private smallFloat(scope: Scope): Vector {
    const { v } = this;
    const small = v.apply("i32.or", v.shift("i32.shiftRight", this.operand(scope), 24), v.constant([1]));
    return v.apply(`i32.toF${this.bits}`, small);
  }

  private operation(scope: Scope) {
    const { v, integer, bits } = this;
    const [a, b] = [this.operand(scope), this.operand(scope)];
    const floats = (count) => Array.from({ length: count }, () => this.smallFloat(scope));
    const narrowOnly = bits === 32 ? ["min", "max", "mulHighUnsigned"] : [];
    return this.pick([
      () => [`${integer}.${this.pick(["add", "sub", "xor"])}`, a, b],
      () => [`${integer}.${this.pick(["mul", "and", "or", "eq", "lt", ...narrowOnly])}`, a, b],
      () => [`${integer}.select`, v.apply(`${integer}.lt`, this.operand(scope), a), a, b],
      () => [`${integer}.select`, v.apply(`f${bits}.le`, ...floats(2)), a, b],
      () => [`f${bits}.${this.pick(["add", "sub", "mul", "div", "min", "max", "ne"])}`, ...floats(2)],
      () => [`f${bits}.fma`, ...floats(3)],
    ])();
  }

  private vector(scope: Scope): Vector {
    const { v, element, bits } = this;
    const narrowElement = this.pick(["u8", "s8", "u16", "s16", "b32"]);
    const widen = (vector) => (bits === 64 ? v.apply("i32.toI64", vector) : vector);
    const topBits = (count) => v.shift("i32.shiftRight", this.operand(scope), 32 - count);
    if (this.below(2) === 0) return v.apply(...this.operation(scope));
    return this.pick([
      () => v.load(element, this.pointer(scope)),
      () => v.broadcast(element, this.pointer(scope)),
      () => v.gather(element, this.pointer(scope), topBits(5)),
      () => widen(v[this.pick(["load", "broadcast"])](narrowElement, this.pointer(scope))),
      () => widen(v.gather(narrowElement, this.pointer(scope), topBits(5))),
      () => widen(v.apply(this.pick(["i32.shiftLeft", "i32.shiftRightSigned"]), this.operand(scope), topBits(5))),
      () => v.constant([this.below(2 ** 32), this.below(2 ** 32)]),
      () => v.splat(this.pick(scope.scalars)),
      () => v.shift(`${this.integer}.shiftRight`, this.operand(scope), this.below(bits)),
      () => v.swapLanes(this.operand(scope), bits, 1 << this.below(Math.log2(v.lanes))),
      () => {
        const picks = Array.from({ length: v.lanes }, () => [this.below(2), this.below(v.lanes)]);
        return v.shuffle(this.operand(scope), this.operand(scope), bits, picks);
      },
    ])();
  }

  private update(scope: Scope): void {
    if (scope.accumulators.length === 0) return;
    const accumulator = this.pick(scope.accumulators);
    const other = this.operand(scope);
    this.pick([
      () => this.v.assign(accumulator, other),
      () => this.v.update(accumulator, `${this.integer}.sub`, other, accumulator),
      () => this.v.update(accumulator, `${this.integer}.add`, accumulator, other),
      () => this.v.update(accumulator, ...this.operation(scope)),
    ])();
  }

  private loop(scope: Scope, steps: number): void {
    const step = 1 + this.below(3);
    const bound = (low, high) =>
      this.below(2) === 0 ? low + this.below(high - low + 1) : this.clamp(this.pick(scope.scalars), low, high);
    this.v.loop(bound(-step, 0), bound(0, 2 * step), step, (counter) => {
      this.block({ ...scope, scalars: [...scope.scalars, counter] }, steps);
    });
  }

  private observe(vector: Vector): void {
    const { v, element, integer } = this;
    const count = this.below(4) === 0 ? 1 + this.below(v.lanes) : v.lanes;
    const row = v.volatile(v.pointer(this.output, [], this.below(OUTPUT_ROWS) * ROW_BYTES));
    const scaled = v.apply(`${integer}.mul`, v.load(element, row, count), v.constant([0x01000193]));
    v.store(element, row, v.apply(`${integer}.add`, scaled, vector), count);
  }
}

export function randomKernel(seed: number, width: Width): KernelCase {
  const below = seededIntegers(seed);
  const inputs = Array.from({ length: 1 + below(18) }, (_, at) => noise(INPUT_BYTES, seed + at));
  const integers = Array.from({ length: 1 + below(8) }, () => below(41) - 20);
  return {
    label: `random kernel with seed ${seed}`,
    width,
    tiles: TILES,
    arguments: [new Uint8Array(TILES * OUTPUT_ROWS * ROW_BYTES), ...inputs, ...integers],
    write(v, out, ...rest) {
      const pointers = rest.slice(0, inputs.length);
      const bits = width === "wide" ? 64 : 32;
      const output = v.sum([
        [out, 1],
        [v.tile(), OUTPUT_ROWS * ROW_BYTES],
      ]);
      const scalars = [v.tile(), ...rest.slice(inputs.length)];
      const vectors = pointers.map((pointer) => v.load(`b${bits}`, v.pointer(pointer)));
      new RandomKernel(v, bits, below, pointers, output).block({ scalars, vectors, accumulators: [] }, 10 + below(70));
    },
  };
}
