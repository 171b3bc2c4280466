// The public array functions, and corners of the ops that recorded cases lack.

import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import * as tf from "millrace";

const ints = (values, dtype = "int32") => tf.tensor(values, { dtype });
const same = (x, expected) => assert.deepEqual(x.toArray(), expected);
const refuses = (run, message) => assert.throws(run, { code: "INVALID_ARGUMENT", message });
const cube = () => tf.range(24).reshape([2, 3, 4]);

test("constants have the shape and dtype asked for", () => {
  same(tf.zeros([2], { dtype: "string" }), ["", ""]);
  same(tf.ones([1], { dtype: "complex64" }), [[1, 0]]);
  same(tf.fill([2], 7n), [7n, 7n]);
  same(tf.zerosLike(["a"], { dtype: "bool" }), [false]);
  same(tf.onesLike(ints([5, 6])), [1, 1]);
  same(tf.eye(2, { numColumns: 3, batchShape: [1], dtype: "int32" }), [
    [
      [1, 0, 0],
      [0, 1, 0],
    ],
  ]);
  same(tf.oneHot([1, -1], 2, { onValue: "y", offValue: "n" }), [
    ["n", "y"],
    ["n", "n"],
  ]);
  same(tf.oneHot([1], 2, { dtype: "int64", axis: 0 }), [[0n], [1n]]);
  same(tf.sequenceMask([1, 2]), [
    [true, false],
    [true, true],
  ]);
  assert.deepEqual(
    tf.meshgrid([[1, 2], [3]]).map((x) => x.toArray()),
    [[[1, 2]], [[3, 3]]],
  );
  assert.deepEqual(tf.meshgrid([[1, 2], [3]], { indexing: "ij" })[0].shape, [2, 1]);
});

test("ranges are exact, eager and traced", () => {
  same(tf.range(5, 0, -2), [5, 3, 1]);
  same(tf.range(0, 1, 0.25), [0, 0.25, 0.5, 0.75]);
  same(tf.linspace(0, 1, 3), [0, 0.5, 1]);
  const big = () => tf.range(2n ** 60n + 1n, 2n ** 60n + 3n);
  for (const run of [big, tf.function(big)]) same(run(), [2n ** 60n + 1n, 2n ** 60n + 2n]);
  refuses(() => tf.range(0, 5, -1), /steps of -1 from 0 never reach 5/);
  refuses(() => tf.range(0, Number.NaN), /never reach NaN/);
});

test("slice indexes as NumPy does", () => {
  same(cube().slice(0, "1:3", "...", null, "::-1"), [[[7, 6, 5, 4]], [[11, 10, 9, 8]]]);
  same(cube().slice("...", -1, "-3:99999999999:2"), [
    [9, 11],
    [21, 23],
  ]);
  same(cube().slice(ints(1), ints(-1, "int64"), 0), 20);
  same(tf.variable(tf.range(4)).slice("2:"), [2, 3]);
  assert.deepEqual(cube().slice().shape, [2, 3, 4]);
  refuses(() => cube().slice(2), /index 2 is out of range for axis 0, which has size 2/);
  refuses(() => cube().slice(0, 0, 0, 0), /4 indices are too many/);
  refuses(() => cube().slice("...", "..."), /only one ellipsis/);
  refuses(() => cube().slice("::0"), /stride/);
  for (const bad of [0.5, "1", "a:b", [0], undefined, ints([0])]) refuses(() => cube().slice(bad), /is not an index/);
});

