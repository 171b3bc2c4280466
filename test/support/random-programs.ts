// Seeded random programs of primitives. Their floats are small whole numbers, so that every target must give exactly
// the reference's answer whatever the order of its sums.

import { assemble, concat, pad, update } from "../../src/compiler/ir/assemble.ts";
import {
  broadcastTo,
  castTo,
  elementwise,
  map,
  rearrange,
  slice,
  toIndex,
  transpose,
} from "../../src/compiler/ir/map.ts";
import * as m from "../../src/compiler/ir/math.ts";
import { contract, reduceAxes } from "../../src/compiler/ir/reduce.ts";
import { scan } from "../../src/compiler/ir/scan.ts";
import { Value } from "../../src/compiler/ir/value.ts";
import { product, range } from "../../src/core/arrays.ts";

/** Sizes below, at and above the edges of vectors, unrolled passes and register tiles. */
const EDGE_SIZES = [
  1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 129,
];
const DTYPES = ["float32", "float32", "float32", "float64", "int32", "int64", "float16", "bfloat16", "int8", "int16"];

export class ProgramMaker {
  /** Each with its elements. */
  inputs = [];

  /** @param exact Whether to keep to arithmetic that does not round. */
  constructor(seed, mostElements, exact = true) {
    this.state = Math.imul(seed + 1, 0x9e3779b1);
    this.mostElements = mostElements;
    this.exact = exact;
  }

