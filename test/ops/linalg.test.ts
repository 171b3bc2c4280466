import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { assertClose, checkGradient, noise, numbersOf } from "./linalg-support.ts";

const { linalg } = tf;
const doubles = (values) => tf.tensor(values, { dtype: "float64" });
const eye = (size, dtype) => linalg.diag(doubles(Array(size).fill(1)).cast(dtype));
const gram = (a) => linalg.adjoint(a).matMul(a);
const scaleColumns = (a, scales) => a.mul(scales.cast(a.dtype).expandDims(-2));

for (const dtype of ["float64", "complex128"]) {
  const lowRank = noise([9, 2], dtype).matMul(noise([2, 6], dtype, 1));
  const awkward = [
    [
      [0, 0],
      [0, 0],
      [0, 0],
    ],
    [
      [0, 1, 0],
      [0, 0, 1],
      [0, 0, 0],
    ],
    [
      [1, 1, 0],
      [0, 1, 1],
      [0, 0, 0],
    ],
  ];
  const matrices = [
    [1, 1],
    [7, 4],
    [4, 7],
    [24, 24],
  ].map((shape) => noise(shape, dtype));
  matrices.push(lowRank, ...awkward.map((values) => doubles(values).cast(dtype)));

  test(`${dtype} factors multiply back to the matrix`, async () => {
    for (const a of matrices) {
      const { s, u, v } = linalg.svd(a);
      await assertClose(scaleColumns(u, s).matMul(linalg.adjoint(v)), a);
      const values = await numbersOf(s);
      assert.deepEqual(
        values,
        values.map(Math.abs).sort((x, y) => y - x),
      );
      const { q, r } = linalg.qr(a, { fullMatrices: true });
      await assertClose(q.matMul(linalg.bandPart(r, 0, -1)), a);
      const eigen = linalg.eigh(gram(a));
      await assertClose(scaleColumns(eigen.v, eigen.e).matMul(linalg.adjoint(eigen.v)), gram(a));
      const full = linalg.svd(a, { fullMatrices: true });
      for (const unitary of [u, v, q, full.u, full.v, eigen.v])
        await assertClose(gram(unitary), eye(unitary.shape[1], dtype));
    }
  });

  test(`${dtype} least squares of deficient rank has least norm`, async () => {
    const b = noise([9, 2], dtype, 2);
    await assertClose(linalg.lstsq(lowRank, b, { fast: false }), linalg.pinv(lowRank).matMul(b));
    assert.equal(linalg.matrixRank(lowRank).item(), 2);
  });

  const sides = noise([2, 4, 2], dtype, 3);
  const shifted = (a) => a.add(eye(4, dtype).mul(6));
  const projector = (vectors) =>
    scaleColumns(vectors, noise([vectors.shape.at(-1)], "float64", 4)).matMul(linalg.adjoint(vectors));
  const pairedVectors = ({ u, v }) => scaleColumns(u, noise([u.shape.at(-1)], "float64", 5)).matMul(linalg.adjoint(v));
  const bothFactors = ({ q, r }) =>
    q.sum({ axis: -1, keepDims: true }).add(r.mul(r).sum({ axis: [-1, -2], keepDims: true }));
  const diagonal = noise([2, 1, 4], dtype, 6);
  const differentiable = {
    det: [linalg.det, [4, 4]],
    inv: [(a) => linalg.inv(a, { adjoint: true }), [4, 4]],
    solve: [(a) => linalg.solve(a, sides), [4, 4]],
    cholesky: [(a) => linalg.cholesky(gram(a)), [5, 4]],
    sqrtm: [(a) => linalg.sqrtm(shifted(a)), [4, 4]],
    "tall qr": [(a) => bothFactors(linalg.qr(a)), [5, 3]],
    "wide qr": [(a) => bothFactors(linalg.qr(a)), [3, 5]],
    eigh: [(a) => projector(linalg.eigh(gram(a)).v), [5, 4]],
    "tall svd": [(a) => pairedVectors(linalg.svd(a)), [5, 3]],
    "full svd": [(a) => projector(linalg.svd(a, { fullMatrices: true }).v), [3, 4]],
    "tall lstsq": [(a) => linalg.lstsq(a, sides, { l2Regularizer: 0.5 }), [4, 3]],
    "wide lstsq": [(a) => linalg.lstsq(a, sides, { l2Regularizer: 0.5 }), [4, 6]],
    "lower bands": [(a) => linalg.bandedTriangularSolve(a.add(4), sides), [2, 4]],
    "adjoint upper bands": [
      (a) => linalg.bandedTriangularSolve(a.add(4), sides, { lower: false, adjoint: true }),
      [3, 4],
    ],
    tridiagonalSolve: [(a) => linalg.tridiagonalSolve(a, sides), [3, 4]],
    tridiagonalMatMul: [
      (a) => tf.executeOp("TridiagonalMatMul", [diagonal, diagonal.neg(), diagonal.add(1), a])[0],
      [4, 3],
    ],
  };
  for (const [name, [f, shape]] of Object.entries(differentiable)) {
    test(`${dtype} gradient of ${name}`, () => checkGradient(f, noise([2, ...shape], dtype, 7)));
  }
}

