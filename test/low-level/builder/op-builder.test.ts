import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { toBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { attrToProto } from "../../../src/graphdef/export/nodes.ts";
import { AttrValueSchema } from "../../../src/proto/graph_pb.ts";
import { failsWith, int } from "../../trace/support.ts";
import { arraysOf, build, ENGINES, FLOAT, specOf } from "./support.ts";

const builder = (type) => new tf.OpBuilder(type);
const refuses = (message, run) => failsWith("INVALID_ARGUMENT", message, run);
const attrBytes = (value, kind, isList = false) => toBinary(AttrValueSchema, attrToProto(value, { kind, isList }));
const [row, column] = [tf.tensor([[1, 2]]), tf.tensor([[3], [4]])];

test("the registry gives inputs, outputs and attributes as plain objects", () => {
  assert.deepEqual(tf.getOpDefinition("Pack"), {
    name: "Pack",
    inputs: [{ name: "values", typeAttr: "T", numberAttr: "N" }],
    outputs: [{ name: "output", typeAttr: "T" }],
    attrs: [
      { name: "N", kind: "int", minimum: 1 },
      { name: "T", kind: "type" },
      { name: "axis", kind: "int", default: 0 },
    ],
  });
  const attrOf = (op, key) => tf.getOpDefinition(op).attrs.find(({ name }) => name === key);
  assert.deepEqual(tf.getOpDefinition("Case").inputs, [
    { name: "branch_index", dtype: "int32" },
    { name: "input", typeListAttr: "Tin" },
  ]);
  assert.deepEqual(attrOf("Shape", "out_type").allowed, ["int32", "int64"]);
  const kinds = {
    string: ["CheckNumerics", "message"],
    float: ["LeakyRelu", "alpha"],
    bool: ["MatMul", "transpose_a"],
    shape: ["EnsureShape", "shape"],
    tensor: ["Const", "value"],
    func: ["If", "then_branch"],
    "list(int)": ["Conv2D", "strides"],
    "list(shape)": ["If", "output_shapes"],
    "list(func)": ["Case", "branches"],
  };
  for (const [kind, [op, key]] of Object.entries(kinds)) assert.equal(attrOf(op, key).kind, kind);
  attrOf("Conv2D", "dilations").default.fill(9);
  assert.deepEqual(attrOf("Conv2D", "dilations").default, [1, 1, 1, 1]);
});

test("an unknown op or function is NOT_FOUND at creation", () => {
  for (const create of [builder, tf.getOpDefinition, (type) => builder("Neg").reset(type)]) {
    failsWith("NOT_FOUND", /no op named Nope/, () => create("Nope"));
  }
});

const WAYS = {
  immediate: (f, inputs) => f(...inputs),
  ...Object.fromEntries(
    ENGINES.map((engine) => [engine, (f, inputs) => build("f", inputs.map(specOf), f, engine).call(inputs)]),
  ),
};

for (const [way, run] of Object.entries(WAYS)) {
  describe(way, () => {
    const results = (f, ...inputs) => arraysOf(run((...given) => f(...given).execute(), inputs));

    test("type and count attributes are inferred, from lists given whole or tensor by tensor", () => {
      const whole = (a, b, axis) => builder("ConcatV2").addInputList([a, b]).addInput(axis);
      const singly = (a, b, axis) => builder("ConcatV2").addInput(a).addInput(b).addInput(axis);
      for (const concat of [whole, singly]) assert.deepEqual(results(concat, row, row, int(1)), [[[1, 2, 1, 2]]]);
      assert.deepEqual(
        results((a, b) => builder("IdentityN").addInputList([a, b]), row, int(5)),
        [[[1, 2]], 5],
      );
    });

    test("attributes of every kind can be set from an AttrValue", () => {
      const set = (type, ...settings) => {
        const call = builder(type);
        for (const [key, ...value] of settings) call.setAttrProto(key, attrBytes(...value));
        return call;
      };
      const cases = [
        [(x) => set("MatMul", ["transpose_b", true, "bool"]).addInput(x).addInput(x), [[5]]],
        [(x) => set("LeakyRelu", ["alpha", 0.5, "float"]).addInput(x.neg()), [[-0.5, -1]]],
        [(x) => set("Cast", ["DstT", "bool", "type"]).addInput(x), [[true, true]]],
        [(x) => set("Squeeze", ["squeeze_dims", [0], "int", true]).addInput(x), [1, 2]],
        [(x) => set("EnsureShape", ["shape", [NaN, 2], "shape"]).addInput(x), [[1, 2]]],
        [
          (x) => set("AsString", ["fill", "0", "string"], ["width", 3, "int"]).addInput(x.cast("int32")),
          [["001", "002"]],
        ],
        [() => set("Const", ["value", column, "tensor"], ["dtype", "float32", "type"]), [[3], [4]]],
      ];
      for (const [make, expected] of cases) assert.deepEqual(results(make, row), [expected]);
    });

    test("bad calls are INVALID_ARGUMENT", () => {
      const add = (...inputs) => inputs.reduce((call, input) => call.addInput(input), builder("AddV2"));
      refuses(/AddV2: takes the inputs \(x, y\), but got 1/, () => results(add, row));
      refuses(/AddV2: takes the inputs \(x, y\), but got 3/, () => results(add, row, row, row));
      refuses(/y is int32, but x is float32/, () => results(add, row, int(1)));
      refuses(/dtype bool is not supported/, () => results(add, tf.tensor(true), tf.tensor(true)));
      refuses(/cannot be broadcast/, () => results(add, row, tf.tensor([1, 2, 3])));
      refuses(/attribute DstT is required/, () => results((x) => builder("Cast").addInput(x), row));
      refuses(/x is one tensor, but was given a list/, () =>
        results((x) => builder("AddV2").addInputList([x, x]), row),
      );
      const stitch = (at, x) => builder("DynamicStitch").addInputList([at, at, at]).addInputList([x]);
      refuses(/data must have 3 tensors, but has 1/, () => results(stitch, int([0]), row));
    });

    test("an undeclared attribute is ignored only with a leading underscore", () => {
      const negate = (x) => builder("Neg").addInput(x).setAttr("_note", 1).setAttrProto("_b", attrBytes(1, "int"));
      assert.deepEqual(results(negate, row), [[[-1, -2]]]);
      refuses(/Neg: unknown attribute "note"/, () =>
        results((x) => builder("Neg").addInput(x).setAttr("note", 1), row),
      );
    });

    test("a tape records what a builder executes", () => {
      const square = (x) => builder("Mul").addInput(x).addInput(x).execute()[0];
      assert.deepEqual(arraysOf(run((x) => [tf.grad(square)(x)], [row])), [[[2, 4]]]);
    });
  });
}

test("an integer attribute is an int64, and the largest can be written again", () => {
  for (const width of [2 ** 63, 2n ** 63n, -1e30]) {
    refuses(/width is .*, which is not an int64/, () => builder("AsString").setAttr("width", width));
  }
  const largest = builder("AsString").setAttr("precision", 2n ** 63n - 1n);
  assert.ok(attrBytes(largest.getAttr("precision"), "int").length > 0);
});

test("an attribute of the wrong kind is refused when it is set", () => {
  refuses(/transpose_a takes values of kind bool/, () => builder("MatMul").setAttr("transpose_a", 1));
  refuses(/transpose_a takes values of kind bool/, () =>
    builder("MatMul").setAttrProto("transpose_a", attrBytes(1, "int")),
  );
  refuses(/not a valid AttrValue/, () => builder("MatMul").setAttrProto("transpose_a", Uint8Array.of(10, 9)));
  refuses(/strides must be a list/, () => builder("Conv2D").setAttr("strides", 1));
  refuses(/takes a GraphFunction or the name of one/, () => builder("If").setAttr("then_branch", () => []));
  refuses(/rank 255, but the limit is 254/, () => builder("EnsureShape").setAttr("shape", Array(255).fill(1)));
  assert.equal(builder("EnsureShape").setAttr("shape", Array(254).fill(1)).getAttr("shape").length, 254);
  refuses(/must be a tensor or a variable/, () => builder("Neg").addInput(1));
});

test("attributes and the lengths of inputs and outputs can be queried", () => {
  const concat = builder("ConcatV2").addInputList([row, row, row]);
  assert.deepEqual([concat.getAttr("T"), concat.getAttr("N"), concat.getAttr("Tidx")], ["float32", 3, "int32"]);
  concat.addInput(tf.tensor(0, { dtype: "int64" }));
  assert.deepEqual([concat.inputLength("values"), concat.inputLength("axis"), concat.getAttr("Tidx")], [3, 1, "int64"]);
  const split = builder("Split");
  refuses(/not known until attribute num_split/, () => split.outputLength("output"));
  assert.equal(split.setAttr("num_split", 4).outputLength("output"), 4);
  assert.equal(builder("IdentityN").addInputList([row, column]).outputLength("output"), 2);
  assert.deepEqual(builder("EnsureShape").setAttr("shape", [-1, 2]).attrs, { shape: [null, 2] });
  assert.equal(builder("Cast").getAttr("DstT"), undefined);
  refuses(/ConcatV2: unknown attribute "nope"/, () => concat.getAttr("nope"));
  refuses(/"nope" is not among the inputs \(values, axis\)/, () => concat.inputLength("nope"));
  refuses(/"nope" is not among the outputs/, () => concat.outputLength("nope"));
});

test("merging attributes never overwrites", () => {
  const other = builder("MatMul").setAttr("transpose_a", true).setAttr("transpose_b", true);
  const own = builder("MatMul").setAttr("transpose_b", false).addAttrs(other).addAttrs({ transpose_a: false });
  assert.deepEqual(own.attrs, { transpose_a: true, transpose_b: false });
  assert.deepEqual(arraysOf(own.addInput(column).addInput(column).execute()), [[[25]]]);
});

test("inputs can be read back and replaced, and reset starts again", () => {
  const call = builder("ConcatV2").addInputList([row, row]).addInput(int(0)).setDevice("/cpu:1").setAttr("N", 2);
  const other = row.neg();
  assert.equal(call.setInput(1, other).inputs[1], other);
  assert.deepEqual(arraysOf(call.setInput(2, int(1)).execute()), [[[1, 2, -1, -2]]]);
  refuses(/there are 3 inputs, and none at 3/, () => call.setInput(3, row));
  call.reset("Neg");
  assert.deepEqual([call.op, call.inputs, call.attrs, call.device], ["Neg", [], {}, undefined]);
  assert.deepEqual(arraysOf(call.addInput(other).execute()), [[[1, 2]]]);
});

test("a builder places its op, and passes a variable as its handle", () => {
  const negate = builder("Neg").addInput(row);
  assert.match(negate.setDevice("/device:CPU:1").execute()[0].device, /device:CPU:1$/);
  refuses(/CPU:1/, () => negate.setDevice("CPU:1"));
  refuses(/no device/, () => negate.setDevice("/cpu:7").execute());
  const w = tf.variable([[1, 1]]);
  builder("AssignAddVariableOp").addInput(w).addInput(row).execute();
  assert.deepEqual(w.read().toArray(), [[2, 3]]);
});

test("a function attribute can be set from an AttrValue that names it", () => {
  using context = new tf.Context();
  context.addFunction(build("negate", [FLOAT], (x) => [x.neg()]));
  context.run(() => {
    const call = builder("Case").addInput(int(0)).addInputList([row]).setAttr("Tout", ["float32"]);
    assert.deepEqual(arraysOf(call.setAttrProto("branches", attrBytes(["negate"], "func", true)).execute()), [
      [[-1, -2]],
    ]);
    failsWith("NOT_FOUND", /no function named "nope"/, () =>
      builder("If").setAttrProto("then_branch", attrBytes("nope", "func")),
    );
  });
});

test("a builder tells whether an input is on a custom device, which can pass its calls on with one", () => {
  const wrap = (x) => device.wrap(x, { dtype: x.dtype, shape: () => x.shape });
  const execute = ({ op, inputs, attrs }) => {
    const call = builder(op).addAttrs(attrs);
    for (const input of inputs) call.addInput(input.device === device.name ? device.unwrap(input) : input);
    assert.equal(call.hasCustomDeviceInput, false);
    return call.execute().map(wrap);
  };
  const callbacks = { copyOn: wrap, copyOff: (x) => device.unwrap(x), execute, dispose() {} };
  using device = new tf.CustomDevice("/job:localhost/replica:0/task:0/device:CUSTOM:0", callbacks);
  const add = builder("AddV2").addInput(row).addInput(tf.copyTo(row, device.name));
  assert.equal(add.hasCustomDeviceInput, true);
  const [negated] = build("negate", [FLOAT], (x) => [x.neg()]).call(add.execute());
  assert.deepEqual([negated.device, device.unwrap(negated).toArray()], [device.name, [[-2, -4]]]);
});
