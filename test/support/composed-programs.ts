// Seeded random programs of public ops, as users compose them: operands are views, variables are overwritten in place,
// and gradients are taken. A seed fixes the steps and leaves the sizes open, so one program runs at several sizes.
// A size is a number, or an int32 scalar if the trace is to serve all its values.
// Values stay small whole numbers, so that every comparison falls the same way on every target.

import assert from "node:assert/strict";
import * as tf from "millrace";
import { range } from "../../src/core/arrays.ts";
import { Dice } from "../ops/suite/dice.ts";

const MOST_RANK = 4;

/** Brings whole numbers back to [-4, 4), with a slope of 1. */
const small = (x) => x.sub(tf.stopGradient(tf.floor(x.mul(0.125)).mul(8).add(4)));

const entriesAlong = (axis, entry) => [...Array(axis).fill(":"), entry];

const isNumber = (size) => typeof size === "number";

/** Arithmetic on a size, for a number and for a scalar. */
const changed = (size, ofNumber, ofScalar) => (isNumber(size) ? ofNumber : ofScalar)(size);
const halved = (size) =>
  changed(
    size,
    (n) => Math.ceil(n / 2),
    (n) => tf.floorDiv(n.add(1), 2),
  );
const spread = (size) =>
  changed(
    size,
    (n) => 2 * n + 1,
    (n) => n.mul(2).add(1),
  );
const shortened = (size) =>
  changed(
    size,
    (n) => Math.max(n - 1, 0),
    (n) => n.sub(1).maximum(0),
  );
const atMostOne = (size) =>
  changed(
    size,
    (n) => Math.min(n, 1),
    (n) => n.minimum(1),
  );

const shapeOf = (x) => x.shape.map((size, axis) => size ?? tf.shape(x).slice(axis));

export class ComposedProgram {
  /**
   * @param sizes What the axes choose from. No choice depends on their values.
   * @param supply Gives the `input(shape)` and `variable(shape)` that the program asks for.
   */
  constructor(seed, sizes, supply) {
    this.dice = new Dice(seed, "composed");
    this.sizes = sizes;
    this.supply = supply;
    this.sources = [];
    this.variables = [];
    this.tape = new tf.GradientTape();
  }

  size() {
    return this.dice.pick(this.sizes);
  }

  plain(shape) {
    const isVariable = this.dice.oneIn(3) && shape.every(isNumber);
    const source = isVariable ? this.supply.variable(shape) : this.supply.input(shape);
    this.sources.push(source);
    if (isVariable) this.variables.push(source);
    else this.tape.watch(source);
    return tf.identity(source);
  }

  /** Strides of 0, below 0 and above 1 meet every kernel through these. */
  operand(shape) {
    if (shape.length === 0 || this.dice.oneIn(2)) return this.plain(shape);
    const axis = this.dice.below(shape.length);
    const along = (size) => this.operand(shape.with(axis, size));
    const onlyAxis = (value, other) => shape.map((_, at) => (at === axis ? value : other));
    return this.dice.pick([
      () => tf.broadcastTo(this.operand(shape.map((size) => (this.dice.oneIn(2) ? 1 : size))), shape),
      () => tf.tile(along(1), onlyAxis(shape[axis], 1)),
      () => tf.slice(tf.tile(along(halved(shape[axis])), onlyAxis(2, 1)), onlyAxis(0, 0), shape),
      () => tf.reverse(this.operand(shape), [axis]),
      () => along(spread(shape[axis])).slice(...entriesAlong(axis, "1::2")),
      () => tf.transpose(this.operand(shape.toReversed())),
      () => this.operand(shape.toReversed()).reshape(shape),
      () => tf.pad(along(shortened(shape[axis])), onlyAxis([atMostOne(shape[axis]), 0], [0, 0])),
      () => this.countdown(shape),
    ])();
  }

  /** Computed from positions alone. It reaches zero at the largest sizes and not at the others. */
  countdown(shape) {
    const start = Math.min(Math.max(...this.sizes.filter(isNumber)), 40) * 8;
    const counted = tf.range(start, tf.size(tf.zeros(shape)).neg().add(start), -1).reshape(shape);
    return this.dice
      .pick([() => counted.cast("bool"), () => tf.floorMod(counted, 3), () => counted.abs().minimum(2)])()
      .cast("float32");
  }

  partnerOf(x) {
    const kept = shapeOf(x).slice(this.dice.below(x.shape.length + 1));
    return this.operand(kept.map((size) => (this.dice.oneIn(4) ? 1 : size)));
  }

