import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { defineOp } from "millrace/plugin";
import { readFile } from "../../src/io/index.ts";
import { assertClose, checkDerivatives, double, failsWith, int, op } from "../trace/support.ts";
import { install } from "./support.ts";

const IA = "INVALID_ARGUMENT";
const UNARY = { inputs: { x: "T" }, outputs: { y: "T" }, attrs: { T: { kind: "type" } } };
const sameShape = (shapes) => shapes;

let defined = 0;
function unary(definition) {
  const call = defineOp({ name: `Custom${++defined}`, ...UNARY, ...definition });
  return (x, attrs) => call([x], attrs)[0];
}

const scaledSine = unary({
  name: "ScaledSine",
  attrs: { T: { kind: "type", allowed: ["float32", "float64"] }, scale: { kind: "float", default: 2 } },
  compose: ([x], { scale }) => [x.sin().mul(scale)],
});

const cubeRoot = unary({
  name: "CubeRoot",
  shape: sameShape,
  compute: ([{ data }]) => [{ data: data.map(Math.cbrt) }],
  gradient: ([dy], { outputs: [y] }) => [dy.div(y.square().mul(3))],
});

const WAYS = {
  immediate: (f) => f,
  traced: (f) => tf.function(f),
  "traced with no shape": (f) => tf.function(f, { inputSignature: [{ dtype: "float32" }] }),
  "in a session, after export": (f) => (x) => {
    const [graph, copy] = [new tf.Graph(), new tf.Graph()];
    const y = graph.build(() => f(graph.placeholder("float32", { name: "x" })));
    copy.importGraphDef(graph.toGraphDef());
    return new tf.Session(copy).run(graph.nameOf(y), { feeds: { x } });
  },
};

const blocked = unary({ compose: ([x]) => [x.square()], gradient: null });
const straightThrough = unary({ compose: ([x]) => [tf.round(x)], gradient: ([dy]) => [dy] });

for (const [way, run] of Object.entries(WAYS)) {
  test(`${way}: custom ops give values and gradients`, () => {
    const x = tf.tensor([1, 8]);
    assertClose(run((value) => scaledSine(cubeRoot(value), { scale: 3 }))(x), tf.sin([1, 2]).mul(3));
    const gradientOf = (f) => run(tf.grad((value) => f(value).add(value).sum()))(x);
    assertClose(gradientOf(scaledSine), x.cos().mul(2).add(1));
    assertClose(gradientOf(cubeRoot), tf.tensor([4 / 3, 13 / 12]));
    assert.deepEqual(
      [blocked, straightThrough].map((f) => gradientOf(f).toArray()),
      [
        [1, 1],
        [2, 2],
      ],
    );
  });
}

test("a tape outside a function sees an op's own gradient, to the second order", () => {
  const x = tf.tensor([1, 8]);
  const through = (f) =>
    tf
      .grad(tf.function((value) => f(value).add(value).sum()))(x)
      .toArray();
  assert.deepEqual([blocked, straightThrough].map(through), [
    [1, 1],
    [2, 2],
  ]);
  const exponential = unary({ compose: ([value]) => [value.exp()], gradient: ([dy], { outputs: [y] }) => [dy.mul(y)] });
  for (const f of [scaledSine, cubeRoot, exponential]) checkDerivatives((value) => f(value).sum(), double([0.5, 2]));
});

test("a composed op fuses with its neighbours, and is saved as its parts", async () => {
  const f = tf.function((x) => scaledSine(x.exp()).neg(), {
    inputSignature: [{ dtype: "float32", shape: [null], name: "x" }],
  });
  const x = tf.ones([1000]);
  assert.equal(tf.profile(() => f(x)).entries.length, 1);
  await tf.saveSavedModel("ram://composed", { signatures: { f } });
  const saved = await readFile("ram://composed/saved_model.pb");
  assert.ok(!Buffer.from(saved).includes("ScaledSine"));
});

