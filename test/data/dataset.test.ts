import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { test } from "node:test";
import { setImmediate as turn } from "node:timers/promises";
import * as tf from "millrace";
import * as data from "millrace/data";
import { all, count, plain } from "./support.ts";

const numbers = (length) => data.from(count(length));
const sorted = (values) => values.toSorted((a, b) => a - b);

/** An endless source that tells how far it was read, and whether it is open. */
function watched(failAt = Infinity) {
  const state = { given: 0, isOpen: false };
  const dataset = data.from(async function* () {
    state.isOpen = true;
    try {
      while (state.given < failAt) yield state.given++;
      throw new Error("source");
    } finally {
      await turn();
      state.isOpen = false;
    }
  });
  return [dataset, state];
}

test("stages are lazy, and give the same elements on each pass", async () => {
  const [source, state] = watched();
  const pipeline = source
    .skip(2)
    .filter(async (value) => value % 2 === 0)
    .map((value, index) => [value, index])
    .take(2);
  assert.equal(state.given, 0);
  const expected = [
    [2, 0],
    [4, 1],
  ];
  assert.deepEqual(await pipeline.toArray(), expected);
  assert.deepEqual(state, { given: 5, isOpen: false });
  state.given = 0;
  assert.deepEqual(await pipeline.toArray(), expected);
  assert.deepEqual(await source.take(0).toArray(), []);
  assert.deepEqual(await all(data.from((epoch) => [epoch]).forEpoch(7)), [7]);
});

test("a source that can be read only once refuses a second pass", async () => {
  for (const once of [count(2).values(), Readable.from(count(2)), Readable.toWeb(Readable.from(count(2)))]) {
    const dataset = data.from(once);
    assert.deepEqual(await dataset.toArray(), [0, 1]);
    await assert.rejects(dataset.toArray(), { code: "FAILED_PRECONDITION", message: /Give a function/ });
  }
  assert.throws(() => data.from("rows.csv"), /expected an iterable/);
  assert.throws(() => data.from({ x: tf.ones([2]) }), /fromTensorSlices/);
  await assert.rejects(
    numbers(1)
      .filter(() => tf.tensor(false))
      .toArray(),
    /true or false/,
  );
});

test("a shuffle is a function of the seed and the epoch", async () => {
  const make = (options) => numbers(50).shuffle(10, options);
  const shuffled = make({ seed: 1 });
  const [first, second] = [await shuffled.toArray(), await shuffled.take(50).toArray()];
  assert.deepEqual(sorted(first), count(50));
  assert.ok(first.every((value, at) => value < at + 10));
  assert.notDeepEqual(first, second);
  assert.deepEqual(await all(make({ seed: 1 }).forEpoch(1)), second);
  assert.deepEqual(await all(shuffled.forEpoch(0)), first);
  assert.notDeepEqual(await make({ seed: 2 }).toArray(), first);
  assert.deepEqual(await all(make({ seed: 1, reshuffleEachIteration: false }).forEpoch(5)), first);

  tf.random.setSeed(3);
  const [drawn, next] = [make(), make()];
  tf.random.setSeed(3);
  assert.deepEqual(await make().toArray(), await drawn.toArray());
  assert.notDeepEqual(await all(next.forEpoch(0)), await all(drawn.forEpoch(0)));
});

test("a whole shuffle makes every order about as likely", async () => {
  const shuffled = numbers(3).shuffle(Infinity, { seed: 1 });
  const seen = {};
  for (let epoch = 0; epoch < 600; epoch++) {
    const order = (await shuffled.toArray()).join("");
    seen[order] = (seen[order] ?? 0) + 1;
  }
  assert.deepEqual(
    Object.values(seen).map((times) => Math.abs(times - 100) < 35),
    Array(6).fill(true),
  );
});

