// The variables that a layer's call makes or uses are its own, wherever they are kept.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { fixture } from "../formats/load-support.ts";
import { scratchFolder } from "../io/support.ts";

const x = tf.tensor([
  [1, 2],
  [-3, 0.5],
]);
const weight = () => tf.variable(tf.random.normal([2]));
const namesOf = (module) => Object.keys(module.namedVariables);
const outputsOf = (model) => [false, true].map((training) => model.call(x, { training }).toArray());

class Lambda extends nn.Layer {
  constructor(forward) {
    super();
    this.forward = forward;
  }
}

class Holder {
  constructor(readonly held) {}
}

/** Each gives a model with the stated number of variables. */
const KEEPERS = {
  "a closure": [2, () => ((hidden) => new nn.Sequential([(h) => hidden.call(h)]))(new nn.Dense(2))],
  "#private fields": [
    6,
    () =>
      new (class extends nn.Layer {
        #early = new nn.Dense(2);
        #offset = this.newVariable("offset", [2], nn.initializers.normal());
        #late;
        #gain;
        forward(h) {
          this.#late ??= new nn.Dense(2);
          this.#gain ??= this.newVariable("gain", [2], nn.initializers.normal());
          return new nn.Dropout(0).call(this.#late.call(this.#early.call(h)).mul(this.#gain).add(this.#offset));
        }
      })(),
  ],
  "a Set and a class instance": [
    3,
    () =>
      new (class extends nn.Layer {
        stages = new Set([new nn.Dense(2)]);
        holder = new Holder(new Holder(weight()));
        forward(h) {
          return [...this.stages][0].call(h).mul(this.holder.held.held);
        }
      })(),
  ],
  "a function that was traced earlier": [
    3,
    () => {
      const [hidden, w] = [new nn.Sequential([new nn.Dense(2)]), weight()];
      const traced = tf.function((h) => hidden.call(h, { training: false }).mul(w));
      traced(x);
      return new nn.Sequential([traced]);
    },
  ],
  "a branch and a loop": [
    3,
    () => {
      const [hidden, w] = [new nn.Dense(2), weight()];
      const step = (h, count) => [
        tf.cond(
          count.equal(0),
          () => hidden.call(h),
          () => h.mul(w),
        ),
        count.add(1),
      ];
      return new nn.Sequential([(h) => tf.whileLoop((_, count) => count.less(2), step, [h, tf.tensor(0)])[0]]);
    },
  ],
  "an activation": [3, () => ((slope) => new nn.Dense(2, { activation: (h) => h.mul(slope) }))(weight())],
};

for (const [keeper, [count, build]] of Object.entries(KEEPERS)) {
  test(`variables in ${keeper} are listed, trained and restored, under the same names eagerly and traced`, async (t) => {
    const folder = scratchFolder(t);
    const [trained, restored] = [build(), build()];
    const optimizer = new nn.SGD();
    tf.function((h) => trained.call(h, { training: true }))(x);
    const before = trained.variables.map((variable) => variable.toArray());
    assert.equal(before.length, count);
    optimizer.minimize(() => trained.call(x).sum(), trained);
    for (const [at, variable] of trained.variables.entries()) assert.notDeepEqual(variable.toArray(), before[at]);

    await tf.saveCheckpoint(folder, { model: trained, optimizer });
    await assert.rejects(tf.restoreCheckpoint(folder, { model: restored }), { code: "FAILED_PRECONDITION" });
    restored.call(x);
    assert.deepEqual(namesOf(restored), namesOf(trained));
    await tf.restoreCheckpoint(folder, { model: restored });
    assert.deepEqual(outputsOf(restored), outputsOf(trained));
  });
}

test("the variables of a loaded signature belong to the layer that calls it", async (t) => {
  const folder = scratchFolder(t);
  const bases = [await tf.loadSavedModel(fixture("module")), await tf.loadSavedModel(fixture("module"))];
  const [tuned, restored] = bases.map(({ signatures }) => new Lambda((words) => signatures.embed({ words }).y));
  const words = tf.tensor(["weir", "pond"]);
  for (const model of [tuned, restored]) model.call(words);
  assert.deepEqual(tuned.trainableVariables, [bases[0].variables.find(({ name }) => name === "embedding")]);
  new nn.SGD().minimize(() => tuned.call(words).sum(), tuned);
  await tf.saveCheckpoint(folder, { model: tuned });
  assert.notDeepEqual(restored.call(words).toArray(), tuned.call(words).toArray());
  await tf.restoreCheckpoint(folder, { model: restored });
  assert.deepEqual(restored.call(words).toArray(), tuned.call(words).toArray());
});

test("so do its mutable tables, whether or not the loaded model is saved too", async (t) => {
  const build = async () => {
    const base = await tf.loadSavedModel(fixture("module"));
    const model = new nn.Sequential([(word) => base.signatures.count({ word }).count]);
    return { base, model, count: () => model.call(tf.tensor("old")).item() };
  };
  for (const withBase of [false, true]) {
    const folder = scratchFolder(t);
    const [{ base, model, count }, restored] = [await build(), await build()];
    assert.deepEqual([count(), count(), restored.count()], [8, 9, 8]);
    await tf.saveCheckpoint(folder, { model, ...(withBase && { base }) });
    await tf.restoreCheckpoint(folder, { model: restored.model });
    assert.equal(restored.count(), 10);
  }
});

function branching(between = () => {}) {
  const [inTraining, otherwise] = [new nn.Dense(2), new nn.Dense(2)];
  between();
  return new Lambda((h, { training }) => (training ? inTraining : otherwise).call(h));
}

test("names do not depend on which branch ran first, or on what else the program constructs", async (t) => {
  const folder = scratchFolder(t);
  const saved = branching();
  const expected = outputsOf(saved);
  await tf.saveCheckpoint(folder, { model: saved });
  for (const model of [branching(), branching(() => new nn.Adam())]) {
    model.call(x, { training: true });
    model.call(x);
    await tf.restoreCheckpoint(folder, { model });
    assert.deepEqual(outputsOf(model), expected);
  }
  const serving = branching();
  serving.call(x);
  await assert.rejects(tf.restoreCheckpoint(folder, { model: serving }), /training: true/);
  await tf.restoreCheckpoint(folder, { model: serving }, { allowUnused: true });
  assert.deepEqual(serving.call(x).toArray(), expected[0]);
});

test("the values of one branch never go to another", async (t) => {
  const folder = scratchFolder(t);
  const saved = branching();
  saved.call(x, { training: true });
  await tf.saveCheckpoint(folder, { model: saved });
  for (const model of [branching(), branching(() => new nn.Flatten()), branching(() => [weight(), weight()])]) {
    model.call(x);
    await assert.rejects(tf.restoreCheckpoint(folder, { model }, { allowUnused: true }), { code: "NOT_FOUND" });
  }
});

test("layers that calls make out of sight are told apart, or refused", async (t) => {
  const folder = scratchFolder(t);
  const build = (keyOf) => {
    const made = {};
    return new Lambda((h, options) => {
      const key = keyOf(options);
      made[key] ??= new nn.Dense(2);
      return made[key].call(h);
    });
  };
  const [saved, reversed] = [0, 1].map(() => build(({ training }) => training));
  outputsOf(saved);
  reversed.call(x, { training: true });
  reversed.call(x);
  await tf.saveCheckpoint(folder, { model: saved });
  await assert.rejects(tf.restoreCheckpoint(folder, { model: reversed }), { code: "NOT_FOUND" });

  const tasks = ["a", "b", "a"];
  const byTask = build(() => tasks.shift());
  while (tasks.length > 0) byTask.call(x);
  assert.equal(byTask.variables.length, 4);
  await assert.rejects(tf.saveCheckpoint(folder, { model: byTask }), /could not tell them apart/);
});

test("what is passed in, read by an initializer, replaced or disposed is not a layer's own", () => {
  const [given, source, other, dropped] = [tf.variable(x), weight(), new nn.Dense(2), weight()];
  const model = new Lambda(function ({ h, apply }) {
    this.copy ??= this.newVariable("copy", [2], () => source.read());
    return this.head.call(apply.call(h).mul(this.copy).add(dropped));
  });
  model.head = new nn.Dense(3);
  model.call({ h: given, apply: other });
  model.head = new nn.Dense(1);
  model.call({ h: given, apply: other });
  dropped.dispose();
  assert.deepEqual(namesOf(model), ["head/kernel", "head/bias", "copy"]);
  assert.deepEqual(namesOf(other), ["kernel", "bias"]);
});

test("what each call makes anew does not pile up", async (t) => {
  const scratch = new nn.Sequential([(h) => tf.variable(h).assignAdd(h).read()]);
  const model = new nn.Sequential([scratch, (h) => new nn.Dense(2).call(h)]);
  for (let calls = 0; calls < 20; calls++) {
    model.call(x);
    assert.equal(model.variables.length, 3);
  }
  await tf.saveCheckpoint(scratchFolder(t), { scratch });
});

test("a module that is never called saves what it made, and what its Sets, Maps and instances hold", async (t) => {
  const folder = scratchFolder(t);
  class Bag extends nn.Module {
    #own = this.newVariable("own", [2], nn.initializers.normal());
    set = new Set([weight(), new Holder([weight()])]);
    byObject = new Map([{}, {}, weight()].map((key) => [key, weight()]));
    values = () => [this.#own, ...this.variables].map((variable) => variable.toArray());
  }
  const [saved, restored] = [new Bag(), new Bag()];
  [...saved.set][1].cycle = saved.set;
  assert.equal(saved.variables.length, 6);
  await tf.saveCheckpoint(folder, { bag: saved });
  await tf.restoreCheckpoint(folder, { bag: restored });
  assert.deepEqual(restored.values(), saved.values());
  class Secret extends nn.Module {
    #layer = new nn.Dense(2);
    apply = (h) => this.#layer.call(h);
  }
  for (const state of [new Secret(), new Set([weight()]), new Holder(weight()), tf.function(() => x)]) {
    await assert.rejects(tf.saveCheckpoint(folder, { state }), { code: "INVALID_ARGUMENT" });
  }
});
