// What a procedure is written with: loops, conditions, and the memory that it is given.

import { range, times } from "../../core/arrays.ts";
import { internal } from "../../core/errors.ts";
import { type Pointer, type Scalar, type ScaledScalar, type Vector, VectorBuilder } from "../vector/builder.ts";
import { Int, type IntLike } from "./int.ts";
import type { VectorShape } from "./procedure.ts";
import { Floats, MutableVec, type ProcedurePrecision, Vec, type VecLike } from "./vec.ts";

/** No target has longer vectors. A row that is padded to a multiple of this can be taken in whole ones. */
export const LONGEST_VECTOR_BYTES = 64;

/** From the first up to the second. */
export type IntRange = readonly [from: IntLike, to: IntLike];

/** One vector's share of a range. */
export interface Stretch {
  readonly start: Int;
  /** The mask of the lanes that lie in the range. */
  inRange(): Vector;
}

export class ProcedureWriter extends Floats {
  readonly registers: number;

  constructor({ vectorBytes, vectorRegisters }: VectorShape, precision: ProcedurePrecision) {
    super(new VectorBuilder(Math.ceil(vectorBytes / (precision === "float32" ? 4 : 8))), precision);
    this.registers = vectorRegisters;
  }

  get lanes(): number {
    return this.v.lanes;
  }

  get tile(): Int {
    return this.int(this.v.tile());
  }

  int(value: IntLike | Scalar): Int {
    return Int.of(this.v, value);
  }

  float(value: IntLike): Vec {
    return new Vec(this, this.v.apply(this.isWide ? "i32.toF64" : "i32.toF32", this.v.splat(this.int(value).scalar)));
  }

  /** Of a single whole number. */
  truncate({ re }: Vec): Int {
    return this.int(this.v.firstLane(this.v.apply(this.isWide ? "f64.toI32" : "f32.toI32", re)));
  }

  mutable(initial: VecLike): MutableVec {
    return new MutableVec(this, typeof initial === "number" ? this.constant(initial) : initial);
  }

  loop(range: IntRange, body: (counter: Int) => void, step = 1): void {
    const [start, end] = range.map((bound) => this.int(bound));
    const length = end.sub(start).constant;
    if (length === undefined || length > step) {
      const [from, to] = [start, end].map((bound) => bound.constant ?? bound.scalar);
      this.v.loop(from, to, step, (counter) => body(this.int(counter)));
    } else if (length > 0) body(start);
  }

  /** Blocks of a length, of which the last may be shorter. */
  blocks(range: IntRange, length: number, body: (start: Int, end: Int) => void): void {
    this.loop(range, (start) => body(start, start.add(length).min(range[1])), length);
  }

  /**
   * Takes `count` steps in each pass while that many are left, and then single ones.
   * @param range Its length is a multiple of `step`.
   */
  unrolled([from, to]: IntRange, count: number, body: (counters: Int[]) => void, step = 1): void {
    const wholeEnd =
      count > 1
        ? this.int(to)
            .sub(from)
            .max(0)
            .roundedDown(count * step)
            .add(from)
        : from;
    this.loop([from, wholeEnd], (first) => body(times(count, (at) => first.add(at * step))), count * step);
    this.loop([wholeEnd, to], (counter) => body([counter]), step);
  }

  /** Covers a range with vectors that start at multiples of the lanes, up to `count` of them in one pass. */
  vectors(range: IntRange, count: number, body: (stretches: Stretch[]) => void): void {
    const covered = [this.int(range[0]).roundedDown(this.lanes), this.int(range[1]).roundedUp(this.lanes)] as const;
    const stretchAt = (start: Int): Stretch => ({ start, inRange: () => this.lanesWithin(start, range) });
    this.unrolled(covered, count, (starts) => body(starts.map(stretchAt)), this.lanes);
  }

  /** The mask is the same in every lane. */
  when(mask: Vector, body: () => void): void {
    this.v.branch(mask, body);
  }

  private lanesWithin(start: Int, [from, to]: IntRange): Vector {
    const { v } = this;
    const positions = v.apply("i32.add", v.splat(start.scalar), v.constant(range(0, this.lanes)));
    const isAfter = v.apply("i32.lt", v.splat(this.int(from).sub(1).scalar), positions);
    const isWithin = v.apply("i32.and", isAfter, v.apply("i32.lt", positions, v.splat(this.int(to).scalar)));
    return this.isWide ? v.apply("i32.toI64", isWithin) : isWithin;
  }
}

export type FlatType = "float32" | "float64" | "int32";

/** An array among a procedure's arguments. A wide procedure converts float32 as it loads and stores. */
export class FlatArray {
  constructor(
    private readonly p: ProcedureWriter,
    private readonly base: Scalar,
    readonly type: FlatType,
  ) {
    if (type === "float64" && !p.isWide) throw internal("a procedure in float32 was given float64.");
  }

  /** Of an int32 array. */
  intAt(position: Int): Int {
    return this.p.int(this.p.v.firstLane(this.p.v.broadcast("b32", this.pointer(position))));
  }

  at(position: Int): Vec {
    return this.widened(this.p.v.broadcast(this.element, this.pointer(position)));
  }

  vectorAt(position: Int): Vec {
    return this.widened(this.p.v.load(this.element, this.pointer(position)));
  }

  /** Stores the real parts of the first `count` lanes. */
  set(position: Int, { re }: Vec, count = 1): void {
    const { v } = this.p;
    v.store(this.element, this.pointer(position), this.isConverted ? v.apply("f64.toF32", re) : re, count);
  }

  private get element(): "b32" | "b64" {
    return this.type === "float64" ? "b64" : "b32";
  }

  private get isConverted(): boolean {
    return this.p.isWide && this.type === "float32";
  }

  private widened(loaded: Vector): Vec {
    return new Vec(this.p, this.isConverted ? this.p.v.apply("f32.toF64", loaded) : loaded);
  }

  private pointer({ terms, offset }: Int): Pointer {
    const bytes = this.type === "float64" ? 8 : 4;
    const scaled = terms.map(([scalar, scale]): ScaledScalar => [scalar, scale * bytes]);
    return this.p.v.volatile(this.p.v.pointer(this.base, scaled, offset * bytes));
  }
}