test("shards have each element once, whatever each rank's seed and epoch", async () => {
  const pipelines = [
    (rank) => numbers(23).shard(3, rank).shuffle(5),
    (rank) => numbers(23).shuffle(5).shard(3, rank),
    (rank) => numbers(23).shuffle(9, { seed: rank }).map(Number).batch(4).prefetch(1).shard(3, rank),
  ];
  for (const pipeline of pipelines) {
    const parts = await Promise.all(count(3).map((rank) => all(pipeline(rank).forEpoch(rank))));
    assert.deepEqual(sorted(plain(parts).flat(2)), count(23));
  }
  assert.deepEqual(await numbers(7).shard(3, 1).toArray(), [1, 4]);
  assert.throws(() => numbers(9).shuffle(5).take(4).shard(2, 0), /Put shard before take/);
  assert.throws(() => numbers(9).shard(2, 2), /from 0 to 1/);
});

test("a parallel map keeps its order and its limit", async () => {
  let [running, most] = [0, 0];
  const slowly = async (value) => {
    most = Math.max(most, ++running);
    for (let left = 9 - value; left > 0; left--) await turn();
    running--;
    return value;
  };
  assert.deepEqual(await numbers(9).map(slowly, { parallel: 3 }).toArray(), count(9));
  assert.equal(most, 3);
});

test("prefetch reads ahead by its count, and leaving the loop stops and closes everything", async () => {
  const [source, state] = watched();
  for await (const _ of source.prefetch(3)) {
    await turn();
    assert.equal(state.given, 4);
    break;
  }
  assert.deepEqual(state, { given: 4, isOpen: false });

  let running = 0;
  const failingLater = async (value) => {
    running++;
    await turn();
    running--;
    if (value > 5) throw new Error("nobody waits for this");
    return value;
  };
  for await (const _ of source.map(failingLater, { parallel: 4 }).shuffle(1).prefetch(2)) break;
  assert.deepEqual([running, state.isOpen], [0, false]);
});

test("a failure comes after the elements before it", async () => {
  const failing = async (value) => {
    if (value >= 3) throw new Error(`map ${value}`);
    await turn();
    return value;
  };
  for (const [failAt, message] of [
    [3, "source"],
    [9, "map 3"],
  ]) {
    const [source, state] = watched(failAt);
    const seen = [];
    const loop = async () => {
      for await (const value of source.map(failing, { parallel: 8 }).prefetch(8)) seen.push(value);
    };
    await assert.rejects(loop, { message });
    assert.deepEqual([seen, state.isOpen], [[0, 1, 2], false]);
  }
});

test("what a map draws depends on its seed, the epoch and the element, and leaves others' draws alone", async () => {
  const draw = () => tf.random.uniform([]).item();
  const run = async (ahead) => {
    tf.random.setSeed(1);
    const noisy = numbers(4).map(draw).prefetch(ahead);
    const values = [];
    for (const _ of count(2)) for await (const value of noisy) values.push(value, draw());
    return values;
  };
  const values = await run(1);
  assert.equal(new Set(values).size, 16);
  assert.deepEqual(await run(4), values);
});

test("cache keeps only a whole pass", async () => {
  let calls = 0;
  const cached = numbers(3)
    .map(() => calls++)
    .cache();
  await cached.take(1).toArray();
  for (const _ of count(2)) assert.deepEqual(await cached.toArray(), [1, 2, 3]);
});

test("batch stacks every kind of value, and keeps the form of nests", async () => {
  const element = (at) => ({
    number: at,
    text: `t${at}`,
    flag: at > 0,
    id: BigInt(at),
    vector: [at, 1],
    matrix: [[at], [2]],
    pair: [Uint8Array.of(at), at],
    mixed: ["a", at],
    inner: { tensor: tf.tensor([at], { dtype: "int16" }), words: tf.tensor([`w${at}`]), variable: tf.variable(at) },
  });
  const batches = await numbers(3).map(element).batch(2).toArray();
  assert.deepEqual(plain(batches[0]), {
    number: [0, 1],
    text: ["t0", "t1"],
    flag: [false, true],
    id: [0n, 1n],
    vector: [
      [0, 1],
      [1, 1],
    ],
    matrix: [
      [[0], [2]],
      [[1], [2]],
    ],
    pair: [
      [[0], [1]],
      [0, 1],
    ],
    mixed: [
      ["a", "a"],
      [0, 1],
    ],
    inner: { tensor: [[0], [1]], words: [["w0"], ["w1"]], variable: [0, 1] },
  });
  const { number, id, pair, inner } = batches[1];
  assert.deepEqual(
    [number, id, pair[0], inner.tensor].map(({ dtype, shape }) => `${dtype} ${shape}`),
    ["float32 1", "int64 1", "uint8 1,1", "int16 1,1"],
  );
  assert.equal((await numbers(3).batch(2, { dropRemainder: true }).toArray()).length, 1);
});

