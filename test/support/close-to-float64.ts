// The bound that a faster float32 algorithm has to keep.

import assert from "node:assert/strict";

const flat = (x) => x.reshape([-1]).toArray();

/** Infinities and NaN must be in the same places, and the rest within 1e-5 of the largest finite element. */
export function assertNearExact(actual, exact, what) {
  assert.deepEqual(actual.shape, exact.shape, what);
  const [got, wanted] = [flat(actual), flat(exact)];
  const allowed = 1e-5 * wanted.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);
  const at = wanted.findIndex(
    (x, place) => !(Number.isFinite(x) ? Math.abs(got[place] - x) <= allowed : Object.is(got[place], x)),
  );
  assert.equal(at, -1, `${what}: element ${at} is ${got[at]}, not ${wanted[at]}`);
}
