// The special functions are checked by identities that tie different algorithms together, on both sides of each
// point where an algorithm changes.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { assertClose, doubles, gradientOf, run } from "./math-support.ts";

const ARGUMENTS = [1e-10, 1e-3, 0.4, 0.6, 1.7, 1.9, 2.1, 6.6, 6.8, 9.9, 10.1, 24.9, 25.1, 44, 46, 300];

function centralDifference(f, x, step) {
  return f(x.add(step))
    .sub(f(x.sub(step)))
    .div(2 * step);
}

test("Bessel functions satisfy their Wronskians", () => {
  const x = doubles(ARGUMENTS);
  const products = (a, b) => run(`Bessel${a}`, x).mul(run(`Bessel${b}`, x));
  assertClose(products("J1", "Y0").sub(products("J0", "Y1")), tf.divide(2 / Math.PI, x), 1e-13);
  assertClose(products("I0", "K1").add(products("I1", "K0")), tf.reciprocal(x), 1e-13);
  assertClose(products("I0e", "K1e").add(products("I1e", "K0e")), tf.reciprocal(x), 1e-13);
});

test("each function changes as its gradient says", () => {
  const x = doubles([0.3, 0.5, 1.8, 2, Math.sqrt(45), 10, 25, 45]);
  const bessels = ["I0", "I1", "I0e", "I1e", "J0", "J1", "K0", "K1", "K0e", "K1e", "Y0", "Y1"];
  for (const op of ["Dawsn", "Expint", "Spence", "Lgamma", "Digamma", ...bessels.map((name) => `Bessel${name}`)]) {
    const f = (input) => run(op, input);
    assertClose(centralDifference(f, x, 1e-5), gradientOf(f, x), 1e-7, op);
  }
  for (const op of ["FresnelCos", "FresnelSin"]) {
    const [f, points] = [(input) => run(op, input), doubles([0.4, 1.8, -3.3])];
    assertClose(centralDifference(f, points, 1e-5), gradientOf(f, points), 1e-7, op);
  }
});

test("lgamma and digamma", () => {
  assertClose(tf.lgamma([1, 2, 0, -3, Infinity, NaN]), [0, 0, Infinity, Infinity, Infinity, NaN]);
  assertClose(tf.lgamma(doubles([0.5, -0.5, 11])), [Math.PI ** 0.5, 2 * Math.PI ** 0.5, 3628800].map(Math.log), 1e-15);
  const x = doubles([...ARGUMENTS, -0.3, -7.5]);
  assertClose(tf.lgamma(x.add(1)).sub(tf.lgamma(x)), x.abs().log(), 1e-12);
  assertClose(tf.digamma(x), run("Polygamma", doubles(0), x), 1e-13);
  for (const f of [tf.lgamma, tf.digamma]) assertClose(f(x.cast("float32")), f(x), 1e-5);
});

test("erfinv and ndtri keep their digits near zero and in the tails", () => {
  for (const [dtype, tiny, tolerance] of [
    ["float32", 1e-35, 3e-5],
    ["float64", 1e-300, 1e-12],
  ]) {
    const p = tf.tensor([tiny, 1e-8, 0.01, 0.24, 0.26, 0.5, 0.9], { dtype });
    assertClose(tf.erf(tf.erfinv(p)), p, tolerance);
    assertClose(tf.erfc(tf.ndtri(p).mul(-Math.SQRT1_2)).div(2), p, tolerance);
  }
  assertClose(tf.ndtri([0, 1, 1.5]), [-Infinity, Infinity, NaN]);
});

test("the incomplete gamma and beta functions have their closed forms", () => {
  const x = doubles(ARGUMENTS);
  assertClose(run("Igammac", doubles(0.5), x), tf.erfc(x.sqrt()), 1e-12);
  assertClose(run("Igamma", doubles(1), x), tf.expm1(x.neg()).neg(), 1e-13);
  const p = doubles([1e-9, 0.2, 0.7, 0.999]);
  assertClose(run("Betainc", doubles(0.5), doubles(0.5), p), tf.asin(p.sqrt()).mul(2 / Math.PI), 1e-13);
  assertClose(run("Betainc", doubles(1e8), doubles(1e8), doubles(0.5)), 0.5, 1e-9);
});

test("the incomplete gamma function changes with its shape as its gradient says", () => {
  for (const [a, x, step] of [
    [3, 2, 1e-5],
    [3, 9, 1e-5],
    [50, 51, 1e-4],
    [1e6, 1e6 + 500, 1],
    [1e12, 1e12 - 1e6, 1e3],
  ]) {
    const f = (shape) => run("Igamma", shape, doubles(x));
    assertClose(centralDifference(f, doubles(a), step), gradientOf(f, doubles(a)), 1e-6, `a = ${a}`);
  }
});

test("zeta", () => {
  assertClose(run("Zeta", doubles([2, 4]), doubles(1)), [Math.PI ** 2 / 6, Math.PI ** 4 / 90], 1e-15);
  assertClose(run("Zeta", doubles(2), doubles(-1e15 - 0.5)), Math.PI ** 2, 1e-14);
});

test("iterative functions end on any argument", () => {
  const values = doubles([0, 5e-324, 0.5, 2, 1e15, 1e300, Infinity, -1e15, -Infinity, NaN]);
  const [rows, columns] = [values.expandDims(1), values];
  for (const op of ["Igamma", "Igammac", "IgammaGradA", "RandomGammaGrad", "Zeta", "Polygamma"]) {
    assert.deepEqual(run(op, rows, columns).shape, [10, 10]);
  }
  for (const op of ["Dawsn", "Expint", "Spence", "FresnelCos", "BesselI0", "BesselJ1", "BesselK1", "BesselY0"]) {
    assert.ok(Number.isNaN(run(op, values).toArray().at(-1)), op);
  }
  assert.deepEqual(run("Betainc", values, values, doubles(0.5)).shape, [10]);
});
