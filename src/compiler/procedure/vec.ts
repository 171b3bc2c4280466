// The floats of a procedure, real or complex. A single number is a vector with that number in every lane. A real one
// has no imaginary part at all, so one algorithm gives the code for both kinds.

import { times } from "../../core/arrays.ts";
import type { Accumulator, Vector, VectorBuilder } from "../vector/builder.ts";
import type { FloatOp } from "../vector/code.ts";

/** "portable" is float64 that has the same bits on every target, subnormal numbers apart. It is slower. */
export type ProcedurePrecision = "float32" | "float64" | "portable";

/** The float instructions of one precision. */
export class Floats {
  readonly isWide: boolean;

  constructor(
    readonly v: VectorBuilder,
    readonly precision: ProcedurePrecision,
  ) {
    this.isWide = precision !== "float32";
  }

  opOf(op: FloatOp): `${"f32" | "f64"}.${FloatOp}` {
    return `${this.isWide ? "f64" : "f32"}.${op}`;
  }

  apply(op: FloatOp, ...operands: Vector[]): Vector {
    return this.v.apply(this.opOf(op), ...operands);
  }

  /** For masks too. */
  bitwise(op: "and" | "or" | "xor" | "select", ...operands: Vector[]): Vector {
    return this.v.apply(`${this.isWide ? "i64" : "i32"}.${op}`, ...operands);
  }

  constant(value: number): Vec {
    const { buffer } = this.isWide ? Float64Array.of(value) : Float32Array.of(value);
    return new Vec(this, this.v.constant([...new Uint32Array(buffer)]));
  }
}

export type VecLike = Vec | number;

export class Vec {
  constructor(
    protected readonly floats: Floats,
    readonly re: Vector,
    readonly im?: Vector,
  ) {}

  get real(): Vec {
    return new Vec(this.floats, this.re);
  }

  get imag(): Vec {
    return this.im ? new Vec(this.floats, this.im) : this.floats.constant(0);
  }

  get parts(): Vec[] {
    return this.im ? [this.real, this.imag] : [this];
  }

  withImag({ re }: Vec): Vec {
    return new Vec(this.floats, this.re, re);
  }

  add(other: VecLike): Vec {
    return this.partByPart(other, (a, b) => this.floats.apply("add", a, b));
  }

  sub(other: VecLike): Vec {
    return this.partByPart(other, (a, b) => this.floats.apply("sub", a, b));
  }

  /** It never gives -0. */
  neg(): Vec {
    return this.floats.constant(0).sub(this);
  }

  conj(): Vec {
    return this.im ? this.withImag(this.imag.neg()) : this;
  }

  mul(other: VecLike): Vec {
    const b = this.lift(other);
    if (!b.im) return this.eachPart((part) => this.floats.apply("mul", part, b.re));
    if (!this.im) return b.mul(this);
    const [byReal, byImag] = [this.mul(b.real), this.mul(b.imag)];
    return byReal.real.sub(byImag.imag).withImag(byReal.imag.add(byImag.real));
  }

  div(other: VecLike): Vec {
    const b = this.lift(other);
    if (!b.im) return this.eachPart((part) => this.floats.apply("div", part, b.re));
    // Dividing by the size twice, rather than by its square, avoids overflow.
    const size = b.abs();
    return this.mul(b.div(size).conj()).div(size);
  }

  abs(): Vec {
    const { floats } = this;
    if (!this.im)
      return this.eachPart((x) => floats.bitwise("xor", x, floats.bitwise("and", x, floats.constant(-0).re)));
    const larger = this.largestPart();
    return this.div(larger.unlessZero(1)).squaredAbs().sqrt().mul(larger);
  }

  squaredAbs(): Vec {
    return this.parts.map((part) => part.mul(part)).reduce((a, b) => a.add(b));
  }

  largestPart(): Vec {
    return this.parts.map((part) => part.abs()).reduce((a, b) => a.max(b));
  }

  /** This and the next three take real numbers. */
  sqrt(): Vec {
    return this.eachPart((x) => this.floats.apply("sqrt", x));
  }

  /** The other, if either is NaN. */
  max(other: VecLike): Vec {
    return this.partByPart(other, (a, b) => this.floats.apply("max", a, b));
  }

  isBelow(other: VecLike): Vector {
    return this.floats.apply("lt", this.re, this.lift(other).re);
  }

  isAtMost(other: VecLike): Vector {
    return this.floats.apply("le", this.re, this.lift(other).re);
  }

  isZero(): Vector {
    const { floats } = this;
    const masks = this.parts.map(({ re }) => floats.apply("eq", re, floats.constant(0).re));
    return masks.reduce((a, b) => floats.bitwise("and", a, b));
  }

  /** The other in the lanes outside the mask. */
  where(mask: Vector, other: VecLike): Vec {
    return this.partByPart(other, (a, b) => this.floats.bitwise("select", mask, a, b));
  }

  unlessZero(other: VecLike): Vec {
    return this.lift(other).where(this.isZero(), this);
  }

  /** The greatest power of two that is at most this positive number, or 0 if it is subnormal. */
  powerOfTwo(): Vec {
    return this.eachPart((x) => this.floats.bitwise("and", x, this.floats.constant(Number.POSITIVE_INFINITY).re));
  }

  /** Combines all the lanes, into each of them. */
  acrossLanes(combine: (a: Vec, b: Vec) => Vec): Vec {
    const { v, isWide } = this.floats;
    const swapped = (x: Vec, distance: number): Vec =>
      x.eachPart((part) => v.swapLanes(part, isWide ? 64 : 32, distance));
    return times(Math.log2(v.lanes), (step) => 2 ** step).reduce<Vec>((x, far) => combine(x, swapped(x, far)), this);
  }

  protected lift(value: VecLike): Vec {
    return typeof value === "number" ? this.floats.constant(value) : value;
  }

  private eachPart(compute: (part: Vector) => Vector): Vec {
    return new Vec(this.floats, compute(this.re), this.im && compute(this.im));
  }

  private partByPart(other: VecLike, combine: (a: Vector, b: Vector) => Vector): Vec {
    const b = this.lift(other);
    const im = (this.im ?? b.im) && combine(this.imag.re, b.imag.re);
    return new Vec(this.floats, combine(this.re, b.re), im);
  }
}

/** A number that loops can change. What is computed from it has the value of that moment. */
export class MutableVec extends Vec {
  declare readonly re: Accumulator;
  declare readonly im?: Accumulator;

  constructor(floats: Floats, { re, im }: Vec) {
    super(floats, floats.v.accumulator(re), im && floats.v.accumulator(im));
  }

  set(value: VecLike): void {
    const { real, imag } = this.lift(value);
    this.floats.v.assign(this.re, real.re);
    if (this.im) this.floats.v.assign(this.im, imag.re);
  }

  addProduct(a: Vec, b: Vec): void {
    const { floats, re, im } = this;
    const add = (sum: Accumulator, x: Vector, y: Vector): void =>
      floats.precision === "portable"
        ? floats.v.update(sum, floats.opOf("add"), sum, floats.apply("mul", x, y))
        : floats.v.update(sum, floats.opOf("fma"), x, y, sum);
    add(re, a.re, b.re);
    if (a.im && b.im) add(re, a.imag.neg().re, b.im);
    if (im && b.im) add(im, a.re, b.im);
    if (im && a.im) add(im, a.im, b.re);
  }
}
