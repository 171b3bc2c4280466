import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import * as tf from "millrace";
import { failsWith, int, op } from "../../trace/support.ts";
import { addQueue, isPending, rejectsWith, valuesOf } from "./support.ts";

function open(options) {
  const graph = new tf.Graph();
  const queue = addQueue(graph, options);
  const session = new tf.Session(graph);
  const does = (name, feeds) => session.run([], { targets: [`${name}_0`], feeds });
  const gives = (name, feeds) => session.run(`${name}_0`, { feeds }).toArray();
  return { graph, queue, session, does, gives };
}

test("named tensors come out in order, from the session's own queue", async () => {
  const { graph, session } = open({ shape: null });
  addQueue(graph, { id: 7, dtype: "string" });
  const kept = tf.tensor([1, 2]);
  await session.enqueueNamedTensor(0, kept);
  await session.enqueueNamedTensor(7, "text");
  await session.enqueueNamedTensor(0, 3);
  assert.deepEqual(kept.toArray(), [1, 2]);
  kept.dispose();
  assert.equal(new tf.Session(graph).run("size_0").item(), 0);
  const taken = await Promise.all([0, 0, 7].map((id) => session.dequeueNamedTensor(id)));
  assert.deepEqual(valuesOf(taken), [[1, 2], 3, "text"]);
});

test("a missing node is INTERNAL, and a wrong dtype or shape INVALID_ARGUMENT", async () => {
  const { session, does, gives } = open({ shape: [2] });
  await assert.rejects(session.enqueueNamedTensor(1, 0), rejectsWith("INTERNAL", /arg_tensor_enqueue_1/));
  await assert.rejects(session.dequeueNamedTensor(1), rejectsWith("INTERNAL", /fifo_queue_dequeue_1/));
  await assert.rejects(session.enqueueNamedTensor(0, int([1, 2])), rejectsWith("INVALID_ARGUMENT", /int32/));
  await assert.rejects(session.enqueueNamedTensor(0, [1]), rejectsWith("INVALID_ARGUMENT", /shape \[2\], not \[1\]/));
  failsWith("INVALID_ARGUMENT", /rank 1 or more/, () => does("enqueue_many", { batch_0: 1 }));
  failsWith("INVALID_ARGUMENT", /negative/, () => gives("dequeue_many", { count_0: -1 }));
  failsWith("INVALID_ARGUMENT", /made with shapes/, () => open({ shape: null }).gives("dequeue_many"));
  assert.equal(gives("size"), 0);
});

test("a closed queue refuses enqueues, drains, and then is OUT_OF_RANGE", async () => {
  const { session, does, gives } = open();
  does("enqueue_many", { batch_0: [1, 2, 3, 4] });
  assert.equal(gives("is_closed"), false);
  does("close");
  assert.equal(gives("is_closed"), true);
  failsWith("CANCELLED", /closed/, () => does("close"));
  await assert.rejects(session.enqueueNamedTensor(0, 5), rejectsWith("CANCELLED", /closed/));
  assert.equal((await session.dequeueNamedTensor(0)).item(), 1);
  assert.deepEqual(gives("dequeue_many"), [2, 3]);
  failsWith("OUT_OF_RANGE", /has 1 elements, but 2/, () => gives("dequeue_many"));
  assert.deepEqual(gives("dequeue_up_to"), [4]);
  await assert.rejects(session.dequeueNamedTensor(0), { code: "OUT_OF_RANGE" });
});

test("an enqueue waits while the queue is full, and a dequeue while it is empty", async () => {
  const { session, gives } = open({ capacity: 1 });
  const first = session.dequeueNamedTensor(0);
  assert.ok(await isPending(first));
  const enqueues = [1, 2, 3].map((value) => session.enqueueNamedTensor(0, value));
  assert.equal((await first).item(), 1);
  assert.ok(await isPending(enqueues[2]));
  assert.deepEqual([gives("fifo_queue_dequeue"), gives("fifo_queue_dequeue")], [2, 3]);
  await Promise.all(enqueues);
});

test("a synchronous run that would wait says what to await, and changes nothing", () => {
  const { does, gives } = open({ capacity: 2 });
  failsWith("FAILED_PRECONDITION", /is empty.*Await session.runAsync/, () => gives("fifo_queue_dequeue"));
  does("enqueue_many", { batch_0: [1] });
  failsWith("FAILED_PRECONDITION", /is full/, () => does("enqueue_many", { batch_0: [2, 3] }));
  failsWith("FAILED_PRECONDITION", /has only 1/, () => gives("dequeue_many"));
  assert.deepEqual([gives("size"), gives("fifo_queue_dequeue")], [1, 1]);
});

