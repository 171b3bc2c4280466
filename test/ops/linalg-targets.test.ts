// The factorisations are procedures, which nothing proves to be in bounds. So they run here on every target, at sizes around the
// edges of vectors and panels, and on the reference target, which refuses a stray access.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { hostBackend } from "../../src/devices/immediate.ts";
import { allocateTensor } from "../../src/runtime/host.ts";
import { generatedNames, onTarget } from "../support/backends.ts";

const { linalg } = tf;
const { adjoint } = linalg;

function noise(shape, dtype, salt = 0) {
  const isComplex = dtype.startsWith("complex");
  const partType = dtype === "complex64" || dtype === "float32" ? "float32" : "float64";
  const part = (which) => tf.random.normal(shape, { dtype: partType, seed: [salt, which] });
  return isComplex ? tf.executeOp("Complex", [part(0), part(1)], { Tout: dtype })[0] : part(0);
}

const eye = (size, dtype) => tf.eye(size).cast(dtype);
const scaleColumns = (a, scales) => a.mul(scales.cast(a.dtype).expandDims(-2));

function assertNear(actual, expected, what) {
  assert.deepEqual(actual.shape, expected.shape, what);
  const bound = actual.dtype === "float32" || actual.dtype === "complex64" ? 1e-5 : 1e-13;
  const error = actual.sub(expected).abs().max().item() / expected.abs().max().item();
  assert.ok(error <= bound, `${what} of ${actual.shape} is off by ${error}`);
}

const assertUnitary = (u, what) =>
  assertNear(
    adjoint(u).matMul(u),
    tf.broadcastTo(eye(u.shape.at(-1), u.dtype), u.shape.with(-2, u.shape.at(-1))),
    what,
  );

/** Only the op runs on the target, so that its answer is checked by other code. */
function checkSquare(run, size, dtype) {
  const [raw, b] = [noise([2, size, size], dtype), noise([2, size, 1 + ((7 * size) % 37)], dtype, 1)];
  const definite = raw.matMul(adjoint(raw)).div(size).add(eye(size, dtype));
  // Its rows have to be swapped.
  const a = tf.reverse(raw.div(4 * Math.sqrt(size)).add(eye(size, dtype)), 1);
  const unusable = tf.fill([size, size], Number.NaN).cast(dtype);
  const withOnly = (x, isLower) => {
    const kept = linalg.bandPart(tf.ones([size, size]), isLower ? -1 : 0, isLower ? 0 : -1).greater(0);
    return tf.where(kept, x, unusable);
  };

  assertNear(a.matMul(run(() => linalg.solve(a, b))), b, "solve");
  assertNear(
    adjoint(a)
      .matMul(run(() => linalg.inv(a, { adjoint: true })))
      .matMul(b),
    b,
    "inv",
  );
  const lowerGiven = withOnly(definite, true);
  const factor = run(() => linalg.cholesky(lowerGiven));
  assertNear(factor.matMul(adjoint(factor)), definite, "cholesky");
  for (const [lower, isAdjoint] of [
    [true, false],
    [true, true],
    [false, false],
    [false, true],
  ]) {
    const triangle = (lower ? factor : adjoint(factor)).slice("0:1");
    const given = withOnly(triangle, lower);
    const x = run(() => linalg.triangularSolve(given, b, { lower, adjoint: isAdjoint }));
    assertNear((isAdjoint ? adjoint(triangle) : triangle).matMul(x), b, "triangularSolve");
  }
  const [lu, order] = run(() => tf.executeOp("Lu", [a]));
  const unitLower = linalg
    .bandPart(lu, -1, 0)
    .sub(linalg.bandPart(lu, 0, 0))
    .add(eye(size, dtype));
  assertNear(unitLower.matMul(linalg.bandPart(lu, 0, -1)), tf.gather(a, order, { axis: 1, batchDims: 1 }), "lu");
  const triangular = linalg.bandPart(factor, -1, 0);
  const reversed = tf.reverse(triangular, 1);
  const sign = (-1) ** Math.floor(size / 2);
  assertNear(
    run(() => linalg.det(reversed)),
    linalg.diagPart(triangular).prod({ axis: -1 }).mul(sign),
    "det",
  );
  const { e, v } = run(() => linalg.eigh(lowerGiven));
  assertNear(scaleColumns(v, e).matMul(adjoint(v)), definite, "eigh");
  assertUnitary(v, "eigh");
  const root = run(() => linalg.sqrtm(definite));
  assertNear(root.matMul(root), definite, "sqrtm");
}

