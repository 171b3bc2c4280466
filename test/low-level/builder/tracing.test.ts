import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as tf from "millrace";
import { assertClose, failsWith, int } from "../../trace/support.ts";
import { MODELS } from "./models.ts";
import {
  arraysOf,
  build,
  ENGINES,
  FLOAT,
  functionDefOf,
  openSpecOf,
  reimported,
  runAsFunction,
  specOf,
  throughMlir,
} from "./support.ts";

const refuses = (message, run) => failsWith("INVALID_ARGUMENT", message, run);

function assertSame(actual, expected) {
  assert.equal(actual.length, expected.length);
  expected.forEach((value, at) => {
    if (typeof [value].flat(Infinity)[0] === "number") assertClose(actual[at], value);
    else assert.deepEqual(actual[at], value);
  });
}

test("the engine is graphdef unless it is chosen, and another name lists the two", () => {
  assert.equal(new tf.TracingContext("f").engine, "graphdef");
  refuses(/engine must be one of graphdef, mlir, but is "tfrt"/, () => new tf.TracingContext("f", { engine: "tfrt" }));
  refuses(/name must be a string that is not empty/, () => new tf.TracingContext(""));
});

test("an immediate op has no node to name", () => {
  refuses(/only a traced op makes a node/, () => new tf.OpBuilder("Neg").setName("n").addInput(tf.tensor(1)).execute());
});

test("the order is type, name, attributes", () => {
  const named = () => new tf.OpBuilder("Neg").setName("n");
  failsWith("FAILED_PRECONDITION", /already named "n"/, () => named().setName("m"));
  failsWith("FAILED_PRECONDITION", /"n" has not been executed/, () => named().reset("Abs"));
  failsWith("FAILED_PRECONDITION", /before its attributes/, () =>
    new tf.OpBuilder("Neg").setAttr("T", "int32").setName("n"),
  );
});

