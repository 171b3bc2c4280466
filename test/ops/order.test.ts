// Selection, search and the reductions of segments each have several methods, chosen by size. All are held to plain JavaScript.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { range, times } from "../../src/core/arrays.ts";
import { generatedNames, onTarget } from "../support/backends.ts";
import { Dice } from "./suite/dice.ts";

const TARGETS = [...generatedNames, "reference"];
const ODD_FLOATS = [Number.NaN, -0, 0, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];

/** Each makes ties, and numbers that float32 cannot tell apart. */
const ELEMENTS = {
  float32: (dice) => (dice.below(50) === 0 ? dice.pick(ODD_FLOATS) : dice.below(2000) / 8 - 120),
  float64: (dice) =>
    dice.below(50) === 0 ? dice.pick(ODD_FLOATS) : (dice.below(9) - 4) * (1 + dice.below(100) * 2 ** -45),
  float16: (dice) => dice.below(200) - 100,
  int32: (dice) => dice.pick([-(2 ** 31), 0, 2 ** 31 - 100]) + dice.below(100),
  uint32: (dice) => dice.pick([0, 2 ** 31 - 50, 2 ** 32 - 100]) + dice.below(100),
  int8: (dice) => dice.below(256) - 128,
  int64: (dice) => dice.pick([-(2n ** 63n), -50n, 2n ** 31n - 50n, 2n ** 62n]) + BigInt(dice.below(100)),
  uint64: (dice) => dice.pick([0n, 2n ** 32n - 50n, 2n ** 63n - 50n]) + BigInt(dice.below(100)),
};

function descending(a, b) {
  if (Number.isNaN(a) || Number.isNaN(b)) return Number.isNaN(b) - Number.isNaN(a);
  return (a < b) - (a > b);
}

/** Rows, their length, and how many are wanted. */
const SELECTIONS = [
  [1, 1, 1],
  [3, 30, 7],
  [2, 300, 300],
  [1, 5000, 4500],
  [17, 1, 1],
  [33, 37, 37],
  [20, 100, 9],
  [3, 2100, 5],
  [130, 32, 1],
  [1, 9000, 200],
];

for (const [dtype, element] of Object.entries(ELEMENTS)) {
  test(`topK of ${dtype}`, () => {
    const dice = new Dice(1, dtype);
    for (const [count, length, k] of SELECTIONS) {
      const rows = times(count, () => times(length, () => element(dice)));
      const positions = rows.map((row) =>
        range(0, length)
          .sort((a, b) => descending(row[a], row[b]))
          .slice(0, k),
      );
      const values = positions.map((chosen, row) => chosen.map((at) => rows[row][at]));
      for (const target of TARGETS) {
        const results = onTarget(target, () =>
          tf.executeOp("TopK", [tf.tensor(rows, { dtype })], { k }).map((x) => x.toArray()),
        );
        assert.deepEqual(results, [values, positions], `${[count, length, k]} on ${target}`);
      }
    }
  });
}

test("a search finds both ends of a run of equal elements", () => {
  const dice = new Dice(2, "search");
  for (const length of [0, 1, 2, 7, 8, 100]) {
    const rows = times(2, () => times(length, () => dice.below(20)).sort((a, b) => a - b));
    const wanted = times(2, () => times(37, () => dice.below(24) - 2));
    const countsOf = (isBefore) =>
      wanted.map((values, row) => values.map((value) => rows[row].filter((x) => isBefore(x, value)).length));
    for (const target of TARGETS) {
      const search = (name) =>
        tf.executeOp(name, [tf.tensor(rows.flat()).reshape([2, length]), tf.tensor(wanted)])[0].toArray();
      assert.deepEqual(
        onTarget(target, () => ["LowerBound", "UpperBound"].map(search)),
        [countsOf((a, b) => a < b), countsOf((a, b) => a <= b)],
      );
    }
  }
});

test("segments of rows of any width are reduced", () => {
  const dice = new Dice(3, "segments");
  const reducers = {
    Sum: (all) => all.reduce((a, b) => a + b),
    Max: (all) => Math.max(...all),
    Min: (all) => Math.min(...all),
  };
  for (const width of [1, 7, 8, 45]) {
    const rows = times(60, () => times(width, () => dice.below(20) - 10));
    const [ids, picks] = [times(60, () => 2 * dice.below(9)).sort((a, b) => a - b), times(60, () => dice.below(60))];
    const reduced = (reduce, rowOf) =>
      times(ids.at(-1) + 1, (id) => {
        const own = range(0, ids.length).filter((at) => ids[at] === id);
        return times(width, (column) => (own.length > 0 ? reduce(own.map((at) => rowOf(at)[column])) : 0));
      });
    for (const target of TARGETS) {
      const run = (name, ...lists) =>
        onTarget(target, () =>
          tf
            .executeOp(name, [tf.tensor(rows), ...lists.map((list) => tf.tensor(list, { dtype: "int32" }))])[0]
            .toArray(),
        );
      for (const [kind, reduce] of Object.entries(reducers))
        assert.deepEqual(
          run(`Segment${kind}`, ids),
          reduced(reduce, (at) => rows[at]),
        );
      assert.deepEqual(
        run("SparseSegmentSum", picks, ids),
        reduced(reducers.Sum, (at) => rows[picks[at]]),
      );
    }
  }
});

test("small ids are numbered as large and negative ones are", () => {
  const dice = new Dice(4, "ids");
  const ids = times(200, () => dice.below(70));
  const distinct = [...new Set(ids)];
  const expected = [
    ids.map((id) => distinct.indexOf(id)),
    distinct.map((id) => ids.filter((other) => other === id).length),
  ];
  for (const [dtype, shift] of [
    ["int32", 0],
    ["int32", -35],
    ["int64", 0],
    ["int64", -35],
    ["int64", 2 ** 32],
  ]) {
    const [, ...results] = tf.executeOp("UniqueWithCounts", [
      tf.tensor(
        ids.map((id) => id + shift),
        { dtype },
      ),
    ]);
    assert.deepEqual(
      results.map((x) => x.toArray()),
      expected,
      `${dtype} ${shift}`,
    );
  }
});
