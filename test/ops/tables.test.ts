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
});

test("a faulty vocabulary is refused by name and line", () => {
  assert.throws(() => vocabulary("a\n\nb"), { code: "INVALID_ARGUMENT", message: /vocab.txt: line 2: it is empty/ });
  assert.throws(() => vocabulary("a\rb\r"), { code: "INVALID_ARGUMENT", message: /vocab.txt: its lines end in CR/ });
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
