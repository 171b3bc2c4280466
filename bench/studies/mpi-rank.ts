// A rank's program for the MPI study. In turns, rank 0 trains alone while the others wait, and then all train together.

import * as tf from "millrace";
import { initMpi, type World } from "millrace/distribute";
import * as nn from "millrace/nn";
import { BATCH_SIZE, createNetwork } from "../../examples/mnist/network.ts";

const STEPS_PER_EPOCH = 25;

export interface Timings {
  /** Milliseconds per step, in each turn. */
  readonly alone: number[];
  readonly together: number[];
  readonly gradientBytes: number;
}

const world = initMpi();
const network = createNetwork();

/** The first epoch compiles, and the second is timed. */
async function timeStep(among: World | undefined): Promise<number> {
  const batchSize = BATCH_SIZE * (among?.size ?? 1);
  using x = tf.random.uniform([STEPS_PER_EPOCH * batchSize, 28, 28, 1]);
  const y = tf.range(0, STEPS_PER_EPOCH * batchSize).mod(10);
  const training = { loss: nn.losses.sparseSoftmaxCrossEntropy, optimizer: new nn.Adam(), progress: false };
  const [, timed] = await nn.fit(network, { x, y }, { ...training, batchSize, epochs: 2, world: among });
  return timed.millisecondsPerStep;
}

const [alone, together]: number[][] = [[], []];
for (let turn = 0; turn < Number(process.argv[2]); turn++) {
  if (world.rank === 0) alone.push(await timeStep(undefined));
  world.barrier();
  together.push(await timeStep(world));
}
const sizes = await Promise.all(network.trainableVariables.map(async (one) => (await one.read().bytes()).length));
const timings: Timings = { alone, together, gradientBytes: sizes.reduce((a, b) => a + b) };
if (world.rank === 0) console.log(JSON.stringify(timings));
