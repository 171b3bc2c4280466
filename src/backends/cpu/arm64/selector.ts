// What AArch64 adds to instruction selection: addresses that are computed once and shared, and factors in lanes.

import type { Instruction, KernelCode, MemoryAddress, Register } from "../../../compiler/vector/code.ts";
import { getOrCreate } from "../../../core/arrays.ts";
import type { ConstantPool } from "../native/kernel-binary.ts";
import { type Emit, type MachineValue, newScalar, newVector } from "../native/machine-op.ts";
import { type SelectionRules, Selector } from "../native/selector.ts";
import { type Arm64Assembler, fitsOffset } from "./assembler.ts";
import { type Factor, type FactorGroup, findFactors } from "./factors.ts";
import type { VectorBinary, VectorUnary } from "./opcodes.ts";

export const VECTOR_BYTES = 16;

/** The byte at `offset` from the address in `base`. */
export interface Arm64Location {
  readonly base: MachineValue;
  readonly offset: number;
}

/** A register that holds an address's base and scaled index, plus this displacement. */
interface Anchor {
  readonly value: MachineValue;
  readonly displacement: number;
}

/** Older anchors of the same base and index are forgotten, which bounds the search and their lives. */
const MOST_ANCHORS = 8;

export class Arm64Selector extends Selector<Arm64Assembler> {
  readonly factors: ReadonlyMap<Register, Factor>;
  readonly loadedFactors = new Map<FactorGroup, MachineValue>();
  /** For each open loop, outermost first: the anchors that were made in it, by base, index and scale. */
  private readonly anchors = [new Map<string, Anchor[]>()];

  constructor(pool: ConstantPool<Arm64Assembler>, code: KernelCode, rules: SelectionRules<Arm64Selector>) {
    super(pool, code, VECTOR_BYTES, rules);
    this.factors = findFactors(code.body);
  }

  /**
   * A load or a store takes one register and a short offset. The sum of a base and an index, or of a base and a long
   * displacement, is therefore computed once and shared by the accesses near it.
   * @param bytes The size of the access, which decides the offsets that it can hold.
   */
  locate({ base, index, scale, displacement }: MemoryAddress, bytes: number): Arm64Location {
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

  add(output: MachineValue | undefined, inputs: readonly MachineValue[], emit: Emit, tied = 0): void {
    this.append(output, inputs, emit, 0, tied);
  }

  unary(name: VectorUnary, from: MachineValue, to = newVector()): MachineValue {
    this.add(to, [from], (to, inputs) => this.assembler.unary(name, to, inputs[0]));
    return to;
  }

  binary(name: VectorBinary, a: MachineValue, b: MachineValue, to = newVector()): MachineValue {
    this.add(to, [a, b], (to, inputs) => this.assembler.binary(name, to, inputs[0], inputs[1]));
    return to;
  }

  protected homeOf(): number {
    return -1;
  }

  /** What is computed in a loop's body is not there after it. */
  protected override selectRepeated(body: readonly Instruction[]): void {
    this.anchors.push(new Map());
    this.select(body);
    this.anchors.pop();
  }

  private indexed(base: Register, index: Register | undefined, scale: number): MachineValue {
    if (index === undefined) return this.value(base);
    const sum = newScalar();
    this.add(sum, [this.value(base), this.value(index)], (to, inputs) => {
      this.assembler.addShifted(to, inputs[0], inputs[1], Math.log2(scale));
    });
    return sum;
  }
}
