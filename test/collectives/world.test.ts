// What needs no MPI: a world of one rank, and telling whether there should be more.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { initMpi } from "millrace/distribute";
import * as nn from "millrace/nn";
import { findJob } from "../../src/distribute/mpi/job.ts";
import { throws } from "../devices/support.ts";

const world = initMpi();

test("without a launcher the world has one rank, whose collectives give their inputs", async () => {
  assert.deepEqual([world.rank, world.size], [0, 1]);
  const all = (x) => {
    world.barrier();
    return [...world.allReduce([x, x], { reduction: "mean" }), world.allGather(x), world.broadcast(x)];
  };
  for (const run of [all, tf.function(all), tf.function(all).callAsync]) {
    for (const result of await run(tf.tensor([1, 2]))) assert.deepEqual(result.toArray(), [1, 2]);
  }
});

test("one rank trains and draws as no world does", async () => {
  const run = async (options) => {
    tf.random.setSeed(1);
    const model = new nn.Sequential([new nn.Dropout(0.5), new nn.Dense(1)]);
    const data = { x: tf.random.normal([9, 2]), y: tf.ones([9, 1]) };
    await nn.fit(model, data, { ...options, loss: nn.losses.meanSquaredError, optimizer: new nn.SGD(), batchSize: 4 });
    options.world?.synchronize(model.variables);
    return [model.variables[0].read().toArray(), tf.random.normal([]).item()];
  };
  assert.deepEqual(await run({ world }), await run({}));
});

test("what a layer adapted can be synchronised, although it has strings and no fixed shape", () => {
  const lookup = new nn.StringLookup({ vocabulary: ["é"], idfWeights: [2], outputMode: "tfIdf" });
  world.synchronize(lookup.variables);
  assert.deepEqual(lookup.call(["é"]).toArray(), [0, 2]);
});

test("bad arguments are refused", () => {
  throws(() => world.broadcast(1, { root: 1 }), "INVALID_ARGUMENT", /from 0 to 0, but is 1/);
  throws(() => world.synchronize(new nn.Dense(1).variables), "INVALID_ARGUMENT", /after its first call/);
  throws(() => world.synchronize([tf.variable("text")]), "INVALID_ARGUMENT", /is string/);
  throws(() => nn.batches(tf.ones([2]), { world: { rank: 0, size: 2 } }), "INVALID_ARGUMENT", /initMpi/);
  const ofAnyLength = tf.function((x) => world.broadcast(x), { inputSignature: [{ dtype: "float32", shape: [null] }] });
  throws(() => ofAnyLength(tf.ones([2])), "INVALID_ARGUMENT", /shape must be known/);
});

test("a launcher is known by its variables", () => {
  const summary = (environment) => {
    const launch = findJob(environment);
    return launch && [launch.size, launch.libraries[0]];
  };
  assert.deepEqual(summary({ OMPI_COMM_WORLD_SIZE: "8", SLURM_STEP_NUM_TASKS: "1" }), [8, "libmpi.so.40"]);
  assert.deepEqual(summary({ PMI_SIZE: "8", SLURM_STEP_NUM_TASKS: "2" }), [8, "libmpich.so.12"]);
  assert.deepEqual(summary({ SLURM_STEP_NUM_TASKS: "4", PMIX_RANK: "0" }), [4, "libmpi.so.40"]);
  assert.deepEqual(summary({ PMIX_RANK: "0", MILLRACE_MPI_LIBRARY: "/own.so" }), [undefined, "/own.so"]);
  for (const alone of [{}, { SLURM_NTASKS: "4" }, { SLURM_STEP_NUM_TASKS: "1", PMIX_RANK: "0" }]) {
    assert.equal(summary(alone), undefined);
  }
});
