import assert from "node:assert/strict";
import { describe, test } from "node:test";
import fc from "fast-check";
import * as tf from "millrace";
import { SparseArray } from "../../src/ops/lists/sparse-array.ts";
import { assertClose, checkDerivatives, double, failsWith, int, MODES, op } from "./support.ts";

const ANY_SHAPE = int(-1);
const float32 = { element_dtype: "float32" };
const float64 = { element_dtype: "float64" };
const stack = (list, attrs = float32) => op("TensorListStack", [list, ANY_SHAPE], attrs);
const listOf = (rows) => op("TensorListFromTensor", [rows, ANY_SHAPE]);

test("every version of a sparse array matches a copied map", () => {
  const index = fc.oneof(fc.nat(70), fc.nat(2000), fc.nat(2 ** 24));
  const change = fc.tuple(fc.constantFrom("with", "many", "take", "union"), index, fc.nat(), fc.nat());
  const property = fc.property(fc.array(change, { maxLength: 40, size: "max" }), (changes) => {
    const versions = [[new SparseArray(), new Map()]];
    for (const [kind, at, first, second] of changes) {
      const [[array, map], [other, otherMap]] = [first, second].map((pick) => versions[pick % versions.length]);
      const [item, shared] = [{}, []];
      if (kind === "with") versions.push([array.with([at], [item]), new Map(map).set(at, item)]);
      else if (kind === "many") {
        const entries = changes.slice(first % changes.length).map(([, key]) => [key, {}]);
        const [keys, items] = [0, 1].map((column) => entries.map((entry) => entry[column]));
        versions.push([array.with(keys, items), new Map([...map, ...entries])]);
      } else if (kind === "take") versions.push([array.take(at), new Map([...map].filter(([key]) => key < at))]);
      else {
        versions.push([array.union(other, (key) => shared.push(key)), new Map([...otherMap, ...map])]);
        assert.deepEqual(new Set(shared), new Set([...map.keys()].filter((key) => otherMap.has(key))));
      }
    }
    for (const [array, map] of versions) for (const [, at] of changes) assert.equal(array.get(at), map.get(at));
  });
  fc.assert(property, { seed: 1 });
});

for (const [name, mode] of Object.entries(MODES)) {
  test(`TensorArray, ${name}`, () => {
    const results = mode((x) => {
      const rows = new tf.TensorArray("float32").unstack(x);
      const sparse = new tf.TensorArray("float32", { size: 3 }).write(1, rows.read(2));
      const grown = new tf.TensorArray("float32", { dynamicSize: true, elementShape: [2] }).write(1, [7, 8]);
      const pieces = rows.split(x, [1, 2]);
      const changed = rows.scatter([2, 0], x.slice("0:2"));
      return [
        sparse.stack(),
        grown.stack(),
        grown.size(),
        pieces.read(1),
        pieces.concat(),
        changed.gather([0, 2]),
        rows.read(0),
      ];
    })(
      tf.tensor([
        [1, 2],
        [3, 4],
        [5, 6],
      ]),
    );
    assert.deepEqual(
      results.map((result) => JSON.stringify(result.toArray())),
      ["[[0,0],[5,6],[0,0]]", "[[0,0],[7,8]]", "2", "[[3,4],[5,6]]", "[[1,2],[3,4],[5,6]]", "[[3,4],[1,2]]", "[1,2]"],
    );
  });
}

test("a TensorArray goes into and out of functions and scopes", () => {
  const append = tf.function((array, x) => array.write(array.size(), x.mul(2)));
  let array = new tf.TensorArray("float32", { dynamicSize: true });
  for (const value of [1, 2, 3]) array = tf.scope(() => append(array, tf.tensor(value)));
  assert.deepEqual(array.stack().toArray(), [2, 4, 6]);
});

