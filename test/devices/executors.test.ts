import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import * as tf from "millrace";
import { rejects, throws } from "./support.ts";

const x = tf.tensor([[1, 2]]);
const big = tf.fill([300, 300], 1 / 256);
const failing = () => tf.matMul(x, x);

test("an op returns a pending tensor, whose shape is known and whose value is waited for", async () => {
  const executor = new tf.Executor();
  const [y, z] = executor.run(() => [x.add(x), x.neg()]);
  assert.deepEqual([executor.inFlight, y.shape, String(y).includes("pending")], [2, [1, 2], true]);
  assert.deepEqual(y.toArray(), [[2, 4]]);
  assert.equal(executor.inFlight, 1);
  assert.deepEqual([...(await z.data())], [-1, -2]);
  await executor.wait();
  assert.deepEqual(y.add(z).toArray(), [[1, 2]]);
});

test("a shape that depends on data is waited for", () => {
  const [values] = new tf.Executor().run(() => tf.executeOp("Unique", [tf.tensor([1, 1, 2])]));
  assert.deepEqual(values.shape, [2]);
});

test("the in-flight limit makes a call wait for the oldest op", async () => {
  const executor = new tf.Executor({ inFlightLimit: 2 });
  let y = big;
  for (let step = 0; step < 12; step++) {
    y = executor.run(() => tf.matMul(y, big));
    assert.ok(executor.inFlight <= 2);
    // Some calls so find the oldest op running in another thread.
    if (step % 3 === 0) await null;
  }
  assert.ok(Math.abs(y.max().item() / (300 / 256) ** 12 - 1 / 256) < 1e-6);
  throws(() => new tf.Executor({ inFlightLimit: -1 }), "INVALID_ARGUMENT");
});

test("a failure is reported by the wait, the output and later ops, until it is cleared", async () => {
  const executor = new tf.Executor();
  const [bad, later] = executor.run(() => [failing(), x.neg()]);
  await rejects(executor.wait(), "INVALID_ARGUMENT", /MatMul/);
  await rejects(executor.wait(), "INVALID_ARGUMENT");
  await rejects(later.data(), "INVALID_ARGUMENT", /MatMul/);
  throws(() => bad.shape, "INVALID_ARGUMENT");
  throws(() => executor.run(() => x.neg()), "INVALID_ARGUMENT", /MatMul/);
  executor.clearError();
  assert.deepEqual(executor.run(() => x.neg()).toArray(), [[-1, -2]]);
  throws(() => bad.toArray(), "INVALID_ARGUMENT");
  assert.match(String(bad), /failed/);
});

test("the wait of a context reports and clears, and another executor can be chosen within it", async () => {
  const [own, other] = [new tf.Executor(), new tf.Executor()];
  using context = new tf.Context({ executor: own });
  context.run(failing);
  const good = context.run(() => other.run(() => x.neg()));
  assert.deepEqual([own.inFlight, other.inFlight], [1, 1]);
  await rejects(context.wait(), "INVALID_ARGUMENT");
  await context.wait();
  assert.deepEqual(good.toArray(), [[-1, -2]]);
});

test("cancelling fails the ops that are attached and have not run", async () => {
  const [executor, controller] = [new tf.Executor(), new AbortController()];
  const before = executor.run(() => x.neg());
  const attached = tf.withRunOptions({ signal: controller.signal }, () => executor.run(() => x.neg()));
  controller.abort();
  await rejects(attached.data(), "CANCELLED");
  assert.deepEqual(before.toArray(), [[-1, -2]]);
});

test("tapes, functions, scopes and variables work on pending tensors", async () => {
  const executor = new tf.Executor();
  const square = tf.function((a) => a.mul(a));
  const v = executor.run(() => tf.variable(x.add(1)));
  const gradient = executor.run(() =>
    tf.scope(() => {
      const tape = new tf.GradientTape();
      const loss = tape.record(() => square(v.read()).sum());
      const [dv] = tape.gradient(loss, [v]);
      v.assignSub(dv);
      return dv;
    }),
  );
  assert.deepEqual(v.toArray(), [[-2, -3]], "a read from outside sees the queued assignment");
  assert.deepEqual((await square.callAsync(gradient)).toArray(), [[16, 36]]);
});

test("any mix of queueing, yielding and reading gives the answers of running at once", async () => {
  const action = fc.constantFrom("multiply", "assign", "microtask", "turn", "read", "callAsync");
  const multiply = tf.function((a) => tf.matMul(a, big));
  async function play(actions, run) {
    const v = tf.variable(big);
    let y = big;
    const seen = [];
    for (const one of actions) {
      if (one === "multiply") y = run(() => tf.matMul(y, v).tanh());
      else if (one === "assign") run(() => v.assignAdd(y.mul(0.01)));
      else if (one === "read") seen.push(y.sum().item());
      else if (one === "callAsync") y = await multiply.callAsync(y);
      else await (one === "turn" ? nextTurn() : null);
    }
    return [...seen, y.sum().item(), v.sum().item()];
  }
  const property = fc.asyncProperty(
    fc.array(action, { maxLength: 12, size: "max" }),
    fc.nat(3),
    async (actions, inFlightLimit) => {
      const executor = new tf.Executor({ inFlightLimit });
      assert.deepEqual(await play(actions, (ops) => executor.run(ops)), await play(actions, (ops) => ops()));
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 30 });
});
