// What the types must accept and refuse. `npm run typecheck` checks this file, and nothing runs it.

import * as tf from "millrace";
import * as data from "millrace/data";
import * as nn from "millrace/nn";

declare const x: tf.Tensor;
declare const variable: tf.Variable;
const { meanSquaredError: loss, sparseSoftmaxCrossEntropy } = nn.losses;
const optimizer = new nn.Adam();

export function tracedFunctions(): void {
  const inputSignature = [{ dtype: "float32", shape: [null] }] as const;
  const signed = tf.function((input: tf.Tensor) => input.square(), { inputSignature });
  signed([1, 2]) satisfies tf.Tensor;
  signed.callAsync(new Float32Array(2)) satisfies Promise<tf.Tensor>;
  [x].map(signed) satisfies tf.Tensor[];
  const nested = tf.function((inputs: { a: tf.Tensor }) => inputs.a, { inputSignature: [{ a: inputSignature[0] }] });
  nested({ a: [1] });
  // @ts-expect-error The key is misspelt.
  nested({ b: [1] });

  const unsigned = tf.function((input: tf.Tensor, times: number) => input.mul(times));
  unsigned(variable, 2);
  // @ts-expect-error Without a signature, the body would get the array itself.
  unsigned([1, 2], 2);
  unsigned satisfies tf.TracedFunction<[tf.Tensor, number], tf.Tensor>;
}

export function variablesAsTensors(dense: nn.Dense, attention: nn.MultiHeadAttention): void {
  dense.call(variable);
  attention.call({ query: variable, value: x });
  nn.predict(dense, variable);
  nn.predict(dense, [[1, 2]]);
  nn.predict(dense, data.fromTensorSlices(x).batch(2));
  nn.fit(dense, { x: variable, y: variable }, { loss, optimizer });
  tf.grad((input: tf.Tensor) => input.sum())(variable);
  tf.valueAndGrad((input: tf.Tensor) => input.sum())(variable);
  tf.jacobian((input: tf.Tensor) => input.sum())(variable);
  tf.hessian((input: tf.Tensor) => input.sum())(variable);
  tf.scan((sum, item) => [sum.add(item), item], x, variable);
  tf.jvp((input: tf.Tensor) => input.sum(), [variable], [x]);
  tf.whileLoop(
    (sum) => sum.less(9),
    (sum) => [sum.add(1)],
    [variable],
  );
  tf.mapFn((item: tf.Tensor) => item.square(), variable);
  tf.copyTo(variable, "CPU:0");
  tf.saveNpy("a.npy", variable);
  tf.saveSafetensors("a.safetensors", { variable });
}

export function weightsOfOneOutput({ x, y, sampleWeight }: nn.Examples): void {
  loss(y, x, sampleWeight);
}

export function stages(): void {
  const model = new nn.Sequential([new nn.Dense(2), (input) => input.relu(), new nn.BatchNorm()]);
  model.layers[0].variables satisfies tf.Variable[];
  model.layers[2].movingMean satisfies tf.Variable | undefined;
  model satisfies nn.Sequential;
  model satisfies nn.Layer;
  const many = new nn.Sequential(Array.from({ length: 3 }, () => new nn.Dense(2)));
  many.layers[1].trainable = false;
  many.call(x) satisfies tf.Tensor;
  const joined = new nn.Sequential([([a, b]: tf.Tensor[]) => a.add(b), model, (sum) => ({ sum })]);
  joined.call([x, variable]).sum satisfies tf.Tensor;
  // @ts-expect-error It takes several.
  joined.call(x);
}

export async function scores(model: nn.Dense): Promise<void> {
  const history = await nn.fit(
    model,
    { x, y: x },
    {
      onEpoch: ({ validation }) => validation?.own.toFixed(),
      loss,
      optimizer,
      metrics: { own: (labels, output) => output.sub(labels), matrix: nn.metrics.confusionMatrix(2) },
      callbacks: [nn.callbacks.earlyStopping({ monitor: "own" }), nn.callbacks.reduceRateOnPlateau()],
    },
  );
  history[0].scores.matrix satisfies number[][];
  // @ts-expect-error It is misspelt.
  history[0].scores.onw;
  // @ts-expect-error It is misspelt.
  await nn.fit(model, { x, y: x }, { loss, optimizer, callbacks: [nn.callbacks.earlyStopping({ monitor: "los" })] });
  // @ts-expect-error There are no metrics.
  (await nn.evaluate(model, { x, y: x }, { loss })).accuracy;

  const own = await nn.evaluate(
    model,
    { x, y: x },
    { loss, metrics: { error: (labels, output) => output.sub(labels) } },
  );
  own.error satisfies number;
  const metrics = { accuracy: nn.metrics.accuracy };
  const options: nn.FitOptions = { loss, optimizer, metrics, onEpoch: (report: nn.EpochReport) => report };
  (await nn.fit(model, { x, y: x }, options)) satisfies nn.EpochReport[];
  (await nn.fit(model, { x, y: x }, { loss, optimizer, metrics })) satisfies nn.EpochReport[];
  const counter: nn.FitCallback<{ loss: number }, { steps: number }> = {
    onStep: (_, { state }) => Object.assign(state, { steps: (state.steps ?? 0) + 1 }),
  };
  await nn.fit(model, data.fromTensorSlices({ x, y: x }).batch(2), {
    loss,
    optimizer,
    metrics,
    callbacks: [counter, { onEpoch: (report, run) => report.scores.accuracy > 0.9 && run.stop() }],
  });
}

export async function severalInputsAndOutputs(
  model: nn.Layer<[tf.Tensor, tf.Tensor], { kind: tf.Tensor; size: tf.Tensor }>,
): Promise<void> {
  const examples = { x: [x, x], y: { kind: x, size: x } };
  const [{ scores }] = await nn.fit(model, examples, {
    loss: { kind: sparseSoftmaxCrossEntropy, size: (labels, sizes) => sizes.sub(labels).abs() },
    lossWeights: { size: 0.5 },
    metrics: {
      right: nn.metrics.ofOutput("kind", nn.metrics.accuracy),
      error: nn.metrics.ofOutput("size", nn.metrics.rootMeanSquaredError()),
    },
    optimizer,
  });
  [scores.right, scores.error, scores.size_loss] satisfies (number | undefined)[];
  (await nn.predict(model, examples.x)).kind satisfies tf.Tensor;
  // @ts-expect-error The output is misspelt.
  await nn.evaluate(model, examples, { loss: { sise: loss } });
  // @ts-expect-error The output is misspelt.
  await nn.evaluate(model, examples, { loss: { size: loss }, metrics: { error: nn.metrics.ofOutput("sise", loss) } });
}
