import { call, float32, int32, int64, random, type WrittenCall, withGradient } from "./build.ts";

const [matrix, other] = [0, 1].map((seed) => random([2, 3], { seed }));
const positive = (shape: number[], seed = 0) => random(shape, { from: 0.5, to: 3, seed });
const [images, imageGradient] = [0, 1].map((seed) => random([1, 3, 4, 2], { seed }));
const [scale, offset, mean, variance] = [0, 1, 2, 3].map((seed) => positive([2], seed));
const seed = int64([7, -3]);

const ones = [1, 1, 1, 1];
const dilation = { strides: ones, rates: [1, 1, 2, 1], padding: "SAME" };
const pooling = { ksize: [1, 2, 2, 1], strides: [1, 2, 2, 1], padding: "VALID" };
const poolInput = float32([1, 5, 3, 2, 4, 0, 6, 8], [1, 2, 4, 1]);
const pooled = [poolInput, float32([5, 8], [1, 1, 2, 1]), random([1, 2, 4, 1])];
const channelRanges = [float32([-1, -0.3, 0]), float32([1, 1.5, 0.7])];

export const NUMERIC_CALLS: WrittenCall[] = [
  call("AccumulateNV2", [matrix, other], { shape: [2, 3] }),
  call("ApproximateEqual", [matrix, other], { tolerance: 1 }),
  withGradient("CheckNumericsV2", [matrix], { message: "finite" }),
  call("CheckNumericsV2", [float32([1, -Infinity])], { message: "finite" }),
  call("IgammaGradA", [positive([5]), positive([5], 1)]),
  call("IgammaGradA", [float32([-Infinity, -1e20, -1]), float32(2)]),
  withGradient("InvGrad", [matrix, other]),
  ...[
    [3, 2],
    [2, 3],
  ].map((shape) => withGradient("Qr", [random(shape)])),
  call("Qr", [random([3, 2], { dtype: "complex64" })], { full_matrices: true }),

  withGradient("BiasAddV1", [matrix, random([3])]),
  ...["Dilation2DBackpropInput", "Dilation2DBackpropFilter"].map((op) =>
    call(op, [images, random([2, 2, 2]), imageGradient], dilation),
  ),
  call("FakeQuantWithMinMaxArgsGradient", [matrix, other], { min: -1, max: 1 }),
  call("FakeQuantWithMinMaxVarsGradient", [matrix, other, float32(-1), float32(0.5)], { num_bits: 4 }),
  withGradient("FakeQuantWithMinMaxVarsPerChannel", [matrix, ...channelRanges], { narrow_range: true }),
  call("FakeQuantWithMinMaxVarsPerChannelGradient", [matrix, other, ...channelRanges]),
  {
    ...withGradient("FusedBatchNormV2", [images, scale, offset, mean, variance], { is_training: false }),
    unspecified: [3, 4],
  },
  ...["FusedBatchNormGrad", "FusedBatchNormGradV2"].map((op) => ({
    ...call(op, [imageGradient, images, scale, mean, variance], { is_training: false }),
    unspecified: [3, 4],
  })),
  call("LRNGrad", [
    float32([1, -2], [1, 1, 1, 2]),
    float32([2, 2], [1, 1, 1, 2]),
    float32([2 / 3, 2 / 3], [1, 1, 1, 2]),
  ]),
  withGradient("MaxPoolGradGrad", pooled, pooling),
  call("MaxPoolGradGradV2", [...pooled, int32(pooling.ksize), int32(pooling.strides)], { padding: "VALID" }),
  withGradient(
    "MaxPool3DGradGrad",
    pooled.map((x) => x.expandDims(0)),
    { ksize: [1, ...pooling.ksize], strides: [1, ...pooling.strides], padding: "VALID" },
  ),
  call("MaxPoolGradWithArgmax", [poolInput, random([1, 1, 2, 1]), int64([1, 7], [1, 1, 2, 1])], pooling),

  call("StatelessRandomGammaV2", [int32([2, 3]), seed, float32([0.4, 1, 5])]),
  call("StatelessRandomGetAlg", []),
  call("StatelessRandomGetKeyCounterAlg", [seed]),
];
