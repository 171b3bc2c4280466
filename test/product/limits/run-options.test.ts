import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as tf from "millrace";
import { DataType } from "../../../src/proto/tensor_pb.ts";
import { answersOf, assertOutputs, copyOf, fixture } from "../../formats/load-support.ts";
import { floats, node as jsonNode, writeModel } from "../../formats/tfjs-support.ts";
import { scratchFolder } from "../../io/support.ts";
import { constant, ENDLESS_NODES, writeSavedModel } from "./support.ts";

const [LATE, EXHAUSTED] = [{ code: "DEADLINE_EXCEEDED" }, { code: "RESOURCE_EXHAUSTED", message: /memoryBudget/ }];
const MEGABYTE = 2 ** 20;
const int = (value) => tf.tensor(value, { dtype: "int32" });
const yes = tf.tensor(true);
const forever = (body, start) => tf.whileLoop(() => yes, body, start);
const within = (memoryBudget, run) => tf.withRunOptions({ memoryBudget }, run);

/** A signal that only a turn of the event loop can abort. */
function abortedSoon() {
  const controller = new AbortController();
  setTimeout(() => controller.abort(), 10);
  return controller.signal;
}

const count = tf.variable(0);
const ENDLESS = {
  "no kernel": () =>
    tf.whileLoop(
      (goesOn) => goesOn,
      (goesOn, x) => [x, goesOn],
      [yes, yes],
    )[0],
  "only host routines": () => forever((text) => tf.executeOp("StringLower", [text]), [tf.tensor("A")])[0],
  "small kernels": () => forever((x) => [x.neg()], [tf.ones([4])])[0],
  "constant integers": () =>
    tf.whileLoop(
      (i) => i.less(1),
      (i) => [i.neg()],
      [int(0)],
    )[0],
  "short inner loops": () =>
    forever(
      () =>
        tf.whileLoop(
          (i) => i.less(2),
          (i) => [i.add(1)],
          [int(0)],
        ),
      [int(0)],
    )[0],
  assignments: () =>
    forever(
      (x) => {
        count.assignAdd(1);
        return [x];
      },
      [yes],
    )[0],
};

for (const [name, body] of Object.entries(ENDLESS)) {
  test(`an endless loop of ${name} is stopped by a signal or a timeout`, async () => {
    const f = tf.function(body);
    await assert.rejects(
      tf.withRunOptions({ signal: abortedSoon() }, () => f.callAsync()),
      { code: "CANCELLED" },
    );
    await assert.rejects(
      tf.withRunOptions({ timeoutMs: 10 }, () => f.callAsync()),
      LATE,
    );
    assert.throws(() => tf.withRunOptions({ timeoutMs: 10 }, f), LATE);
    assert.equal(count.read().item(), 0);
  });
}

test("a loop is stopped outside a trace, under an executor and on a parallel device", async () => {
  assert.throws(() => tf.withRunOptions({ timeoutMs: 10 }, ENDLESS["no kernel"]), LATE);
  const f = tf.function(ENDLESS["small kernels"]);
  const executor = new tf.Executor();
  tf.withRunOptions({ signal: abortedSoon() }, () => executor.run(f));
  await assert.rejects(executor.wait(), { code: "CANCELLED" });
  const parallel = new tf.ParallelDevice(["CPU:0", "CPU:1"]);
  const spin = tf.function(
    (x) =>
      tf.whileLoop(
        (y) => y.less(1),
        (y) => [y.neg()],
        [x],
      )[0],
  );
  const zeros = parallel.pack([0, 0]);
  assert.throws(() => tf.withRunOptions({ timeoutMs: 10 }, () => parallel.run(() => spin(zeros))), LATE);
});

test("a session's run is stopped", async () => {
  const graph = new tf.Graph();
  const end = graph.build(ENDLESS["constant integers"]);
  const session = new tf.Session(graph);
  await assert.rejects(session.runAsync(end, { timeoutMs: 10 }), LATE);
  assert.throws(() => tf.withRunOptions({ timeoutMs: 10 }, () => session.run(end)), LATE);
  const large = graph.build(() => tf.random.uniform([1000, 1000]));
  await assert.rejects(
    within(MEGABYTE, () => session.runAsync(large)),
    EXHAUSTED,
  );
});

test("limits nest, end with their callback, and are checked", () => {
  assert.throws(
    () => tf.withRunOptions({ timeoutMs: 0 }, () => tf.withRunOptions({ timeoutMs: 1e6 }, () => yes.cast("int32"))),
    LATE,
  );
  assert.throws(() => within(100, () => within(MEGABYTE, () => tf.ones([1000]))), EXHAUSTED);
  assert.equal(tf.withRunOptions({ timeoutMs: 1e6, memoryBudget: MEGABYTE }, () => tf.ones([1000]).sum()).item(), 1000);
  for (const options of [
    { timeoutMs: -1 },
    { timeoutMs: 2 ** 31 },
    { memoryBudget: "1" },
    { memoryBudget: Number.NaN },
  ]) {
    assert.throws(() => tf.withRunOptions(options, () => {}), { code: "INVALID_ARGUMENT" });
  }
});

