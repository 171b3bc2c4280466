// Which athletes of Rio 2016 won a medal? A classifier on a CSV file with text, numbers, empty cells and a rare class. The
// saved model takes raw columns, since its preprocessing is part of it.
// The data is Matt Riggott's, from the IOC, in the package @observablehq/sample-datasets.
// usage: tabular.ts [FOLDER]

import assert from "node:assert/strict";
import { mkdtempSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as tf from "millrace";
import * as data from "millrace/data";
import * as nn from "millrace/nn";

tf.random.setSeed(1);

const file = createRequire(import.meta.url).resolve("@observablehq/sample-datasets/olympians.csv");
const columns = {
  nationality: "string",
  sport: "string",
  height: "number",
  weight: "number",
  gold: "number",
  silver: "number",
  bronze: "number",
} as const;
const athletes = data.csv(file, { columns }).map(({ nationality, sport, height, weight, gold, silver, bronze }) => ({
  x: { nationality, sport, body: [height, weight] },
  y: [gold + silver + bronze > 0],
}));
const training = athletes
  .filter((_, row) => row % 5 > 1)
  .shuffle(Infinity)
  .batch(64);
const validation = athletes.filter((_, row) => row % 5 === 1).batch(512);
const heldOut = athletes.filter((_, row) => row % 5 === 0).batch(512);

type Athletes = Record<"nationality" | "sport" | "body", tf.Tensor>;

class MedalModel extends nn.Layer<Athletes> {
  nationality = new nn.StringLookup({ outputMode: "oneHot" });
  sport = new nn.StringLookup({ outputMode: "oneHot" });
  body = new nn.Normalization();
  classifier = new nn.Sequential([
    new nn.Dense(128, { activation: "relu", kernelRegularizer: nn.regularizers.l2(1e-4) }),
    new nn.Dropout(0.3),
    new nn.Dense(1),
  ]);

  protected forward({ nationality, sport, body }: Athletes): tf.Tensor {
    const standard = this.body.call(body);
    // An empty cell is NaN, and stands for the average athlete.
    const filled = tf.where(tf.isNan(standard), 0, standard);
    const features = [this.nationality.call(nationality), this.sport.call(sport), filled];
    return this.classifier.call(tf.concat(features, { axis: 1 }));
  }
}

const model = new MedalModel();
for (const name of ["nationality", "sport", "body"] as const) {
  await model[name].adapt(training.map(({ x }) => x[name]));
}

const spec = {
  nationality: { dtype: "string", shape: [null] },
  sport: { dtype: "string", shape: [null] },
  body: { dtype: "float32", shape: [null, 2] },
} as const;
console.log(nn.summary(model, spec));

const scoring = {
  loss: nn.losses.sigmoidCrossEntropy,
  metrics: { auc: nn.metrics.auc(), recall: nn.metrics.recall(), matrix: nn.metrics.confusionMatrix(2) },
};
const history = await nn.fit(model, training, {
  ...scoring,
  optimizer: new nn.Adam({ learningRate: 0.005 }),
  epochs: 100,
  validation,
  classWeight: { 0: 1, 1: 5 },
  callbacks: [
    nn.callbacks.reduceRateOnPlateau({ monitor: "auc", patience: 2, factor: 0.5 }),
    nn.callbacks.earlyStopping({ monitor: "auc", patience: 5, restoreBestWeights: true }),
  ],
});

const scores = await nn.evaluate(model, heldOut, scoring);
console.log(`Stopped after ${history.length} epochs. On athletes that it never saw:`, scores);
assert.ok(history.length < 100 && scores.auc > 0.8 && scores.recall > 0.6);

const serve = tf.function((x: Athletes) => ({ chance: model.call(x).sigmoid() }), { inputSignature: [spec] });
const folder = process.argv[2] ?? mkdtempSync(join(tmpdir(), "tabular-"));
await tf.saveSavedModel(join(folder, "model"), { signatures: { serving_default: serve } });
const { chance } = serve({ nationality: ["USA"], sport: ["basketball"], body: [[2.03, Number.NaN]] });
console.log(`An American basketball player: ${chance.item().toFixed(2)}. The model is in ${folder}.`);
