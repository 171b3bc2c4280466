// A few bytes of a file can declare a constant of gigabytes, which nothing but a run that needs it may write out.

import assert from "node:assert/strict";
import { test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { fileSize, writeFile } from "../../src/io/index.ts";
import { GraphDefSchema } from "../../src/proto/graph_pb.ts";
import { DataType } from "../../src/proto/tensor_pb.ts";
import { constant } from "../product/limits/support.ts";

const HUGE = 2 ** 31 - 1;
const frugally = (run) => tf.withRunOptions({ memoryBudget: 2 ** 20 }, run);

async function loadConstant(dtype, sizes, values) {
  const tensorShape = { dim: sizes.map((size) => ({ size: BigInt(size) })) };
  const graph = create(GraphDefSchema, { node: [constant("y", dtype, { tensorShape, ...values })] });
  await writeFile("ram://repeated.pb", toBinary(GraphDefSchema, graph));
  return tf.loadFrozenGraph("ram://repeated.pb", { outputs: ["y"] });
}

test("a model with a constant of 8 GiB is saved as small as it was", async () => {
  for (const floatVal of [[], [1], [1, 2, 3]]) {
    const model = await loadConstant(DataType.DT_FLOAT, [HUGE], { floatVal });
    await frugally(() => tf.saveSavedModel("ram://repeated", model, { overwrite: true }));
    assert.ok((await fileSize("ram://repeated/saved_model.pb")) < 5000);
  }
});

test("the last listed value fills a large constant", async () => {
  const [a, b] = ["a", "b"].map((text) => Buffer.from(text));
  for (const [dtype, values, first, rest] of [
    [DataType.DT_INT64, {}, 0n, 0n],
    [DataType.DT_HALF, { halfVal: [15360] }, 1, 1],
    [DataType.DT_FLOAT, { floatVal: [1, 2] }, 1, 2],
    [DataType.DT_STRING, { stringVal: [a, b] }, "a", "b"],
  ]) {
    const { y } = (await loadConstant(dtype, [2, 33_000], values)).signatures.serving_default();
    assert.deepEqual(y.shape, [2, 33_000]);
    const [head, ...tail] = y.toArray().flat();
    assert.deepEqual([head, new Set(tail)], [first, new Set([rest])]);
  }
});

test("a splat in MLIR is not written out either", () => {
  const importSplat = (size, declared = "f32") =>
    tf.importMlir(`module { func.func @main() -> tensor<?x${declared}> {
      %0 = "tf.Const"() {value = dense<1.5> : tensor<${size}xf32>} : () -> tensor<?x${declared}>
      return %0 : tensor<?x${declared}>
    } }`);
  assert.ok(frugally(() => importSplat(HUGE).toFunctionDef()).length < 1000);
  assert.equal(importSplat(100_000).call([])[0].sum().item(), 150_000);
  assert.throws(() => importSplat(HUGE, "i32"), { code: "INVALID_ARGUMENT", message: /float32/ });
});
