// A good call of each public function and method, from which junk.test.ts makes bad ones.

import * as tf from "millrace";
import * as nn from "millrace/nn";

const marked = new WeakSet();

/** Marks an argument as an options object. Its further names are learnt from the error for an unknown one. */
export function options(required = {}) {
  marked.add(required);
  return required;
}

export const isOptions = (value) => marked.has(value);

const O = options();
const ints = (values) => tf.tensor(values, { dtype: "int32" });
const matrix = tf.tensor([2, 1, 1, 3], { shape: [2, 2] });
const vector = tf.tensor([0.25, 0.5]);
const ids = ints([0, 1]);
const flags = tf.tensor([true, false]);
const texts = tf.tensor(["12", "34"]);
const sequence = tf.ones([1, 2, 2]);
const image = tf.ones([1, 2, 2, 3]);
const boxes = tf.tensor([[0, 0, 1, 1]]);
const wave = tf.ones([2, 2, 4]);
const spectrum = tf.complex(wave, wave);
const square = (x) => tf.square(x);
const nothing = () => {};

export const samples = { O, ints, matrix, vector, ids, flags, sequence, image, square, nothing };

/** Each row has some functions' names, and arguments that suit them all. */
const ROWS = {
  tf: [
    [
      `abs acos acosh angle asin asinh atan atanh ceil conj cos cosh digamma elu erf erfc erfinv exp expm1 floor identity
      imag isFinite isInf isNan l2Loss lgamma log log1p logSigmoid ndtri negative rank real reciprocal relu relu6 round
      rsqrt selu sigmoid sign silu sin sinh softplus softsign sqrt square stopGradient tan tanh`,
      vector,
    ],
    [
      `add atan2 biasAdd complex divide divideNoNan equal floorDiv floorMod greater greaterEqual less lessEqual maximum
      minimum multiply multiplyNoNan notEqual pow squaredDifference subtract xlog1py xlogy`,
      matrix,
      vector,
    ],
    [
      `argMax argMin argSort checkNumerics countNonzero cumprod cumsum cumulativeLogSumExp gelu l2Normalize leakyRelu
      logSoftmax moments onesLike reduceLogSumExp reduceMax reduceMean reduceMin reduceProd reduceStd reduceSum
      reduceVariance shape size softmax sort squeeze unique unstack variable zerosLike`,
      vector,
      O,
    ],
    ["bitwiseAnd bitwiseOr bitwiseXor leftShift rightShift", ids, ids],
    ["logicalAnd logicalOr", flags, flags],
    ["logicalNot", flags],
    ["reduceAll reduceAny", flags, O],
    ["bincount sequenceMask", ids, O],
    ["addN", [vector, vector]],
    ["concat meshgrid stack", [vector, vector], O],
    ["avgPool maxPool", image, 2, O],
    ["batchNormalization", vector, vector, vector, O],
    ["bitcast cast", vector, "int32"],
    ["booleanMask", vector, flags, O],
    ["broadcastTo ensureShape reshape tile", vector, [2]],
    ["clipByValue", vector, 0, 1],
    ["conv1d", sequence, sequence, O],
    ["conv2d depthwiseConv2d", image, tf.ones([1, 1, 3, 3]), O],
    ["conv2dTranspose", image, tf.ones([1, 1, 3, 3]), [1, 2, 2, 3], O],
    ["conv3d", tf.ones([1, 1, 1, 1, 1]), tf.ones([1, 1, 1, 1, 1]), O],
    ["depthToSpace spaceToDepth", tf.ones([1, 2, 2, 4]), 2, O],
    ["dropout", vector, 0.5, O],
    ["dynamicPartition unsortedSegmentMax unsortedSegmentMin unsortedSegmentProd unsortedSegmentSum", vector, ids, 2],
    ["dynamicStitch", [ids], [vector]],
    ["einsum", "i,i", vector, vector],
    ["executeOp", "Relu", [vector], {}],
    ["expandDims reverse", vector, 0],
    ["eye", 2, O],
    ["fill", [2], 1, O],
    ["fromBytes", new Uint8Array(4), options({ dtype: "int32", shape: [1] })],
    ["gather", vector, ids, O],
    ["gatherNd segmentMax segmentMean segmentMin segmentProd segmentSum transpose", matrix, ids],
    ["inTopK", ids, matrix, 1],
    ["linspace range", 0, 4, 2, O],
    ["matMul searchSorted", matrix, matrix, O],
    ["oneHot repeat split", ids, 2, O],
    ["ones tensor zeros", [2], O],
    ["pad", vector, [[1, 1]], O],
    ["roll", vector, 1, 0],
    ["scatterNd", [[0]], [1], [2]],
    ["sigmoidCrossEntropyWithLogits softmaxCrossEntropyWithLogits", matrix, matrix],
    ["sparseSoftmaxCrossEntropyWithLogits", ids, matrix],
    ["slice", vector, [0], [1]],
    ["tensordot", matrix, matrix, 1],
    [
      "tensorScatterNdAdd tensorScatterNdMax tensorScatterNdMin tensorScatterNdSub tensorScatterNdUpdate",
      vector,
      [[0]],
      [1],
    ],
    ["topK", vector, 1],
    ["where", flags, vector, vector],
    ["cond", true, () => vector, () => vector],
    ["switchCase", 0, [() => vector]],
    ["whileLoop", () => false, (x) => [x], [vector], O],
    ["scan", (state, row) => [state, row], vector, vector, O],
    ["mapFn", square, vector],
    ["jvp", square, [vector], [vector]],
    ["checkGradients", square, [vector], O],
    ["numericalGradient", square, [vector], 0, O],
    ["getGradient getOpDefinition", "Relu"],
    ["scope", nothing],
    ["profile", nothing, O],
    ["profileAsync", async () => {}, O],
    ["debugNans", false],
    ["copyTo copyToAsync", vector, "CPU:0"],
    ["withDevice", "/cpu:0", nothing],
    ["withRunOptions", O, nothing],
    ["configureHttp configureProgramCache configureS3", O],
    ["warmUp", nothing, { to: 3 }],
    ["executingEagerly getContext info"],
  ],
  "tf.image": [
    ["adjustContrast adjustHue adjustSaturation", image, 0.5],
    ["flipLeftRight flipUpDown hsvToRgb rgbToGrayscale rgbToHsv", image],
    ["combinedNonMaxSuppression", tf.ones([1, 1, 1, 4]), tf.ones([1, 1, 1]), 1, 1, O],
    ["cropAndResize", image, boxes, [0], [1, 1], O],
    ["drawBoundingBoxes", image, boxes.expandDims(0), boxes],
    ["nonMaxSuppression nonMaxSuppressionWithScores", boxes, [1], 1, O],
    ["resize", image, [1, 1], O],
    ["transform", image, [1, 0, 0, 0, 1, 0, 0, 0], O],
  ],
  "tf.linalg": [
    ["adjoint cholesky det eigh eigvalsh lu matrixTranspose slogdet sqrtm svdvals trace", matrix],
    ["diag diagPart inv matrixRank norm pinv qr svd", matrix, O],
    ["bandedTriangularSolve lstsq solve triangularSolve", matrix, matrix, O],
    ["bandPart", matrix, 0, 0],
    ["choleskySolve", matrix, matrix],
    ["setDiag", matrix, vector, O],
    ["tridiagonalSolve", tf.reshape([1, 0, 3, 3, 0, 1], [3, 2]), matrix, O],
  ],
  "tf.random": [
    ["normal shuffle truncatedNormal uniform", [2], O],
    ["gamma poisson", [2], 1, O],
    ["categorical", matrix, 1, O],
    ["setSeed", 1],
  ],
  "tf.signal": [
    ["fft fft2d fft3d ifft ifft2d ifft3d", spectrum],
    ["fftShift ifftShift rfft rfft2d rfft3d", wave, O],
    ["irfft irfft2d irfft3d", spectrum, O],
    ["frame stft", wave, options({ frameLength: 2, frameStep: 1 })],
    ["inverseStft", spectrum, options({ frameLength: 2, frameStep: 1 })],
    ["overlapAndAdd", wave, options({ frameStep: 1 })],
    ["hammingWindow hannWindow", 4, O],
    ["linearToMelWeightMatrix", O],
  ],
  "tf.strings": [
    ["asString", vector, O],
    ["decodeBase64 strip", texts],
    ["encodeBase64 length lower reduceJoin split toNumber upper", texts, O],
    ["format", "{}", [vector], O],
    ["join", [texts, texts], O],
    ["ngrams", tf.strings.split(texts), 1, O],
    ["regexFullMatch", texts, "1"],
    ["regexReplace", texts, "1", "2", O],
    ["substr", texts, 0, 1, O],
    ["toHashBucketFast", texts, 2],
    ["toHashBucketStrong", texts, 2, [1, 2]],
    ["unicodeDecode", texts, "UTF-8", O],
    ["unicodeEncode", tf.strings.unicodeDecode(texts, "UTF-8"), "UTF-8", O],
  ],
  "nn.losses": [
    ["meanAbsoluteError meanSquaredError sigmoidCrossEntropy softmaxCrossEntropy", matrix, matrix],
    ["huber", matrix, matrix, O],
    ["sparseSoftmaxCrossEntropy", ids, matrix],
  ],
  "nn.metrics": [["accuracy binaryAccuracy", matrix, matrix]],
};

