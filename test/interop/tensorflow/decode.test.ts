// The decoding ops against TensorFlow's pixels, on PNG files of every kind and on JPEG files that libjpeg writes.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { zlibSync } from "fflate";
import * as tf from "millrace";
import { tensorflowPython } from "../../../scripts/peers.ts";
import { scratchFolder } from "../../io/support.ts";
import { SAMPLES_BY_COLOUR_TYPE, writePng } from "../../ops/png-writer.ts";
import { randomNumbers } from "../tfjs-models/peer.ts";

const DEPTHS_BY_COLOUR_TYPE = { 0: [1, 2, 4, 8, 16], 2: [8, 16], 3: [1, 2, 4, 8], 4: [8, 16], 6: [8, 16] };
const PHOTOS = ["420.jpg", "444.jpg", "progressive.jpg", "grey.jpg"];
const MODEL_FILES = ["420.jpg", "2-8-plain.png"];
const CHANNELS = [0, 1, 3, 4];
const DTYPES = ["uint8", "uint16", "float32"];
const OPAQUE = { uint8: 255, uint16: 65535, float32: 1 };
const FAST_TRANSFORM = { most: 8, mean: 1.5 };
const LEVEL = { uint8: 1, uint16: 256, float32: 1 / 255 };

const folder = scratchFolder({ after });
const random = randomNumbers(1);
const words = (...values) => values.flatMap((value) => [24, 16, 8, 0].map((shift) => (value >> shift) & 255));
const PRIMARIES = words(31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000);
const COLOUR_CHUNKS = {
  srgb: { sRGB: [0] },
  ...Object.fromEntries([0, 20000, 45455, 95100, 100000, 104000, 220000].map((g) => [`gamma${g}`, { gAMA: words(g) }])),
  gammaThenSrgb: { gAMA: words(100000), sRGB: [0] },
  srgbThenGamma: { sRGB: [0], gAMA: words(70000) },
  primaries: { cHRM: PRIMARIES },
  primariesAndGamma: { cHRM: PRIMARIES, gAMA: words(55556) },
  profile: { iCCP: [112, 0, 0, ...zlibSync(rgbProfile())] },
  profileAndGamma: { iCCP: [112, 0, 0, ...zlibSync(rgbProfile())], gAMA: words(45455) },
  codePoints: { cICP: [1, 13, 0, 1] },
};

/** The header of an ICC profile for an RGB monitor, with no tags. */
function rgbProfile() {
  const profile = Buffer.alloc(256);
  profile.set(words(profile.length));
  profile.write("mntrRGB XYZ ", 12);
  profile.write("acsp", 36);
  profile.set(words(0xf6d6, 0x10000, 0xd32d), 68);
  return profile.map((byte, at) => (at < 132 ? byte : (at * at * 31) >> 3));
}

const integers = (count, bits) => Array.from({ length: count }, () => Math.floor(random() * 2 ** bits));

function writePngFiles(colourType, depth) {
  const channels = SAMPLES_BY_COLOUR_TYPE[colourType];
  // Some pixels are dark, where a gamma matters most, and some are grey.
  const samples = integers(11 * 9 * channels, depth).map((sample, at) =>
    at % 60 < 24 ? sample >> (depth / 2) : sample,
  );
  samples.fill(samples.at(-1), -3 * channels);
  const palette = colourType === 3 ? { PLTE: integers(3 * 2 ** depth, 8) } : {};
  const firstColour = samples.slice(0, channels).flatMap((sample) => [sample >> 8, sample & 255]);
  const transparent = { chunks: { ...palette, tRNS: colourType === 3 ? integers(2, 8) : firstColour } };
  const sBIT = Array(colourType === 3 ? 3 : channels).fill(Math.ceil(depth * 0.6));
  const described = Object.entries({ ...COLOUR_CHUNKS, fewerBits: { sRGB: [0], sBIT } });
  const variants = {
    plain: {},
    interlaced: { interlaced: true },
    ...Object.fromEntries(described.map(([name, chunks]) => [name, { chunks: { ...chunks, ...palette } }])),
    lateGamma: { chunks: { ...palette, gAMA: words(45455) }, interlaced: true },
    ...(colourType < 4 && { transparent, transparentSrgb: { chunks: { sRGB: [0], ...transparent.chunks } } }),
  };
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
const jpegCalls = (attrs) => PHOTOS.map((file) => ({ op: "DecodeJpeg", file, attrs }));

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
    most: 0,
    mean: 0,
    calls: jpegCalls({ dct_method: "INTEGER_ACCURATE" }),
  },
  { name: "JPEG files with the default transform", ...FAST_TRANSFORM, calls: PHOTOS.flatMap(everyOutput) },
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
  if (attrs.channels !== 4 || !/^\d-[124]-(?!transparent)/.test(file)) return values;
  return values.map((value, at) => (at % 4 === 3 ? OPAQUE[dtype] : value));
}

for (const group of GROUPS) {
  test(`${group.name} decode to TensorFlow's pixels`, async () => {
    const failures = [];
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
      if (most > group.most || mean > group.mean)
        failures.push(`${label} is off by up to ${most}, and ${mean} on average`);
    }
    assert.deepEqual(failures, []);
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
