// A rank's program: every collective, against what the definition gives. A failed assertion fails the job.

import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { setTimeout } from "node:timers/promises";
import * as tf from "millrace";
import { initMpi } from "millrace/distribute";
import * as nn from "millrace/nn";

const [expectedSize, goAhead] = process.argv.slice(2);
const world = initMpi();
const { rank, size } = world;
const ranks = Array.from({ length: size }, (_, at) => at);
const sumOfRanks = (size * (size - 1)) / 2;
const everyRanks = (value) => world.allGather(value).toArray();
const throws = (run, code, message) => assert.throws(run, { code, message });

const checks = {
  identity() {
    assert.equal(initMpi(), world);
    assert.equal(size, Number(expectedSize));
    assert.deepEqual(everyRanks(rank), ranks);
    assert.ok(tf.info().threads <= Math.max(1, availableParallelism() / size));
  },

  reductions() {
    const names = ["sum", "prod", "min", "max", "mean"];
    for (const dtype of ["float32", "float64", "int32", "int64", "float16", "bfloat16"]) {
      const rows = ranks.map((at) => [at + 1, 2 - 3 * at, 4]);
      const own = tf.tensor(rows[rank], { dtype });
      const reduceAll = (x) => names.map((reduction) => world.allReduce(x, { reduction }));
      const expected = names.map((op) => tf.tensor(rows, { dtype })[op]({ axis: 0 }).toArray());
      for (const run of [reduceAll, tf.function(reduceAll)]) {
        const actual = run(own).map((result) => result.toArray());
        assert.deepEqual(actual, expected, dtype);
      }
      assert.deepEqual(own.cast("float32").toArray(), rows[rank]);
    }
  },

  extremes() {
    const x = tf.tensor([...ranks.map((at) => (at === rank ? Number.NaN : 1)), Infinity, -Infinity]);
    for (const reduction of ["min", "max", "sum"]) {
      assert.deepEqual(world.allReduce(x, { reduction }).toArray(), [...ranks.map(() => NaN), Infinity, -Infinity]);
    }
    const large = 2n ** 60n;
    assert.equal(world.allReduce(tf.tensor(large + 1n)).item(), (large + 1n) * BigInt(size));
    assert.equal(world.allReduce(tf.tensor(60000, { dtype: "float16" }), { reduction: "mean" }).item(), 60000);
    assert.deepEqual(world.allReduce(tf.zeros([0, 3])).shape, [0, 3]);
  },

  lists() {
    const counting = tf.range(0, 1_200_000).cast("float32");
    const list = [tf.fill([2, 3], rank), null, counting.add(rank), tf.tensor(rank, { dtype: "int32" }), tf.tensor(1)];
    const [matrix, absent, large, integer, one] = tf.function(() => world.allReduce(list))();
    assert.deepEqual(matrix.toArray(), tf.fill([2, 3], sumOfRanks).toArray());
    assert.deepEqual([absent, integer.item(), integer.dtype, one.item()], [null, sumOfRanks, "int32", size]);
    assert.equal(large.sub(counting.mul(size).add(sumOfRanks)).abs().max().item(), 0);
  },

  moving() {
    for (const dtype of ["float16", "float32", "int64"]) {
      const rowsOf = (at) => [
        [at, 1],
        [2, -at - 1],
      ];
      const own = tf.tensor(rowsOf(rank), { dtype });
      assert.deepEqual(everyRanks(own), tf.tensor(ranks.flatMap(rowsOf), { dtype }).toArray());
      const fromLast = (x) => world.broadcast(x, { root: size - 1 });
      for (const run of [fromLast, tf.function(fromLast)]) {
        assert.deepEqual(run(own).toArray(), tf.tensor(rowsOf(size - 1), { dtype }).toArray());
      }
    }
    assert.deepEqual(world.broadcast([rank === 0, rank > 0]).toArray(), [true, false]);
  },

  async barrier() {
    if (rank === 0) await setTimeout(30);
    const arrival = process.hrtime.bigint();
    tf.function(() => world.barrier())();
    const departure = process.hrtime.bigint();
    assert.ok(everyRanks(tf.tensor(arrival)).every((time) => time <= departure));
  },

  synchronize() {
    const dtypes = ["float32", "bfloat16", "uint8", "complex128"];
    const variables = dtypes.map((dtype) => tf.variable(tf.fill([3], rank + 5).cast(dtype)));
    tf.random.setSeed(1);
    world.synchronize(variables);
    for (const variable of variables) assert.deepEqual(variable.cast("float32").toArray(), [5, 5, 5]);
    assert.equal(new Set(everyRanks(tf.random.uniform([]))).size, size);
  },

  batches() {
    const examples = tf.range(0, 2 * size + 1);
    const parts = [...nn.batches(examples, { batchSize: 2 * size, shuffle: true, world })];
    assert.deepEqual(
      parts.map(({ shape }) => shape[0]),
      [2, rank === 0 ? 1 : 0],
    );
    const seen = world.allReduce(tf.oneHot(tf.concat(parts), 2 * size + 1).sum({ axis: 0 }));
    assert.deepEqual(seen.toArray(), tf.ones([2 * size + 1]).toArray());
    const cutOwn = () => nn.batches(tf.zeros([rank + 1]), { world });
    if (rank === 0) cutOwn();
    else throws(cutOwn, "INVALID_ARGUMENT", /rank 0 has {"examples":1,.* but rank \d has/);
  },

  disagreements() {
    const isFirst = rank === 0;
    const refused = (run, message) => throws(run, "INVALID_ARGUMENT", message);
    refused(() => world.allReduce(tf.zeros([isFirst ? 2 : 90000])), /rank 0 has .*\[2\], but rank 1 has .*\[90000\]/);
    refused(() => world.allReduce(tf.zeros([2], { dtype: isFirst ? "int32" : "float32" })), /int32.*float32/);
    refused(() => world.allReduce(1, { reduction: isFirst ? "sum" : "prod" }), /Add.*Mul/);
    refused(() => world.allReduce([tf.zeros(isFirst ? [2, 3] : [3, 2]), tf.zeros([1])]), /list/);
    refused(() => (isFirst ? world.allGather(1) : world.broadcast(1)), /a gather.*a broadcast/);
    refused(() => world.broadcast(1, { root: rank }), /one sender, but has ranks 0 and/);
    refused(() => world.broadcast(1, { root: (rank + 1) % size }), /one sender, but has none/);
    assert.equal(world.allReduce(1).item(), size);
  },

  async eventLoop() {
    // Rank 0's timer must fire while its call waits, since only then do the others come.
    const total = tf.function((x) => world.allReduce(x));
    while (rank > 0 && !existsSync(goAhead)) await setTimeout(5);
    const pending = rank === 0 ? total.callAsync(tf.tensor(1)) : total(tf.tensor(1));
    if (rank === 0) {
      throws(() => world.barrier(), "FAILED_PRECONDITION", /callAsync .* has not ended/);
      await setTimeout(20);
      writeFileSync(goAhead, "");
    }
    assert.equal((await pending).item(), size);
  },

  async concurrentCalls() {
    // On rank 0 the first call is the slower to reach its collective, and on the others the second.
    const after = tf.function((work, x) => {
      const delayed = x.add(work.matMul(work).sum());
      return tf.cond(
        delayed.greater(0),
        () => world.allReduce(delayed),
        () => delayed,
      );
    });
    const [light, heavy] = [tf.zeros([1, 1]), tf.zeros([400, 400])];
    const works = rank === 0 ? [heavy, light] : [light, heavy];
    const results = await Promise.all(works.map((work, at) => after.callAsync(work, tf.tensor(100 ** at))));
    assert.deepEqual(
      results.map((result) => result.item()),
      [size, 100 * size],
    );
  },

  async otherDevices() {
    const executor = new tf.Executor();
    const queued = executor.run(() => world.allReduce(tf.ones([300]).mul(2)).sum());
    await executor.wait();
    assert.equal(queued.item(), 600 * size);
    using parallel = new tf.ParallelDevice(["CPU:0", "CPU:1"]);
    const [total, x] = [tf.function((part) => world.allReduce(part)), parallel.pack([1, 2])];
    await assert.rejects(
      parallel.run(() => total.callAsync(x)),
      { code: "UNIMPLEMENTED" },
    );
  },
};

for (const check of Object.values(checks)) await check();
world.barrier();
if (rank === 0) console.log("all passed");
