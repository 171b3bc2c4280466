import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertMatches } from "../ops/suite/compare.ts";

type Wrap = (f: (x: tf.Tensor) => tf.Tensor) => (x: tf.Tensor) => tf.Tensor;
const plain: Wrap = (f) => f;

class Penalized extends nn.Layer {
  protected forward(x: tf.Tensor): tf.Tensor {
    this.addLoss(x.square().mean());
    return x;
  }
}

class Block extends nn.Layer {
  body = new nn.Sequential([
    new nn.Dense(3),
    new nn.BatchNorm(),
    new nn.Dropout(0.5),
    new Penalized(),
    new nn.Dense(2),
  ]);

  constructor(private readonly wrap: Wrap) {
    super();
  }

  protected forward(x: tf.Tensor): tf.Tensor {
    const closedOver = x.sin();
    return this.wrap((own) => this.body.call(own).mul(closedOver))(x);
  }
}

const x = tf.random.normal([6, 2], { seed: 1 });

async function assertSame(run: (block: Block) => tf.Tensor[] | Promise<tf.Tensor[]>) {
  const outcomes = [];
  for (const wrap of [plain, tf.recomputeGrad]) {
    tf.random.setSeed(1);
    const block = new Block(wrap);
    block.call(x);
    outcomes.push([...(await run(block)), ...block.variables.map((variable) => variable.read())]);
  }
  assert.equal(outcomes[1].length, outcomes[0].length);
  for (const [at, expected] of outcomes[0].entries()) assertMatches(outcomes[1][at], expected, `result ${at}`);
}

const lossOf = (block: Block) => (input: tf.Tensor) => {
  const { output, penalty } = block.callWithPenalty(input, { training: true });
  return output.square().sum().add(penalty);
};

function gradients(block: Block, loss: (input: tf.Tensor) => tf.Tensor) {
  const tape = new tf.GradientTape();
  tape.watch(x);
  const value = tape.record(() => loss(x));
  return [value, ...(tape.gradient(value, [x, ...block.trainableVariables]) as tf.Tensor[])];
}

test("the gradients, dropout's masks, penalties and batch statistics are those of the plain function", async () => {
  await assertSame((block) => gradients(block, lossOf(block)));
  await assertSame((block) => gradients(block, tf.function(lossOf(block))));
  const options = { loss: nn.losses.meanSquaredError, epochs: 2, progress: false };
  await assertSame((block) => nn.fit(block, { x, y: x }, { ...options, optimizer: new nn.SGD() }).then(() => []));
});

test("it nests, and composes with second derivatives, jvp and vmap", () => {
  const ways = (wrap: Wrap) => {
    const f = wrap((a) => wrap((b) => b.sin())(a.square()).mul(a));
    return [tf.grad(tf.grad(f))(x), tf.jvp(f, [x], [x])[1], tf.vmap(tf.grad(f))(x), tf.grad(tf.vmap(f))(x)];
  };
  const actual = ways(tf.recomputeGrad);
  for (const [at, expected] of ways(plain).entries()) assertMatches(actual[at], expected as tf.Tensor, `way ${at}`);
});

test("a step fits a memory budget that it passes without it", () => {
  const [input, w] = [tf.ones([2048, 8]), tf.variable(tf.ones([8, 64]).div(64))];
  const block = (h: tf.Tensor) => h.matMul(w).tanh().matMul(w, { transposeB: true });
  const stepOf = (wrap: Wrap) => () =>
    tf.grad(() =>
      Array.from({ length: 8 }).reduce<tf.Tensor>(
        wrap((h) => block(h)),
        input,
      ),
    )(w);
  // A block's inside takes 512 KiB.
  const withinBudget = (step: () => tf.Tensor) => tf.withRunOptions({ memoryBudget: 3 << 20 }, step);
  assert.throws(() => withinBudget(tf.function(stepOf(plain))), { code: "RESOURCE_EXHAUSTED" });
  const expected = stepOf(plain)();
  assertMatches(withinBudget(tf.function(stepOf(tf.recomputeGrad))), expected, "traced");
  assertMatches(withinBudget(stepOf(tf.recomputeGrad)), expected, "eager");
});
