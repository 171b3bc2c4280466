import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { range } from "../../../src/core/arrays.ts";
import { assertMatches } from "../../ops/suite/compare.ts";
import { withoutSizes } from "../../ops/suite/unknown-sizes.ts";

type Fn = (...inputs: tf.Tensor[]) => tf.Tensor[];

const normal = (...shape: number[]) => tf.random.normal(shape, { seed: shape.length + shape[0] });
const ints = (values: number[]) => tf.tensor(values, { dtype: "int32" });

const looped =
  (f: Fn): Fn =>
  (...inputs) => {
    const rows = range(0, inputs[0].sizes[0]).map((n) => f(...inputs.map((x) => tf.gather(x, n))));
    return rows[0].map((_, at) => tf.stack(rows.map((row) => row[at])));
  };

function assertAlike(actual: tf.Tensor[], expected: tf.Tensor[], what: string) {
  assert.equal(actual.length, expected.length);
  for (const [at, result] of expected.entries()) assertMatches(actual[at], result, `${what}: result ${at}`);
}

/** By the first input. */
const withGradient =
  (f: Fn): Fn =>
  (x, ...rest) =>
    tf.valueAndGrad((own: tf.Tensor) =>
      f(own, ...rest)[0]
        .square()
        .sum(),
    )(x);

/** Eager and traced, with the gradient inside and outside. */
function checkAllWays(f: Fn, ...inputs: tf.Tensor[]) {
  const values = looped(f)(...inputs);
  assertAlike(tf.vmap(f)(...inputs), values, "eager");
  assertAlike(tf.vmap(tf.function(f))(...inputs), values, "traced inside");
  const each = looped(withGradient(f))(...inputs);
  assertAlike(tf.vmap(withGradient(f))(...inputs), each, "gradient inside");
  assertAlike(withoutSizes(tf.vmap(withGradient(f)))(...inputs), each, "gradient inside, traced");
  const all = [each[0].sum(), each[1]];
  assertAlike(withGradient(tf.vmap(f))(...inputs), all, "gradient outside");
  assertAlike(tf.function(withGradient(tf.vmap(f)))(...inputs), all, "gradient outside, traced");
}

test("inAxes and outAxes follow the nests", () => {
  const [a, b, c] = [normal(2, 3), normal(3, 2), normal(2)];
  const f = (pair: { a: tf.Tensor; b: tf.Tensor }, shared: tf.Tensor, power: number) => ({
    sum: pair.a.add(pair.b).add(shared).pow(power),
    same: [shared.neg(), null],
    repeated: shared,
  });
  const outAxes = { sum: -1, same: null, repeated: 0 };
  const { sum, same, repeated } = tf.vmap(f, { inAxes: [{ a: 1, b: 0 }, null, null], outAxes })({ b, a }, c, 2);
  assertMatches(sum, a.add(b.transpose()).add(c.expandDims(1)).square(), "sum");
  assertMatches(same[0], c.neg(), "same");
  assert.equal(same[1], null);
  assertMatches(repeated, tf.stack([c, c, c]), "repeated");
});

test("it maps itself, no examples, and tensors made in a scope", () => {
  const products = (a: tf.Tensor, bs: tf.Tensor) => tf.vmap((b: tf.Tensor) => tf.scope(() => a.mul(b).sum()))(bs);
  const [as, bs] = [normal(2, 3), normal(4, 3)];
  const table = tf.vmap(products, { inAxes: [0, null] });
  assertMatches(
    tf.scope(() => table(as, bs)),
    as.matMul(bs.transpose()),
    "the table",
  );
  assert.deepEqual(table(tf.zeros([0, 3]), bs).shape, [0, 4]);
});

