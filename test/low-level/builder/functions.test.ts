import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { create, toBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { FunctionDefSchema } from "../../../src/proto/graph_pb.ts";
import { assertClose, failsWith, int } from "../../trace/support.ts";
import { arraysOf, build, ENGINES, FLOAT, functionDefOf, reimported } from "./support.ts";

const refuses = (message, run) => failsWith("INVALID_ARGUMENT", message, run);
const SCALAR = { ...FLOAT, shape: [] };
const DT_FLOAT = 1;

/** A test whose callback runs in a context of its own. */
const testInContext = (name, body) =>
  test(name, () => {
    using context = new tf.Context();
    context.run(() => body(context));
  });

for (const engine of ENGINES) {
  describe(engine, () => {
    const unary = (name, body, spec = SCALAR) => build(name, [{ ...spec, name: "x" }], (x) => [body(x)], engine);
    const cube = () => unary("cube", (x) => x.mul(x).mul(x));
    const byName = (x) => tf.executeOp("cube", [x])[0];

    testInContext("a registered function is called by name like an op", (context) => {
      context.addFunction(cube());
      assert.equal(byName(2).item(), 8);
      assert.deepEqual(arraysOf(new tf.OpBuilder("cube").addInput(tf.tensor(3)).execute()), [27]);
      assert.deepEqual(tf.getOpDefinition("cube"), {
        name: "cube",
        inputs: [{ name: "x", dtype: "float32" }],
        outputs: [{ name: "result", dtype: "float32" }],
        attrs: [],
      });
      refuses(/cube: input "x" must be float32 \[\], but is int32 \[\]/, () => byName(int(2)));
      refuses(/cube: input "x" must be float32 \[\], but is float32 \[2\]/, () => byName([1, 2]));
      for (const inputs of [[], [1, 2]]) refuses(/cube: takes the inputs \(x\)/, () => tf.executeOp("cube", inputs));
      refuses(/unknown attribute "T"/, () => tf.executeOp("cube", [1], { T: "float32" }));
      using other = new tf.Context();
      failsWith("NOT_FOUND", /cube/, () => other.run(() => byName(2)));
    });

    testInContext("it works under tapes and accumulators, and inside other traces", (context) => {
      context.addFunction(cube());
      const x = tf.tensor(2);
      const derivatives = [tf.grad(byName)(x), tf.grad(tf.grad(byName))(x), tf.jvp(byName, [x], [1])[1]];
      assert.deepEqual(arraysOf(derivatives), [12, 12, 12]);
      assert.equal(tf.function(tf.grad(byName))(x).item(), 12);
      const outer = unary("ninth", (own) => byName(byName(own)));
      context.removeFunction("cube");
      assert.deepEqual(arraysOf(outer.call([x])), [512]);
    });

    testInContext("registration is counted, and a name has one body", (context) => {
      const f = cube();
      for (const same of [f, cube(), reimported(f)]) context.addFunction(same);
      refuses(/another function named "cube"/, () => context.addFunction(unary("cube", (x) => x)));
      refuses(/Neg is the name of an op/, () => context.addFunction(unary("Neg", (x) => x)));
      refuses(/expected a GraphFunction/, () => context.addFunction(tf.function(byName)));
      for (let left = 3; left > 0; left--) {
        assert.deepEqual([context.hasFunction("cube"), context.functionNames], [true, ["cube"]]);
        assert.equal(context.getFunction("cube"), f);
        context.removeFunction("cube");
      }
      assert.equal(context.hasFunction("cube"), false);
      refuses(/no function named "cube"/, () => context.removeFunction("cube"));
      failsWith("NOT_FOUND", /no function named "cube"/, () => context.getFunction("cube"));
      assert.deepEqual(arraysOf(f.call([2])), [8]);
    });

    testInContext("functions serve as attributes, each in any company", (context) => {
      context.addFunction(cube());
      const slope = (other) => {
        const attrs = { then_branch: "cube", else_branch: other, Tout: ["float32"] };
        return tf.grad((x) => tf.executeOp("If", [false, x], attrs)[0])(tf.tensor(3));
      };
      assert.deepEqual(
        arraysOf([unary("a", (x) => x.square()), unary("b", (x) => x.neg()), "cube"].map(slope)),
        [6, -1, 27],
      );
      const loop = (limit) => (x) =>
        tf.executeOp("While", [x], { cond: unary("c", (own) => own.less(limit)), body: "cube" })[0];
      assert.deepEqual(arraysOf([5, 100].map((limit) => tf.grad(loop(limit))(tf.tensor(2)))), [12, 2304]);
      assert.deepEqual(arraysOf(reimported(unary("outer", loop(100))).call([2])), [512]);
      refuses(/While: cond c: input "x" must be float32 \[\], but is float32 \[2\]/, () => loop(5)([1, 2]));
      const growing = { cond: unary("c", (x) => x.less(9)), body: unary("grow", (x) => tf.stack([x, x])) };
      refuses(/body grow: input "x" must be float32 \[\]/, () => tf.executeOp("While", [1], growing));
    });

    test("SymbolicGradient gives the gradient of each argument, and zeros for an unused one", () => {
      const f = build("f", [SCALAR, SCALAR, SCALAR], (x, y) => [x.mul(y).exp(), x], engine);
      const gradient = (...inputs) => tf.executeOp("SymbolicGradient", inputs, { f, Tout: Array(3).fill("float32") });
      const traced = build("g", Array(5).fill(SCALAR), gradient, engine);
      for (const run of [
        (inputs) => gradient(...inputs),
        (inputs) => traced.call(inputs),
        (inputs) => reimported(traced).call(inputs),
      ]) {
        assertClose(arraysOf(run([0, 3, 7, 2, 10])), [16, 0, 0]);
      }
      refuses(/f_gradient maps/, () => gradient(0, 3, 7, 2));
    });

    test("a FunctionDef with branches needs the library that has them", () => {
      const f = unary("sign", (x) =>
        tf.cond(
          x.less(0),
          () => x.neg(),
          () => x,
        ),
      );
      refuses(/no function named "sign_/, () => tf.importFunctionDef(f.toFunctionDef()));
      assert.deepEqual(reimported(f).toFunctionDefLibrary(), f.toFunctionDefLibrary());
    });
  });
}

/** A FunctionDef from one float to another, by one node. */
function handWritten(op, changes = {}) {
  const signature = {
    name: "outer",
    inputArg: [{ name: "x", type: DT_FLOAT }],
    outputArg: [{ name: "y", type: DT_FLOAT }],
  };
  const def = { signature, nodeDef: [{ name: "n", op, input: ["x"] }], ret: { y: "n:result:0" }, ...changes };
  return toBinary(FunctionDefSchema, create(FunctionDefSchema, def));
}

testInContext("an imported FunctionDef may call the context's functions by name, and takes them along", (context) => {
  context.addFunction(build("double", [FLOAT], (x) => [x.add(x)]));
  const f = tf.importFunctionDef(handWritten("double"));
  context.removeFunction("double");
  assert.deepEqual(arraysOf(reimported(f).call([[1, 2]])), [[2, 4]]);
  assert.equal(functionDefOf(f).nodeDef[0].op, "double");
});

test("a bad FunctionDef is refused with its fault", () => {
  const load =
    (...args) =>
    () =>
      tf.importFunctionDef(handWritten(...args));
  refuses(/not a valid FunctionDef/, () => tf.importFunctionDef(Uint8Array.of(10, 200)));
  refuses(/expected a serialized FunctionDef/, () => tf.importFunctionDef("text"));
  refuses(/has no name/, () => tf.importFunctionDef(new Uint8Array()));
  refuses(/calls itself/, load("outer"));
  refuses(/does not return "y"/, load("Neg", { ret: {} }));
  refuses(/"y" must be float32, but is bool/, load("IsNan"));
  failsWith("UNIMPLEMENTED", /op Nope is not supported/, load("Nope"));
  const generic = { signature: { name: "outer", inputArg: [{ name: "x", typeAttr: "T" }] } };
  failsWith("UNIMPLEMENTED", /depends on an attribute/, load("Neg", generic));
});

test("a disposed context has no functions to give", () => {
  const context = new tf.Context();
  context.dispose();
  failsWith("FAILED_PRECONDITION", /disposed/, () => context.addFunction(build("f", [], () => [])));
});
