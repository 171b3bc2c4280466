// Predicts how users would rate items that they have not rated, by matrix factorisation. Each step changes only the
// rows of the tables that its batch names, so it costs no more with many users than with few.

import assert from "node:assert/strict";
import * as tf from "millrace";
import * as nn from "millrace/nn";

const [USERS, ITEMS] = [50_000, 20_000];
const NOISE = 0.3;

type Pairs = { user: tf.Tensor; item: tf.Tensor };

class Recommender extends nn.Layer<Pairs> {
  users = new nn.Embedding(USERS, 8);
  items = new nn.Embedding(ITEMS, 8);
  itemBiases = new nn.Embedding(ITEMS, 1, { initializer: nn.initializers.zeros() });

  constructor(private readonly meanRating: number) {
    super();
  }

  protected forward({ user, item }: Pairs): tf.Tensor {
    const affinity = this.users.call(user).mul(this.items.call(item)).sum({ axis: 1 });
    return affinity.add(this.itemBiases.call(item).squeeze({ axis: 1 })).add(this.meanRating);
  }
}

// The ratings come from tastes and traits that the model never sees.
tf.random.setSeed(1);
const tastes = tf.random.normal([USERS, 4], { stddev: 0.7 });
const traits = tf.random.normal([ITEMS, 4], { stddev: 0.7 });
const qualities = tf.random.normal([ITEMS], { mean: 3, stddev: 0.4 });

function trueRatings({ user, item }: Pairs): tf.Tensor {
  const liking = tf.gather(tastes, user).mul(tf.gather(traits, item)).sum({ axis: 1 });
  return liking.add(tf.gather(qualities, item));
}

function drawRatings(count: number): { x: Pairs; y: tf.Tensor } {
  const user = tf.random.uniform([count], { maxval: USERS, dtype: "int32" });
  const item = tf.random.uniform([count], { maxval: ITEMS, dtype: "int32" });
  return { x: { user, item }, y: trueRatings({ user, item }).add(tf.random.normal([count], { stddev: NOISE })) };
}

const training = drawRatings(2_000_000);
const heldOut = drawRatings(50_000);
const meanRating = training.y.mean().item();

const model = new Recommender(meanRating);
const scoring = {
  loss: nn.losses.meanSquaredError,
  metrics: { rmse: nn.metrics.rootMeanSquaredError() },
  batchSize: 1024,
};
const optimizer = new nn.Adam({ learningRate: 0.02, lazy: true });
const history = await nn.fit(model, training, { ...scoring, optimizer, epochs: 5 });
console.log(`A step took ${history.at(-1)?.millisecondsPerStep.toFixed(2)} ms.`);

const { rmse } = await nn.evaluate(model, heldOut, scoring);
const rmseOfMean = heldOut.y.sub(meanRating).square().mean().sqrt().item();
console.log(`Held-out ratings are off by ${rmse.toFixed(2)}, and by ${rmseOfMean.toFixed(2)} if the mean is guessed.`);
assert.ok(rmse < rmseOfMean / 2);

// The ten items that user 0 should like best, out of all.
const everyItem = { user: tf.zeros([ITEMS], { dtype: "int32" }), item: tf.range(0, ITEMS) };
const best = tf.topK(await nn.predict(model, everyItem, { batchSize: 4096 }), 10).indices;
const trueRating = trueRatings({ user: tf.zerosLike(best), item: best })
  .mean()
  .item();
console.log(`User 0 is offered items ${best.toArray()}, and would rate them ${trueRating.toFixed(1)} on average.`);
assert.ok(trueRating > meanRating + 1);
