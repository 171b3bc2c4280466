// Ops that no recorded case can test, and that no public function reaches.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { Namespace } from "../../../src/runtime/namespace.ts";
import { GraphTracer } from "../../../src/trace/tracer.ts";
import { float32, int32, int64, text } from "./written/build.ts";

const first = (...call: Parameters<typeof tf.executeOp>) => tf.executeOp(...call)[0];

function graphOf(body: (x: tf.Tensor) => tf.Tensor) {
  const tracer = new GraphTracer("body");
  const x = tracer.parameter({ dtype: "float32", shape: [] });
  return tracer.trace(() => [body(x)]).graph;
}

test("PartitionedCall runs its function, and StatelessCase the chosen or else the last one", () => {
  const branches = [graphOf((x) => x.square()), graphOf((x) => x.neg())];
  assert.equal(first("PartitionedCall", [float32(3)], { f: branches[0], Tout: ["float32"] }).item(), 9);
  const choose = (index: number) => first("StatelessCase", [int32(index), float32(3)], { branches, Tout: ["float32"] });
  assert.deepEqual(
    [0, 1, 7, -1].map((index) => choose(index).item()),
    [9, -3, -3, -3],
  );
});

test("RandomShuffle gives another order of the same rows each time", () => {
  const ordered = [...Array(40).keys()];
  const [once, again] = [0, 1].map(() => first("RandomShuffle", [int32(ordered)]).toArray() as number[]);
  assert.notDeepEqual(once, again);
  assert.deepEqual(
    once.toSorted((a, b) => a - b),
    ordered,
  );
});

test("PrintV2 writes to the stream that it names", (t) => {
  const log = t.mock.method(console, "log", () => {});
  tf.executeOp("PrintV2", [text("loss: 1")], { output_stream: "stdout" });
  assert.deepEqual(
    log.mock.calls.map((call) => call.arguments),
    [["loss: 1"]],
  );
});

test("MutableDenseHashTable holds any key but its empty one", () => {
  const table = first("MutableDenseHashTable", [int64(-1)], { value_dtype: "float32" });
  tf.executeOp("LookupTableInsert", [table, int64([0, 5]), float32([1, 2])]);
  assert.deepEqual(first("LookupTableFind", [table, int64([5, 6, 0]), float32(9)]).toArray(), [2, 9, 1]);
  assert.throws(() => first("LookupTableInsert", [table, int64([-1]), float32([1])]), { code: "INVALID_ARGUMENT" });
});

test("InitializeTableFromTextFile numbers the lines of a model's asset", () => {
  const _namespace = new Namespace();
  _namespace.assets.set("words.txt", Buffer.from("one\ntwo\n"));
  const table = first("HashTable", [], { key_dtype: "string", value_dtype: "int64" });
  tf.executeOp("InitializeTableFromTextFile", [table, text("words.txt")], {
    key_index: -2,
    value_index: -1,
    _namespace,
  });
  assert.deepEqual(first("LookupTableFind", [table, text(["two", "six"]), int64(-1)]).toArray(), [1n, -1n]);
});
