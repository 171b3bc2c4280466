// Calls TensorFlow's C API, from the folder of libraries that is this program's argument.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import koffi from "koffi";
import * as tf from "millrace";
import { ALL_DTYPES, dtypeCode, holdsObjects } from "../../../src/core/dtype.ts";
import { inspect, place, readAt } from "../../sharing/c-library.ts";
import { eventually } from "../../sharing/support.ts";

const library = koffi.load(join(process.argv[2], "libtensorflow_cc.so.2"));
const status = library.func("void *TF_NewStatus()")();

function call(declaration, ...args) {
  const result = library.func(declaration)(...args);
  const message = library.func("const char *TF_Message(void *)")(status);
  assert.equal(library.func("int TF_GetCode(void *)")(status), 0, message);
  return result;
}

function newContext(isAsync) {
  const options = call("void *TFE_NewContextOptions()");
  call("void TFE_ContextOptionsSetAsync(void *, uint8)", options, Number(isAsync));
  return call("void *TFE_NewContext(void *, void *)", options, status);
}

// TensorFlow exports these two only under their C++ names.
const FROM_DLPACK = "void *_ZN10tensorflow20TFE_HandleFromDLPackEPvP10TSL_StatusP11TFE_Context(uint64, void *, void *)";
const TO_DLPACK = "uint64 _ZN10tensorflow18TFE_HandleToDLPackEP16TFE_TensorHandleP10TSL_Status(void *, void *)";

const context = newContext(false);
const send = (tensor, to = context) => call(FROM_DLPACK, tf.toDLPack(tensor).take(), status, to);
const exportOf = (handle) => BigInt(call(TO_DLPACK, handle, status));
const receive = (handle) => tf.fromDLPack(new tf.DLPackCapsule(exportOf(handle)));
const pointerOf = (handle) => BigInt(call("uint64 TFE_TensorHandleDevicePointer(void *, void *)", handle, status));
const drop = (handle) => call("void TFE_DeleteTensorHandle(void *)", handle);

function execute(name, inputs, within = context) {
  const op = call("void *TFE_NewOp(void *, const char *, void *)", within, name, status);
  for (const input of inputs) call("void TFE_OpAddInput(void *, void *, void *)", op, input, status);
  const outputs = new BigUint64Array(1);
  call("void TFE_Execute(void *, void *, void *, void *)", op, outputs, Int32Array.of(1), status);
  call("void TFE_DeleteOp(void *)", op);
  return outputs[0];
}

test("every dtype goes there and back at one address", async () => {
  for (const dtype of ALL_DTYPES.filter((one) => !holdsObjects(one))) {
    for (const shape of [[], [3], [2, 1, 5], [40, 50], [0, 3]]) {
      const x = tf.random.uniform(shape).mul(9).cast(dtype);
      const handle = send(x);
      assert.equal(call("int TFE_TensorHandleDataType(void *)", handle), dtypeCode(dtype));
      const y = receive(handle);
      if (!shape.includes(0)) {
        const address = tf.devicePointer(x);
        assert.deepEqual([pointerOf(handle), tf.devicePointer(y)], [address, address]);
      }
      drop(handle);
      assert.deepEqual([y.dtype, y.shape, await y.bytes()], [dtype, shape, await x.bytes()]);
      y.dispose();
    }
  }
});

test("TensorFlow computes on our memory, small tensors included, and we on its", () => {
  for (const size of [1, 2, 3, 100]) {
    const x = tf.floor(tf.random.uniform([size, size]).mul(8));
    const handle = send(x);
    const product = execute("MatMul", [handle, handle]);
    const y = receive(product);
    assert.equal(tf.devicePointer(y), pointerOf(product));
    drop(handle);
    drop(product);
    assert.deepEqual(y.add(1).toArray(), x.matMul(x).add(1).toArray());
  }
});

test("our structs say what TensorFlow's say", () => {
  const x = tf.ones([2, 1, 3], { dtype: "bfloat16" });
  const described = (address) => ({ ...inspect(address), managerContext: 0, deleter: 0 });
  assert.deepEqual(described(tf.toDLPack(x).take()), described(exportOf(send(x))));
});

test("a variable leaves TensorFlow's memory as it was", () => {
  const handle = execute("Neg", [send(tf.ones([1000]))]);
  const w = tf.scope(() => tf.variable(receive(handle)));
  w.assignAdd(tf.ones([1000]));
  assert.deepEqual([w.max().item(), ...new Set(readAt(pointerOf(handle), Float32Array, 1000))], [0, -1]);
});

test("TensorFlow's own threads call the deleter, once", async () => {
  const asyncContext = newContext(true);
  let freed = 0;
  const options = { dtype: "float32", shape: [400, 400], deallocator: () => freed++ };
  const products = Array.from({ length: 8 }, () => {
    using x = tf.wrapMemory(place(new Float32Array(400 * 400).fill(2)), options);
    const handle = send(x, asyncContext);
    const product = execute("MatMul", [handle, handle], asyncContext);
    drop(handle);
    return product;
  });
  for (const product of products) assert.equal(receive(product).min().item(), 1600);
  await eventually(() => freed >= 8);
  assert.equal(freed, 8);
});
