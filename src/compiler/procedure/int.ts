// The integers of a procedure. Each is kept as a sum of scaled registers, so that addresses which differ by a constant
// share their arithmetic.

import type { Scalar, ScaledScalar, VectorBuilder } from "../vector/builder.ts";

export type IntLike = Int | number;

export class Int {
  constructor(
    private readonly v: VectorBuilder,
    readonly terms: readonly ScaledScalar[],
    readonly offset: number,
  ) {}

  static of(v: VectorBuilder, value: IntLike | Scalar): Int {
    if (value instanceof Int) return value;
    return typeof value === "number" ? new Int(v, [], value) : new Int(v, [[value, 1]], 0);
  }

  /** Its value, if that is known while the code is written. */
  get constant(): number | undefined {
    return this.terms.length === 0 ? this.offset : undefined;
  }

  get scalar(): Scalar {
    return this.v.sum(this.terms, this.offset);
  }

  add(other: IntLike): Int {
    const { terms, offset } = Int.of(this.v, other);
    const merged = new Map<number, ScaledScalar>();
    for (const [scalar, scale] of [...this.terms, ...terms]) {
      merged.set(scalar.register, [scalar, scale + (merged.get(scalar.register)?.[1] ?? 0)]);
    }
    const remaining = [...merged.values()].filter(([, scale]) => scale !== 0);
    return new Int(this.v, remaining, this.offset + offset);
  }

  sub(other: IntLike): Int {
    return this.add(Int.of(this.v, other).mul(-1));
  }

  mul(other: IntLike): Int {
    const { v } = this;
    const factor = Int.of(v, other);
    if (factor.constant !== undefined) {
      const terms = this.terms.map(([scalar, scale]): ScaledScalar => [scalar, scale * factor.offset]);
      return new Int(v, factor.offset === 0 ? [] : terms, this.offset * factor.offset);
    }
    const terms = this.terms.map(([scalar, scale]): ScaledScalar => [v.scalar("mul", scalar, factor.scalar), scale]);
    return new Int(v, terms, 0).add(factor.mul(this.offset));
  }

  /** Of one that is not negative, by a positive one. */
  div(divisor: IntLike): Int {
    return this.combined("div", divisor, (a, b) => Math.floor(a / b));
  }

  min(other: IntLike): Int {
    return this.combined("min", other, Math.min);
  }

  max(other: IntLike): Int {
    return this.combined("max", other, Math.max);
  }

  /** Of one that is not negative. */
  roundedDown(unit: number): Int {
    return this.div(unit).mul(unit);
  }

  roundedUp(unit: number): Int {
    return this.add(unit - 1).roundedDown(unit);
  }

  private combined(op: "div" | "min" | "max", other: IntLike, fold: (a: number, b: number) => number): Int {
    const { v, constant } = this;
    const b = Int.of(v, other);
    if (constant !== undefined && b.constant !== undefined) return Int.of(v, fold(constant, b.constant));
    return Int.of(v, v.scalar(op, this.scalar, b.constant ?? b.scalar));
  }
}
