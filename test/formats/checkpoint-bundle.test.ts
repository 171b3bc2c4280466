import assert from "node:assert/strict";
import { test } from "node:test";
import { ALL_DTYPES, bytesPerElement, holdsObjects } from "../../src/core/dtype.ts";
import { BundleReader } from "../../src/formats/bundle/reader.ts";
import { writeBundle } from "../../src/formats/bundle/writer.ts";
import * as tf from "../../src/index.ts";
import * as io from "../../src/io/index.ts";

async function assertRoundTrip(name: string, tensors: Map<string, tf.Tensor>) {
  await io.createDirectories("ram://bundles");
  await writeBundle(`ram://bundles/${name}`, tensors);
  const reader = await BundleReader.open("ram://bundles", name);
  const read = await reader.read(reader.entries.keys());
  await reader.close();
  assert.equal(read.size, tensors.size);
  for (const [key, { dtype, shape }] of tensors) {
    assert.deepEqual([read.get(key)?.dtype, read.get(key)?.shape], [dtype, shape], key);
    const content = (tensor) => (dtype === "string" ? tensor.data() : tensor.bytes());
    assert.deepEqual(await content(read.get(key)), await content(tensors.get(key)), key);
  }
}

test("every dtype comes back as it was written", async () => {
  const tensors = new Map<string, tf.Tensor>();
  for (const dtype of ALL_DTYPES.filter((one) => !holdsObjects(one))) {
    const bytes = Uint8Array.from({ length: 6 * bytesPerElement(dtype) }, (_, at) => (dtype === "bool" ? at % 2 : at));
    tensors.set(dtype, tf.fromBytes(bytes, { dtype, shape: [2, 3] }));
  }
  tensors.set("wörter/😀", tf.tensor([["", "ü".repeat(200), "c"]]));
  tensors.set("no strings", tf.tensor([], { dtype: "string" }));
  tensors.set("empty", tf.zeros([0, 3]));
  tensors.set("longer than the buffer", tf.tensor(Float32Array.from({ length: 600_001 }, (_, at) => at)));
  await assertRoundTrip("dtypes", tensors);
});

test("an index may hold nothing, or fill several blocks", async () => {
  await assertRoundTrip("none", new Map());
  const entries = Array.from({ length: 3000 }, (_, at) => [`${at}/${"name".repeat(20)}`, tf.tensor(at)] as const);
  await assertRoundTrip("many", new Map(entries));
});

test("keys that the format reserves are refused", async () => {
  for (const key of ["", "\0a", "\ud800"]) {
    await assert.rejects(writeBundle("ram://bad", new Map([[key, tf.tensor(1)]])), { code: "INVALID_ARGUMENT" });
  }
});
