// Cuts one window from each image. What lies outside the image is filled with zeros or noise.

import { times, total } from "../../core/arrays.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkConcreteShape, elementCount } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import { Philox, Variates } from "../random/philox.ts";
import { requireShape } from "../shape-support.ts";
import { requireImages, sizesIn } from "./support.ts";

const single = Math.fround;

const ATTRS = {
  centered: attr.bool(true),
  normalized: attr.bool(true),
  uniform_noise: attr.bool(true),
  noise: attr.choice(["uniform", "gaussian", "zero", ""], "uniform"),
};
type Glimpsing = AttrValues<typeof ATTRS>;

/** The first version takes an offset as the window's middle; the second does so only if both options are set. */
function startOf(offset: number, size: number, window: number, attrs: Glimpsing, version: number): number {
  const isMiddle = version === 1 || (attrs.normalized && attrs.centered);
  const pixels = attrs.normalized ? single(offset * size) : offset;
  const moved = attrs.centered ? single(pixels / (isMiddle ? 2 : 1) + size / 2) : pixels;
  return Math.trunc(isMiddle ? single(moved - window / 2) : moved);
}

const extremeOf = (values: Float32Array, pick: (a: number, b: number) => number): number =>
  values.reduce((a, b) => pick(a, b), values[0] ?? 0);

/** Noise that resembles an image: over its range if uniform, and otherwise with each channel's mean and deviation. */
function noiseLike(image: Float32Array, channels: number, kind: string, random: Variates): (channel: number) => number {
  if (kind === "zero" || image.length === 0) return () => 0;
  if (kind === "uniform") {
    const [lowest, highest] = [extremeOf(image, Math.min), extremeOf(image, Math.max)];
    return () => lowest + random.uniform() * (highest - lowest);
  }
  const area = image.length / channels;
  const samplers = times(channels, (channel) => {
    const plane = Float32Array.from({ length: area }, (_, at) => image[at * channels + channel]);
    const mean = total([...plane]) / area;
    const deviation = Math.sqrt(total(Array.from(plane, (x) => (x - mean) ** 2)) / area);
    const [lowest, highest] = [extremeOf(plane, Math.min), extremeOf(plane, Math.max)];
    return () => Math.min(Math.max(mean + deviation * random.normal(), lowest), highest);
  });
  return (channel) => samplers[channel]();
}

for (const [name, version] of [
  ["ExtractGlimpse", 1],
  ["ExtractGlimpseV2", 2],
] as const) {
  defineOp(name, {
    inputs: { input: "float32", size: "int32", offsets: "float32" },
    outputs: { glimpse: "float32" },
    attrs: ATTRS,
    hostInputs: ["size"],
    shape: ({ input, size, offsets }, { uniform_noise, noise }) => {
      if (uniform_noise && noise !== "" && noise !== "uniform") {
        throw invalidArgument(`noise is "${noise}", so uniform_noise must be false.`);
      }
      const [images, , , channels] = requireImages("input", input);
      return [requireShape("offsets", offsets, [images, 2])[0], ...sizesIn("size", size, 2), channels];
    },
    host: ({ input, offsets }, attrs, { shapes: [shape] }) => {
      const data = new Float32Array(elementCount(checkConcreteShape(shape)));
      const [batch, height, width, channels] = input.shape;
      const kind = attrs.noise || (attrs.uniform_noise ? "uniform" : "gaussian");
      let written = 0;
      for (let image = 0; image < batch && data.length > 0; image++) {
        const pixels = input.numbers.subarray(
          image * height * width * channels,
          (image + 1) * height * width * channels,
        );
        const place = Float32Array.from(offsets.numbers.subarray(2 * image, 2 * image + 2));
        const [top, left] = [1, 2].map((axis) =>
          startOf(place[axis - 1], input.shape[axis], shape[axis], attrs, version),
        );
        // The op is stateless, so the noise is seeded by the window's place.
        const random = new Variates(new Philox(new Uint32Array(place.buffer), [0, 0, image, 0]), false);
        let noise: ((channel: number) => number) | undefined;
        for (let at = 0; at < shape[1] * shape[2]; at++) {
          const [row, column] = [top + Math.floor(at / shape[2]), left + (at % shape[2])];
          const isInside = row >= 0 && row < height && column >= 0 && column < width;
          if (!isInside) noise ??= noiseLike(pixels as Float32Array, channels, kind, random);
          for (let channel = 0; channel < channels; channel++) {
            data[written++] = noise && !isInside ? noise(channel) : pixels[(row * width + column) * channels + channel];
          }
        }
      }
      return { shape, data };
    },
    grad: version === 1 ? null : undefined,
  });
}
