// The decoding ops against TensorFlow's pixels. A PNG has one right answer; JPEG decoders differ in their rounding.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import * as tf from "millrace";
import { tensorflowPython } from "../../../scripts/peers.ts";
import { scratchFolder } from "../../io/support.ts";
import { SAMPLES_BY_COLOUR_TYPE, writePng } from "../../ops/png-writer.ts";
import { randomNumbers } from "../tfjs-models/peer.ts";

const DEPTHS_BY_COLOUR_TYPE = { 0: [1, 2, 4, 8, 16], 2: [8, 16], 3: [1, 2, 4, 8], 4: [8, 16], 6: [8, 16] };
const JPEG_FILES = ["420.jpg", "444.jpg", "progressive.jpg", "grey.jpg"];
const MODEL_FILES = ["420.jpg", "2-8-plain.png"];
const CHANNELS = [0, 1, 3, 4];
const DTYPES = ["uint8", "uint16", "float32"];
const OPAQUE = { uint8: 255, uint16: 65535, float32: 1 };
const FAST_TRANSFORM = { most: 8, mean: 1.5 };
const LEVEL = { uint8: 1, uint16: 256, float32: 1 / 255 };

const folder = scratchFolder({ after });
const random = randomNumbers(1);
const integers = (count, bits) => Array.from({ length: count }, () => Math.floor(random() * 2 ** bits));

function writePngFiles(colourType, depth) {
  const channels = SAMPLES_BY_COLOUR_TYPE[colourType];
  const samples = integers(11 * 9 * channels, depth);
  const palette = colourType === 3 ? { PLTE: integers(3 * 2 ** depth, 8) } : {};
  const firstColour = samples.slice(0, channels).flatMap((sample) => [sample >> 8, sample & 255]);
  const transparent = { chunks: { ...palette, tRNS: colourType === 3 ? integers(2, 8) : firstColour } };
  const variants = { plain: {}, interlaced: { interlaced: true }, ...(colourType < 4 && { transparent }) };
  return Object.entries(variants).map(([variant, options]) => {
    const file = `${colourType}-${depth}-${variant}.png`;
    writeFileSync(
      join(folder, file),
      writePng({ width: 11, height: 9, samples, colourType, depth, chunks: palette, ...options }),
    );
    return file;
  });
}

const pngFiles = Object.entries(DEPTHS_BY_COLOUR_TYPE).flatMap(([colourType, depths]) =>
  depths.flatMap((depth) => writePngFiles(Number(colourType), depth)),
);
const everyOutput = (file) =>
  CHANNELS.flatMap((channels) => DTYPES.map((dtype) => ({ op: "DecodeImage", file, attrs: { channels, dtype } })));
const jpegCalls = (attrs) => JPEG_FILES.map((file) => ({ op: "DecodeJpeg", file, attrs }));

/** The greatest and the mean error allowed, in levels of 8 bits. */
const GROUPS = [
  { name: "PNG files of every kind", most: 0, mean: 0, calls: pngFiles.flatMap(everyOutput) },
  {
    name: "PNG files through the other ops",
    most: 0,
    mean: 0,
    calls: [
      { op: "DecodePng", file: "6-16-plain.png", attrs: {} },
      { op: "DecodePng", file: "2-8-plain.png", attrs: { dtype: "uint16", channels: 1 } },
      { op: "DecodeJpeg", file: "2-8-plain.png", attrs: { ratio: 2 } },
    ],
  },
  {
    name: "JPEG files with the accurate transform",
    most: 4,
    mean: 0.5,
    calls: jpegCalls({ dct_method: "INTEGER_ACCURATE" }),
  },
  { name: "JPEG files with the default transform", ...FAST_TRANSFORM, calls: JPEG_FILES.flatMap(everyOutput) },
  { name: "JPEG files made smaller", ...FAST_TRANSFORM, calls: [2, 4, 8].flatMap((ratio) => jpegCalls({ ratio })) },
];

const calls = GROUPS.flatMap((group) => group.calls);
writeFileSync(join(folder, "calls.json"), JSON.stringify(calls));
execFileSync(tensorflowPython(), [fileURLToPath(new URL("decode.py", import.meta.url)), folder, ...MODEL_FILES], {
  stdio: "pipe",
});
const { answers, thumbnails } = JSON.parse(readFileSync(join(folder, "answers.json"), "utf8"));
const contentsOf = (file) => readFileSync(join(folder, file));

/** TensorFlow gives an opaque PNG of 1, 2 or 4 bits an alpha of 1, 3 or 15, which is nearly transparent. */
function corrected({ file, attrs }, { dtype, values }) {
  if (attrs.channels !== 4 || !/^\d-[124]-(plain|interlaced)/.test(file)) return values;
  return values.map((value, at) => (at % 4 === 3 ? OPAQUE[dtype] : value));
}

for (const group of GROUPS) {
  test(`${group.name} decode to TensorFlow's pixels`, async () => {
    for (const call of group.calls) {
      const [expected, label] = [answers[calls.indexOf(call)], JSON.stringify(call)];
      const decode = () =>
        tf.executeOp(call.op, [tf.tensor(contentsOf(call.file), { dtype: "string" })], call.attrs)[0];
      if (!expected) {
        assert.throws(decode, { code: "INVALID_ARGUMENT" }, label);
        continue;
      }
      const image = decode();
      assert.deepEqual([image.dtype, image.shape], [expected.dtype, expected.shape], label);
      const values = corrected(call, expected);
      const errors = Array.from(await image.data(), (value, at) => Math.abs(value - values[at]) / LEVEL[image.dtype]);
      const [most, mean] = [Math.max(...errors), errors.reduce((a, b) => a + b) / errors.length];
      assert.ok(most <= group.most && mean <= group.mean, `${label} is off by up to ${most}, and ${mean} on average`);
    }
  });
}

test("a SavedModel that starts with decoding answers a synchronous call", async () => {
  const model = await tf.loadSavedModel(join(folder, "model"));
  const files = tf.tensor(MODEL_FILES.map(contentsOf), { dtype: "string" });
  const values = await model.signatures.serving_default({ files }).thumbnails.data();
  assert.equal(values.length, thumbnails.length);
  for (const [at, value] of values.entries())
    assert.ok(Math.abs(value - thumbnails[at]) <= FAST_TRANSFORM.most, `${value} at ${at}`);
});
