import * as tf from "millrace";
import { int } from "../../trace/support.ts";

export const valuesOf = (tensors) => tensors.map((tensor) => tensor?.toArray() ?? null);

export const rejectsWith = (code, message) => ({ name: "MillraceError", code, message });

/** Whether a promise is still pending once everything that is ready has run. */
export async function isPending(promise) {
  const pending = Symbol("pending");
  const later = new Promise((resolve) => setImmediate(resolve, pending));
  return (await Promise.race([promise.catch(() => {}), later])) === pending;
}

/** The nodes of named queue `id`, and others that are named for what they do. */
export function addQueue(graph, { id = 0, dtype = "float32", shape = [], capacity = -1 } = {}) {
  const attrs = { component_types: [dtype] };
  const [queue] = graph.addNode("FIFOQueueV2", [], {
    attrs: { ...attrs, shapes: shape ? [shape] : [], capacity },
  }).outputs;
  const add = (op, inputs, name, more = {}) =>
    graph.addNode(op, [queue, ...inputs], { name: `${name}_${id}`, attrs: more });
  const count = graph.addNode("PlaceholderWithDefault", [int(2)], { name: `count_${id}`, attrs: { shape: [] } })
    .outputs[0];
  add("QueueEnqueueV2", [graph.placeholder(dtype, { name: `arg_tensor_enqueue_${id}` })], "fifo_queue_enqueue");
  add("QueueEnqueueManyV2", [graph.placeholder(dtype, { name: `batch_${id}` })], "enqueue_many");
  add("QueueDequeueV2", [], "fifo_queue_dequeue", attrs);
  add("QueueDequeueManyV2", [count], "dequeue_many", attrs);
  add("QueueDequeueUpToV2", [count], "dequeue_up_to", attrs);
  add("QueueSizeV2", [], "size");
  add("QueueIsClosedV2", [], "is_closed");
  add("QueueCloseV2", [], "close");
  add("QueueCloseV2", [], "cancel", { cancel_pending_enqueues: true });
  return queue;
}

/** Functions of a float32 [2, 2] to a scalar, which between them need every kind of node in their gradients. */
export const FUNCTIONS = {
  dense: (x) => tf.matMul(x, x).add([1, 2]).relu().square().mean(),
  reductions: (x) =>
    tf
      .softmax(x.sub(x.mean({ axis: 0 })))
      .mul(x.transpose())
      .max({ axis: 1 })
      .sum(),
  gather: (x) =>
    tf
      .concat([tf.gather(x, int([1, 1, 0])), x.tanh()], { axis: 0 })
      .square()
      .sum(),
  branch: (x) =>
    tf.cond(
      x.sum().greater(0),
      () => tf.matMul(x, x).square().sum(),
      () => x.exp().sum(),
    ),
  loop: (x) =>
    tf
      .whileLoop(
        (count) => count.less(3),
        (count, product) => [count.add(1), tf.matMul(product, x).tanh()],
        [int(0), x],
      )[1]
      .sum(),
  inlined: tf.function((x) => x.sin().mul(x).sum()),
};

export const POINT = [
  [0.5, -1],
  [2, 0.25],
];