  below(limit) {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.state ^ (this.state >>> 15), this.state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return Math.floor((((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32) * limit);
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  size(most) {
    if (this.below(60) === 0) return 0;
    if (most > 200 && this.below(4) === 0) return 1 + this.below(most);
    return this.pick(EDGE_SIZES.filter((size) => size <= Math.max(most, 1)));
  }

  shape(rank = this.below(5)) {
    const shape = [];
    while (shape.length < rank)
      shape.splice(this.below(shape.length + 1), 0, this.size(this.mostElements / (product(shape) || 1)));
    return shape;
  }

  input(shape, dtype, element = () => this.below(9) - 4) {
    const value = Value.input(dtype, shape);
    const isRough = !this.exact && dtype.includes("float");
    const elements = new Float64Array(value.size).map(() => element() + (isRough ? this.below(1000) / 997 : 0));
    this.inputs.push({ value, elements });
    return value;
  }

  /** An input, or a view of one: broadcast, tiled, reversed or strided. */
  operand(shape, dtype) {
    if (shape.length === 0 || shape.includes(0) || this.below(2) === 0) return this.input(shape, dtype);
    const axis = this.below(shape.length);
    const size = shape[axis];
    const period = 1 + this.below(size);
    const [length, from] = this.pick([
      [1, () => 0],
      [period, (at) => at.mod(period)],
      [size, (at) => at.mul(-1).add(size - 1)],
      [2 * size, (at) => at.mul(2).add(1)],
    ]);
    const viewed = this.operand(shape.with(axis, length), dtype);
    return rearrange(viewed, shape, (index) => index.with(axis, from(index[axis])));
  }

  /** Brings a whole number back to [-4, 4) without losing its low bits. */
  small(x, dtype) {
    if (!this.exact) return x.type.startsWith("float") ? m.tanh(m.mul(x, 0.3)) : x;
    const wrapped = x.type.startsWith("float") ? m.sub(x, m.mul(m.floor(m.mul(x, 0.125)), 8)) : m.and(x, 7);
    return m.cast(m.sub(wrapped, 4), dtype);
  }

  shrink(x, dtype) {
    return elementwise([x], (element) => this.small(element, dtype), dtype);
  }

  /** Something that broadcasts against `x`: an earlier value where one fits. */
  partnerOf(x, earlier) {
    const fits = (other) =>
      other.dtype === x.dtype &&
      other.rank <= x.rank &&
      other.shape.every((size, axis) => size === 1 || size === x.shape[axis + x.rank - other.rank]);
    const candidates = [x, ...earlier].filter(fits);
    if (this.below(2) === 0) return this.pick(candidates);
    return this.operand(
      x.shape.slice(this.below(x.rank + 1)).map((size) => (this.below(4) ? size : 1)),
      x.dtype,
    );
  }

  combine(x, earlier) {
    const choices = [m.add, m.sub, m.mul, m.min, m.max, (a, b) => m.select(m.less(a, b), m.neg(a), m.abs(b))];
    const op = this.pick(choices);
    return elementwise([x, this.partnerOf(x, earlier)], (a, b) => this.small(op(a, b), x.dtype), x.dtype);
  }

  reshape(x) {
    const divisor = this.pick(range(1, 34).filter((size) => x.size % size === 0));
    return x.reshape(
      this.pick([[x.size], [divisor, x.size / divisor], [x.size / divisor, divisor], x.shape.toReversed()]),
    );
  }

  /** Deals the prime factors of the size out to new axes, which then cut across the old ones. */
  regroup(x) {
    if (x.size === 0) return x;
    const shape = range(0, 2 + this.below(3)).map(() => 1);
    for (let rest = x.size, factor = 2; rest > 1; factor++) {
      for (; rest % factor === 0; rest /= factor) shape[this.below(shape.length)] *= factor;
    }
    return x.reshape(shape);
  }

  permute(x) {
    const permutation = [];
    for (const axis of range(0, x.rank)) permutation.splice(this.below(axis + 1), 0, axis);
    return transpose(x, permutation);
  }

  stride(x, axis) {
    const step = this.pick([-2, -1, 1, 2, 3]);
    const skipped = this.below(Math.min(x.shape[axis], 3));
    const shape = x.shape.with(axis, Math.ceil((x.shape[axis] - skipped) / Math.abs(step)));
    const start = step > 0 ? skipped : x.shape[axis] - 1 - skipped;
    return rearrange(x, shape, (index) => index.with(axis, index[axis].mul(step).add(start)));
  }

  reduce(x) {
    const axes = range(0, x.rank).filter(() => this.below(2));
    const op = x.size === 0 ? "add" : this.pick(["add", "add", "max", "min"]);
    return this.shrink(reduceAxes(op, x, axes, this.below(3) > 0), x.dtype);
  }

  window(x, axis) {
    const [width, step, before] = [1 + this.below(5), 1 + this.below(2), this.below(3)];
    const shape = x.shape.with(axis, Math.ceil(x.shape[axis] / step));
    const weights = this.operand([width, shape.at(-1)], x.dtype);
    const sums = map(shape, (index) =>
      m.reduceOver("add", [width], ([tap]) => {
        const at = index[axis].mul(step).add(tap).sub(before);
        return m.select(
          m.isWithin(at, x.shape[axis]),
          m.mul(x.at(index.with(axis, at)), weights.at([tap, index.at(-1)])),
          0,
        );
      }),
    );
    return this.shrink(sums, x.dtype);
  }

  gather(x, axis) {
    const size = x.shape[axis];
    // Some indices are out of range, and must be clamped.
    const indices = this.input([this.size(size + 3)], this.pick(["int32", "int64"]), () => this.below(size + 4) - 2);
    return rearrange(x, x.shape.with(axis, indices.size), (index) =>
      index.with(axis, toIndex(indices.at([index[axis]]), size)),
    );
  }

  scatter(x, axis) {
    const size = 1 + this.below(6);
    const indices = this.input([x.shape[axis]], "int32", () => this.below(size + 2) - 1);
    const base = this.operand(x.shape.with(axis, size), x.dtype);
    return update(base, x.shape, [axis], (index, current) => {
      const at = index.with(axis, toIndex(indices.at([index[axis]]), size));
      return { at, value: this.small(m.add(current.at(at), x.at(index)), x.dtype) };
    });
  }

  interleave(x, axis, earlier) {
    const other = broadcastTo(this.partnerOf(x, earlier), x.shape);
    const steps = x.shape.map((_, at) => (at === axis ? 2 : 1));
    const pieces = [x, other].map((value, phase) => ({ value, steps, start: steps.map((step) => (step - 1) * phase) }));
    return assemble(x.shape.with(axis, 2 * x.shape[axis]), x.dtype, pieces);
  }

  /** Contracts the last axis with a matrix that may be transposed, and may differ along the first axis. */
  multiply(value) {
    const x = castTo(value, value.dtype === "float64" ? "float64" : "float32");
    const depth = x.shape.at(-1);
    const columns = this.size(
      Math.min(this.mostElements / (x.size / (depth || 1) || 1), (8 * this.mostElements) / (x.size || 1) + 40),
    );
    const batch = x.rank > 1 && x.shape[0] < 10 && this.below(3) === 0 ? x.shape[0] : 1;
    const weights = this.below(2)
      ? this.operand([batch, depth, columns], x.dtype)
      : transpose(this.operand([batch, columns, depth], x.dtype), [0, 2, 1]);
    const sums = contract(x.shape.with(-1, columns), [depth], (index, [k]) => [
      x.at(index.with(-1, k)),
      weights.at([batch === 1 ? 0 : index[0], k, index.at(-1)]),
    ]);
    return this.shrink(sums, value.dtype);
  }

  /** Convolves along one axis, with the last as channels. */
  convolve(value, axis) {
    if (axis === value.rank - 1 || value.shape.at(-1) > 70) return this.multiply(value);
    const [width, step] = [1 + this.below(3), 1 + this.below(2)];
    const x = pad(
      castTo(value, "float32"),
      value.shape.map((_, at) => (at === axis ? [1, width - 1] : [0, 0])),
    );
    const filter = this.operand([width, x.shape.at(-1), this.size(Math.min(70, 4 * x.shape.at(-1)))], "float32");
    const shape = value.shape.with(axis, Math.ceil(value.shape[axis] / step)).with(-1, filter.shape[2]);
    const sums = contract(shape, filter.shape.slice(0, 2), (index, [tap, channel]) => [
      x.at(index.with(axis, index[axis].mul(step).add(tap)).with(-1, channel)),
      filter.at([tap, channel, index.at(-1)]),
    ]);
    return this.shrink(sums, value.dtype);
  }

  step(x, earlier) {
    const axis = this.below(x.rank);
    const anyRank = [
      () => this.combine(x, earlier),
      () => this.combine(x, earlier),
      () => this.combine(x, earlier),
      () => this.reshape(x),
      () => this.reduce(x),
      () => castTo(x, this.pick(DTYPES)),
      () => elementwise([x], (element) => m.less(element, 0)).reinterpret("int8", x.shape),
    ];
    const alongAxis = [
      () => this.permute(x),
      () => this.stride(x, axis),
      () => this.window(x, axis),
      () => this.gather(x, axis),
      () => this.scatter(x, axis),
      () => scan(x, axis, (a, b) => this.small(m.add(a, b), x.dtype)),
      () => this.multiply(x),
      () => this.convolve(x, axis),
      () => this.combine(this.regroup(this.multiply(x)), earlier),
      () => this.step(this.regroup(this.convolve(x, axis)), earlier),
      () => this.combine(x, [...earlier, this.reduce(x)]),
    ];
    const growing = [
      () => this.interleave(x, axis, earlier),
      () =>
        pad(
          x,
          x.shape.map(() => [this.below(3), this.below(2)]),
        ),
      () =>
        concat(
          [
            x,
            slice(
              x,
              x.shape.map(() => 0),
              x.shape.with(axis, this.below(x.shape[axis] + 1)),
            ),
          ],
          axis,
        ),
    ];
    const mayGrow = x.rank > 0 && x.size <= this.mostElements;
    return this.pick([...anyRank, ...(x.rank > 0 ? alongAxis : []), ...(mayGrow ? growing : [])])();
  }

  /** The last value, and some that come before it. */
  outputs() {
    const values = [this.operand(this.shape(), this.pick(DTYPES))];
    for (let steps = 1 + this.below(7); steps > 0; steps--) {
      values.push(this.step(this.below(4) ? values.at(-1) : this.pick(values), values));
    }
    return values.filter((_, at) => at === values.length - 1 || this.below(4) === 0);
  }
}
