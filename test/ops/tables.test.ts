import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { Namespace } from "../../src/runtime/namespace.ts";

const run = (name, inputs, attrs) => tf.executeOp(name, inputs, attrs)[0];
const WORDS_TO_IDS = { key_dtype: "string", value_dtype: "int64" };
const find = (table, keys) => run("LookupTableFindV2", [table, keys, -1n]).toArray();
const exported = (table, Tkeys) => tf.executeOp("LookupTableExportV2", [table], { Tkeys, Tvalues: "int64" });

function vocabulary(text, attrs = {}) {
  const _namespace = new Namespace();
  _namespace.assets.set("vocab.txt", Uint8Array.from(Buffer.from(text)));
  const table = run("HashTableV2", [], WORDS_TO_IDS);
  run("InitializeTableFromTextFileV2", [table, "vocab.txt"], { key_index: -2, value_index: -1, _namespace, ...attrs });
  return table;
}

test("a vocabulary reads the same with a byte-order mark, CRLF or no last newline", () => {
  for (const text of ["a\nb\n", "\ufeffa\nb\n", "a\r\nb\r\n", "a\nb"]) {
    assert.deepEqual(find(vocabulary(text), ["b", "a", "c"]), [1n, 0n, -1n]);
  }
  assert.deepEqual(find(vocabulary("7\ta\r\n", { key_index: 1, value_index: 0 }), "a"), 7n);
  // As in TensorFlow, an odd CR belongs to its word.
  assert.deepEqual(find(vocabulary("a\nb\rc\nd\n"), ["b\rc", "d"]), [1n, 2n]);
});

test("a faulty vocabulary is refused by name and line", () => {
  assert.throws(() => vocabulary("a\n\nb"), { code: "INVALID_ARGUMENT", message: /vocab.txt: line 2: it is empty/ });
  for (const text of ["a\rb\r", "a\rb\n", "a\nb\rc\rd", "a\r\r\nb", "a\n\rb\n\rc"]) {
    assert.throws(() => vocabulary(text), { code: "INVALID_ARGUMENT", message: /vocab.txt: its lines end in CR/ });
  }
  assert.throws(() => vocabulary("a\tb\nc", { key_index: 1 }), {
    message: /line 2: 2 columns are needed, but it has 1/,
  });
  const utf16 = Buffer.from("\ufeffa\nb\n", "utf16le");
  assert.throws(() => vocabulary(utf16), { code: "INVALID_ARGUMENT", message: /vocab.txt: it is UTF-16/ });
  assert.throws(() => vocabulary("a\na"), { code: "FAILED_PRECONDITION", message: /key "a" is given two values/ });
  assert.throws(() => vocabulary("a", { vocab_size: 2 }), { code: "INVALID_ARGUMENT", message: /has 1 lines/ });
  assert.throws(() => vocabulary("a", { _namespace: new Namespace() }), { code: "PERMISSION_DENIED" });
});

test("a name is shared only within a namespace", () => {
  const open = (_namespace) => run("MutableHashTableV2", [], { ...WORDS_TO_IDS, shared_name: "t", _namespace });
  const [first, second] = [new Namespace(), new Namespace()];
  run("LookupTableInsertV2", [open(first), "a", 1n]);
  assert.deepEqual([find(open(first), "a"), find(open(second), "a")], [1n, -1n]);
});

test("a static table must be filled first, and never changes", () => {
  const table = run("AnonymousHashTable", [], WORDS_TO_IDS);
  assert.throws(() => find(table, "a"), { code: "FAILED_PRECONDITION" });
  run("InitializeTableV2", [table, ["a"], [1n]]);
  assert.throws(() => run("LookupTableInsertV2", [table, ["b"], [2n]]), { code: "UNIMPLEMENTED" });
  assert.throws(() => find(table, [1n]), { code: "INVALID_ARGUMENT", message: /maps string to int64/ });
});

test("traced reads and writes keep their order, and know the shape of a value", () => {
  const attrs = { key_dtype: "string", value_dtype: "float32", value_shape: [2] };
  const table = run("AnonymousMutableHashTableOfTensors", [], attrs);
  const count = (keys) => {
    const before = run("LookupTableFindV2", [table, keys, [0, 10]]);
    assert.deepEqual(before.shape, [null, 2]);
    run("LookupTableInsertV2", [table, keys, before.add(1)]);
    return before;
  };
  const traced = tf.function(count, { inputSignature: [{ dtype: "string", shape: [null] }] });
  traced(tf.tensor(["a"]));
  assert.deepEqual(
    traced(tf.tensor(["a", "b"]))
      .toArray()
      .flat(),
    [1, 11, 0, 10],
  );
  run("LookupTableRemoveV2", [table, ["a"]]);
  assert.equal(run("LookupTableSizeV2", [table]).item(), 1n);
});