test("each example has its own gradient by the variables of a model, which its first call makes", () => {
  const model = new nn.Sequential([new nn.Embedding(5, 2), new nn.Conv1D(2, 2), new nn.GRU(2), new nn.LayerNorm()]);
  const gradientsOf: Fn = (ids) => {
    const tape = new tf.GradientTape();
    const loss = tape.record(() => model.call(ids.expandDims(0)).slice(0, 0));
    return tape.gradient(loss, model.trainableVariables) as tf.Tensor[];
  };
  const ids = ints([0, 1, 1, 4, 2, 3]).reshape([2, 3]);
  assertAlike(tf.function(tf.vmap(gradientsOf))(ids), looped(gradientsOf)(ids), "traced");
});

test("each example takes its own branch, and the other puts no NaN in its gradient", () => {
  const f: Fn = (x) => [
    tf.cond(
      x.sum().greater(0),
      () => x.sqrt(),
      () => x.mul(3),
    ),
  ];
  checkAllWays(
    f,
    tf.tensor([
      [1, 4],
      [-1, -2],
      [9, 16],
    ]),
  );
  const choices = (x: tf.Tensor, index: tf.Tensor) => tf.switchCase(index, [() => x, () => x.neg(), () => x.mul(10)]);
  assert.deepEqual(
    tf
      .vmap(choices)(tf.tensor([1, 2, 3, 4]), ints([0, -1, 7, 0]))
      .toArray(),
    [1, 20, 30, 4],
  );
});

test("each example leaves a loop when it is done, and reads nothing after that", () => {
  const f: Fn = (x, count) => {
    const step = (at: tf.Tensor, product: tf.Tensor): [tf.Tensor, tf.Tensor] => [
      at.add(1),
      product.mul(tf.gather(x, at)),
    ];
    return [tf.whileLoop((at) => at.less(3), step, [count, tf.tensor(1)])[1]];
  };
  checkAllWays(f, normal(3, 3), ints([0, 3, 2]));
});

test("a scan whose state starts as shared", () => {
  const f: Fn = (x) => [tf.scan((sum: tf.Tensor, row: tf.Tensor) => [sum.add(row), sum.mul(row)], tf.tensor(1), x)[1]];
  checkAllWays(f, normal(2, 3));
});

test("a custom gradient is each example's own", () => {
  const w = tf.variable(2);
  const clipped = tf.customGradient((x) => ({
    value: x.mul(w),
    gradient: (dy) => [dy.mul(x).div(dy.abs().max()), dy.max()],
  }));
  checkAllWays((x) => [clipped(x)], normal(2, 3));
  const byWeight = (map: (f: Fn) => Fn) => tf.grad(() => map((x) => [clipped(x)])(normal(2, 3))[0].square())(w);
  assertMatches(byWeight(tf.vmap), byWeight(looped), "the variable's gradient");
});

test("a loaded signature is mapped, and a mapped custom gradient is saved", async () => {
  const reversed = tf.customGradient((x) => ({ value: x.sin(), gradient: (dy) => dy.div(dy.abs().max()).neg() }));
  const body = (x: tf.Tensor) => ({ y: tf.vmap(tf.recomputeGrad(reversed))(x) });
  const inputSignature = [{ name: "x", dtype: "float32" as const, shape: [null, 3] }];
  await tf.saveSavedModel("ram://vmap/model", { signatures: { f: tf.function(body, { inputSignature }) } });
  const { signatures } = await tf.loadSavedModel("ram://vmap/model");
  const x = normal(2, 2, 3);
  const actual = withGradient(tf.vmap((own: tf.Tensor) => [signatures.f({ x: own }).y]))(x);
  assertAlike(actual, withGradient(looped(looped((row) => [reversed(row)])))(x), "loaded");
});

test("a registered gradient holds for an op that a rule replaces", (t) => {
  t.after(tf.registerGradient("L2Loss", ([dy], { inputs: [x] }) => [tf.onesLike(x).mul(dy ?? 0)], { override: true }));
  const gradient = tf.grad(tf.vmap((x: tf.Tensor) => tf.executeOp("L2Loss", [x])[0]))(normal(2, 3));
  assertMatches(gradient, tf.ones([2, 3]), "the gradient");
});

