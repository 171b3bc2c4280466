// What it costs to change a few rows of a variable, as the variable grows.

import * as tf from "millrace";
import { median, type Study } from "./study.ts";

const [ROWS, WIDTH] = [32, 64];
const CALLS_PER_TURN = 1000;

function scattererInto(tableRows: number): () => void {
  const [table, ids, rows] = [tf.variable(tf.zeros([tableRows, WIDTH])), tf.range(0, ROWS), tf.ones([ROWS, WIDTH])];
  return tf.function(() => void table.scatterSub(ids, rows));
}

export const updatesInPlace: Study = {
  name: "updates in place",
  async run(rounds) {
    const steps = [1e3, 1e6].map(scattererInto);
    const times: number[][] = steps.map(() => []);
    for (let round = 0; round < rounds; round++) {
      for (const [at, step] of steps.entries()) {
        const start = performance.now();
        for (let call = 0; call < CALLS_PER_TURN; call++) step();
        times[at].push((performance.now() - start) / CALLS_PER_TURN);
      }
    }
    const figure = times.map((own) => `${(1000 * median(own)).toFixed(1)} µs`).join(", ");
    return [{ measure: `Scattering ${ROWS} rows into a variable of a thousand rows, and of a million`, figure }];
  },
};