test("lists refuse what TensorFlow's refuse", () => {
  const array = new tf.TensorArray("float32", { size: 2 });
  const refuses = (message, run) => failsWith("INVALID_ARGUMENT", message, run);
  refuses(/index 2 is outside the list, which has 2/, () => array.write(2, 1));
  refuses(/index -1 is outside/, () => array.read(-1));
  refuses(/never set, and its shape of unknown rank/, () => array.read(0));
  refuses(/same shape, but got \[1\] and \[2\]/, () => array.write(0, [1]).write(1, [1, 2]).stack());
  refuses(/holds float32, but the value is int32/, () => array.write(0, int(1)));
  refuses(/shape \[2\], but the new one has shape \[3\]/, () =>
    new tf.TensorArray("float32", { size: 1, elementShape: [2] }).write(0, [1, 2, 3]),
  );
  refuses(/do not divide/, () => array.split([1, 2, 3], [1, 1]));
  const small = op("EmptyTensorList", [ANY_SHAPE, int(1)], float32);
  refuses(/empty/, () => op("TensorListPopBack", [small, ANY_SHAPE], float32));
  refuses(/full/, () => op("TensorListPushBack", [op("TensorListPushBack", [small, 1]), 2]));
  refuses(/does not hold a list/, () => op("TensorListLength", [op("OptionalNone", [])]));
  refuses(/0 and 1 elements/, () => op("AddN", [small, listOf([1])]));
  failsWith("RESOURCE_EXHAUSTED", /limit/, () => new tf.TensorArray("float32", { size: 2 ** 31 - 1 }));
});

test("lists are zeroed, added, resized and joined", () => {
  const list = listOf([
    [1, 2],
    [3, 4],
  ]);
  const sparse = op("TensorListSetItem", [op("ZerosLike", [list]), int(1), [10, 20]]);
  assert.deepEqual(stack(op("AddN", [list, sparse, sparse])).toArray(), [
    [1, 2],
    [23, 44],
  ]);
  const cut = op("TensorListResize", [list, int(1)]);
  assert.deepEqual(stack(op("TensorListResize", [cut, int(2)])).toArray(), [
    [1, 2],
    [0, 0],
  ]);
  assert.deepEqual(stack(op("TensorListConcatLists", [cut, sparse], float32)).toArray(), [
    [1, 2],
    [0, 0],
    [10, 20],
  ]);
  const scattered = op("TensorListScatterV2", [[5, 6], int([2, 0]), ANY_SHAPE, int(4)]);
  assert.deepEqual(stack(scattered).toArray(), [6, 0, 5, 0]);
  const declared = op("TensorListReserve", [int([-1, 3]), int(0)], float32);
  assert.deepEqual(op("TensorListElementShape", [declared], { shape_type: "int32" }).toArray(), [-1, 3]);
  const batch = op("TensorListPushBackBatch", [
    tf.stack([cut, list]),
    [
      [7, 7],
      [8, 8],
    ],
  ]);
  assert.deepEqual(stack(batch.slice(0)).toArray(), [
    [1, 2],
    [7, 7],
  ]);
});

test("the gradient of a long scan takes linear time", { timeout: 600_000 }, () => {
  const f = tf.function(tf.grad((x) => tf.scan((sum, row) => [sum.add(row), sum], tf.tensor(0), x)[1]));
  const length = 20_000;
  const gradient = f(tf.ones([length])).toArray();
  assert.deepEqual([gradient[0], gradient.at(-1)], [length - 1, 0]);
});

describe("derivatives", () => {
  const x = double([
    [0.3, -0.7],
    [0.5, 0.2],
    [0.9, 0.1],
  ]);
  const arrayOf = (rows) => new tf.TensorArray("float64", { dynamicSize: true }).unstack(rows);
  const cases = {
    "read and write": (x) =>
      arrayOf(x)
        .write(0, arrayOf(x).read(1).square())
        .write(4, x.sum({ axis: 0 }))
        .stack(),
    "gather, with repeats, and scatter": (x) =>
      arrayOf(x).scatter([3, 1], x.slice("0:2").square()).gather([3, 0, 0, 1]),
    "split and concat": (x) => arrayOf(x).split(x.square(), [2, 1]).write(1, x).concat(),
    "push, pop and resize": (x) => {
      const [rest, last] = tf.executeOp("TensorListPopBack", [listOf(x), ANY_SHAPE], float64);
      return stack(op("TensorListPushBack", [op("TensorListResize", [rest, int(1)]), last.square()]), float64);
    },
    optionals: (x) => {
      const optional = op("OptionalFromValue", [x.square(), int(1), x]);
      const attrs = { output_types: ["float64", "int32", "float64"], output_shapes: [[3, 2], [], [3, 2]] };
      return op("OptionalGetValue", [optional], attrs).mul(tf.executeOp("OptionalGetValue", [optional], attrs)[2]);
    },
  };
  for (const [name, f] of Object.entries(cases)) test(`of ${name}`, () => checkDerivatives(f, x));
});