test("dtypes reach the parts that they name", async () => {
  const pairs = data.from([{ x: [tf.ones([1]), Uint8Array.of(65)], y: 2 ** 24 + 1 }]);
  const [{ x, y }] = await pairs.batch(1, { dtypes: { x: ["float64", "string"], y: "int32" } }).toArray();
  assert.deepEqual([x[0].dtype, x[1].toArray(), y.toArray()], ["float64", ["A"], [2 ** 24 + 1]]);
  await assert.rejects(
    pairs.batch(1, { dtypes: { z: "int32" } }).toArray(),
    /names the part "z", but its parts are x, y/,
  );
});

test("a batch of unlike elements is refused with the place", async () => {
  const cases = [
    [[{ x: [1] }, { x: [1, 2] }], /batch: element\.x: .* float32 \[1\], .* float32 \[2\]\. paddedBatch/],
    [[{ x: 1 }, { x: 1, y: 2 }], /batch: element: .*\{ x \}.*\{ x, y \}/],
    [[{ x: 1 }, { x: "1" }], /element\.x: .*"1", which is not a valid float32/],
    [[{ x: 1 }, { x: undefined }], /element\.x: .*undefined/],
    [[tf.ones([1]), tf.ones([1]).cast("int32")], /float32 \[1\], .* int32 \[1\]/],
  ];
  for (const [elements, message] of cases) {
    await assert.rejects(data.from(elements).batch(2).toArray(), { code: "INVALID_ARGUMENT", message });
  }
});

test("paddedBatch pads each axis of each part", async () => {
  const ragged = data.from([
    { ids: [], words: [], grid: tf.tensor([[1], [2]]), y: 0 },
    { ids: [7, 8], words: ["a"], grid: tf.tensor([[3, 4]]), y: 1 },
  ]);
  assert.deepEqual(plain(await ragged.paddedBatch(2).toArray()), [
    {
      ids: [
        [0, 0],
        [7, 8],
      ],
      words: [[""], ["a"]],
      grid: [
        [
          [1, 0],
          [2, 0],
        ],
        [
          [3, 4],
          [0, 0],
        ],
      ],
      y: [0, 1],
    },
  ]);
  const options = { padValues: { ids: -1 }, shapes: { ids: [3], grid: [null, 3] }, dtypes: { ids: "int32" } };
  const [{ ids, grid }] = await ragged.paddedBatch(2, options).toArray();
  assert.deepEqual(
    [ids.dtype, ids.toArray(), grid.shape],
    [
      "int32",
      [
        [-1, -1, -1],
        [7, 8, -1],
      ],
      [2, 2, 3],
    ],
  );
  await assert.rejects(
    ragged.paddedBatch(2, { shapes: { ids: [1] } }).toArray(),
    /element\.ids: .*\[2\] cannot be padded to \[1\]/,
  );
});

test("fromTensorSlices gives rows, which batch puts together again", async () => {
  const tensors = { x: tf.range(6).reshape([3, 2]), y: [tf.tensor(["a", "b", "c"])] };
  const rows = data.fromTensorSlices(tensors);
  assert.deepEqual(plain(await rows.skip(2).toArray()), [{ x: [4, 5], y: ["c"] }]);
  assert.deepEqual(plain(await rows.batch(Infinity).toArray()), [plain(tensors)]);
  assert.throws(() => data.fromTensorSlices([tf.ones([2]), tf.ones([3])]), /same first size/);
});