test("a dense table exports the buckets that TensorFlow does, and imports them again", () => {
  const cases = [
    { markers: ["", "-"], keys: ["a", "bc", "hello"], buckets: [0, 0, 3, 0, 1, 0, 2, 0] },
    {
      markers: [
        [-1n, -1n],
        [-2n, -2n],
      ],
      keys: [
        [1n, 2n],
        [3n, 4n],
        [-5n, 6n],
      ],
      buckets: [0, 0, 0, 1, 0, 0, 3, 2],
    },
  ];
  for (const { markers, keys, buckets } of cases) {
    const create = () =>
      run("AnonymousMutableDenseHashTable", markers, { value_dtype: "int64", initial_num_buckets: 8 });
    const [table, copy] = [create(), create()];
    run("LookupTableInsertV2", [table, keys, [1n, 2n, 3n]]);
    const saved = exported(table, tf.tensor(keys).dtype);
    assert.deepEqual(saved[1].toArray().flat().map(Number), buckets);
    run("LookupTableImportV2", [copy, ...saved]);
    assert.deepEqual(find(copy, keys), [1n, 2n, 3n]);
    assert.throws(() => find(copy, [markers[0]]), { code: "INVALID_ARGUMENT", message: /empty_key/ });
  }
});

const ELEMENTS = {
  int32: (n) => n * 65536 - 7,
  int64: (n) => (BigInt(n) << 32n) - BigInt(n % 2),
  string: (n) => "é".repeat(n % 5 === 0 ? 300 : n % 3) + (n || ""),
  bool: (n) => n % 2 === 0,
  float64: (n) => n / 7,
};

for (const [op, key_dtype, value_dtype, value_shape] of [
  ["AnonymousMutableHashTable", "int32", "bool"],
  ["AnonymousMutableHashTable", "int64", "string"],
  ["AnonymousMutableHashTable", "string", "int64"],
  ["AnonymousMutableHashTableOfTensors", "string", "string", [2]],
  ["AnonymousMutableHashTableOfTensors", "int64", "float64", [3]],
  ["AnonymousMutableDenseHashTable", "int64", "int32", [2]],
  ["AnonymousMutableDenseHashTable", "string", "string"],
]) {
  test(`${op} from ${key_dtype} to ${value_dtype} does what a Map does, as it grows and shrinks`, () => {
    const isDense = op.includes("Dense");
    let state = 1;
    const below = (limit) => {
      state = (state * 48271) % 2147483647;
      return state % limit;
    };
    const many = (length, make) => Array.from({ length }, make);
    const element = () => ELEMENTS[value_dtype](below(1000));
    const value = () => (value_shape ? many(value_shape[0], element) : element());
    const asKeys = (keys) => tf.tensor(keys, { dtype: key_dtype });
    const asValues = (values) => tf.tensor(values, { dtype: value_dtype });
    const markers = isDense ? [5001, 5002].map((n) => asKeys(ELEMENTS[key_dtype](n))) : [];
    const attrs = {
      key_dtype,
      value_dtype,
      ...(value_shape && { value_shape }),
      ...(isDense && { initial_num_buckets: 4 }),
    };
    let table = run(op, markers, attrs);
    const model = new Map();
    const earlier = [];

    for (let round = 0; round < 120; round++) {
      const keys = many(1 + below(300), () => ELEMENTS[key_dtype](below(600)));
      const values = keys.map(value);
      const found = run("LookupTableFindV2", [table, asKeys(keys), asValues(values)]);
      earlier.push([found, keys.map((key, at) => model.get(key) ?? values[at])]);
      if (round % 40 < 25 === below(5) > 0) {
        run("LookupTableInsertV2", [table, asKeys(keys), asValues(values)]);
        for (const [at, key] of keys.entries()) model.set(key, values[at]);
      } else {
        run("LookupTableRemoveV2", [table, asKeys(keys)]);
        for (const key of keys) model.delete(key);
      }
      assert.equal(run("LookupTableSizeV2", [table]).item(), BigInt(model.size));
      if (round % 30 < 29) continue;
      const saved = tf.executeOp("LookupTableExportV2", [table], { Tkeys: key_dtype, Tvalues: value_dtype });
      if (!isDense)
        assert.deepEqual([saved[0].toArray(), saved[1].toArray()], [[...model.keys()], [...model.values()]]);
      table = run(op, markers, attrs);
      run("LookupTableImportV2", [table, ...saved]);
    }
    // They are read last, since what a table has given must not change with the table.
    for (const [found, expected] of earlier) assert.deepEqual(found.toArray(), expected);
  });
}

test("a table holds variants", () => {
  const table = run("AnonymousMutableHashTable", [], { key_dtype: "int64", value_dtype: "variant" });
  const optionalOf = (x) => run("OptionalFromValue", [tf.tensor(x)]);
  const valueAt = (key) => {
    const found = run("LookupTableFindV2", [table, key, optionalOf(-1)]);
    return run("OptionalGetValue", [found], { output_types: ["float32"], output_shapes: [[]] }).item();
  };
  for (const key of [1n, 2n, 3n]) run("LookupTableInsertV2", [table, key, optionalOf(Number(key))]);
  run("LookupTableRemoveV2", [table, [1n, 2n]]);
  assert.deepEqual([1n, 3n].map(valueAt), [-1, 3]);
});