test("jvp goes inside and outside, and a tape outside takes mapped seeds", () => {
  const [x, unit] = [normal(3), tf.eye(3)];
  const f = (v: tf.Tensor) => v.softmax();
  const jacobian = tf.jacobian(f)(x);
  assertMatches(tf.vmap((v: tf.Tensor) => tf.jvp(f, [x], [v])[1], { outAxes: 1 })(unit), jacobian, "inside");
  assertMatches(tf.jvp(tf.vmap(f), [tf.stack([x, x, x])], [unit])[1], jacobian.transpose(), "outside");
  const tape = new tf.GradientTape();
  tape.watch(x);
  const y = tape.record(() => f(x));
  assertMatches(tf.vmap((dy: tf.Tensor) => tape.gradient(y, x, { outputGradients: dy }))(unit), jacobian, "seeds");
});

test("each example draws numbers of its own, unless it gives a seed", () => {
  const draws = [
    () => tf.random.uniform([8]),
    tf.function(() => tf.random.uniform([8])),
    () => tf.random.shuffle(tf.range(0, 20)),
  ];
  for (const draw of draws) {
    const [a, b] = tf
      .vmap((_: tf.Tensor) => draw())(tf.zeros([2]))
      .toArray<number[][]>();
    assert.notDeepEqual(a, b);
  }
  const [a, b] = tf
    .vmap((_: tf.Tensor) => tf.random.uniform([8], { seed: 1 }))(tf.zeros([2]))
    .toArray<number[][]>();
  assert.deepEqual(a, b);
});

test("an index cannot reach another example's elements", () => {
  const [x, ids] = [tf.ones([2, 1]), ints([2, 0]).reshape([2, 1])];
  assert.throws(() => tf.vmap(tf.gather)(x, ids), /not in \[0, 1\)/);
  assert.throws(() => tf.vmap((a: tf.Tensor, b: tf.Tensor) => tf.unsortedSegmentSum(a, b, 2))(x, ids), /not in/);
});

test("what cannot be mapped is refused", () => {
  const [x, v] = [tf.ones([2]), tf.variable(0)];
  const refuses = (f: (x: tf.Tensor) => unknown, message: RegExp, options = {}) =>
    assert.throws(() => tf.vmap(f, options)(x), { code: "INVALID_ARGUMENT", message });
  refuses((own) => v.assignAdd(own), /cannot be changed by a value/);
  refuses(
    (own) =>
      tf.cond(
        own.greater(0),
        () => v.assignAdd(1).read(),
        () => own,
      ),
    /or under a condition/,
  );
  refuses((own) => own.item(), /mapped by vmap, so it has a value for each example/);
  refuses((own) => own.sum({ axis: 0 }), /Sum: /);
  refuses((own) => own, /outAxes is null for a result that differs/, { outAxes: null });
  refuses((own) => own, /inAxes has the parts \[0, 1\]/, { inAxes: [0, 0] });
  refuses((own) => own, /no argument is mapped/, { inAxes: null });
  refuses((own) => own, /the mapped axis 1 is not in \[-1, 1\)/, { inAxes: 1 });
  assert.equal(v.item(), 0);

  let escaped = x;
  tf.vmap((own: tf.Tensor) => (escaped = own))(x);
  for (const use of [
    () => escaped.add(1),
    tf.function(() => escaped.add(1)),
    () => tf.vmap(escaped.add.bind(escaped))(x),
  ]) {
    assert.throws(use, /mapped by a call of vmap that has ended/);
  }
  assert.throws(() => tf.vmap(tf.add)(x, tf.ones([1])), /must have one size, but have the sizes \[2, 1\]/);
  assert.throws(() => withoutSizes(tf.vmap((a, b) => [a.add(b)]))(x, tf.ones([1])), /cannot reshape \[1\] to \[2\]/);
});
