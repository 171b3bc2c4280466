// Concurrent asynchronous calls: what they share, what they hold while they wait, and how they leave the line.

import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { describe, test } from "node:test";
import * as tf from "millrace";
import { Turns } from "../../src/core/turns.ts";
import { backendNamed, generatedNames } from "../support/backends.ts";
import { useCountingBackend } from "../support/counting-backend.ts";

const WIDTH = 128;
const CALLS = 20;

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const codeOf = (call) => call.then(() => "ran").catch((error) => error.code);
const newWeights = () => tf.variable(tf.eye(WIDTH).mul(2));
const rows = (value) => tf.fill([64, WIDTH], value);
/** A host routine, which cuts a graph into segments. */
const cut = (x) => tf.executeOp("IsotonicRegression", [x], {})[0];

/** Each multiplies by 8. */
const MODELS = {
  "one segment": (w) => (x) => x.matMul(w).matMul(w).matMul(w),
  "several segments": (w) => (x) => cut(cut(x.matMul(w)).matMul(w)).matMul(w),
  "a loop": (w) => (x) =>
    tf.whileLoop(
      (step) => step.less(3),
      (step, h) => [step.add(1), h.matMul(w)],
      [tf.tensor(0), x],
    )[1],
};

for (const target of new Set([generatedNames[0], "wasm"])) {
  describe(`on ${target}`, () => {
    const start = () => useCountingBackend(backendNamed(target, 1));

    for (const [kind, model] of Object.entries(MODELS)) {
      test(`a cold burst on ${kind} packs weights and takes arenas as one call does`, async () => {
        const pinnedBy = async (calls) => {
          const counts = start();
          const f = tf.function(model(newWeights()));
          const results = await Promise.all(times(calls, (at) => f.callAsync(rows(at))));
          const bytes = counts.pinned.map(({ byteLength }) => byteLength);
          for (const [at, result] of results.entries()) assert.equal(result.mean().item(), 8 * at);
          return bytes;
        };
        const alone = await pinnedBy(1);
        assert.ok(alone.includes(4 * WIDTH * WIDTH), `nothing was packed: ${alone}`);
        assert.deepEqual(await pinnedBy(CALLS), alone);
      });
    }

    test("a cold burst on a parallel device packs once for each component, and aborted calls do not run", async () => {
      const counts = start();
      const [parallel, controller] = [new tf.ParallelDevice(["CPU:0", "CPU:1"]), new AbortController()];
      const [w, x] = parallel.run(() => [newWeights(), rows(1)]);
      const f = tf.function((input) => input.matMul(w));
      const call = () => codeOf(parallel.run(() => f.callAsync(x)));
      counts.runs = 0;
      const calls = [...times(4, call), ...tf.withRunOptions({ signal: controller.signal }, () => times(2, call))];
      controller.abort();
      assert.deepEqual(await Promise.all(calls), ["ran", "ran", "ran", "ran", "CANCELLED", "CANCELLED"]);
      assert.equal(counts.runs, 2 * (1 + 4));
    });

    test("a call of several segments ends before the next begins", async () => {
      const counts = start();
      const [f, x] = [tf.function(MODELS["several segments"](newWeights())), rows(1)];
      await f.callAsync(x);
      counts.runs = 0;
      const runsAtEnd = await Promise.all(times(4, () => f.callAsync(x).then(() => counts.runs)));
      // The next call has started its first segment by then.
      assert.deepEqual(runsAtEnd, [4, 7, 10, 12]);
    });

    test("calls that are aborted while they wait reject at once, and never run", async () => {
      const counts = start();
      const [f, x, controller] = [tf.function(MODELS["one segment"](newWeights())), rows(1), new AbortController()];
      f(x);
      counts.runs = 0;
      const ends = [];
      const call = () => codeOf(f.callAsync(x)).then((code) => ends.push(code));
      const calls = [call(), ...tf.withRunOptions({ signal: controller.signal }, () => times(CALLS, call)), call()];
      assert.equal(getEventListeners(controller.signal, "abort").length, 1);
      controller.abort();
      await Promise.all(calls);
      assert.deepEqual(ends, [...times(CALLS, () => "CANCELLED"), "ran", "ran"]);
      assert.equal(counts.runs, 2);
      assert.equal(getEventListeners(controller.signal, "abort").length, 0);
    });

    test("a call whose deadline passes while it waits never runs, though no timer has fired", async (t) => {
      const counts = start();
      const [f, x] = [tf.function(MODELS["one segment"](newWeights())), rows(1)];
      f(x);
      counts.runs = 0;
      const calls = [f.callAsync(x), tf.withRunOptions({ timeoutMs: 1e6 }, () => f.callAsync(x))];
      const now = performance.now.bind(performance);
      t.mock.method(performance, "now", () => now() + 2e6);
      assert.deepEqual(await Promise.all(calls.map(codeOf)), ["ran", "DEADLINE_EXCEEDED"]);
      assert.equal(counts.runs, 1);
    });

    test("the abort or failure of the call that packs the weights harms no other", async () => {
      start();
      const [w, x, controller] = [newWeights(), rows(1), new AbortController()];
      const f = tf.function((ids) => tf.gather(x, ids).matMul(w));
      const [good, bad] = [0, 64].map((id) => tf.fill([64], id).cast("int32"));
      const calls = [
        tf.withRunOptions({ signal: controller.signal }, () => f.callAsync(good)),
        tf.withRunOptions({ memoryBudget: 100 }, () => f.callAsync(good)),
        f.callAsync(bad),
        f.callAsync(good),
      ];
      controller.abort();
      assert.equal(f(good).mean().item(), 2);
      const codes = await Promise.all(calls.map(codeOf));
      assert.deepEqual(codes, ["CANCELLED", "RESOURCE_EXHAUSTED", "INVALID_ARGUMENT", "ran"]);
      assert.equal((await calls[3]).mean().item(), 2);
    });

    test("sessions and executors wait in the same line, and each model is packed once", async () => {
      const counts = start();
      const [w, frozen, x, graph] = [newWeights(), tf.eye(WIDTH).mul(2), rows(1), new tf.Graph()];
      const f = tf.function((input) => input.matMul(w));
      const fed = graph.placeholder("float32", { name: "x", shape: [64, WIDTH] });
      const product = graph.build(() => fed.matMul(frozen));
      const session = new tf.Session(graph);
      const calls = times(CALLS, (at) => (at % 2 ? session.runAsync(product, { feeds: { x } }) : f.callAsync(x)));
      const executor = new tf.Executor();
      const queued = executor.run(() => times(4, () => f(x)));
      await executor.wait();
      for (const result of [...(await Promise.all(calls)), ...queued]) assert.equal(result.mean().item(), 2);
      assert.equal(counts.pinned.filter(({ byteLength }) => byteLength === 4 * WIDTH * WIDTH).length, 2);
    });

    test("an executor's result can be read at once while it waits its turn", async () => {
      start();
      const [f, x] = [tf.function(MODELS["one segment"](newWeights())), rows(1)];
      const calls = times(4, () => f.callAsync(x));
      const queued = new tf.Executor().run(() => f(x));
      await Promise.resolve();
      assert.equal(queued.mean().item(), 8);
      await Promise.all(calls);
      assert.equal((await f.callAsync(x)).mean().item(), 8);
    });

    test("endless loops keep no other call waiting for ever", async () => {
      start();
      const controller = new AbortController();
      const spin = tf.function((x) =>
        tf.whileLoop(
          (y) => y.less(1),
          (y) => [y.neg()],
          [x],
        ),
      );
      const spinning = tf.withRunOptions({ signal: controller.signal }, () =>
        times(4, () => codeOf(spin.callAsync(tf.tensor(0)))),
      );
      assert.equal((await tf.function((x) => x.add(1)).callAsync(tf.tensor(1))).item(), 2);
      controller.abort();
      assert.deepEqual(new Set(await Promise.all(spinning)), new Set(["CANCELLED"]));
    });

    test("concurrent calls see variables in the order in which they were made", async () => {
      start();
      const [count, other, controller] = [tf.variable(rows(0)), tf.variable(0), new AbortController()];
      const add = tf.function(() => void count.assign(cut(count.assignAdd(rows(1)).read()).add(1)));
      const look = tf.function(() => tf.stack([count.min(), count.max(), other.read()]));
      const looks = [];
      const adds = times(CALLS, (at) => {
        const signal = at % 4 === 1 ? controller.signal : undefined;
        const added = codeOf(tf.withRunOptions({ signal }, () => add.callAsync()));
        other.assign(at);
        looks.push(look.callAsync());
        return added;
      });
      controller.abort();
      await Promise.all(adds);
      count.assignAdd(rows(100));
      let total = 0;
      for (const [at, seen] of (await Promise.all(looks)).entries()) {
        if (at % 4 !== 1) total += 2;
        assert.deepEqual(seen.toArray(), [total, total, at]);
      }
      assert.equal(count.mean().item(), total + 100);
    });
  });
}

test("calls that are under way alternate with new ones, but only a few of them at once", (t) => {
  t.mock.method(performance, "now", () => 0);
  const [turns, order] = [new Turns(), []];
  const join = (name, isUnderWay) => turns.join({ isUnderWay, admit: () => order.push(name) });
  for (const name of "abc") join(name, false);
  for (const name of "WXYZ") join(name, true);
  do turns.pass();
  while (turns.isTaken);
  assert.equal(order.join(""), "WXaYbZc");
});