test("a wait ends with a timeout, a signal, a close or the session, and loses no element", async () => {
  const { session, does, gives } = open({ capacity: 1 });
  await session.enqueueNamedTensor(0, 1);
  await assert.rejects(session.enqueueNamedTensor(0, 2, { timeoutMs: 5 }), { code: "DEADLINE_EXCEEDED" });
  const controller = new AbortController();
  const pair = session.runAsync("dequeue_many_0", { signal: controller.signal });
  assert.ok(await isPending(pair));
  controller.abort();
  await assert.rejects(pair, { code: "CANCELLED" });
  await assert.rejects(session.dequeueNamedTensor(0, { signal: controller.signal }), { code: "CANCELLED" });

  const [goesOn, isCancelled] = [2, 3].map((value) => session.enqueueNamedTensor(0, value));
  does("close");
  assert.equal(gives("fifo_queue_dequeue"), 1);
  await goesOn;
  does("cancel");
  await assert.rejects(isCancelled, { code: "CANCELLED" });
  assert.deepEqual(gives("dequeue_up_to"), [2]);

  for (const [end, code] of [
    [(one) => one.does("close"), "OUT_OF_RANGE"],
    [(one) => one.session.dispose(), "CANCELLED"],
  ]) {
    const other = open();
    const waiting = other.session.dequeueNamedTensor(0);
    end(other);
    await assert.rejects(waiting, { code });
  }
});

test("a run that waits lets others use its variables", async () => {
  const { graph, queue, session } = open();
  const total = graph.variable(1);
  const consume = graph.group(() => {
    total.assignAdd(1);
    total.assignAdd(op("QueueDequeueV2", [queue], { component_types: ["float32"] }));
  });
  const produce = graph.group(() => tf.executeOp("QueueEnqueueV2", [queue, total.assign(total.mul(10))]));
  session.run([], { targets: graph.initializers });
  await Promise.all([consume, produce].map((target) => session.runAsync([], { targets: [target] })));
  assert.equal(session.run(total).item(), 40);
});

test("queues work outside a graph, with several components, and are shared by name", async () => {
  const attrs = { component_types: ["string", "int64"], shapes: [[2], []], shared_name: "pairs" };
  const { component_types } = attrs;
  const queue = op("FIFOQueueV2", [], attrs);
  const take = tf.function(() => tf.executeOp("QueueDequeueManyV2", [queue, int(2)], { component_types }));
  const taking = take.callAsync();
  tf.executeOp("QueueEnqueueManyV2", [
    op("FIFOQueueV2", [], attrs),
    [
      ["a", "b"],
      ["c", "d"],
    ],
    [1n, 2n],
  ]);
  assert.deepEqual(valuesOf(await taking), [
    [
      ["a", "b"],
      ["c", "d"],
    ],
    [1n, 2n],
  ]);
  failsWith("INVALID_ARGUMENT", /same first size/, () => op("QueueEnqueueManyV2", [queue, [["a", "b"]], [1n, 2n]]));
  failsWith("INVALID_ARGUMENT", /holds \(string, int64\)/, () => op("QueueEnqueueV2", [queue, 1]));
  failsWith("INVALID_ARGUMENT", /exists, but/, () => op("FIFOQueueV2", [], { ...attrs, capacity: 3 }));

  const counting = tf.function(() => {
    const own = op("FIFOQueueV2", [], { component_types: ["float32"] });
    tf.executeOp("QueueEnqueueV2", [own, 1]);
    return op("QueueSizeV2", [own]);
  });
  assert.deepEqual(valuesOf([counting(), counting()]), [1, 2]);
});

test("batches of any sizes pass through any capacity in order", async () => {
  const calls = fc.array(fc.record({ gives: fc.boolean(), count: fc.nat(5) }), { maxLength: 12 });
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 4 }), calls, async (capacity, script) => {
    const { session, does } = open({ capacity });
    const given = [];
    const pending = script.map(({ gives, count }) => {
      if (!gives) return session.runAsync(["dequeue_up_to_0"], { feeds: { count_0: count } });
      const batch_0 = Array.from({ length: count }, () => given.push(given.length + 1));
      return session.runAsync([], { targets: ["enqueue_many_0"], feeds: { batch_0 } });
    });
    pending.push(session.runAsync(["dequeue_up_to_0"], { feeds: { count_0: 100 } }));
    does("close");
    const outcomes = await Promise.allSettled(pending);
    assert.ok(outcomes.every(({ reason }) => !reason || reason.code === "OUT_OF_RANGE"));
    assert.deepEqual(
      outcomes.flatMap(({ value = [] }) => valuesOf(value).flat()),
      given,
    );
  });
  await fc.assert(property, { seed: 14, numRuns: 40 });
});
