import assert from "node:assert/strict";
import { test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import { ALL_DTYPES, bytesPerElement, holdsObjects } from "../../src/core/dtype.ts";
import { BundleReader } from "../../src/formats/bundle/reader.ts";
import { sliceKey } from "../../src/formats/bundle/slices.ts";
import { encodeTable } from "../../src/formats/bundle/write-table.ts";
import { writeBundle } from "../../src/formats/bundle/writer.ts";
import { crc32c, maskCrc } from "../../src/formats/crc32c.ts";
import * as tf from "../../src/index.ts";
import * as io from "../../src/io/index.ts";
import { BundleEntryProtoSchema, BundleHeaderProtoSchema, TensorSliceProtoSchema } from "../../src/proto/bundle_pb.ts";
import { DataType } from "../../src/proto/tensor_pb.ts";
import { shapeToProto } from "../../src/proto/tensors.ts";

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

test("slices that overlap are refused, though their sizes add up", async () => {
  const encode = (entry) => toBinary(BundleEntryProtoSchema, create(BundleEntryProtoSchema, entry));
  const typeOf = (size) => ({ dtype: DataType.DT_UINT8, shape: shapeToProto([size]) });
  const data = Uint8Array.of(1, 2);
  const readWith = async (starts) => {
    const slices = starts.map((start) => create(TensorSliceProtoSchema, { extent: [{ start, length: 2n }] }));
    const part = encode({ ...typeOf(2), size: 2n, crc32c: maskCrc(crc32c(data)) });
    const index = encodeTable([
      [new Uint8Array(), toBinary(BundleHeaderProtoSchema, create(BundleHeaderProtoSchema, { numShards: 1 }))],
      ...slices.map((slice) => [sliceKey("v", slice), part]),
      [Buffer.from("v"), encode({ ...typeOf(4), slices })],
    ]);
    await io.writeFile("ram://sliced.index", index);
    await io.writeFile("ram://sliced.data-00000-of-00001", data);
    return (await tf.readCheckpoint("ram://sliced")).v.toArray();
  };
  assert.deepEqual(await readWith([0n, 2n]), [1, 2, 1, 2]);
  await assert.rejects(readWith([0n, 1n]), { code: "DATA_LOSS", message: /slices of "v" overlap/ });
});
