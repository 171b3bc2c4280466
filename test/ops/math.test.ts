import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { assertClose, doubles, gradientOf, run } from "./math-support.ts";

const functions = { ...tf };
const ints = (values, dtype = "int32") => tf.tensor(values, { dtype });
const refusal = (message) => ({ code: "INVALID_ARGUMENT", message });

test("unary functions agree with JavaScript's, from tiny to huge arguments", () => {
  const sizes = [1e-200, 1e-9, 0.3, 0.999, 1, 1.5, 20, 710, 1e200, Infinity];
  const values = [0, NaN, ...sizes, ...sizes.map((size) => -size)];
  const names = "abs acos acosh asin asinh atan atanh ceil cosh expm1 floor log log1p sign sinh sqrt tanh";
  for (const name of names.split(" "))
    assertClose(functions[name](doubles(values)), values.map(Math[name]), 1e-14, name);
  for (const name of ["sin", "cos", "tan", "exp"]) assertClose(functions[name]([0.5, -2]), [0.5, -2].map(Math[name]));
});

test("atan2 follows the signs of zeros and infinities", () => {
  const values = [0, -0, 2, -3, Infinity, -Infinity, NaN];
  const expected = values.map((y) => values.map((x) => Math.atan2(y, x)));
  assertClose(tf.atan2(doubles(values).expandDims(1), doubles(values)), expected, 1e-15);
});

test("binary functions take a plain number on either side", () => {
  const expected = {
    add: -5,
    subtract: -9,
    multiply: -14,
    divide: -3,
    floorDiv: -4,
    floorMod: 1,
    pow: 49,
    squaredDifference: 81,
    maximum: 2,
    minimum: -7,
    bitwiseAnd: 0,
    bitwiseOr: -5,
    bitwiseXor: -5,
    leftShift: -28,
    rightShift: -2,
    equal: false,
    notEqual: true,
    less: true,
    lessEqual: true,
    greater: false,
    greaterEqual: false,
  };
  for (const [name, value] of Object.entries(expected)) {
    assert.equal(functions[name](ints(-7), 2).item(), value, name);
    assert.equal(functions[name](-7, ints(2)).item(), value, name);
  }
});

test("the guarded products and quotients give zero", () => {
  assertClose(tf.divideNoNan([1, 1], [0, 2]), [0, 0.5]);
  assertClose(tf.multiplyNoNan([NaN, 3], [0, 2]), [0, 6]);
  assertClose(tf.xlogy([0, 2], [0, Math.E]), [0, 2]);
  assertClose(tf.xlog1py([0, 2], [-1, Math.E - 1]), [0, 2]);
});

test("strings are joined with broadcasting, immediately and traced", () => {
  const [column, row] = [tf.tensor([["a"], ["é"]]), tf.tensor(["", "z"])];
  for (const add of [tf.add, tf.function(tf.add)]) {
    assert.deepEqual(add(column, row).toArray().flat(), ["a", "az", "é", "éz"]);
  }
});

test("int64 stays exact beyond 2^53", () => {
  assert.equal(tf.pow(ints(3n, "int64"), 39).item(), 3n ** 39n);
  assert.equal(tf.floorDiv(ints(-(2n ** 62n) - 1n, "int64"), 2).item(), -(2n ** 61n) - 1n);
  assert.equal(tf.round(ints(2n ** 53n + 1n, "int64")).item(), 2n ** 53n + 1n);
});

test("complex parts follow the operand's precision", () => {
  const z = tf.complex(doubles([3e200]), 4e200);
  assert.equal(z.dtype, "complex128");
  assertClose(
    [tf.real(z), tf.imag(tf.conj(z)), tf.abs(z), tf.angle(z)].map((x) => x.item()),
    [3e200, -4e200, 5e200, Math.atan2(4, 3)],
    1e-15,
  );
  assertClose(tf.angle([-1, 1]), [Math.PI, 0]);
  assertClose(tf.imag([2]), [0]);
});

test("casts", () => {
  assert.deepEqual(tf.cast([1.9, -1.9], "int32").toArray(), [1, -1]);
  assert.equal(tf.bitcast(1, "int32").item(), 0x3f800000);
  assertClose(tf.executeOp("Cast", [[1.9999]], { DstT: "float16", Truncate: true })[0], [2 - 2 ** -10], 0);
});