/** Functions that make a function, with the arguments for that one. */
const MAKERS = {
  tf: [
    ["grad hessian jacobian valueAndGrad", [square], [vector]],
    ["function", [square, O], [vector]],
    ["customGradient", [(x) => ({ value: x, gradient: (dy) => dy })], [vector]],
    ["registerGradient", ["Floor", null, options({ override: true })], []],
    ["mountOpenDal", ["mounted", options({ service: "memory" })], []],
  ],
  "tf.signal": [["inverseStftWindowFn", [2, tf.signal.hannWindow], [4, options({ dtype: "float32" })]]],
  "nn.initializers": [
    ["glorotNormal glorotUniform heNormal heUniform ones zeros", [], [[2, 2], "float32"]],
    ["constant normal orthogonal truncatedNormal uniform", [1], [[2, 2], "float32"]],
    ["varianceScaling", [O], [[2, 2], "float32"]],
  ],
  "nn.schedules": [
    ["cosineDecay linearDecay", [1, 10, O], [tf.tensor(1)]],
    ["exponentialDecay", [1, 10, 0.5, O], [tf.tensor(1)]],
    ["piecewiseConstant", [[1], [1, 2]], [tf.tensor(1)]],
    ["warmup", [10, 1], [tf.tensor(1)]],
  ],
};

export const namesIn = (text) => text.split(/\s+/);

function* rowsOf(table) {
  for (const [namespace, rows] of Object.entries(table)) {
    const holder = namespace.split(".").reduce((outer, key) => outer[key], { tf, nn });
    for (const [names, ...rest] of rows) {
      for (const name of namesIn(names)) yield [`${namespace}.${name}`, holder[name], rest];
    }
  }
}

/** Each is `[name, function, arguments]`. */
export const FUNCTION_CALLS = [
  ...rowsOf(ROWS),
  ...[...rowsOf(MAKERS)].flatMap(([name, make, [outer, inner]]) => [
    [name, (...args) => make(...args)(...inner), outer],
    ...(inner.length > 0 ? [[`${name}()`, (...args) => make(...outer)(...args), inner]] : []),
  ]),
];
