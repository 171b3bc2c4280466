import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertClose, refuses } from "./support.ts";

/** Each rule is the published one, on a plain number. */
const RULES = {
  SGD: [() => new nn.SGD({ learningRate: 0.1 }), (w, g) => w - 0.1 * g],
  momentum: [
    () => new nn.SGD({ learningRate: 0.1, momentum: 0.9, nesterov: true }),
    (w, g, state) => {
      state.m = 0.9 * state.m - 0.1 * g;
      return w + 0.9 * state.m - 0.1 * g;
    },
  ],
  Adam: [() => new nn.Adam({ learningRate: 0.1 }), adam],
  AdamW: [() => new nn.AdamW({ learningRate: 0.1, weightDecay: 0.5 }), (w, ...rest) => adam(w * 0.95, ...rest)],
};

function adam(w, g, state, step) {
  state.m = 0.9 * state.m + 0.1 * g;
  state.v = 0.999 * state.v + 0.001 * g * g;
  const rate = (0.1 * Math.sqrt(1 - 0.999 ** step)) / (1 - 0.9 ** step);
  return w - (rate * state.m) / (Math.sqrt(state.v) + 1e-7);
}

for (const [name, [create, rule]] of Object.entries(RULES)) {
  test(`${name} follows its formula, eager and compiled`, () => {
    for (const wrap of [(f) => f, tf.function]) {
      const [optimizer, w] = [create(), tf.variable(3, { dtype: "float64" })];
      const step = wrap(() => optimizer.minimize(() => w.square(), [w]));
      const state = { m: 0, v: 0 };
      let expected = 3;
      for (let count = 1; count <= 5; count++) {
        assertClose(step(), expected ** 2);
        expected = rule(expected, 2 * expected, state, count);
      }
      assertClose(w, expected);
      assert.equal(optimizer.iterations.item(), 5);
    }
  });
}

test("gradients are clipped by value, by norm or together", () => {
  for (const [options, expected] of [
    [{ clipValue: 3.5 }, [3, -3.5, 3.5, 0]],
    [{ clipNorm: 10 }, [3, -4, 10, 0]],
    [{ globalClipNorm: 6.5 }, [1.5, -2, 6, 0]],
  ]) {
    const variables = [tf.variable([0, 0]), tf.variable([0]), tf.variable([0])];
    new nn.SGD({ learningRate: 1, ...options }).applyGradients([[-3, 4], [-12], [0]], variables);
    assertClose(
      variables.map((w) => w.toArray()),
      expected,
      1e-6,
    );
  }
});

test("state is named after the variables, and a copy of it continues alike", () => {
  const create = () => ({ optimizer: new nn.Adam(), variables: [1, 2].map((w) => tf.variable(w, { name: "w" })) });
  const [first, second] = [create(), create()];
  first.optimizer.applyGradients([1, null], first.variables);
  first.optimizer.applyGradients([3, -1], first.variables);
  const saved = first.optimizer.namedVariables;
  assert.deepEqual(Object.keys(saved), ["iterations", "slots/w/m", "slots/w/v", "slots/w_1/m", "slots/w_1/v"]);
  second.optimizer.build(second.variables);
  for (const [name, variable] of Object.entries(second.optimizer.namedVariables)) variable.assign(saved[name]);
  for (const at of [0, 1]) second.variables[at].assign(first.variables[at]);
  for (const { optimizer, variables } of [first, second]) optimizer.applyGradients([-2, 5], variables);
  for (const at of [0, 1]) assertClose(second.variables[at], first.variables[at], 0);
});

test("a variable as the learning rate changes a compiled step, and halves get float32 slots", () => {
  const [rate, w] = [tf.variable(1, { trainable: false }), tf.variable(8, { dtype: "float16", name: "w" })];
  const optimizer = new nn.SGD({ learningRate: rate, momentum: 0.5, weightDecay: 1, decays: () => false });
  const step = tf.function(() => optimizer.minimize(() => w.read(), [w]));
  step();
  rate.assign(2);
  step();
  assert.equal(w.item(), 4.5);
  assert.equal(optimizer.slots.w.velocity.dtype, "float32");
});

test("tensors that the loss function makes outlive the step", () => {
  const w = tf.variable(3);
  const made = [];
  const loss = () => {
    made.push(w.square());
    return made[0].add(1);
  };
  new nn.SGD().minimize(loss, [w]);
  assert.equal(made[0].item(), 9);
});

test("schedules give their rates", () => {
  const { cosineDecay, linearDecay, exponentialDecay, piecewiseConstant, warmup } = nn.schedules;
  for (const [schedule, expected] of [
    [cosineDecay(2, 20, { finalRate: 1 }), [2, 1.5 + Math.SQRT1_2 / 2, 1.5, 1]],
    [linearDecay(2, 20), [2, 1.5, 1, 0]],
    [exponentialDecay(8, 10, 0.25), [8, 4, 2, 0.125]],
    [exponentialDecay(8, 10, 0.25, { staircase: true }), [8, 8, 2, 0.125]],
    [piecewiseConstant([5, 10], [3, 2, 1]), [3, 3, 2, 1]],
    [warmup(10, linearDecay(2, 40)), [0, 1, 2, 1]],
  ]) {
    assertClose(
      [0, 5, 10, 30].map((step) => schedule(tf.tensor(step)).item()),
      expected,
      1e-6,
    );
  }
});

test("losses and metrics are means, and refuse to broadcast labels", () => {
  const { losses, metrics } = nn;
  assertClose(losses.meanSquaredError(Int32Array.of(1, 2), [2, 5]), 5);
  assertClose(losses.meanAbsoluteError([1, 2], [0, 5]), 2);
  assertClose(losses.huber([0, 0], [1, -5], { delta: 2 }), 4.25);
  assertClose(losses.sigmoidCrossEntropy(tf.tensor([true, false]), [0, 0]), Math.LN2, 1e-6);
  assertClose(losses.softmaxCrossEntropy([[0, 1]], [[3, 3]]), Math.LN2, 1e-6);
  const scores = [
    [1, 2],
    [4, 3],
  ];
  assertClose(metrics.accuracy([1, 1], scores), 0.5);
  assertClose(
    metrics.accuracy(
      [
        [0, 1],
        [1, 0],
      ],
      scores,
    ),
    1,
  );
  assertClose(metrics.binaryAccuracy([1, 0, 0, 0], [2, 1, -1, -3]), 0.75);
  refuses(() => losses.meanSquaredError([1, 2], [[1], [2]]), /\[2\] and \[2, 1\]/);
  refuses(() => metrics.accuracy([[1], [0]], scores), /accuracy/);
});

test("a bad gradient is refused before any variable changes", () => {
  const [optimizer, a, b] = [new nn.SGD(), tf.variable([1]), tf.variable([1, 2], { name: "b" })];
  refuses(
    () => optimizer.applyGradients([[1], [1]], [a, b]),
    /"b" is float32 \[2\], but its gradient is float32 \[1\]/,
  );
  refuses(() => optimizer.applyGradients([[1]], [a, b]), /a gradient for each of 2 variables/);
  refuses(() => optimizer.minimize(() => a.sum(), [b]), /none of the 1 variables has a gradient/);
  refuses(() => new nn.Adam({ learningRate: -1 }), /Adam: learningRate must be/);
  refuses(() => new nn.AdamW({ lr: 1 }), /AdamW: unknown option "lr"/);
  assert.deepEqual([a.item(), optimizer.iterations.item()], [1, 0]);
});
