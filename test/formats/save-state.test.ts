import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { scratchFolder } from "../io/support.ts";
import { assertClose, refuses } from "../nn/support.ts";
import { answersOf, fixture } from "./load-support.ts";
import { callAsSaved, gradientsOf, ROWS, sample, signed } from "./save-support.ts";
import { find, insert, newTable, STATE_MODELS, WORDS } from "./state-models.ts";

async function savedAndLoaded(t, model) {
  const path = join(scratchFolder(t), "model");
  await tf.saveSavedModel(path, model);
  return tf.loadSavedModel(path);
}

const arraysOf = (outputs) => Object.fromEntries(Object.entries(outputs).map(([key, x]) => [key, x.toArray()]));

/** Of the sum of the squares of y, by the variables that the call turns out to use. */
function ownGradients(signatures, call) {
  const layer = new (class extends nn.Layer {
    forward = () => callAsSaved(signatures, call);
  })();
  layer.call(undefined);
  return gradientsOf(() => layer.call(undefined), layer.trainableVariables);
}

for (const [name, make] of Object.entries(STATE_MODELS)) {
  test(`saves and loads ${name}`, async (t) => {
    const { signatures, calls, hasGradient } = await make();
    const loaded = await savedAndLoaded(t, { signatures });
    const run = (call) => loaded.signatures[call.signature](call.inputs);
    for (const call of hasGradient ? calls.slice(0, 1) : calls) {
      if (!hasGradient) assert.deepEqual(arraysOf(run(call)), arraysOf(callAsSaved(signatures, call)));
      else {
        assertClose(run(call).y, callAsSaved(signatures, call).y, 1e-5);
        const [actual, expected] = [gradientsOf(() => run(call), loaded.variables), ownGradients(signatures, call)];
        assert.deepEqual(Object.keys(actual).sort(), Object.keys(expected).sort());
        for (const key of Object.keys(expected)) assertClose(actual[key], expected[key], 1e-5);
      }
    }
  });
}

test("a table is saved as it was at the call, and again with what it took in after the load", async (t) => {
  const table = newTable("AnonymousMutableHashTable", { a: 1 });
  const swap = signed((words) => {
    const before = find(table, words);
    insert(table, words, before.add(10));
    return { before };
  }, WORDS);
  const loading = savedAndLoaded(t, { signatures: { swap } });
  swap(["a"]);
  const first = await loading;
  assert.deepEqual(first.signatures.swap({ words: ["a", "b"] }).before.toArray(), [1n, -1n]);
  const second = await savedAndLoaded(t, first);
  assert.deepEqual(second.signatures.swap({ words: ["a", "b"] }).before.toArray(), [11n, 9n]);
});

test("Python's tables and custom gradient are saved with a function that calls them", async (t) => {
  const original = await tf.loadSavedModel(fixture("module"));
  const { embed, rounded } = original.signatures;
  const loaded = await savedAndLoaded(t, { signatures: { embed, rounded } });
  const { inputs } = answersOf("module").calls.find(({ signature }) => signature === "embed");
  assert.deepEqual(arraysOf(loaded.signatures.embed(inputs)), arraysOf(embed(inputs)));
  const x = sample([2, 3]);
  const [actual, expected] = [loaded, original].map(({ signatures }) => {
    const tape = new tf.GradientTape();
    tape.watch(x);
    return tape.gradient(Object.values(tape.record(() => signatures.rounded({ x })))[0], x);
  });
  assertClose(actual, expected, 1e-6);
});

test("a custom gradient that fails is saved as one that fails, never as that of its ops", async (t) => {
  const w = tf.variable([1, 2, 3], { name: "w" });
  const closing = (x) => {
    const outside = x.mul(w);
    return { y: tf.customGradient((own) => ({ value: own.mul(outside), gradient: (dy) => dy }))(x) };
  };
  const { signatures, variables } = await savedAndLoaded(t, { signatures: { closing: signed(closing, ROWS) } });
  const run = () => signatures.closing({ x: [[1, 1, 2]] });
  assert.deepEqual(run().y.toArray(), [[1, 2, 12]]);
  assert.throws(() => gradientsOf(run, variables), { code: "NOT_FOUND" });
});

test("a checkpoint holds tables that are given, or that a module's properties hold", async (t) => {
  class Words extends nn.Module {
    constructor(entries) {
      super();
      this.fixed = newTable("AnonymousHashTable", entries);
      this.changing = newTable("AnonymousMutableHashTable", entries);
    }
  }
  const stateOf = (entries) => ({ words: new Words(entries), table: newTable("AnonymousMutableHashTable", entries) });
  const folder = scratchFolder(t);
  await tf.saveCheckpoint(folder, stateOf({ a: 1 }));
  for (const state of [stateOf({ b: 2 }), stateOf()]) {
    await tf.restoreCheckpoint(folder, state);
    for (const table of [state.table, state.words.fixed, state.words.changing]) {
      assert.deepEqual(find(table, ["a", "b"]).toArray(), [1n, -1n]);
    }
  }
});

test("a table that was saved by its use is found once a property leads to it", async (t) => {
  class Counter extends nn.Layer {
    #table;
    constructor(entries, isPublic) {
      super();
      this.#table = newTable("AnonymousMutableHashTable", entries);
      if (isPublic) this.table = this.#table;
      this.call(["a"]);
    }
    forward(words) {
      return find(this.#table, words);
    }
  }
  const folder = scratchFolder(t);
  await tf.saveCheckpoint(folder, { model: new Counter({ a: 1 }, false) });
  const model = new Counter({ a: 2 }, true);
  await tf.restoreCheckpoint(folder, { model });
  assert.deepEqual(model.call(["a"]).toArray(), [1n]);
});

test("a checkpoint fills layers that were never adapted, and overrides those that a closure hides", async (t) => {
  const newModel = () => {
    const hidden = new nn.Normalization({ axis: null });
    const standardize = tf.function((x) => hidden.call(x));
    const text = new nn.TextVectorization({ outputMode: "tfIdf" });
    return { hidden, standardize, text, model: new nn.Sequential([text, standardize, new nn.Dense(1)]) };
  };
  const [saved, fresh] = [newModel(), newModel()];
  const folder = scratchFolder(t);
  await Promise.all([saved.text.adapt(["a b", "b c"]), saved.hidden.adapt([1, 5]), fresh.hidden.adapt([0, 1])]);
  saved.standardize(tf.ones([1, 4]));
  const expected = saved.model.call(["c b x"]).toArray();
  await tf.saveCheckpoint(folder, { model: saved.model });

  refuses(() => fresh.model.call(["a"]), /restore a checkpoint, with allowUnused/, "FAILED_PRECONDITION");
  await tf.restoreCheckpoint(folder, { model: fresh.model }, { allowUnused: true });
  assert.deepEqual(fresh.text.getVocabulary(), ["[UNK]", "b", "c", "a"]);
  fresh.model.call(["a"]);
  await tf.restoreCheckpoint(folder, { model: fresh.model });
  assert.deepEqual(fresh.model.call(["c b x"]).toArray(), expected);
});
