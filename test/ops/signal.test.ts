import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { generatedNames, onTarget } from "../support/backends.ts";
import { assertNearExact } from "../support/close-to-float64.ts";
import { assertClose, checkGradient, noise, numbersOf } from "./linalg-support.ts";

const { signal } = tf;

function transformByDefinition(parts) {
  const length = parts.length / 2;
  return Array.from({ length }, (_, bin) => {
    let [re, im] = [0, 0];
    for (let k = 0; k < length; k++) {
      const angle = (-2 * Math.PI * ((bin * k) % length)) / length;
      re += parts[2 * k] * Math.cos(angle) - parts[2 * k + 1] * Math.sin(angle);
      im += parts[2 * k] * Math.sin(angle) + parts[2 * k + 1] * Math.cos(angle);
    }
    return [re, im];
  });
}

test("transforms match the definition at smooth and prime lengths", async () => {
  for (const length of [1, 2, 3, 8, 30, 31, 37, 64, 74, 400, 509]) {
    const x = noise([length], "complex128");
    await assertClose(signal.fft(x), transformByDefinition(await numbersOf(x)));
    await assertClose(signal.ifft(signal.fft(x)), x);
    const real = noise([length]);
    const spectrum = transformByDefinition(await numbersOf(real.cast("complex128")));
    await assertClose(signal.rfft(real), spectrum.slice(0, Math.floor(length / 2) + 1));
    await assertClose(signal.irfft(signal.rfft(real), { fftLength: length }), real);
  }
});

for (const target of generatedNames) {
  test(`float32 rows in groups agree with float64 rows one by one, on ${target}`, () => {
    const parts = (z) => tf.stack([tf.real(z), tf.imag(z)]);
    onTarget(target, () => {
      for (const [rows, length] of [
        [6, 1],
        [17, 2],
        [32, 128],
        [7, 77],
        [19, 130],
        [16, 34],
        [9, 23],
      ]) {
        const x = noise([rows, length]);
        const exact = tf.stack(tf.unstack(x).map((row) => signal.rfft(row)));
        const spectrum = signal.rfft(x.cast("float32"));
        assertNearExact(parts(spectrum), parts(exact), `rfft of ${length}`);
        assertNearExact(signal.irfft(spectrum, { fftLength: length }), x, `irfft of ${length}`);
      }
      const image = noise([20, 18], "complex128");
      const byRows = (z) => tf.stack(tf.unstack(z).map((row) => signal.fft(row))).transpose();
      assertNearExact(parts(signal.fft2d(image.cast("complex64"))), parts(byRows(byRows(image))), "fft2d");
    });
  });
}

test("the number of rows may be open", async () => {
  const f = (x) => signal.irfft(signal.rfft(x));
  const traced = tf.function(f, { inputSignature: [{ dtype: "float64", shape: [null, 12] }] });
  for (const rows of [0, 3, 5, 31, 33, 100]) await assertClose(traced(noise([rows, 12])), noise([rows, 12]));
});

test("a long prime length is practical", async () => {
  const x = tf.tensor(Float64Array.from({ length: 65537 }, (_, k) => Math.cos((2 * Math.PI * 5 * k) / 65537)));
  const parts = await numbersOf(signal.fft(x));
  assert.deepEqual(
    parts.flatMap((part, at) => (Math.abs(part) > 1e-7 ? [at / 2] : [])),
    [5, 65532],
  );
});

const differentiable = {
  fft: [signal.fft, [2, 5], "complex128"],
  ifft2d: [signal.ifft2d, [2, 3, 4], "complex128"],
  "rfft that cuts": [(x) => signal.rfft(x, { fftLength: 4 }), [2, 7], "float64"],
  "rfft3d that pads": [(x) => signal.rfft3d(x, { fftLength: [3, 2, 5] }), [2, 2, 3, 4], "float64"],
  irfft: [signal.irfft, [2, 4], "complex128"],
  "irfft2d of odd length": [(x) => signal.irfft2d(x, { fftLength: [3, 5] }), [2, 3, 4], "complex128"],
  stft: [(x) => signal.stft(x, { frameLength: 6, frameStep: 2, padEnd: true }), [2, 11], "float64"],
};
for (const [name, [f, shape, dtype]] of Object.entries(differentiable)) {
  test(`gradient of ${name}`, () => checkGradient(f, noise(shape, dtype)));
}

test("frames, also of a length that tracing does not know", () => {
  const framed = (x) => signal.frame(x, { frameLength: 3, frameStep: 2, padEnd: true });
  const traced = tf.function(framed, { inputSignature: [{ dtype: "float32", shape: [null] }] });
  for (const f of [framed, traced]) {
    assert.deepEqual(f(tf.tensor([0, 1, 2, 3, 4, 5, 6])).toArray(), [
      [0, 1, 2],
      [2, 3, 4],
      [4, 5, 6],
      [6, 0, 0],
    ]);
  }
  assert.deepEqual(signal.frame([1, 2], { frameLength: 3, frameStep: 1 }).shape, [0, 3]);
  assert.throws(() => signal.frame([1, 2], { frameLength: 2, frameStep: 0 }), /frameStep must be an integer from 1 to/);
});

test("inverseStft undoes stft away from the ends", async () => {
  const [x, sizes] = [noise([60]), { frameLength: 12, frameStep: 4 }];
  const restored = signal.inverseStft(signal.stft(x, sizes), { ...sizes, windowFn: signal.inverseStftWindowFn(4) });
  await assertClose(tf.tensor((await restored.data()).slice(12, -12)), (await numbersOf(x)).slice(12, -12));
});

test("windows, shifts and the mel matrix are TensorFlow's", async () => {
  await assertClose(signal.hannWindow(5), [0, 0.5, 1, 0.5, 0], 1e-6);
  await assertClose(signal.hannWindow(4), [0, 0.5, 1, 0.5], 1e-6);
  await assertClose(signal.hammingWindow(4, { periodic: false }), [0.08, 0.77, 0.77, 0.08], 1e-6);
  assert.deepEqual(signal.fftShift([0, 1, 2, -2, -1]).toArray(), [-2, -1, 0, 1, 2]);
  assert.deepEqual(signal.ifftShift([[-2, -1, 0, 1, 2]], { axis: -1 }).toArray(), [[0, 1, 2, -2, -1]]);
  const mel = signal.linearToMelWeightMatrix({ numMelBins: 2, numSpectrogramBins: 5 });
  await assertClose(mel, [0, 0, 0.72144693, 0.2785531, 0, 0.90334374, 0, 0.3461546, 0, 0], 1e-6);
});
