// Scatters and slice updates of a variable change it in place, and nobody who read it earlier can tell.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { range, times, total } from "../../src/core/arrays.ts";
import { Dice } from "../ops/suite/dice.ts";
import { generatedNames, isEmulating, isUnderQemu, onTarget } from "../support/backends.ts";

const TARGETS = [...generatedNames, "reference"];
const COUNT = (isEmulating || isUnderQemu ? 4 : 80) * Number(process.env.MILLRACE_RANDOM_PROGRAMS ?? 1);
/** Random steps touch this many rows. */
const [ROWS, WIDTH] = [6, 5];
const integers = (values) => tf.tensor(values, { dtype: "int32" });
const storageOf = (variable) => variable.handle.handle.storage;

function bytesMovedBy(run) {
  const { entries } = tf.profile(run);
  return total(entries.map((entry) => 1e6 * entry.gigabytesPerSecond * entry.milliseconds));
}

const UPDATES = {
  "a scatter": (table, ids) => table.scatterAdd(ids, 1),
  "a scatter by coordinates": (table, ids) => table.scatterNdUpdate(ids.reshape([1, 2]), [3]),
  "a slice": (table) => table.assignSlice(["3:5", "::2"], 7),
  "two in a row": (table, ids) => table.scatterUpdate(ids, 2).scatterMul(ids.add(1), 3),
  "a step on the rows that were read": (table, ids) => table.scatterSub(ids, tf.gather(table, ids).mul(0.1)),
  "an update that a host routine follows": (table, ids) => tf.topK(tf.gather(table.scatterAdd(ids, 1), ids), 2).values,
  "a slice at a computed place": (table, ids) =>
    table
      .assignSlice([ids.slice(0)], 1)
      .slice(5)
      .sum(),
  "an update between two reads": (table, ids) => {
    const before = table.slice(1);
    table.scatterUpdate(ids, 4);
    return before.add(tf.gather(table, ids.add(2)));
  },
};

for (const [name, update] of Object.entries(UPDATES)) {
  test(`${name} costs what it writes, traced or not`, () => {
    for (const target of TARGETS) {
      onTarget(target, () => {
        for (const step of [
          update,
          tf.function((...args) => [update(...args)].filter((result) => result instanceof tf.Tensor)),
        ]) {
          const [table, ids] = [tf.variable(tf.ones([2000, 8])), integers([5, 7])];
          step(table, ids);
          const storage = storageOf(table);
          const bytes = bytesMovedBy(() => step(table, ids));
          assert.ok(bytes < 3000, `${bytes} bytes on ${target}`);
          assert.equal(storageOf(table), storage, target);
        }
      });
    }
  });
}

test("each layer of a decoder writes one row of its cache, though later layers check their indices too", () => {
  const caches = times(4, () => tf.variable(tf.zeros([3000, 8])));
  const step = tf.function((token, place) =>
    caches.reduce((x, cache) => cache.scatterUpdate(place, x).slice("0:4").sum({ axis: 0 }).tanh(), token),
  );
  const bytes = bytesMovedBy(() => step(tf.ones([8]), integers(2)));
  assert.ok(bytes < 5000, `${bytes} bytes`);
});

test("a bad index leaves every variable as it was, also one that was to change before it was found", () => {
  for (const target of TARGETS) {
    onTarget(target, () => {
      const [first, second] = times(2, () => tf.variable(tf.zeros([300])));
      const steps = [
        (id) => void second.scatterAdd(id, tf.gather(first.scatterAdd(1, 5), 1)),
        (id) => void second.scatterAdd(tf.gather(first.scatterAdd(1, id.cast("float32")), 1).cast("int32"), 1),
      ];
      for (const step of steps) assert.throws(() => tf.function(step)(integers(300)), { code: "INVALID_ARGUMENT" });
      assert.deepEqual([first.abs().sum().item(), second.abs().sum().item()], [0, 0], target);
    });
  }
});

test("a call that fails after its updates undoes them, however many they were", () => {
  for (const dtype of ["float32", "int64", "uint8", "complex64"]) {
    for (const target of TARGETS) {
      onTarget(target, () => {
        const start = tf.floorMod(tf.range(0, 40_000), 100).reshape([5000, 8]).cast(dtype);
        const table = tf.variable(start);
        const step = tf.function((turns, last) => {
          table.assignSlice(["10:20:3", "1:"], 3);
          const turn = (at) => {
            table.scatterAdd(tf.stack([at, at, at.add(1)]), 1).scatterUpdate(at.add(2), 9);
            return [at.add(1)];
          };
          const [end] = tf.whileLoop((at) => at.less(turns), turn, [integers(0)]);
          return tf.gather(table, end.add(last));
        });
        // The second fills the journal.
        for (const turns of [3, 600]) {
          // This leaves it with storage that nothing else holds.
          table.scatterAdd(0, 0);
          assert.throws(() => step(integers(turns), integers(5000)), { code: "INVALID_ARGUMENT" });
          assert.ok(table.equal(start).all().item(), `${dtype} on ${target} after ${turns} turns`);
        }
        assert.deepEqual(step(integers(3), integers(0)).cast("float32").toArray(), new Array(8).fill(10));
      });
    }
  }
});

