import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { scratchFolder } from "../io/support.ts";

test("fit resumes into layers that were never adapted", async (t) => {
  const x = tf.tensor(["good good", "bad", "so good", "so bad"]);
  const y = tf.tensor([[1], [0], [1], [0]]);
  const run = async (epochs, folder, adapts) => {
    tf.random.setSeed(1);
    const [text, norm] = [new nn.TextVectorization({ outputMode: "count" }), new nn.Normalization()];
    if (adapts) await text.adapt(x).then(() => norm.adapt(text.call(x)));
    const model = new nn.Sequential([text, norm, new nn.Dense(1)]);
    const options = { loss: nn.losses.meanSquaredError, optimizer: new nn.SGD(), epochs, batchSize: 2 };
    await nn.fit(model, { x, y }, { ...options, checkpoint: { folder } });
    return model.call(x).toArray();
  };
  const folder = scratchFolder(t);
  await run(1, folder, true);
  assert.deepEqual(await run(2, folder, false), await run(2, scratchFolder(t), true));
});