test("activations", () => {
  const values = [-100, -3, 0, 0.5, 100];
  const x = doubles(values);
  const logistic = (v) => 1 / (1 + Math.exp(-v));
  assertClose(
    tf.silu(x),
    values.map((v) => v * logistic(v)),
    1e-14,
  );
  assertClose(
    tf.logSigmoid(x),
    values.map((v) => -Math.log1p(Math.exp(-v))),
    1e-14,
  );
  assertClose(tf.leakyRelu(x, { alpha: 0.5 }), [-50, -1.5, 0, 0.5, 100]);
  assertClose(tf.relu6(x), [0, 0, 0, 0.5, 6]);
  // The standard normal distribution function at -10 and 1.
  assertClose(tf.gelu(doubles([-10, 1])), [-7.61985302416053e-23, 0.8413447460685429], 1e-13);
  const byTanh = (v) => 0.5 * v * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (v + 0.044715 * v ** 3)));
  assertClose(tf.gelu(x, { approximate: true }), values.map(byTanh), 1e-12);
});

test("clipByValue broadcasts and keeps NaN", () => {
  assertClose(
    tf.clipByValue(
      [
        [-5, NaN],
        [5, 1],
      ],
      [0, 2],
      3,
    ),
    [0, NaN, 3, 2],
  );
  assertClose(
    gradientOf((x) => tf.clipByValue(x, 0, 1), tf.tensor([-1, 0, 1, 2])),
    [0, 1, 1, 0],
  );
});

test("reductions", () => {
  const x = tf.tensor([
    [1, 5, 3],
    [4, 0, 4],
  ]);
  assertClose(tf.reduceSum(x), 17);
  assertClose(tf.reduceProd(x, { axis: 1 }), [15, 0]);
  assertClose(tf.reduceMin(x, { axis: 0 }), [1, 0, 3]);
  assert.deepEqual(tf.reduceMax(x, { axis: -1, keepDims: true }).toArray(), [[5], [4]]);
  assert.deepEqual(tf.argMax(x, { axis: 1 }).toArray(), [1n, 0n]);
  assert.deepEqual(tf.countNonzero(x, { axis: 1 }).toArray(), [3n, 2n]);
  assert.equal(tf.countNonzero(["", "a"]).item(), 1n);
  assert.deepEqual([tf.reduceAll(x.greater(0)).item(), tf.reduceAny(x.greater(0)).item()], [false, true]);

  const far = x.add(1e4);
  assert.deepEqual(tf.reduceMean(far, { axis: 0 }).toArray(), [10002.5, 10002.5, 10003.5]);
  assert.deepEqual(tf.reduceVariance(far, { axis: 0 }).toArray(), [2.25, 6.25, 0.25]);
  assertClose(tf.reduceStd(x, { axis: 0 }), [1.5, 2.5, 0.5]);
  assertClose(tf.reduceVariance(tf.complex([0, 0], [1, -1])), 1);
  assertClose(
    tf.l2Normalize(
      [
        [3, 4],
        [0, 0],
      ],
      { axis: 1 },
    ),
    [0.6, 0.8, 0, 0],
  );
});

test("reductions at the edges of their dtypes", () => {
  assert.equal(tf.reduceMean(ints([2 ** 31 - 1, 2 ** 31 - 1])).item(), 2 ** 31 - 1);
  assert.equal(tf.reduceMax(ints([], "int8")).item(), -128);
  assert.equal(tf.argMin([NaN, 2, 1, NaN]).item(), 2n);
  assertClose(
    tf.reduceLogSumExp(
      [
        [1000, 1000],
        [-Infinity, -Infinity],
      ],
      { axis: 1 },
    ),
    [1000 + Math.LN2, -Infinity],
  );
});

test("long reductions and scans", () => {
  const values = Float32Array.from({ length: 50_001 }, (_, at) => at % 7);
  values[40_000] = values[45_000] = 9;
  const sum = values.reduce((a, b) => a + b);
  assert.equal(tf.reduceSum(values).item(), sum);
  assert.equal(tf.argMax(values).item(), 40_000n);
  assert.equal(tf.cumsum(values, { reverse: true }).toArray()[0], sum);
});

test("scans", () => {
  assertClose(tf.cumsum([1, 2, 3], { exclusive: true, reverse: true }), [5, 3, 0]);
  assertClose(
    tf.cumprod(
      [
        [2, 3],
        [4, 5],
      ],
      { axis: -1 },
    ),
    [2, 6, 4, 20],
  );
  assertClose(tf.cumulativeLogSumExp([-Infinity, -Infinity, 500, 500]), [-Infinity, -Infinity, 500, 500 + Math.LN2]);
});

test("the gradient of a product is right where it holds zeros", () => {
  assertClose(
    gradientOf(
      tf.reduceProd,
      tf.tensor([
        [2, 0],
        [3, 4],
      ]),
    ),
    [0, 24, 0, 0],
  );
});