test("an optional says whether it has a value", () => {
  const [none, some] = [op("OptionalNone", []), op("OptionalFromValue", [1])];
  assert.deepEqual(
    [none, some].map((optional) => op("OptionalHasValue", [optional]).item()),
    [false, true],
  );
  const attrs = { output_types: ["int32"], output_shapes: [[]] };
  failsWith("INVALID_ARGUMENT", /no value/, () => op("OptionalGetValue", [none], attrs));
  failsWith("INVALID_ARGUMENT", /holds \(float32 \[\]\), not \(int32 \[\]\)/, () =>
    op("OptionalGetValue", [some], attrs),
  );
});

describe("TensorFlow 1's tensor arrays", () => {
  const dtype = { dtype: "float32" };
  const create = (size, attrs = {}) => tf.executeOp("TensorArrayV3", [int(size)], { ...dtype, ...attrs });

  /** The running products of the rows, as `dynamic_rnn` would make them. */
  function products(x) {
    const [[source, empty], [target, start]] = [create(3, { element_shape: [2] }), create(3)];
    const filled = op("TensorArrayScatterV3", [source, int([0, 1, 2]), x, empty]);
    const step = (i, product, flow) => {
      const next = product.mul(op("TensorArrayReadV3", [source, i, filled], dtype));
      return [i.add(1), next, op("TensorArrayWriteV3", [target, i, next, flow])];
    };
    const [, , flow] = tf.whileLoop((i) => i.less(3), step, [int(0), tf.ones([2]), start]);
    return op("TensorArrayGatherV3", [target, int([0, 1, 2]), flow], { ...dtype, element_shape: [2] });
  }

  for (const [name, mode] of Object.entries(MODES)) {
    test(`run and differentiate a loop, more than once, ${name}`, () => {
      const x = tf.tensor([
        [1, 2],
        [3, 4],
        [5, 6],
      ]);
      const tape = new tf.GradientTape({ persistent: true });
      tape.watch(x);
      const y = tape.record(() => mode(products)(x));
      assertClose(y, [
        [1, 2],
        [3, 8],
        [15, 48],
      ]);
      for (let call = 0; call < 2; call++)
        assertClose(tape.gradient(y, x), [
          [19, 29],
          [6, 14],
          [3, 8],
        ]);
    });
  }

  test("split, concat and grow", () => {
    const rejoined = (x) => {
      const [handle, empty] = create(0, { dynamic_size: true });
      const flow = op("TensorArraySplitV3", [handle, x, [1n, 2n], empty]);
      assert.equal(op("TensorArraySizeV3", [handle, flow]).item(), 2);
      return op("TensorArrayConcatV3", [handle, flow], dtype).mul([1, 2, 3]);
    };
    assertClose(
      tf
        .valueAndGrad(rejoined)(tf.tensor([4, 5, 6]))
        .map((part) => part.toArray()),
      [4, 10, 18, 1, 2, 3],
    );
  });

  test("write once, read once and close", () => {
    const [handle, flow] = create(1);
    const write = () => op("TensorArrayWriteV3", [handle, int(0), 1, flow]);
    const read = () => op("TensorArrayReadV3", [handle, int(0), flow], dtype);
    write();
    failsWith("INVALID_ARGUMENT", /already been written/, write);
    assert.equal(read().item(), 1);
    failsWith("INVALID_ARGUMENT", /cleared/, read);
    op("TensorArrayCloseV3", [handle]);
    failsWith("INVALID_ARGUMENT", /closed/, read);
  });
});
