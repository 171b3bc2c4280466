// Saves ever higher counts in the folder that it is given, and prints each once it is saved, until it is killed.

import { writeSync } from "node:fs";
import * as tf from "millrace";

const values = tf.variable(tf.tensor(new Float32Array(300_000)));
for (let count = 1; ; count++) {
  values.assign(tf.tensor(new Float32Array(300_000).fill(count)));
  await tf.saveCheckpoint(process.argv[2], { values }, { keep: 1, metadata: count });
  writeSync(1, `${count}\n`);
}