const TRACED = {
  mean: (x) => x.mean({ axis: 0 }),
  meanOfAll: (x) => x.mean(),
  max: (x) => x.max({ axis: 1 }),
  prod: (x) => x.prod({ axis: [0, 1] }),
  logSumExp: (x) => tf.reduceLogSumExp(x, { axis: -1 }),
  variance: (x) => tf.reduceVariance(x, { axis: 0 }),
  normalize: (x) => tf.l2Normalize(x, { axis: 1 }),
  broadcast: (x) => x.div(x.sum({ axis: 1, keepDims: true })).maximum([0.3, 0.4]),
  power: (x) => tf.pow(x, x.sum({ axis: 0 })),
  scan: (x) => tf.cumprod(x, { exclusive: true }),
  host: (x) => run("Igamma", x, x.sum({ axis: 0 })),
};

for (const [name, f] of Object.entries(TRACED)) {
  test(`${name} has the same gradient when traced with unknown sizes`, () => {
    const gradient = (x) => gradientOf((input) => f(input).square(), x);
    const x = doubles([
      [1, 2],
      [0.5, 0.25],
      [3, 1.5],
    ]);
    for (const shape of [
      [null, 2],
      [null, null],
    ]) {
      const traced = tf.function(gradient, { inputSignature: [{ dtype: "float64", shape }] });
      assertClose(traced(x), gradient(x), 1e-10);
    }
  });
}

test("arithmetic on a partly known shape keeps the known sizes", () => {
  const regroup = (x) => {
    const sizes = run("Shape", x).cast("int64").mul([2, 1]);
    const y = x.reshape(tf.floorDiv(sizes, [1, 2]).maximum(1).add(1).sub(1));
    assert.deepEqual(y.shape, [null, 3]);
    return y;
  };
  const traced = tf.function(regroup, { inputSignature: [{ dtype: "float32", shape: [null, 6] }] });
  assert.deepEqual(traced(tf.tensor([[1, 2, 3, 4, 5, 6]])).shape, [2, 3]);
});

test("checkNumerics names what it found, in values and in gradients", () => {
  assert.throws(() => tf.checkNumerics([1, NaN], { message: "loss" }), refusal(/loss : Tensor had NaN values/));
  assert.throws(() => tf.checkNumerics([-Infinity, NaN]), refusal(/had Inf and NaN values/));
  assert.throws(() => gradientOf((x) => tf.checkNumerics(x).sqrt(), tf.tensor(0)), refusal(/gradient.*had Inf values/));
  const ignoresResult = tf.function((x) => {
    tf.checkNumerics(x);
    return x.neg();
  });
  assert.throws(() => ignoresResult(tf.tensor(NaN)), refusal(/had NaN/));
});

test("fake quantisation has a range for each channel", () => {
  const [x, low, high] = [
    tf.tensor([
      [-1, 5],
      [1.4, 5],
      [9, 5],
    ]),
    tf.tensor([0, 0]),
    tf.tensor([3, 0]),
  ];
  const quantize = (...inputs) => tf.executeOp("FakeQuantWithMinMaxVarsPerChannel", inputs, { num_bits: 2 })[0];
  assertClose(quantize(x, low, high), [0, 0, 1, 0, 3, 0]);
  assertClose(
    gradientOf((input) => quantize(input, low, high), x),
    [0, 1, 1, 1, 0, 1],
  );
  assertClose(
    gradientOf((bound) => quantize(x, low, bound), high),
    [1, 0],
  );
});

test("errors name the cause and the values", () => {
  assert.throws(() => tf.floorMod(ints([1, 2]), [1, 0]), refusal(/FloorMod.*division by zero: y\[1\]/));
  assert.throws(() => tf.pow(ints([2]), [-1]), refusal(/negative powers, but y\[0\] is -1/));
  assert.throws(() => tf.reduceSum([[1]], { axis: [1, -1] }), refusal(/\[1, -1\] name an axis .* twice/));
  assert.throws(() => tf.argMax([]), refusal(/axis 0 of shape \[0\] is empty/));
  assert.throws(() => tf.bitcast([1, 2, 3], "float64"), refusal(/must have size 2, but the shape is \[3\]/));
  assert.throws(() => tf.reduceStd(ints([1, 2])), refusal(/reduceStd: x is int32/));
  assert.throws(() => tf.gelu([1], { aproximate: true }), refusal(/unknown option "aproximate"/));
  assert.throws(() => tf.addN([]), refusal(/one or more tensors/));
});

test("the second derivative of a complex rsqrt has its conjugates in place", () => {
  const point = tf.tensor([1.5, -2], { dtype: "complex128", shape: [] });
  const slope = tf.grad((z) => tf.real(tf.rsqrt(z)));
  tf.checkGradients((z) => slope(z).mul(point), [point], { tolerance: 1e-6 });
});
