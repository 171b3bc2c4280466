// Data-parallel training over MPI. Three lines differ from training in one process, and without mpirun it runs as one:
//
//   npx tsx examples/mpi-train.ts [CHECKPOINT_FOLDER]
//   mpirun -np 4 --bind-to none node --import tsx examples/mpi-train.ts [CHECKPOINT_FOLDER]

import * as tf from "millrace";
import { initMpi } from "millrace/distribute";
import * as nn from "millrace/nn";

const world = initMpi();
const [folder] = process.argv.slice(2);

// Every rank makes the same examples, and takes its part of each batch.
tf.random.setSeed(1);
const x = tf.random.normal([4096, 10]);
const y = x.argMax({ axis: 1 });

const model = new nn.Sequential([new nn.Dense(64, { activation: "relu" }), new nn.Dropout(0.1), new nn.Dense(10)]);
await nn.fit(
  model,
  { x, y },
  {
    world,
    loss: nn.losses.sparseSoftmaxCrossEntropy,
    metrics: { accuracy: nn.metrics.accuracy },
    optimizer: new nn.Adam({ learningRate: 0.01 }),
    batchSize: 256,
    epochs: 4,
    checkpoint: folder ? { folder } : undefined,
    onEpoch({ position, scores }) {
      if (world.rank === 0) console.log(`epoch ${position.epoch}: accuracy ${scores.accuracy.toFixed(3)}`);
    },
  },
);
