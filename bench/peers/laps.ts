// Loads a model in a new process, and calls it on each of a list of shapes, twice over. It prints a `LapsReading`.

import { createRequire } from "node:module";
import { join } from "node:path";
import { fillPattern, type InputSpec } from "../cases.ts";

export interface LapsRequest {
  readonly peer: "millrace" | "onnxruntime";
  /** The path of a model, without the extension of its twin. Without one, some eager ops are run. */
  readonly model: string | undefined;
  readonly inputs: readonly InputSpec[];
  readonly threads: number;
  readonly packages: string;
}

/** In milliseconds. */
export interface LapsReading {
  readonly loading: number;
  readonly laps: readonly (readonly number[])[];
  readonly peakBytes: number;
}

/** Makes the input, and gives the call. */
type Prepare = (input: InputSpec) => () => unknown;

const request: LapsRequest = JSON.parse(process.argv[2]);

async function loadMillrace(): Promise<Prepare> {
  const tf = await import("millrace");
  tf.configureThreads({ count: request.threads });
  const signature = request.model && (await tf.loadSavedModel(request.model)).signatures.serving_default;
  const kernel = tf.random.normal([256, 256]);
  return (spec) => {
    const x = tf.tensor(fillPattern(spec), { shape: spec.shape });
    if (signature) return () => signature({ input: x }).output_0.data();
    return () => x.matMul(kernel).relu().softmax().transpose().matMul(x).mean({ axis: 0 }).data();
  };
}

async function loadOnnxruntime(): Promise<Prepare> {
  const ort = createRequire(join(request.packages, "package.json"))("onnxruntime-node");
  const options = { intraOpNumThreads: request.threads, interOpNumThreads: 1 };
  const session = await ort.InferenceSession.create(`${request.model}.onnx`, options);
  return (spec) => {
    const input = new ort.Tensor("int64", BigInt64Array.from(fillPattern(spec), BigInt), spec.shape);
    return () => session.run({ input });
  };
}

const loadingStart = performance.now();
const prepare = await (request.peer === "millrace" ? loadMillrace() : loadOnnxruntime());
const loading = performance.now() - loadingStart;
const laps: number[][] = [[], []];
for (const lap of laps) {
  for (const input of request.inputs) {
    const call = prepare(input);
    const start = performance.now();
    await call();
    lap.push(performance.now() - start);
  }
}
const reading: LapsReading = { loading, laps, peakBytes: 1024 * process.resourceUsage().maxRSS };
console.log(JSON.stringify(reading));
