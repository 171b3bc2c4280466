// A rank's program for the MPI study. In turns, rank 0 trains while the others wait, all train apart, and all together.

import * as tf from "millrace";
import { initMpi, type World } from "millrace/distribute";
import * as nn from "millrace/nn";
import { BATCH_SIZE, createNetwork } from "../../examples/mnist/network.ts";
import { median } from "./study.ts";

const STEPS_PER_TURN = 24;

/** Milliseconds per step. */
export interface Turn {
  readonly alone: number;
  /** Of the slowest rank, when all train at once with no collectives. This is the best that the machine allows. */
  readonly apart: number;
  readonly together: number;
}

export interface Timings {
  readonly turns: readonly Turn[];
  readonly gradientBytes: number;
}

const world = initMpi();
const network = createNetwork();

/** The median leaves out the first step, which compiles. */
async function timeStep(among: World | undefined): Promise<number> {
  const batchSize = BATCH_SIZE * (among?.size ?? 1);
  const count = STEPS_PER_TURN * batchSize;
  using x = tf.random.uniform([count, 28, 28, 1]);
  const y = tf.tensor(Int32Array.from({ length: count }, (_, at) => at % 10));
  const ends: number[] = [];
  const training = { loss: nn.losses.sparseSoftmaxCrossEntropy, optimizer: new nn.Adam(), progress: false };
  await nn.fit(network, { x, y }, { ...training, batchSize, world: among, onStep: () => ends.push(performance.now()) });
  return median(ends.slice(1).map((end, at) => end - ends[at]));
}

const turns: Turn[] = [];
while (turns.length < Number(process.argv[2])) {
  const alone = world.broadcast(world.rank === 0 ? await timeStep(undefined) : 0).item();
  const apart = world.allReduce(await timeStep(undefined), { reduction: "max" }).item();
  turns.push({ alone, apart, together: await timeStep(world) });
}
const sizes = await Promise.all(network.trainableVariables.map(async (one) => (await one.read().bytes()).length));
const timings: Timings = { turns, gradientBytes: sizes.reduce((a, b) => a + b) };
if (world.rank === 0) console.log(JSON.stringify(timings));
