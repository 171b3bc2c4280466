import assert from "node:assert/strict";
import { test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { ExampleSchema, SequenceExampleSchema } from "../../src/proto/example_pb.ts";

const NONE = tf.tensor([], { dtype: "string" });
const floats = (...value) => ({ kind: { case: "floatList", value: { value } } });
const flatValues = (tensors) => tensors.map((x) => x.reshape([-1]).toArray());

function records(schema, messages) {
  return tf.tensor(
    messages.map((message) => toBinary(schema, create(schema, message))),
    { dtype: "string" },
  );
}

const examples = records(ExampleSchema, [{ features: { feature: { x: floats(1, 2) } } }, {}]);

function parseDense(serialized, key, shape, fallback) {
  const attrs = { Nsparse: 0, Ndense: 1, sparse_types: [], dense_shapes: [shape] };
  return tf.executeOp("ParseExample", [serialized, NONE, key, fallback], attrs)[0];
}

test("a missing feature takes its default, and a short list its padding", () => {
  const parsed = [parseDense(examples, "x", [2], [8, 9]), parseDense(examples, "x", [null], 7)];
  assert.deepEqual(flatValues(parsed), [
    [1, 2, 8, 9],
    [1, 2, 7, 7],
  ]);
  assert.deepEqual(parseDense(examples, "constructor", [], 5).toArray(), [5, 5]);
});

test("errors name the feature", () => {
  assert.throws(() => parseDense(examples, "x", [2], []), /feature "x" is required, but example 1 lacks it/);
  assert.throws(() => parseDense(examples, "x", [], 0), /feature "x" has 2 values/);
  assert.throws(() => parseDense(examples, "x", [], 0n), /feature "x" holds float32 values, but must hold int64/);
  assert.throws(() => parseDense(["junk"], "x", [], 0), { code: "INVALID_ARGUMENT", message: /not a serialized/ });
});

test("tracing knows a feature's shape for any batch", () => {
  const parse = (serialized) => {
    const x = parseDense(serialized, "x", [2], [8, 9]);
    assert.deepEqual(x.shape, [null, 2]);
    return x.sum();
  };
  assert.equal(
    tf
      .function(parse, { inputSignature: [{ dtype: "string", shape: [null] }] })(examples)
      .item(),
    20,
  );
});

test("feature lists are padded to the longest, with their lengths", () => {
  const sequence = (...feature) => ({ featureLists: { featureList: { x: { feature } } } });
  const serialized = records(SequenceExampleSchema, [sequence(floats(1)), sequence(floats(2), floats(3))]);
  const inputs = [serialized, NONE, NONE, NONE, NONE, NONE, ["x"], NONE, [false]];
  const attrs = { Nfeature_list_dense: 1, feature_list_dense_types: ["float32"], feature_list_dense_shapes: [[]] };
  assert.deepEqual(flatValues(tf.executeOp("ParseSequenceExampleV2", inputs, attrs)), [
    [1, 0, 2, 3],
    [1n, 2n],
  ]);
});

test("CSV fields may be quoted or left empty", () => {
  const decode = (...lines) => tf.executeOp("DecodeCSV", [lines, ["none"], [0]]);
  assert.deepEqual(flatValues(decode('"a,""b""",1', ",")), [
    ['a,"b"', "none"],
    [1, 0],
  ]);
  assert.throws(() => decode("a,1", '"a,1'), /record 1: a quoted field is not closed/);
});