for (const engine of ENGINES) {
  describe(engine, () => {
    const open = () => new tf.TracingContext("f", { engine });

    for (const [name, { inputs, model }] of Object.entries(MODELS)) {
      test(`${name}: equal results immediate, traced and imported`, () => {
        const given = inputs();
        const expected = arraysOf(model(...given));
        for (const describe of [specOf, openSpecOf])
          assertSame(runAsFunction(model, given, engine, describe), expected);
        const f = tf.function(model).toGraphFunction(given, { engine });
        const present = expected.filter((value) => value !== null);
        for (const form of [f, reimported(f), throughMlir(f)]) assertSame(arraysOf(form.call(given)), present);
      });
    }

    test("a context and a tensor say what kind they are", () => {
      const tracing = open();
      const x = tracing.addParameter(FLOAT);
      assert.deepEqual(
        [tracing.engine, tf.executingEagerly(), tracing.run(tf.executingEagerly)],
        [engine, true, false],
      );
      assert.deepEqual([x.isSymbolic, tf.tensor(1).isSymbolic], [true, false]);
      refuses(/symbolic/, () => x.toArray());
      refuses(/symbolic/, () => x.neg());
    });

    test("parameter shapes read back as given", () => {
      const tracing = open();
      const [any, partial] = [null, [2, -1]].map((shape) => tracing.addParameter({ dtype: "int32", shape, name: "x" }));
      assert.deepEqual([any.rank, partial.rank, partial.shape, partial.dtype], [null, 2, [2, null], "int32"]);
      refuses(/addParameter: the sizes of a shape/, () => tracing.addParameter({ dtype: "int32", shape: [-2] }));
      const f = tracing.finalize([partial]);
      for (const { parameters, results } of [f, reimported(f), throughMlir(f)]) {
        assert.deepEqual(parameters, [
          { name: "x", dtype: "int32", shape: null },
          { name: "x_1", dtype: "int32", shape: [2, null] },
        ]);
        assert.deepEqual(results, [{ name: "result", dtype: "int32", shape: [2, null] }]);
      }
      assert.deepEqual(f.call([0, [[1], [2]]])[0].shape, [2, 1]);
    });

    test("names are made unique, and the FunctionDef refers to nodes by them", () => {
      const tracing = open();
      const x = tracing.addParameter({ ...FLOAT, name: "x" });
      const add = new tf.OpBuilder("AddV2");
      const sum = (a, b) =>
        tracing.run(() => add.reset("AddV2").setName("Layer/add").addInput(a).addInput(b).execute()[0]);
      const first = sum(x, x);
      const second = sum(first, tracing.addParameter({ ...FLOAT, name: "y" }));
      const f = tracing.finalize([first, second]);
      const { signature, nodeDef, ret } = functionDefOf(f);
      assert.deepEqual([signature.name, ...signature.inputArg.map(({ name }) => name)], ["f", "x", "y"]);
      assert.deepEqual(
        nodeDef.map(({ name, op, input }) => [name, op, ...input]),
        [
          ["Layer/add", "AddV2", "x", "x"],
          ["Layer/add_1", "AddV2", "Layer/add:z:0", "y"],
        ],
      );
      assert.deepEqual(ret, { result: "Layer/add:z:0", result_1: "Layer/add_1:z:0" });
      assert.deepEqual(arraysOf(f.call([2, 3])), [4, 7]);
    });

    test("nothing is captured, but a tensor made in a callback is a constant", () => {
      const before = tf.tensor(2);
      const tracing = open();
      const x = tracing.addParameter(FLOAT);
      const own = tracing.run(() => tf.tensor(3));
      const [between, w, stranger] = [tf.tensor(4), tf.variable(1), open().addParameter(FLOAT)];
      for (const outside of [before, between, w, stranger]) {
        refuses(/was made outside f, which captures nothing/, () => tracing.run(() => x.mul(outside)));
      }
      refuses(/was made outside f/, () =>
        tracing.run(() =>
          tf.cond(
            x.sum().greater(0),
            () => before,
            () => x,
          ),
        ),
      );
      failsWith("UNIMPLEMENTED", /result 0 was made outside f/, () => tracing.finalize([before]));
      refuses(/result 0 was made outside f/, () => tracing.finalize([stranger]));
      refuses(/result 1 must be a tensor, but is null/, () => tracing.finalize([x, null]));
      const product = tf.scope(() => tracing.run(() => x.mul(own).add(1)));
      assert.deepEqual(arraysOf(tracing.finalize([product, own]).call([5])), [16, 3]);
    });

    test("finalizing consumes the context, and callbacks are synchronous and do not nest", () => {
      const tracing = open();
      refuses(/promise/, () => tracing.run(async () => {}));
      failsWith("FAILED_PRECONDITION", /already tracing/, () => tracing.run(() => tracing.run(() => {})));
      failsWith("FAILED_PRECONDITION", /still tracing/, () => tracing.run(() => tracing.finalize([])));
      assert.deepEqual(tracing.finalize([]).call([]), []);
      for (const use of [() => tracing.finalize([]), () => tracing.run(() => {}), () => tracing.addParameter(FLOAT)]) {
        failsWith("FAILED_PRECONDITION", /f has been finalized/, use);
      }
    });

    test("effects on a variable keep their order, and run even if no result needs them", () => {
      const update = (handle, x) => {
        const read = () => tf.executeOp("ReadVariableOp", [handle], { dtype: "float32" })[0];
        const before = read();
        tf.executeOp("AssignVariableOp", [handle, x]);
        const between = read();
        tf.executeOp("AssignAddVariableOp", [handle, x]);
        return [between, before];
      };
      const f = build("update", [{ dtype: "resource" }, FLOAT], update, engine);
      for (const form of [f, reimported(f)]) {
        const w = tf.variable(1);
        assert.deepEqual(arraysOf([...form.call([w, 5]), w.read()]), [5, 1, 10]);
      }
    });

    test("a resource that a function opens by name is the context's", () => {
      const handle = () => tf.executeOp("VarHandleOp", [], { dtype: "int32", shape: [], shared_name: "count" })[0];
      const f = build("increment", [], () => tf.executeOp("AssignAddVariableOp", [handle(), int(1)]), engine);
      using context = new tf.Context();
      context.run(() => {
        tf.executeOp("AssignVariableOp", [handle(), int(5)]);
        for (const form of [f, reimported(f)]) form.call([]);
        assert.deepEqual(arraysOf(tf.executeOp("ReadVariableOp", [handle()], { dtype: "int32" })), [7]);
      });
    });

    test("a custom gradient stays with the function, and once exported is an error to ask for", () => {
      const passes = tf.customGradient((x) => ({ value: x.exp(), gradient: (dy) => dy.mul(x) }));
      const f = tf.function(passes).toGraphFunction([tf.tensor(0)], { engine });
      const slope = (form) => tf.grad((x) => form.call([x])[0])(tf.tensor(3));
      assert.equal(slope(f).item(), 3);
      for (const form of [reimported(f), throughMlir(f)]) {
        assertClose(form.call([1])[0], Math.E);
        failsWith("NOT_FOUND", /custom gradient/, () => slope(form));
      }
    });

    test("a tf.function gives a function whose captured tensors are constants and whose variables come last", () => {
      const [w, offset] = [tf.variable([1, 2]), tf.tensor(10)];
      const body = ({ x }) => ({ y: x.mul(w).add(offset), none: null });
      const traced = tf.function(body, { inputSignature: [{ x: { ...FLOAT, shape: [null] } }] });
      const f = traced.toGraphFunction(undefined, { engine, name: "affine" });
      assert.deepEqual([f.name, ...f.parameters.map(({ dtype }) => dtype)], ["affine", "float32", "resource"]);
      w.assign([3, 4]);
      assert.deepEqual(arraysOf(f.call([[1, 1], ...f.captures])), [[13, 14]]);
      assert.deepEqual(arraysOf(reimported(f).call([[2], tf.variable([5, 6])])), [[20, 22]]);
      assertClose(tf.grad(() => f.call([[7, 8], w])[0])(w), [7, 8]);
      refuses(/must be a handle to float32 \[2\], but is a handle to float32 \[\]/, () =>
        f.call([[1], tf.variable(1)]),
      );
      refuses(/arguments must be an array/, () => tf.function(body).toGraphFunction());
    });
  });
}
