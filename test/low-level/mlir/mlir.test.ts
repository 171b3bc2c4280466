import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import * as tf from "millrace";
import { getOp } from "../../../src/core/op.ts";
import { casesByOp, pack, unpack } from "../../ops/suite/cases.ts";
import { checkEach, checkOutputs, runnerOf } from "../../ops/suite/check-case.ts";
import { failsWith } from "../../trace/support.ts";
import { edgeConstants } from "../builder/constants.ts";
import { MODELS } from "../builder/models.ts";
import { arraysOf, build, FLOAT, functionDefOf, throughMlir } from "../builder/support.ts";

const refuses = (message, text) => failsWith("INVALID_ARGUMENT", message, () => tf.importMlir(text));
const F = "tensor<2xf32>";
const moduleOf = (body, result = F) => `func.func @main(%a: ${F}) -> ${result} { ${body} return %0 : ${result} }`;
const constantOf = (dense, type) =>
  moduleOf(`%0 = "tf.Const"() {value = dense<${dense}> : ${type}} : () -> ${type}`, type);

test("a function is a module of tf operations, and its text can be edited and run", () => {
  const f = build("f", [{ ...FLOAT, shape: [2, null], name: "x" }], (x) => [x.mul(0.1)]);
  assert.equal(
    f.toMlir(),
    `module attributes {tf.versions = {producer = 2129 : i32}} {
  func.func @f(%arg0: tensor<2x?xf32> {tf._user_specified_name = "x"}) -> tensor<2x?xf32> {
    %0 = "tf.Const"() {value = dense<0.1> : tensor<f32>, dtype = f32} : () -> tensor<f32> loc("Const")
    %1 = "tf.Mul"(%arg0, %0) {T = f32} : (tensor<2x?xf32>, tensor<f32>) -> tensor<2x?xf32> loc("Mul")
    "func.return"(%1) : (tensor<2x?xf32>) -> ()
  }
}
`,
  );
  const edited = tf.importMlir(f.toMlir().replace("tf.Mul", "tf.Sub").replace("0.1", "0.5"));
  assert.deepEqual(arraysOf(edited.call([[[1], [2]]])), [[[0.5], [1.5]]]);
  assert.equal(functionDefOf(edited).ret.result, "Mul:z:0");
});

test("constants keep their bits", () => {
  const constants = edgeConstants();
  const f = throughMlir(tf.function(() => constants).toGraphFunction([]));
  assert.deepEqual(f.call([]).map(pack), constants.map(pack));
});

test("constants that no string could hold are refused", () => {
  const huge = tf.zeros([2 ** 25 + 1], { dtype: "bool" });
  failsWith("RESOURCE_EXHAUSTED", /Keep weights in variables/, () =>
    tf
      .function(() => huge)
      .toGraphFunction([])
      .toMlir(),
  );
});

