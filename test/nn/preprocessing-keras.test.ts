import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertRecorded, recordedFromKeras, tensorOf } from "./keras-support.ts";
import { assertClose, flat } from "./support.ts";

const { inputs, cases, contrast, ranges } = recordedFromKeras("preprocessing");
const make = (name, args) => Reflect.construct(Reflect.get(nn, name), args);
const training = { training: true };

for (const { layer: name, args, adapt, input, output, gradient, vocabulary } of cases) {
  test(`${name}(${JSON.stringify(args).slice(1, -1)}) of ${input} agrees with Keras`, async () => {
    const layer = make(name, args);
    if (adapt) await layer.adapt(tensorOf(inputs[adapt]));
    if (vocabulary) assert.deepEqual(layer.getVocabulary().map(String), vocabulary);
    // Keras's encodings are int64, which no layer here would take.
    const expected = args[0]?.outputMode ? { ...output, dtype: "float32" } : output;
    const x = tensorOf(inputs[input]);
    const tolerance = input === "wide" || input === "tall" ? 2e-4 : 1e-5;
    const answer = (given) => {
      if (!gradient) return [layer.call(given, training)];
      const tape = new tf.GradientTape();
      tape.watch(given);
      const y = tape.record(() => layer.call(given, training));
      return [y, tape.gradient(y, given, { outputGradients: y.mul(2) })];
    };
    const inputSignature = [{ dtype: x.dtype, shape: x.shape.map((size, axis) => (axis === 0 ? null : size)) }];
    const [y, dx] = tf.function(answer, { inputSignature })(x);
    assertRecorded(y, expected, tolerance);
    if (gradient) assertRecorded(dx, gradient, tolerance);
  });
}

test("RandomContrast at a fixed gain agrees with Keras", () => {
  const x = tensorOf(inputs.wide);
  // The gain cannot be fixed, but it is the first draw after the seed.
  tf.random.setSeed(3);
  const share = tf.random.uniform([1]).item();
  const layer = new nn.RandomContrast([0, (contrast.gain - 1) / share]);
  tf.random.setSeed(3);
  assertClose(layer.call(x.slice(0), training), contrast.output.values.slice(0, 28), 1e-4);
});

/** Each reads Keras's parameters off what a layer made of images whose two channels are 128 plus the column and the row. */
const PARAMETERS = {
  RandomRotation: (at) => [(Math.atan2(at(4, 5, 1) - 128, at(4, 5, 0) - 128) * 180) / Math.PI],
  RandomZoom: (at) => [at(5, 4, 1) - 128],
  RandomTranslation: (at) => [128 - at(4, 4, 0), 128 - at(4, 4, 1)],
  RandomBrightness: (at) => [at(4, 4, 0) - 128],
  RandomContrast: (at) => [at(4, 5, 0) - 128],
};

for (const { layer: name, args, least, greatest } of ranges) {
  test(`${name} draws for each image from Keras's range`, () => {
    const count = 400;
    const ramp = Array.from({ length: 81 }, (_, at) => [124 + (at % 9), 124 + Math.floor(at / 9)]);
    const images = tf.tensor(Array(count).fill(ramp), { shape: [count, 9, 9, 2] });
    tf.random.setSeed(2);
    const pixels = flat(tf.function((x) => make(name, args).call(x, training))(images));
    const drawn = Array.from({ length: count }, (_, image) =>
      PARAMETERS[name]((row, column, channel) => pixels[((image * 9 + row) * 9 + column) * 2 + channel]),
    );
    for (const at of least.keys()) {
      const values = drawn.map((parameters) => parameters[at]);
      const toShare = (value) => (value - least[at]) / (greatest[at] - least[at]);
      assertClose([Math.min(...values), Math.max(...values)].map(toShare), [0, 1], 0.02);
    }
  });
}
