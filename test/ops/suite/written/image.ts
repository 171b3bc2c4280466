import { call, float32, int32, int64, random, text, type WrittenCall, withGradient } from "./build.ts";

const picture = random([1, 4, 5, 2]);
const rgb = random([2, 3, 3], { from: 0, to: 1 });
const colorTies = float32([
  [
    [0, 0, 0],
    [0.5, 0.5, 0.5],
    [1, 1, 0],
    [0, 1, 1],
    [1, 0, 1],
    [1, 0, 0],
    [-1, -2, -3],
    [2, -1, 0.5],
  ],
]);
const tilt = float32([[0.9, 0.4, -3.3, -0.3, 1.7, 2.1, 0.02, -0.01]]);
const boxes = random([12, 4], { from: 0, to: 1 });
const scores = random([12], { from: 0, to: 1 });
const outlines = float32([
  [
    [0.1, 0.2, 0.8, 0.9],
    [-0.5, 0.4, 0.6, 1.5],
    [0.9, 0.9, 0.1, 0.1],
  ],
]);
const FILTERS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"];
const BOTH = [false, true];
const placement = [float32([0.6, 1.3]), float32([0.3, -1.2])];

export const IMAGE_CALLS: WrittenCall[] = [
  withGradient("RGBToHSV", [colorTies]),
  call("AdjustHue", [colorTies, float32(-0.7)]),
  call("AdjustSaturation", [colorTies, float32(1.8)]),
  call("AdjustSaturation", [rgb, float32(-1)]),
  call("ResizeBilinear", [float32([1, Infinity, Number.NaN, 4], [1, 2, 2, 1]), int32([2, 2])]),
  call("ResizeArea", [float32([1, 2, 3, 4, Infinity], [1, 1, 5, 1]), int32([1, 3])]),
  withGradient("ResizeBilinear", [random([1, 2, 2, 9]), int32([3, 1])], { half_pixel_centers: true }),
  ...FILTERS.map((kernel_type) =>
    call("ScaleAndTranslate", [random([1, 7, 3, 1]), int32([4, 4]), ...placement], { kernel_type }),
  ),
  call("ScaleAndTranslateGrad", [random([1, 3, 4, 2]), picture, ...placement]),
  withGradient("ImageProjectiveTransformV2", [picture, tilt, int32([3, 4])], { interpolation: "BILINEAR" }),
  ...["CONSTANT", "NEAREST", "REFLECT", "WRAP"].flatMap((fill_mode) =>
    ["NEAREST", "BILINEAR"].map((interpolation) =>
      call(
        "ImageProjectiveTransformV3",
        [
          random([1, 3, 4, 1], { dtype: interpolation === "NEAREST" ? "uint8" : "float32", from: 0, to: 255 }),
          tilt,
          int32([7, 9]),
          float32(7),
        ],
        { fill_mode, interpolation },
      ),
    ),
  ),
  call("CropAndResize", [picture, float32([]), int32([]), int32([2, 2])]),
  call("NonMaxSuppression", [boxes, scores, int32(8)], { iou_threshold: 0.2 }),
  call("NonMaxSuppressionV3", [boxes, float32(Array(12).fill(1)), int32(8), float32(0.1), float32(0)]),
  call("NonMaxSuppressionV5", [boxes, scores, int32(12), float32(0.1), float32(0.2), float32(0.1)]),
  call("NonMaxSuppressionV5", [
    boxes.cast("float16"),
    scores.cast("float16"),
    int32(12),
    ...[0.1, 0.2, 0.1].map((x) => float32(x).cast("float16")),
  ]),
  ...[1, 3, 4].map((channels) =>
    call("DrawBoundingBoxes", [float32(Array(30 * channels).fill(0), [1, 5, 6, channels]), outlines]),
  ),
  ...["ExtractGlimpse", "ExtractGlimpseV2"].flatMap((op) =>
    BOTH.flatMap((centered) =>
      BOTH.map((normalized) =>
        call(
          op,
          [
            random([2, 5, 4, 1]),
            int32([2, 3]),
            float32([
              [0.7, -0.4],
              [0.2, 1.1],
            ]),
          ],
          { centered, normalized, uniform_noise: false, noise: "zero" },
        ),
      ),
    ),
  ),
  ...BOTH.map((normalize) =>
    call(
      "EditDistance",
      [
        ...[int64([0, 0, 0, 1, 0, 2, 1, 0], [4, 2]), text([..."cata"]), int64([2, 3])],
        ...[int64([0, 0, 0, 1, 0, 2, 0, 3, 3, 0, 3, 1], [6, 2]), text([..."actsab"]), int64([4, 4])],
      ],
      { normalize },
    ),
  ),
  ...[0, 0.3, 0.6, 0.9, 1].map((covered, seed) =>
    call("StatelessSampleDistortedBoundingBox", [
      int32([375, 500, 3]),
      float32([[[0.1, 0.2, 0.6, 0.9]]]),
      float32(covered),
      int64([seed, -5]),
    ]),
  ),
];