test("any name survives", () => {
  const name = 'a "b"\\\n»';
  const negate = (x) => new tf.OpBuilder("Neg").setName(name).addInput(x).execute()[0];
  const body = (x) => [
    tf.cond(
      x.sum().greater(0),
      () => negate(x),
      () => x,
    ),
  ];
  const f = build(name, [{ ...FLOAT, name }], body, "mlir");
  assert.match(f.toMlir(), /func\.func @"a \\22b\\22\\5C\\0A\\C2\\BB"\(/);
  assert.deepEqual([f.name, ...arraysOf(f.call([2]))], [name, -2]);
});

test("ops that take or give lists give TensorFlow's answers through MLIR", () => {
  const hasList = ({ inputs, outputs }) => [...inputs, ...outputs].some(({ isList }) => isList);
  const groups = [...casesByOp()].filter(([op]) => hasList(getOp(op)));
  const cases = groups.flatMap(([, group]) => group.find(({ outputs }) => outputs) ?? []);
  checkEach(cases, (one) => {
    const inputs = one.inputs.map(unpack);
    const f = tf.function(runnerOf(one)).toGraphFunction(inputs);
    checkOutputs(one, throughMlir(f).call([...inputs, ...f.captures]));
  });
});

test("text may be wholly generic, and leave out the attributes that its types imply", () => {
  const f = tf.importMlir(`
    "builtin.module"() ({
      "func.func"() <{sym_name = "halves", function_type = (${F}) -> (tensor<1xi32>, tensor<1xi32>)}> ({
      ^bb0(%x: ${F} loc(unknown)):  // A comment.
        %axis = "tf.Const"() <{value = dense<0> : tensor<i32>}> {device = ""} : () -> tensor<i32>
        %whole = "tf.Cast"(%x) : (${F}) -> tensor<2xi32> loc(fused["a)", callsite("b" at "c":1:2)])
        %first, %second = "tf.Split"(%axis, %whole) : (tensor<i32>, tensor<2xi32>) -> (tensor<1xi32>, tensor<1xi32>)
        "func.return"(%second, %first) : (tensor<1xi32>, tensor<1xi32>) -> ()
      }) {arg_attrs = [{tf._user_specified_name = "pair"}]} : () -> ()
    }) : () -> ()`);
  assert.deepEqual([f.name, f.parameters[0].name, ...arraysOf(f.call([[1.5, 2.5]]))], ["halves", "pair", [2], [1]]);
  const split = functionDefOf(f).nodeDef.find(({ op }) => op === "Split");
  assert.deepEqual([split.attr.num_split.value.value, split.attr.T.value.value], [2n, 3]);
});

test("one element fills a tensor, whether it is written as a number or as bytes", () => {
  const valueOfConstant = (...args) =>
    tf
      .importMlir(constantOf(...args))
      .call([[0, 0]])[0]
      .toArray();
  assert.deepEqual(valueOfConstant("1.500000e+00", F), [1.5, 1.5]);
  assert.deepEqual(valueOfConstant('"0x0000C03F"', F), [1.5, 1.5]);
  assert.deepEqual(valueOfConstant('"a\\n"', "tensor<2x!tf_type.string>"), ["a\n", "a\n"]);
  assert.deepEqual(valueOfConstant('"0x05"', "tensor<3xi1>"), [true, false, true]);
});

test("bad text is refused with its fault", () => {
  const negation = `"tf.Neg"(%a) : (${F}) -> ${F}`;
  refuses(/expected ":" at line 2, column 19, before "-> tensor/, moduleOf(`\n%0 = "tf.Neg"(%a) -> ${F}`));
  refuses(/one public function, but has 0/, "");
  refuses(/two functions are named "main"/, `${moduleOf("")} ${moduleOf("").replace("@", "private @")}`);
  refuses(/%0#0 is used before it is defined/, moduleOf(""));
  refuses(/%0#0 is defined twice/, moduleOf(`%0 = ${negation} %0 = ${negation}`));
  refuses(/does not match its 1 operands and 99999999999 results/, moduleOf(`%0:99999999999 = ${negation}`));
  refuses(
    /tf.Neg: its operands are \(float32\), but the type says \(int32\)/,
    moduleOf(`%0 = ${negation.replace("f32", "i32")}`),
  );
  refuses(/tf.Neg: its results/, moduleOf(`%0 = "tf.Neg"(%a) : (${F}) -> tensor<2xi32>`));
  refuses(/results of main are \(float32\)/, moduleOf(`%0 = ${negation}`, "tensor<i1>"));
  refuses(/alpha must be of kind float/, moduleOf(`%0 = "tf.LeakyRelu"(%a) {alpha = "x"} : (${F}) -> ${F}`));
  refuses(/calls itself/, moduleOf(`%0 = "tf.PartitionedCall"(%a) {f = @main} : (${F}) -> ${F}`));
  refuses(/brackets nest over/, moduleOf(`%0 = "tf.Neg"(%a) {x = ${"[".repeat(100_000)}`));
  refuses(/256 is not a uint8/, constantOf("256", "tensor<ui8>"));
  refuses(/do not make a tensor of \[2\]/, constantOf("[1.0, 2.0, 3.0]", F));
  refuses(/needs 8 bytes, but got 3/, constantOf('"0x000000"', F));
  refuses(/a string does not end/, 'func.func @"main');
  failsWith("UNIMPLEMENTED", /tf.Nope: the operation/, () =>
    tf.importMlir(moduleOf(`%0 = ${negation.replace("Neg", "Nope")}`)),
  );
  failsWith("UNIMPLEMENTED", /has a region/, () => tf.importMlir(moduleOf(`%0 = "tf.IfRegion"(%a) ({}, {})`)));
});

test("text that is cut or changed gives a function or a typed error", () => {
  const { model, inputs } = MODELS["branches in a loop"];
  const pieces = tf.function(model).toGraphFunction(inputs()).toMlir().split(/\b/);
  const position = fc.nat(pieces.length - 1);
  const property = fc.property(position, position, fc.boolean(), (at, other, isCut) => {
    try {
      tf.importMlir((isCut ? pieces.slice(0, at) : pieces.with(at, pieces[other])).join(""));
    } catch (error) {
      assert.ok(error instanceof tf.MillraceError && error.code !== "INTERNAL", error);
    }
  });
  fc.assert(property, { seed: 7, numRuns: 100 });
});