test("a range takes what a JavaScript array's slice takes", () => {
  const bound = fc.integer({ min: -8, max: 8 });
  const items = [0, 1, 2, 3, 4];
  const property = fc.property(bound, bound, (from, to) =>
    same(ints(items).slice(`${from}:${to}`), items.slice(from, to)),
  );
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test("joining, splitting, padding and repeating", () => {
  same(tf.concat([[[1]], [[2]]], { axis: -1 }), [[1, 2]]);
  same(
    tf.stack(
      tf.unstack([
        [1, 2],
        [3, 4],
      ]),
      { axis: 1 },
    ),
    [
      [1, 3],
      [2, 4],
    ],
  );
  assert.deepEqual(
    tf.split([1, 2, 3], [1, -1]).map((x) => x.toArray()),
    [[1], [2, 3]],
  );
  same(tf.slice([1, 2, 3], ints([1], "int64"), [-1]), [2, 3]);
  same(tf.pad([1, 2], [[ints(1), 0]], { constantValues: 9 }), [9, 1, 2]);
  same(tf.pad([1, 2, 3], [[2, 1]], { mode: "REFLECT" }), [3, 2, 1, 2, 3, 2]);
  same(
    tf.repeat(
      [
        [1, 2],
        [3, 4],
      ],
      2,
      { axis: 1 },
    ),
    [
      [1, 1, 2, 2],
      [3, 3, 4, 4],
    ],
  );
  same(
    tf.repeat(
      [
        [1, 2],
        [3, 4],
      ],
      [2, 0, 1, 1],
    ),
    [1, 1, 3, 4],
  );
  same(tf.roll(tf.reverse([1, 2, 3], 0), -1, 0), [2, 1, 3]);
  refuses(() => tf.repeat([1, 2], [3, -1]), /one is -1/);
  refuses(() => tf.function((counts) => tf.repeat([1, 2], counts))(ints([3, -1])), /-1/);
  refuses(() => tf.concat([]), /one or more tensors/);
  refuses(() => tf.concat([[1], [2]], 0), /options object/);
});

test("picking and placing", () => {
  same(
    tf.gather(
      [
        [1, 2],
        [3, 4],
      ],
      [1, 0],
      { batchDims: 1 },
    ),
    [2, 3],
  );
  same(tf.where([true, false], ints([1, 2]), 0), [1, 0]);
  same(
    tf.where([
      [0, 1],
      [Number.NaN, -0],
    ]),
    [
      [0n, 1n],
      [1n, 0n],
    ],
  );
  same(tf.booleanMask(cube().slice(0), [true, false, false, true], { axis: 1 }), [
    [0, 3],
    [4, 7],
    [8, 11],
  ]);
  same(tf.scatterNd([[0], [0]], ["a", "b"], [2]), ["ab", ""]);
  same(tf.tensorScatterNdUpdate([1, 2], [[0], [0]], [3, 4]), [4, 2]);
  same(tf.dynamicStitch([[0, 2], [1]], tf.dynamicPartition([5, 6, 7], [0, 1, 0], 2)), [5, 6, 7]);
  same(tf.segmentProd(ints([2 ** 30 + 1, 2 ** 30 + 1]), [1, 1]), [1, -(2 ** 31) + 1]);
  same(tf.unsortedSegmentSum([1, 2, 4], [1, -1, 1], 2), [0, 5]);
  same(tf.executeOp("GatherNd", [ints([1, 2]), ints([[5], [1]])], { bad_indices_policy: "IGNORE" })[0], [0, 2]);
  refuses(() => tf.gather([1, 2], ints([0n, 2n ** 32n], "int64")), /indices\[1\] = 4294967296 is not in \[0, 2\)/);
  refuses(() => tf.gatherNd(cube(), [[1, 3]]), /= 3 is not in \[0, 3\)/);
  refuses(() => tf.booleanMask([1, 2], [true]), /does not fit/);
});

test("sorting is stable, and puts NaN last", () => {
  const value = fc.oneof(fc.integer({ min: -3, max: 3 }), fc.constantFrom(Number.NaN, -0, Infinity, -Infinity));
  const compare = (a, b) => Number(Number.isNaN(a) || a > b) - Number(Number.isNaN(b) || b > a);
  const check = (values, dtype, place) => {
    const x = tf.tensor(values, { dtype });
    const rising = [...values.keys()].sort((a, b) => compare(values[a], values[b]));
    const falling = [...values.keys()].sort((a, b) => compare(values[b], values[a]));
    same(tf.argSort(x), rising);
    same(tf.topK(x, place + 1).indices, falling.slice(0, place + 1));
    assert.equal(tf.executeOp("NthElement", [x, ints(place)])[0].item() + 0, values[rising[place]] + 0);
  };
  const rows = fc.array(value, { minLength: 70, maxLength: 70 });
  fc.assert(fc.property(rows, fc.constantFrom("float32", "float64"), fc.nat(9), check), { seed: 1 });
  same(tf.sort(ints([2 ** 32 - 1, 0, 5], "uint32")), [0, 5, 2 ** 32 - 1]);
  same(
    tf.sort(
      ints([
        [-(2 ** 31), 3],
        [7, -1],
      ]),
      { axis: 0, direction: "DESCENDING" },
    ),
    [
      [7, 3],
      [-(2 ** 31), -1],
    ],
  );
  for (const [dtype, lowest] of [
    ["int32", -(2 ** 31)],
    ["uint32", 0],
  ]) {
    const spread = Array.from({ length: 64 }, (_, at) => lowest + ((at * 37) % 64) * (2 ** 26 + 12345));
    same(
      tf.sort(ints(spread, dtype)),
      spread.toSorted((a, b) => a - b),
    );
  }
  same(tf.sort([2n ** 60n + 1n, 2n ** 60n]), [2n ** 60n, 2n ** 60n + 1n]);
});

test("searching and counting", () => {
  same(tf.searchSorted([1, 2, 2], [2, 5]), [1, 3]);
  same(tf.searchSorted([[1, 2, 2]], [[2]], { side: "right", dtype: "int64" }), [[3n]]);
  same(tf.unique([Number.NaN, Number.NaN, 0, -0]).counts, [1, 1, 2]);
  same(tf.bincount([[1, 1, 3]]), [0, 2, 0, 1]);
  same(tf.bincount([1, 1, 3], { weights: [0.5, 1, 2], maxLength: 2 }), [0, 1.5]);
  same(tf.bincount([], { minLength: 1 }), [0]);
  same(
    tf.inTopK(
      [0, 2, 5],
      [
        [1, Number.NaN, 0],
        [1, 1, 1],
        [1, 2, 3],
      ],
      1,
    ),
    [false, true, false],
  );
});

test("ops without recorded cases agree with their newer forms", () => {
  const run = (op, inputs, attrs) => tf.executeOp(op, inputs, attrs)[0];
  const images = tf.range(48).reshape([2, 2, 4, 3]);
  const none = ints([
    [0, 0],
    [0, 0],
  ]);
  const batched = run("SpaceToBatch", [images, none], { block_size: 2 });
  same(batched, run("SpaceToBatchND", [images, ints([2, 2]), none]).toArray());
  same(run("BatchToSpace", [batched, none], { block_size: 2 }), images.toArray());
  const planar = images.transpose([0, 3, 1, 2]);
  const deep = tf.spaceToDepth(planar, 2, { dataFormat: "NCHW" });
  same(deep.transpose([0, 2, 3, 1]), tf.spaceToDepth(images, 2).toArray());
  same(tf.depthToSpace(deep, 2, { dataFormat: "NCHW" }), planar.toArray());
  same(run("Concat", [ints(0), ints([1]), ints([2])]), [1, 2]);
  same(run("Reverse", [ints([[1, 2]]), tf.tensor([false, true])]), [[2, 1]]);
  same(run("MatrixDiagPart", [run("MatrixSetDiag", [run("MatrixDiag", [ints([1, 2])]), ints([3, 4])])]), [3, 4]);
  const band = [
    ints([
      [1, 2],
      [3, 4],
      [5, 6],
    ]),
    ints([-1, 1]),
    ints(-1),
    ints(-1),
    ints(0),
  ];
  same(run("MatrixDiagV2", band), [
    [3, 1],
    [5, 4],
  ]);
  same(run("TopK", [ints([1, 3, 2])], { k: 2 }), [3, 2]);
  same(run("Empty", [ints([2])], { dtype: "int32" }), [0, 0]);
  assert.deepEqual(tf.executeOp("NoOp", []), []);
});