test("an asynchronous update appears when its call ends, and leaves earlier reads alone", async () => {
  const table = tf.variable(tf.ones([2000, 8]));
  const step = tf.function((id) => void table.scatterAdd(id, 1));
  const earlier = table.read();
  const pending = [step.callAsync(integers(3)), step.callAsync(integers(3))];
  assert.equal(table.slice(3, 0).item(), 1);
  await Promise.all(pending);
  assert.deepEqual([table.slice(3, 0).item(), table.sum().item(), earlier.sum().item()], [3, 16_016, 16_000]);
});

test("a tape differentiates what was gathered or sliced before an update", () => {
  const table = tf.variable([1, 2, 3]);
  const tape = new tf.GradientTape();
  const loss = tape.record(() => tf.gather(table, [0, 0, 2]).square().sum().add(table.slice(1).square()));
  table.scatterUpdate([0, 1, 2], 9);
  assert.deepEqual(tape.gradient(loss, table).toArray(), [4, 4, 6]);
});

test("each method combines as its name says, repeated indices included", () => {
  const expected = { Update: [4, 8, 2], Add: [28, 8, 10], Sub: [-12, 8, 6], Min: [4, 8, 2], Max: [16, 8, 8] };
  const after = (method, indices) => tf.variable([8, 8, 8])[method](indices, [16, 2, 4]).toArray();
  for (const [kind, values] of Object.entries({ ...expected, Mul: [512, 8, 16], Div: [0.125, 8, 4] })) {
    assert.deepEqual(after(`scatter${kind}`, [0, 2, 0]), values, kind);
    if (kind in expected) assert.deepEqual(after(`scatterNd${kind}`, [[0], [2], [0]]), values, kind);
  }
  const matrix = tf.variable(tf.zeros([2, 3]));
  matrix.assignSlice([integers(-1), "::-2"], [1, 2]).assignSlice(["...", 1], 5);
  assert.deepEqual(matrix.toArray(), [
    [0, 5, 0],
    [2, 5, 1],
  ]);
});

/** Stands for a variable, and never changes anything in place. */
class Copying {
  constructor(value) {
    this.value = value;
  }

  read() {
    return this.value;
  }

  assign(value) {
    this.value = value;
  }

  scatterAdd(ids, rows) {
    this.assign(tf.tensorScatterNdAdd(this.value, ids.expandDims(1), rows));
  }

  scatterUpdate(ids, rows) {
    this.assign(tf.tensorScatterNdUpdate(this.value, ids.expandDims(1), rows));
  }

  assignSlice([rows], value) {
    this.scatterUpdate(tf.range(0, ROWS).slice(rows), value);
  }
}

/** Updates of two tables, among reads of their present and earlier values. */
function runRandomSteps(seed, tables, firstIds) {
  const dice = new Dice(seed, "steps");
  const wholes = tables.map((table) => table.read());
  const blocks = [tf.ones([2, WIDTH])];
  const pick = (items) => dice.pick(items);
  const ids = () => (!dice.oneIn(3) ? firstIds : tf.floorMod(pick(blocks).slice("...", 0).cast("int32"), ROWS));
  const whole = () => (!dice.oneIn(3) ? pick(tables).read() : pick(wholes));
  const steps = [
    () => pick(tables).scatterAdd(ids(), pick(blocks)),
    () => pick(tables).scatterUpdate(ids(), pick(blocks).neg()),
    () => pick(tables).assignSlice([pick(["1:3", "0:6:3", "4:0:-2"])], pick(blocks)),
    () => blocks.push(tf.gather(whole(), ids()).add(pick(blocks))),
    () => blocks.push(tf.floorMod(pick(blocks).matMul(whole().slice("1:6")), 7)),
    () => wholes.push(pick(tables).read()),
    () => dice.oneIn(3) && pick(tables).assign(dice.oneIn(2) ? whole() : whole().neg()),
  ];
  for (const _ of range(0, 9)) pick(steps)();
  return [blocks.at(-1), dice.oneIn(3) ? pick(wholes) : pick(blocks)];
}

test("random updates and reads give what copies give, also after a call that fails in a later segment", () => {
  const answersOf = (tables, step, afterEach) => {
    const results = [
      [1, 4],
      [2, 2],
      [5, 0],
    ].flatMap((ids) => {
      const given = step(integers(ids)).map((x) => x.slice(":8").add(0).toArray());
      afterEach(integers(ids));
      return given;
    });
    return [...results, ...tables.map((table) => table.read().add(0).toArray())];
  };
  for (const seed of range(0, COUNT)) {
    // Only large variables have journals.
    const rows = seed % 3 === 0 ? ROWS : 1700;
    const start = (at) =>
      tf
        .range(at, at + rows * WIDTH)
        .cast("float32")
        .reshape([rows, WIDTH]);
    const copies = times(2, (at) => new Copying(start(at)));
    const expected = answersOf(
      copies,
      (ids) => runRandomSteps(seed, copies, ids),
      () => {},
    );
    onTarget(TARGETS[seed % TARGETS.length], () => {
      const tables = times(2, (at) => tf.variable(start(at)));
      const traced = tf.function((ids) => runRandomSteps(seed, tables, ids));
      const failing = tf.function((ids) => {
        const [block] = runRandomSteps(seed + 1, tables, ids);
        return tf.gather(block, tf.topK(block, 1).indices.add(9));
      });
      const fail = (ids) => assert.throws(() => failing(ids), { code: "INVALID_ARGUMENT" });
      assert.deepEqual(answersOf(tables, traced, fail), expected, `seed ${seed}`);
    });
  }
});
