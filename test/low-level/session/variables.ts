import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { failsWith, int, op } from "../../trace/support.ts";

const ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
const FLOAT = { dtype: "float32" };

/** Each gives a function that runs a callback, and returns the values of the tensors that it gives. */
const RUNNERS = {
  immediate(t) {
    const context = new tf.Context();
    t.after(() => context.dispose());
    return (callback) => context.run(() => callback().map((result) => result.toArray()));
  },
  session() {
    const session = new tf.Session(new tf.Graph());
    return (callback) => {
      let fetches = [];
      const effects = session.graph.group(() => {
        fetches = callback();
      });
      return session.run(fetches, { targets: [effects] }).map((result) => result.toArray());
    };
  },
};

const handle = (shared_name = "v", more = {}) => op("VarHandleOp", [], { ...FLOAT, shape: null, shared_name, ...more });
const read = (variable = handle()) => tf.executeOp("ReadVariableOp", [variable], FLOAT);
const assign = (value, variable = handle(), attrs = {}) => tf.executeOp("AssignVariableOp", [variable, value], attrs);
const add = (value) => tf.executeOp("AssignAddVariableOp", [handle(), value]);
const isSet = (variable = handle()) => op("VarIsInitializedOp", [variable]);
const destroy = (attrs) => tf.executeOp("DestroyResourceOp", [handle()], attrs);
const onSecondCpu = (callback) => tf.withDevice("/device:CPU:1", callback);

for (const [mode, open] of Object.entries(RUNNERS)) {
  test(`${mode}: a variable is known by its device, container and name`, (t) => {
    const run = open(t);
    run(() => ["v", "", ANONYMOUS].flatMap((name) => assign(1, handle(name))));
    const others = () => [handle(ANONYMOUS), handle("w"), handle("v", { container: "c" }), onSecondCpu(handle)];
    assert.deepEqual(
      run(() => [handle(), handle("")].map(isSet)),
      [true, true],
    );
    assert.deepEqual(
      run(() => others().map(isSet)),
      [false, false, false, false],
    );
    assert.deepEqual(
      open(t)(() => [isSet()]),
      [false],
    );
  });

  test(`${mode}: one that is unassigned or destroyed cannot be read or added to`, (t) => {
    const run = open(t);
    for (let round = 0; round < 2; round++) {
      failsWith("FAILED_PRECONDITION", /"v"/, () => run(read));
      failsWith("NOT_FOUND", /"v"/, () => run(() => add(1)));
      assert.deepEqual(
        run(() => [...assign(1), ...add(2), ...read()]),
        [3],
      );
      run(destroy);
    }
    run(destroy);
    failsWith("NOT_FOUND", /"v"/, () => run(() => destroy({ ignore_lookup_error: false })));
  });

  test(`${mode}: its dtype is fixed, and only a plain assignment changes its shape`, (t) => {
    const run = open(t);
    run(() => assign([1, 2]));
    failsWith("INVALID_ARGUMENT", /float32, not int32/, () => run(() => assign(int([1, 2]))));
    failsWith("INVALID_ARGUMENT", /float32, not int32/, () =>
      run(() => [op("ReadVariableOp", [handle()], { dtype: "int32" })]),
    );
    failsWith("INVALID_ARGUMENT", /shape/, () => run(() => add([1, 2, 3])));
    failsWith("INVALID_ARGUMENT", /shape/, () => run(() => assign([1, 2, 3], handle(), { validate_shape: true })));
    assert.deepEqual(
      run(() => [...read(), ...add([1, 1]), ...read(), ...assign([7]), ...read()]),
      [[1, 2], [2, 3], [7]],
    );
  });
}

test("an op runs on its variable's device, whatever was asked for", () => {
  const variable = onSecondCpu(() => handle(ANONYMOUS));
  assign(1, variable);
  assert.match(tf.withDevice("/device:CPU:0", () => read(variable))[0].device, /CPU:1$/);
});

test("tf.variable is always fresh", () => {
  const [a, b] = [1, 2].map((value) => tf.variable(value, { name: "same" }));
  assert.deepEqual([a.item(), b.item()], [1, 2]);
});

test("a session sees a shape that an earlier run has changed", () => {
  const graph = new tf.Graph();
  const variable = graph.variable([1, 2]);
  const size = graph.build(() => tf.shape(variable));
  const grow = graph.addNode("AssignVariableOp", [variable, [1, 2, 3]]);
  const session = new tf.Session(graph);
  const sizes = [graph.initializers, [grow]].map((targets) => {
    session.run([], { targets });
    return session.run(size).toArray();
  });
  assert.deepEqual(sizes, [[2], [3]]);
});