test("a budget refuses results, intermediate results and host routines before they are allocated", async () => {
  const side = tf.ones([4096, 32]);
  const outer = tf.function((x) => tf.matMul(x, x, { transposeB: true }));
  const intermediate = tf.function((x) => tf.matMul(x, outer(x), { transposeA: true }));
  for (const f of [outer, intermediate]) {
    assert.throws(() => within(16 * MEGABYTE, () => f(side)), EXHAUSTED);
    await assert.rejects(
      within(16 * MEGABYTE, () => f.callAsync(side)),
      EXHAUSTED,
    );
  }
  const dense = () => tf.executeOp("SparseToDense", [int([0]), int([2 ** 30]), tf.tensor("a"), tf.tensor("")]);
  assert.throws(() => within(MEGABYTE, dense), EXHAUSTED);
});

test("a budget refuses a ragged result, whose size depends on the data, before it is allocated", () => {
  const before = process.memoryUsage().arrayBuffers;
  const range = () => tf.executeOp("RaggedRange", [int([0]), int([2 ** 27]), int([1])]);
  assert.throws(() => within(MEGABYTE, range), EXHAUSTED);
  assert.ok(process.memoryUsage().arrayBuffers - before < 64 * MEGABYTE);
});

test("what a loop releases does not count, and what it gathers does", async () => {
  const row = tf.ones([1024]);
  const steady = tf.function(
    (x) =>
      tf.whileLoop(
        () => yes,
        (y) => [y.add(1)],
        [x],
        { maximumIterations: 500 },
      )[0],
  );
  assert.equal((await within(MEGABYTE / 4, () => steady.callAsync(row))).toArray()[0], 501);

  const gathering = (item) => () => {
    const empty = new tf.TensorArray("float32", { size: 0, dynamicSize: true });
    return forever((i, list) => [i.add(1), list.write(i, item(i))], [int(0), empty])[1].stack();
  };
  const [table] = tf.executeOp("AnonymousMutableHashTable", [], { key_dtype: "int32", value_dtype: "int32" });
  const insert = (i) => [i.add(1), ...tf.executeOp("LookupTableInsertV2", [table, i, i])];
  const growing = [
    gathering((i) => row.mul(i.cast("float32"))),
    gathering(() => row),
    () => forever((text) => tf.executeOp("StringJoin", [text, text]), [tf.tensor("a")]),
    () => forever((x) => [tf.concat([x, x])], [row]),
    () => forever(insert, [int(0)]),
  ];
  for (const body of growing)
    await assert.rejects(
      within(MEGABYTE / 8, () => tf.function(body).callAsync()),
      EXHAUSTED,
    );
});

test("a call's budget is its own while other calls run", async () => {
  const f = tf.function((x) => tf.matMul(x, x));
  const [small, large] = [tf.ones([2, 2]), tf.ones([64, 64])];
  const results = await Promise.all([within(16_000, () => f.callAsync(small)), f.callAsync(large)]);
  assert.deepEqual(
    results.map((y) => y.toArray()[0][0]),
    [2, 64],
  );
});

test("a load is held to a budget", async (t) => {
  const graphBytes = statSync(fixture("module/saved_model.pb")).size;
  await assert.rejects(
    within(graphBytes - 1, () => tf.loadSavedModel(fixture("module"))),
    EXHAUSTED,
  );
  await assert.rejects(
    within(graphBytes + 1, () => tf.loadSavedModel(fixture("module"))),
    EXHAUSTED,
  );
  await within(16 * MEGABYTE, () => tf.loadSavedModel(fixture("module")));
  await assert.rejects(
    within(10, () => tf.loadFrozenGraph(fixture("frozen.pb"))),
    EXHAUSTED,
  );
  const folder = writeModel(t, [floats("w", [4096], new Array(4096).fill(1)), jsonNode("y", "Neg", ["w"])]);
  await assert.rejects(
    within(8192, () => tf.loadGraphModel(folder)),
    EXHAUSTED,
  );
});

test("a load is stopped inside its init op and its restore op", async (t) => {
  const graphDef = {
    node: [...ENDLESS_NODES, constant("file", DataType.DT_STRING, { stringVal: [new Uint8Array()] })],
  };
  const collectionDef = { legacy_init_op: { kind: { case: "nodeList", value: { value: ["end"] } } } };
  const saverDef = { filenameTensorName: "file:0", restoreOpName: "end" };
  const folders = [
    writeSavedModel(join(scratchFolder(t), "init"), { graphDef, collectionDef }),
    writeSavedModel(copyOf(t, "v1"), { graphDef, saverDef }),
  ];
  for (const folder of folders) {
    await assert.rejects(tf.loadSavedModel(folder, { signal: AbortSignal.timeout(300) }), LATE);
    await assert.rejects(
      tf.withRunOptions({ timeoutMs: 100 }, () => tf.loadSavedModel(folder)),
      LATE,
    );
  }
});

test("a model that is loaded under a signal has the same tables and variables", async () => {
  const { signal } = new AbortController();
  for (const name of ["module", "v1"]) {
    const model = await tf.loadSavedModel(fixture(name), { signal });
    for (const { signature, inputs, outputs } of answersOf(name).calls)
      assertOutputs(model.signatures[signature](inputs), outputs, signature);
  }
});