function checkOblong(run, shape, dtype) {
  const a = noise([2, ...shape], dtype);
  const rank = Math.min(...shape);
  for (const fullMatrices of [false, true]) {
    const { q, r } = run(() => linalg.qr(a, { fullMatrices }));
    assertNear(q.matMul(r), a, "qr");
    assert.deepEqual(r.toArray(), linalg.bandPart(r, 0, -1).toArray());
    const { s, u, v } = run(() => linalg.svd(a, { fullMatrices }));
    const [thinU, thinV] = [u, v].map((x) => x.slice("...", `:${rank}`));
    assertNear(scaleColumns(thinU, s).matMul(adjoint(thinV)), a, "svd");
    for (const unitary of [q, u, v]) assertUnitary(unitary, "a factor");
  }
  const x = adjoint(a).matMul(noise([2, shape[0], 3], dtype, 1));
  const b = a.matMul(x);
  for (const fast of [true, false]) assertNear(a.matMul(run(() => linalg.lstsq(a, b, { fast }))), b, "lstsq");
}

/** One target's code cannot reach another's memory. */
function inDefaultMemory(x) {
  const copy = allocateTensor(hostBackend().memory, x.dtype, x.shape);
  copy.storage.bytes().set(x.storage.bytes());
  return copy;
}

function mapTensors(result, change) {
  if (result instanceof tf.Tensor) return change(result);
  return Array.isArray(result)
    ? result.map(change)
    : Object.fromEntries(Object.entries(result).map(([name, x]) => [name, change(x)]));
}

for (const target of [...generatedNames, "reference"]) {
  const run = (op) => mapTensors(onTarget(target, op), inDefaultMemory);
  const isSlow = target === "reference";
  for (const dtype of ["float32", "float64", "complex64", "complex128"]) {
    test(`${dtype} factors multiply back on ${target}`, () => {
      for (const size of isSlow ? [1, 3, 18] : [1, 2, 5, 16, 17, 32, 49, 83]) checkSquare(run, size, dtype);
      const shapes = [
        [1, 4],
        [5, 1],
        [35, 17],
        [18, 33],
        ...(isSlow
          ? []
          : [
              [150, 66],
              [32, 131],
            ]),
      ];
      for (const shape of shapes) checkOblong(run, shape, dtype);
    });
  }
}

test("a matrix has the same answer alone, in a batch, and in an asynchronous call", async () => {
  const batch = noise([23, 40, 40], "float32");
  for (const op of [linalg.inv, (a) => linalg.svd(a).u, (a) => linalg.qr(a).q, (a) => linalg.eigh(a).v]) {
    const together = op(batch).toArray();
    assert.deepEqual(
      tf.unstack(batch).map((a) => op(a).toArray()),
      together,
    );
    assert.deepEqual((await tf.function((a) => op(a)).callAsync(batch)).toArray(), together);
  }
});

test("leaving the vectors unread changes no bit of the rest", () => {
  const a = noise([50, 50], "float32");
  for (const op of [(x) => linalg.svd(x).s, (x) => linalg.qr(x).r, (x) => linalg.eigh(x).e]) {
    assert.deepEqual(tf.function(op)(a).toArray(), op(a).toArray());
  }
});

test("equal rows make a large matrix singular, and one bad matrix leaves the rest of its batch alone", () => {
  const a = noise([70, 70], "float32");
  const repeated = tf.concat([a.slice(":69"), a.slice("3:4")]);
  assert.throws(() => linalg.inv(repeated), { code: "INVALID_ARGUMENT", message: /not invertible/ });
  assert.equal(Math.abs(linalg.det(repeated).item()), 0);
  const [spoiled, good] = tf.unstack(linalg.svd(tf.stack([a.div(0), a])).u);
  assert.ok(spoiled.toArray().flat().every(Number.isNaN));
  assert.deepEqual(good.toArray(), linalg.svd(a).u.toArray());
});

test("columns of very different sizes, and very long ones, keep their digits in float32", () => {
  const scales = tf.tensor(Array.from({ length: 20 }, (_, at) => 10 ** (3 * at - 30)));
  for (const rows of [40, 20_000]) {
    const a = noise([rows, 20], "float32");
    const { q, r } = linalg.qr(a.mul(scales));
    assertNear(q.matMul(r.div(scales)), a, "qr");
  }
});

test("a small matrix has the same bits on every target, and round numbers stay round", () => {
  const ops = [
    linalg.inv,
    linalg.det,
    linalg.sqrtm,
    (a) => linalg.svd(a).u,
    (a) => linalg.qr(a).q,
    (a) => linalg.eigh(a).v,
  ];
  const a = noise([5, 16, 16], "complex128");
  for (const target of generatedNames) {
    for (const op of ops)
      assert.deepEqual(
        onTarget(target, () => op(a).toArray()),
        onTarget("reference", () => op(a).toArray()),
      );
  }
  assert.equal(
    linalg
      .det([
        [1, 2],
        [3, 4],
      ])
      .item(),
    -2,
  );
  assert.throws(
    () =>
      linalg.inv([
        [3, 6],
        [1, 2],
      ]),
    /not invertible/,
  );
});
