// Whether `fit` takes a folder's checkpoint for one of its own run.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import * as tf from "millrace";
import { fromTensorSlices } from "millrace/data";
import * as nn from "millrace/nn";
import { recordData } from "../../src/nn/training/data-record.ts";
import { scratchFolder } from "../io/support.ts";
import { assertClose, flat, sample } from "./support.ts";

const floats = (shape, salt = 0) => sample(shape, { dtype: "float32", salt });
const x = floats([24, 2]);
const y = x.sum({ axis: 1, keepDims: true });
const reversed = (tensor) => tensor.slice("::-1");
const inBatches =
  (examples, batchSize = 8) =>
  () =>
    nn.batches(examples, { batchSize });

function fit(folder, data, options, model = new nn.Dense(1)) {
  return nn.fit(model, data, { loss: nn.losses.huber, optimizer: new nn.SGD(), checkpoint: { folder }, ...options });
}

async function refusesAll(t, first, others) {
  const folder = scratchFolder(t);
  await fit(folder, first);
  const [files, model] = [readdirSync(folder), new nn.Dense(1)];
  model.call(x);
  const before = model.variables.map(flat);
  for (const [data, message] of others) {
    await assert.rejects(fit(folder, data, { epochs: 2 }, model), { code: "FAILED_PRECONDITION", message });
  }
  assert.deepEqual([readdirSync(folder), model.variables.map(flat)], [files, before]);
}

async function resumesAll(t, runs) {
  const folder = scratchFolder(t);
  for (const [at, [data, options]] of runs.entries()) {
    const history = await fit(folder, data, { epochs: at + 1, ...options });
    assert.deepEqual(
      history.map(({ position }) => position.epoch),
      [at + 1],
    );
  }
}

test("other tensors are refused before anything changes", (t) =>
  refusesAll(t, { x, y }, [
    [
      { x: x.slice(":20"), y: y.slice(":20") },
      /other data: x had shape \[24, 2\], and has \[20, 2\] here. Give this run/,
    ],
    [{ x: floats([24, 3]), y }, /x had shape \[24, 2\], and has \[24, 3\]/],
    [{ x: floats([24, 2], 1), y }, /x had other values/],
    [{ x: x.mul(1.01), y }, /x had other values/],
    [{ x: x.slice(":", "::-1"), y }, /x had other values/],
    [{ x, y: y.neg() }, /y had other values/],
    [{ x, y: reversed(y) }, /y had other values/],
    [{ x, y, sampleWeight: tf.ones([24]) }, /it had x of rank 2, y of rank 2, and this has sampleWeight of rank 1/],
    [inBatches({ x: [x, x], y }), /this has x\/0 of rank 2/],
  ]));

test("a data function that always starts with other examples is refused", (t) =>
  refusesAll(t, inBatches({ x, y }), [
    [inBatches({ x, y: y.neg() }), /the first batch's y had other values/],
    [inBatches({ x: floats([24, 2], 1), y }, 5), /the first batch's x had other values/],
    [inBatches({ x: floats([24, 3]), y }), /the first batch's x had shape \[8, 2\], and has \[8, 3\]/],
  ]));

test("the same examples resume, in another order, batch size or form, and rounded otherwise", (t) =>
  resumesAll(t, [
    [{ x, y }],
    [{ x: reversed(x), y: reversed(y) }, { batchSize: 8 }],
    [{ x: x.div(3).mul(3.000001), y }, { validation: { x, y: y.neg() } }],
    [inBatches({ x, y })],
    [inBatches({ x, y }, 12)],
    [{ x, y }],
  ]));

test("a data function that augments or shuffles at random, or reads on in a stream, resumes", async (t) => {
  const noisy = () => [{ x: x.add(tf.random.normal(x.shape)), y }];
  const shuffled = () => nn.batches({ x, y }, { batchSize: 8, shuffle: true });
  let calls = 0;
  async function* stream() {
    yield { x: x.add(calls++), y };
  }
  const seldomFlipped = () => [{ x: calls++ % 10 === 0 ? x.neg() : x, y }];
  for (const data of [noisy, shuffled, stream, seldomFlipped]) {
    calls = 0;
    await resumesAll(t, [[data], [data]]);
  }
});

test("a data function may not change its batch size within an epoch", async (t) => {
  const checkpoint = { folder: scratchFolder(t), everySteps: 1 };
  const onStep = ({ position }) => assert.ok(position.batch < 2, "stopped");
  await assert.rejects(fit("", inBatches({ x, y }), { checkpoint, onStep }), /stopped/);
  await assert.rejects(fit("", inBatches({ x, y }, 12), { checkpoint }), /had shape \[8, 2\], and has \[12, 2\]/);
});

test("the record that checkpoints hold stays the same, for every kind of element", async () => {
  const examples = {
    x: {
      text: tf.tensor(["ab", "c"]),
      gaps: tf.tensor([
        [NaN, 1],
        [2, Infinity],
      ]),
    },
    y: tf.tensor([3n, 0n]),
  };
  const { tensors } = await recordData(examples, "first batch");
  const [first, second] = [Math.sqrt(1.25) - 1, Math.sqrt(5) - 2.5];
  assert.deepEqual(
    tensors.map(({ name }) => name),
    ["x/gaps", "x/text", "y"],
  );
  assertClose(
    tensors.map(({ marks, scale }) => marks.map((mark) => mark * scale)),
    [second, 2 * first, (97 * first + 98 * second) * first, 99 * first * first, 3 * first, 0],
  );
  const whole = await recordData({ x: tf.tensor([1, -1]), y: tf.tensor([false, true]) }, "all examples");
  const half = Math.SQRT1_2;
  assertClose(
    whole.tensors.map(({ marks }) => marks),
    [0, 1, 0, 0, half, half, Math.sin(Math.SQRT2) / 2, -half],
  );
});

test("a dataset that leaves its seeds to chance resumes in the order that it had", async (t) => {
  const inputs = tf.range(0, 24).cast("float32").reshape([24, 1]).div(24);
  const run = async (seed, folder, lastStep) => {
    tf.random.setSeed(seed);
    const noisy = (row) => ({ x: row.add(tf.random.normal([1])), y: row });
    const dataset = fromTensorSlices(inputs).shuffle(24).map(noisy).batch(4);
    const model = new nn.Dense(1);
    const onStep = ({ position }, { stop }) => position.batch === lastStep && stop();
    const options = { loss: nn.losses.meanSquaredError, optimizer: new nn.SGD(), epochs: 2, callbacks: [{ onStep }] };
    await nn.fit(model, dataset, { ...options, checkpoint: { folder }, progress: false });
    return model.kernel.read().item();
  };
  const folder = scratchFolder(t);
  await run(1, folder, 3);
  assert.equal(await run(2, folder), await run(1, scratchFolder(t)));
});