test("qr has TensorFlow's signs", async () => {
  const { r } = linalg.qr(
    doubles([
      [1, 2, 3],
      [4, 5, 7],
    ]),
  );
  await assertClose(
    r,
    [-4.123105625617661, -5.335783750799326, -7.518604376126323, 0, -0.7276068751089997, -1.2126781251816663],
  );
});

test("sqrtm handles complex eigenvalues, and gives NaN where no real root is principal", async () => {
  const cycle = doubles([
    [0, 1, 0],
    [0, 0, 1],
    [1, 0, 0],
  ]);
  const root = linalg.sqrtm(cycle);
  await assertClose(root.matMul(root), cycle);
  assert.ok(
    (
      await numbersOf(
        linalg.sqrtm([
          [-1, 0],
          [0, 1],
        ]),
      )
    ).every(Number.isNaN),
  );
});

test("extreme scales neither overflow nor underflow", async () => {
  await assertClose(linalg.det(linalg.diag(doubles([1e200, 1e200, -1e-200, 1e-200]))), -1);
  for (const scale of [1e-300, 1e300]) {
    await assertClose(
      linalg
        .svdvals(
          doubles([
            [3, 0],
            [4, 5],
          ]).mul(scale),
        )
        .div(scale),
      [Math.sqrt(45), Math.sqrt(5)],
    );
  }
});

test("norms", async () => {
  const a = doubles([
    [3, 0],
    [-4, 5],
  ]);
  await assertClose(linalg.norm(a), Math.sqrt(50));
  await assertClose(linalg.norm(a, { ord: 3, axis: 0 }), [Math.cbrt(91), 5]);
  for (const [ord, wanted] of [
    [1, 7],
    [2, Math.sqrt(45)],
    [Number.POSITIVE_INFINITY, 9],
  ]) {
    await assertClose(linalg.norm(a, { ord, axis: [0, 1] }), wanted);
  }
  assert.equal(linalg.trace(a).item(), 8);
  assert.throws(() => linalg.norm(a, { ord: "fro" }), /not an order of vector norms/);
});

test("bad matrices are refused, or give NaN where TensorFlow does", async () => {
  assert.throws(
    () =>
      linalg.inv([
        [1, 2],
        [2, 4],
      ]),
    { code: "INVALID_ARGUMENT", message: /not invertible/ },
  );
  assert.throws(() => linalg.det([[1, 2]]), /must be square, but has shape \[1, 2\]/);
  assert.throws(() => linalg.eigh([[Number.NaN]]), /NaN or an infinity/);
  assert.deepEqual(
    linalg
      .cholesky([
        [1, 2],
        [2, 1],
      ])
      .toArray(),
    [
      [Number.NaN, 0],
      [Number.NaN, Number.NaN],
    ],
  );
  assert.deepEqual(linalg.svdvals([[Number.POSITIVE_INFINITY, 1]]).toArray(), [Number.NaN]);
});