test("a computed op gets copies, and may have any dtype, open shapes and effects", () => {
  const spoil = unary({ shape: sameShape, compute: ([{ data }]) => [{ data: data.fill(0n) }] });
  const kept = tf.tensor([1n]);
  assert.deepEqual([spoil(kept).toArray(), kept.toArray()], [[0n], [1n]]);

  const words = unary({
    shape: () => [[null]],
    compute([{ data }]) {
      const parts = new TextDecoder().decode(data[0]).split(" ");
      return [{ data: parts, shape: [parts.length] }];
    },
  });
  assert.deepEqual(tf.function(words)(tf.tensor("a b")).toArray(), ["a", "b"]);

  let calls = 0;
  const count = unary({ stateful: true, shape: () => [[]], compute: () => [{ data: [++calls] }] });
  const twice = tf.function(() => count(int(0)) && count(int(0)));
  assert.deepEqual([twice().item(), twice().item()], [2, 4]);
});

test("calls are checked against the signature and the shape rule", () => {
  const vectorsOnly = unary({
    shape: ([x]) => (x.length === 1 ? [x] : assert.fail("needs a vector")),
    compose: ([x]) => [x],
  });
  for (const f of [vectorsOnly, tf.function(vectorsOnly)])
    failsWith("UNKNOWN", /shape: needs a vector/, () => f(tf.tensor(1)));
  failsWith(IA, /int32 is not supported/, () => scaledSine(int(1)));
  failsWith(IA, /unknown attribute "size"/, () => scaledSine(1, { size: 1 }));
  failsWith("NOT_FOUND", /has no gradient/, () =>
    tf.grad(unary({ shape: sameShape, compute: (inputs) => inputs }))(tf.tensor(1)),
  );
  assert.deepEqual(tf.getOpDefinition("ScaledSine").attrs[1], { name: "scale", kind: "float", default: 2 });
});

test("a bad definition is refused", () => {
  const compose = (inputs) => inputs;
  const refusals = [
    [/capital/, { name: "lower", compose }],
    [/either compose or compute/, {}],
    [/needs a shape rule/, { compute: compose }],
    [/cannot be stateful/, { compose, stateful: true }],
    [/x has type "U"/, { compose, inputs: { x: "U" } }],
    [/kind must be one of .*, but is "func"/, { compose, attrs: { T: { kind: "func" } } }],
    [/kind type, but got 3/, { compose, attrs: { T: { kind: "type", default: 3 } } }],
    [/unknown option "grad"/, { compose, grad: null }],
    [/gradient must be a function/, { compose, gradient: 1 }],
  ];
  for (const [message, definition] of refusals) failsWith(IA, message, () => unary(definition));
  failsWith("ALREADY_EXISTS", /Neg/, () => unary({ name: "Neg", compose }));
});

test("a wrong result names the op and its plugin", async (t) => {
  const weight = tf.variable(1);
  const computing = (compute) => ({ shape: sameShape, compute });
  const faults = [
    [/each of 1 outputs/, computing(() => [])],
    [/promise/, computing(async () => [])],
    [/needs 2 values, but got 1/, computing(() => [{ data: [1] }])],
    [/must be float32 \[2\], but is float32 \[1\]/, computing(() => [{ data: [1], shape: [1] }])],
    [/not a valid float32/, computing(() => [{ data: ["a", "b"] }])],
    [/needs a shape/, { shape: () => [null], compute: () => [{ data: [1] }] }],
    [/sizes of a shape/, { shape: () => [[0.5]], compute: assert.fail }],
    [/must be float32/, { compose: ([x]) => [x.cast("int32")] }],
    [/must be a tensor/, { compose: () => [1] }],
    [/no variable/, { compose: ([x]) => [x.mul(weight)] }],
    [/gradient of input 0 must be/, { compose: ([x]) => [x.neg()], gradient: ([dy]) => [dy.sum()] }],
  ];
  await install(t, { initOps: () => faults.map(([, fault], at) => ({ name: `Faulty${at}`, ...UNARY, ...fault })) });
  for (const [at, [message]] of faults.entries()) {
    const whole = new RegExp(`Faulty${at}: \\w+ of plugin "acme": .*${message.source}`);
    failsWith(IA, whole, () => tf.grad((x) => op(`Faulty${at}`, [x]).sum())(tf.tensor([1, 2])));
  }
});