  combine(x) {
    const y = this.partnerOf(x);
    return this.dice.pick([
      () => x.add(y),
      () => x.mul(y),
      () => x.maximum(y),
      () => tf.where(x.less(y), y, x.neg()),
    ])();
  }

  multiply(x) {
    const [depth, columns] = [shapeOf(x).at(-1), this.size()];
    return this.dice.pick([
      () => tf.matMul(x, this.operand([depth, columns])),
      () => tf.matMul(x, this.operand([...shapeOf(x).slice(0, -2), columns, depth]), { transposeB: true }),
      () => tf.matMul(this.operand([columns, shapeOf(x).at(-2)]), x),
      () => tf.einsum("...ij,kj->...ki", x, this.operand([columns, depth])),
    ])();
  }

  convolve(x) {
    const images = x.reshape([1, -1, ...shapeOf(x).slice(-2)]);
    const window = [1 + this.dice.below(2), 1 + this.dice.below(3), shapeOf(x).at(-1)];
    const options = { strides: 1 + this.dice.below(2), padding: "SAME" };
    if (this.dice.oneIn(3)) return tf.depthwiseConv2d(images, this.operand([...window, 1]), options);
    return tf.conv2d(images, this.operand([...window, this.size()]), options);
  }

  /** A sum straight after a product hands its gradient a broadcast. */
  maybeSummed(x) {
    return this.dice.oneIn(2) ? x : x.sum({ axis: this.dice.below(x.shape.length), keepDims: true });
  }

  /** Each new value reads the old one, some in another order than it is written. */
  overwrite() {
    const variable = this.dice.pick(this.variables);
    const { shape } = variable;
    const old = tf.identity(variable);
    const changes = [() => old.add(this.operand(shape)), () => tf.transpose(old).reshape(shape)];
    if (shape.length > 0) changes.push(() => old.sub(tf.reverse(old, [this.dice.below(shape.length)])));
    if (shape.length > 1) changes.push(() => tf.matMul(old, this.operand([shape.at(-1), shape.at(-1)])));
    variable.assign(small(this.dice.pick(changes)()));
  }

  step(x) {
    const rank = x.shape.length;
    const axis = this.dice.below(rank);
    const steps = [
      () => this.combine(x),
      () => this.maybeSummed(this.multiply(x)),
      () => this.maybeSummed(this.multiply(x)),
      () => this.maybeSummed(this.convolve(x)),
      () => tf.linalg.bandPart(this.multiply(x), this.dice.below(3) - 1, this.dice.below(3) - 1),
      () => tf.transpose(x, range(0, rank).toSpliced(axis, 1).concat(axis)),
      () => tf.concat([x, this.operand(shapeOf(x).with(axis, 2))], { axis }),
      () => tf.cumsum(x, { axis, reverse: this.dice.oneIn(2) }),
      // Ties would share a gradient in fractions, which round where they should cancel.
      () => x.sub(tf.stopGradient(x.max({ axis, keepDims: true }))),
      () => tf.roll(x, 3, axis),
      () => this.operand(shapeOf(x)),
    ];
    const result = this.dice.pick(steps)();
    if (this.variables.length > 0 && this.dice.oneIn(3)) this.overwrite();
    return small(result);
  }

  /** `exact` results are whole numbers, while `gradients` may round. */
  run() {
    const values = [];
    const loss = this.tape.record(() => {
      const rank = 2 + this.dice.below(MOST_RANK - 1);
      values.push(this.operand(range(0, rank).map((axis) => (axis < rank - 2 ? 1 + this.dice.below(3) : this.size()))));
      for (let steps = 1 + this.dice.below(4); steps > 0; steps--) values.push(this.step(values.at(-1)));
      return values.at(-1).square().sum();
    });
    const gradients = this.dice.oneIn(3) ? [] : this.tape.gradient(loss, this.sources);
    const exact = values.filter((_, at) => this.dice.oneIn(4) || at === values.length - 1);
    return {
      exact: [...exact, ...this.variables.map((one) => tf.identity(one))],
      gradients: gradients.filter(Boolean),
    };
  }
}

export function assertAgree(actual, expected, tolerance, what) {
  assert.equal(actual.length, expected.length, what);
  expected.forEach((numbers, output) => {
    assert.equal(actual[output].length, numbers.length, `${what} ${output}`);
    const allowed = tolerance * numbers.reduce((most, number) => Math.max(most, Math.abs(number)), 1);
    const at = numbers.findIndex((number, position) => !(Math.abs(number - actual[output][position]) <= allowed));
    assert.equal(at, -1, `${what} ${output}: element ${at} is ${actual[output][at]}, not ${numbers[at]}`);
  });
}
