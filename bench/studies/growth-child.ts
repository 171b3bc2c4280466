// Prints the findings of the study of growth. It counts processor time, so the load on the machine matters little.

import * as tf from "millrace";
import type { Finding } from "./study.ts";

const [WARM_UP_NODES, FEW_NODES, MANY_NODES] = [1000, 5000, 50_000];
const TAPE_DEPTHS = [10_000, 100_000];
/** A gradient's graph holds the model too, and about this many times its nodes in all. */
const GRADIENT_GROWTH = 4;

type Model = (x: tf.Tensor) => tf.Tensor;

const x = tf.ones([4]);
const width = tf.tensor(4, { dtype: "int32" });

function repeat(count: number, start: tf.Tensor, step: (y: tf.Tensor, at: number) => tf.Tensor): tf.Tensor {
  let y = start;
  for (let at = 0; at < count; at++) y = step(y, at);
  return y;
}

/** Adds two nodes for each link. */
const chain = (links: number, start: tf.Tensor): tf.Tensor => repeat(links, start, (y) => y.mul(start).neg());

/** Each makes a model of about so many nodes. */
const FAMILIES: Record<string, (nodes: number) => Model> = {
  "A deep chain": (nodes) => (start) => chain(nodes / 2, start),
  "A wide sum": (nodes) => (start) => tf.addN(Array.from({ length: nodes / 2 }, (_, at) => start.mul(at))),
  "Many variables": (nodes) => {
    const weights = Array.from({ length: nodes / 10 }, () => tf.variable(x));
    return (start) => repeat(weights.length, start, (y, at) => chain(4, y.mul(weights[at])));
  },
  // A sort runs on the host, and so ends a segment.
  "Many segments": (nodes) => (start) =>
    repeat(nodes / 40, start, (y) => chain(19, tf.executeOp("TopKV2", [y, width])[0])),
};

async function processorSeconds(run: () => unknown): Promise<number> {
  const start = process.cpuUsage();
  await run();
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1e6;
}

async function timeStages(make: (nodes: number) => Model, nodes: number): Promise<Record<string, number>> {
  const serve = tf.function(make(nodes), { inputSignature: [{ dtype: "float32", shape: [4], name: "x" }] });
  const smaller = make(nodes / GRADIENT_GROWTH);
  const path = "ram://growth";
  const loadAndCall = async (): Promise<unknown> => (await tf.loadSavedModel(path)).signatures.serve({ x });
  return {
    "traced and saved": await processorSeconds(() =>
      tf.saveSavedModel(path, { signatures: { serve } }, { overwrite: true }),
    ),
    "loaded, compiled and run": await processorSeconds(loadAndCall),
    "as a gradient, traced, compiled and run": await processorSeconds(() =>
      tf.function(tf.grad((y: tf.Tensor) => smaller(y).sum()))(x),
    ),
  };
}

const compared = (few: number, many: number): string =>
  `${few.toFixed(2)} s and ${many.toFixed(2)} s, ${(many / few).toFixed(1)}x`;

const findings: Finding[] = [];
for (const [family, make] of Object.entries(FAMILIES)) {
  await timeStages(make, WARM_UP_NODES);
  const few = await timeStages(make, FEW_NODES);
  for (const [stage, many] of Object.entries(await timeStages(make, MANY_NODES))) {
    findings.push({
      measure: `${family} of ${FEW_NODES} and ${MANY_NODES} nodes, ${stage}`,
      figure: compared(few[stage], many),
    });
  }
}
const onTape = (depth: number): Promise<number> =>
  processorSeconds(() => tf.grad((y: tf.Tensor) => chain(depth / 2, y).sum())(x));
const [shallow, deep] = TAPE_DEPTHS;
findings.push({
  measure: `A chain of ${shallow} and ${deep} ops on a tape, and its gradient`,
  figure: compared(await onTape(shallow), await onTape(deep)),
});
console.log(JSON.stringify(findings));
