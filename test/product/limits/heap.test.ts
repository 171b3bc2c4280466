// test/soak/heap.check.ts takes every job up to the edge of the heap.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import * as tf from "millrace";
import { withinEngineLimits } from "../../../src/core/js-heap.ts";

const FILL_HEAP = fileURLToPath(new URL("fill-heap.ts", import.meta.url));
const exhausted = (message) => ({ code: "RESOURCE_EXHAUSTED", message });

test("what would fill the heap is refused, and the process goes on", () => {
  const names = [
    "a literal of strings",
    "kept strings",
    "toArray of a column",
    "data of strings",
    "AsString",
    "StringSplit of one",
    "ParseExample of one with strings",
  ];
  const args = [...process.execArgv, "--max-old-space-size=64", FILL_HEAP, "20000", "5", ...names];
  const lines = execFileSync(process.execPath, args, { encoding: "utf8" }).trim().split("\n");
  assert.equal(lines.length, names.length);
  for (const line of lines) assert.ok(Number(line.split(": ")[1]) >= 20_000, line);
});

test("a table's keys take nothing from the heap, and a few bytes each outside it", () => {
  const keys = tf.range(0, 500_000).cast("int64");
  const [table] = tf.executeOp("AnonymousHashTable", [], { key_dtype: "int64", value_dtype: "int64" });
  const before = process.memoryUsage();
  tf.executeOp("LookupTableImportV2", [table, keys, keys]);
  const after = process.memoryUsage();
  assert.ok(after.heapUsed + after.arrayBuffers - before.heapUsed - before.arrayBuffers < 500_000 * 40);
  assert.ok(tf.executeOp("LookupTableFindV2", [table, keys, -1n])[0].equal(keys).all().item());
});

test("toArray of too much names the remedy", () => {
  assert.throws(() => tf.zeros([2 ** 31 - 1, 0]).toArray(), exhausted(/^toArray: .*the limit is .*Use data\(\)/));
  assert.throws(() => tf.zeros([2 ** 20, 2 ** 20, 0]).toArray(), exhausted(/^toArray: .*heap .*Use data\(\)/));
  assert.deepEqual(tf.zeros([0, 2 ** 31 - 1]).toArray(), []);
});

test("an index that asks for too many strings is refused before they are made", () => {
  assert.throws(() => tf.dynamicStitch([[2 ** 27]], [["a"]]), exhausted(/^DynamicStitch: .*the limit is/));
  assert.throws(() => tf.scatterNd([[0]], ["a"], [2 ** 27]), exhausted(/^ScatterNd: .*the limit is/));
});

test("printing is bounded, whatever the rank and the length of a string", () => {
  assert.match(String(tf.zeros(new Array(17).fill(2))), /\] \(too large to print\)$/);
  assert.match(String(tf.tensor("a".repeat(5000))), /^Tensor string \[\] "a{1000}\.\.\. \(5000 bytes\)"$/);
});

test("a literal of many batches keeps its order, and names the place of a bad element", async () => {
  const rows = Array.from({ length: 7 }, (_, row) => Float64Array.from({ length: 9001 }, (_, at) => row * 9001 + at));
  assert.deepEqual(await tf.tensor(rows, { dtype: "int32" }).data(), await tf.range(0, 7 * 9001).data());
  assert.deepEqual(
    tf
      .tensor(rows.map((row) => Array.from(row, String)))
      .slice(6, -1)
      .item(),
    "63006",
  );
  rows[5][1] = 0.5;
  assert.throws(() => tf.tensor(rows, { dtype: "int32" }), { message: /element 45006 is 0.5/ });
});

test("the engine's own refusals of a size become typed errors, and its other errors stay", () => {
  for (const make of [() => "a".repeat(2 ** 30), () => new Array(2 ** 32), () => new Uint8Array(2 ** 53 - 1)]) {
    assert.throws(() => withinEngineLimits(make), exhausted(/cannot hold so much/));
  }
  assert.throws(() => withinEngineLimits(() => new Uint8Array(-1)), RangeError);
});
