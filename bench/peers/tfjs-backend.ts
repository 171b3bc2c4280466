// Runs the same TensorFlow.js code on our backend and on one of its own, in turns, and prints the findings last.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { registerTfjsBackend } from "millrace/tfjs";
import { fillPattern } from "../cases.ts";
import { type Finding, median } from "../studies/study.ts";
import { medianTime, type Request, request, requirePeer } from "./serve.ts";

const TURN_MILLISECONDS = 150;
/** V8 needs dozens of calls to optimise TensorFlow.js's executors. */
const WARM_UP_MILLISECONDS = 1500;
const TOLERANCE = 2e-3;

interface Result {
  dataSync(): Float32Array;
  dispose(): void;
}

const { rounds } = request as Request & { rounds: number };
const tf = requirePeer("@tensorflow/tfjs");
requirePeer("@tensorflow/tfjs-backend-wasm");
tf.enableProdMode();
await registerTfjsBackend(tf);

const pattern = (shape: number[]) => tf.tensor(fillPattern({ shape, low: 0, high: 1 }), shape);

/** `prepare` is called on each backend, so that each has tensors of its own. */
async function compare(name: string, rival: string, prepare: () => Promise<() => Result>): Promise<Finding> {
  const sides = [];
  for (const backend of ["millrace", rival]) {
    if (!(await tf.setBackend(backend))) throw new Error(`The backend ${backend} did not start.`);
    const compute = await prepare();
    const run = (): void => compute().dispose();
    sides.push({ backend, run, answer: compute().dataSync(), times: [] as number[] });
    await medianTime(run, WARM_UP_MILLISECONDS);
  }
  const [ours, theirs] = sides;
  if (!theirs.answer.every((value, at) => Math.abs(ours.answer[at] - value) <= TOLERANCE)) {
    throw new Error(`${name}: we gave ${ours.answer} where ${rival} gave ${theirs.answer}.`);
  }
  for (let round = 0; round < rounds; round++) {
    for (const { backend, run, times } of sides) {
      await tf.setBackend(backend);
      times.push(await medianTime(run, TURN_MILLISECONDS));
    }
  }
  const [ourTime, theirTime] = sides.map(({ times }) => median(times));
  return {
    measure: `TensorFlow.js on our backend against its ${rival} backend, ${name}`,
    figure: `${(theirTime / ourTime).toFixed(2)}x (${ourTime.toPrecision(3)} and ${theirTime.toPrecision(3)} ms)`,
  };
}

async function compareOn(name: string, kind: "Graph" | "Layers"): Promise<Finding> {
  // nsfwjs takes seconds to unpack a model from its scripts, so that is done on the first run only.
  const folder = join(request.packages, name);
  if (!existsSync(join(folder, "model.json"))) {
    await tf.setBackend("millrace");
    await (await requirePeer("nsfwjs").load(name)).model.save(`file://${folder}`);
  }
  return compare(`nsfwjs's ${name}, a ${kind.toLowerCase()} model`, "wasm", async () => {
    const model = await tf[`load${kind}Model`](`file://${folder}`);
    const image = pattern([1, 224, 224, 3]);
    return () => model.predict(image);
  });
}

const findings = [
  await compareOn("MobileNetV2Mid", "Graph"),
  await compareOn("MobileNetV2", "Layers"),
  await compare("adding 16 floats", "cpu", async () => {
    const x = pattern([16]);
    return () => tf.add(x, x);
  }),
];
console.log(JSON.stringify(findings));
