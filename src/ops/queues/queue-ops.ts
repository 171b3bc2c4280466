// The ops on FIFO queues. Those that may wait are tasks; see FifoQueue.

import { sameItems, times } from "../../core/arrays.ts";
import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand, TensorType } from "../../core/op.ts";
import { isFullyKnown, isKnown, shapesAgree, showShape, sizesAgree } from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp, listOf } from "../../runtime/define-op.ts";
import { HostTensor } from "../../runtime/host.ts";
import { namedOrOwnResource } from "../../runtime/namespace.ts";
import { resourceOfKind } from "../../runtime/resource.ts";
import { type Contents, typeKey } from "../lists/contents.ts";
import { stackPieces } from "../lists/elements.ts";
import { newTensor } from "../lists/variant.ts";
import { countValue, requireRank } from "../shape-support.ts";
import { contentsOfQueue, FifoQueue, type QueueElement, type QueueType } from "./fifo-queue.ts";

const NO_TIMEOUT = -1;

const QUEUE_ATTRS = {
  component_types: attr.types(undefined, undefined, 1),
  shapes: attr.shapes([]),
  capacity: attr.int(-1),
  container: attr.string(""),
  shared_name: attr.string(""),
};

function queueTypeOf({ component_types: dtypes, shapes, capacity }: AttrValues<typeof QUEUE_ATTRS>): QueueType {
  if ((shapes.length > 0 && shapes.length !== dtypes.length) || !shapes.every(isFullyKnown)) {
    const given = shapes.map(showShape).join(", ");
    throw invalidArgument(
      `shapes must be empty, or fully known for each of ${dtypes.length} components, not ${given}.`,
    );
  }
  return { dtypes, shapes, capacity: capacity < 0 ? Number.POSITIVE_INFINITY : capacity };
}

defineOp("FIFOQueueV2", {
  inputs: {},
  outputs: { handle: "resource" },
  attrs: QUEUE_ATTRS,
  state: "reads",
  shape: (_, attrs) => ({ shape: [], contents: contentsOfQueue(queueTypeOf(attrs)) }),
  host: (_, attrs) => {
    const type = queueTypeOf(attrs);
    const queue = namedOrOwnResource(attrs, (name) => new FifoQueue(name, type));
    const isAlike =
      queue instanceof FifoQueue &&
      queue.type.capacity === type.capacity &&
      typeKey(queue.contents) === typeKey(contentsOfQueue(type));
    if (isAlike) return queue.newHandle();
    throw invalidArgument(
      `the resource "${queue.name}" exists, but is not a queue of these dtypes, shapes and capacity.`,
    );
  },
  grad: null,
});

const queueOf = (handle: Tensor): FifoQueue => resourceOfKind(handle, FifoQueue, "a queue");

/** What is known of the components of a queue, which must have these dtypes. */
function componentsOf(handle: Operand, dtypes: readonly DType[], timeout: number): readonly TensorType[] {
  if (timeout !== NO_TIMEOUT) throw invalidArgument("timeout_ms is not supported. Give the run a timeout.");
  const components = (handle.contents as Contents | undefined)?.components;
  if (!components) return dtypes.map((dtype) => ({ dtype, shape: null }));
  const held = components.map(({ dtype }) => dtype);
  if (sameItems(held, dtypes)) return components;
  throw invalidArgument(`the queue holds (${held.join(", ")}), not (${dtypes.join(", ")}).`);
}

function rowsOf(batch: Tensor): Tensor[] {
  const [count, ...shape] = batch.sizes;
  return times(count, (at) => {
    const row = newTensor(batch.dtype, shape);
    const { objects } = batch.storage;
    const width = (objects?.length ?? batch.storage.byteLength) / count;
    if (objects) row.storage.objects = objects.slice(at * width, (at + 1) * width);
    else row.storage.bytes().set(batch.storage.bytes(at * width, width));
    return row;
  });
}

function defineEnqueue(name: string, isBatch: boolean): void {
  const check = (handle: Operand, components: readonly Operand[], dtypes: readonly DType[], timeout: number): [] => {
    const wanted = componentsOf(handle, dtypes, timeout);
    const counts = isBatch
      ? components.map((one) => requireRank("a component", one, 1, Number.POSITIVE_INFINITY)[0])
      : [];
    if (!counts.every((count) => sizesAgree(count, counts[0]))) {
      throw invalidArgument(`the components must have the same first size, but have ${counts.join(", ")}.`);
    }
    components.forEach((component, at) => {
      const shape = isKnown(component.rank) ? component.shape.slice(isBatch ? 1 : 0) : null;
      if (shapesAgree(shape, wanted[at].shape)) return;
      throw invalidArgument(`component ${at} must have shape ${showShape(wanted[at].shape)}, not ${showShape(shape)}.`);
    });
    return [];
  };
  defineOp(name, {
    inputs: { handle: "resource", components: listOf("Tcomponents") },
    outputs: {},
    attrs: { Tcomponents: attr.types(undefined, undefined, 1), timeout_ms: attr.int(NO_TIMEOUT) },
    state: "writes",
    shape: ({ handle, components }, attrs) => check(handle, components, attrs.Tcomponents, attrs.timeout_ms),
    *task({ handle, components }, attrs): Task<Tensor[]> {
      const queue = queueOf(handle);
      const operands = components.map((component) => new HostTensor(component));
      check(new HostTensor(handle), operands, attrs.Tcomponents, attrs.timeout_ms);
      const columns = components.map((component) => (isBatch ? rowsOf(component) : [component.alias()]));
      yield* queue.enqueue(columns[0].map((_, at): QueueElement => columns.map((column) => column[at])));
      return [];
    },
    grad: null,
  });
}

defineEnqueue("QueueEnqueueV2", false);
defineEnqueue("QueueEnqueueManyV2", true);

const DEQUEUE = {
  outputs: { components: listOf("component_types") },
  attrs: { component_types: attr.types(undefined, undefined, 1), timeout_ms: attr.int(NO_TIMEOUT) },
  state: "writes",
  grad: null,
} as const;

defineOp("QueueDequeueV2", {
  ...DEQUEUE,
  inputs: { handle: "resource" },
  shape: ({ handle }, attrs) => componentsOf(handle, attrs.component_types, attrs.timeout_ms),
  *task({ handle }, attrs): Task<Tensor[]> {
    const queue = queueOf(handle);
    componentsOf(new HostTensor(handle), attrs.component_types, attrs.timeout_ms);
    const [element] = yield* queue.dequeue(1);
    return [...element];
  },
});

function defineBatchDequeue(name: string, acceptsFewer: boolean): void {
  defineOp(name, {
    ...DEQUEUE,
    inputs: { handle: "resource", n: "int32" },
    hostInputs: ["n"],
    shape: ({ handle, n }, attrs) => {
      const components = componentsOf(handle, attrs.component_types, attrs.timeout_ms);
      const count = countValue("n", n);
      return components.map(({ shape }) => shape && [acceptsFewer ? Number.NaN : count, ...shape]);
    },
    *task({ handle, n }, attrs): Task<Tensor[]> {
      const queue = queueOf(handle);
      const components = componentsOf(new HostTensor(handle), attrs.component_types, attrs.timeout_ms);
      if (queue.type.shapes.length === 0) throw invalidArgument(`queue "${queue.name}" must be made with shapes.`);
      const elements = yield* queue.dequeue(countValue("n", new HostTensor(n)), acceptsFewer);
      return components.map(({ dtype, shape }, at) => {
        const rows = elements.map((element) => element[at]);
        const batch = stackPieces(dtype, shape, rows);
        for (const row of rows) row.dispose();
        return batch;
      });
    },
  });
}

defineBatchDequeue("QueueDequeueManyV2", false);
defineBatchDequeue("QueueDequeueUpToV2", true);

defineOp("QueueCloseV2", {
  inputs: { handle: "resource" },
  outputs: {},
  attrs: { cancel_pending_enqueues: attr.bool(false) },
  state: "writes",
  shape: () => [],
  host: ({ handle }, attrs) => {
    queueOf(handle.tensor).close(attrs.cancel_pending_enqueues);
    return [];
  },
  grad: null,
});

defineOp("QueueIsClosedV2", {
  inputs: { handle: "resource" },
  outputs: { is_closed: "bool" },
  state: "reads",
  shape: () => [],
  host: ({ handle }) => ({ shape: [], data: [queueOf(handle.tensor).isClosed] }),
  grad: null,
});

defineOp("QueueSizeV2", {
  inputs: { handle: "resource" },
  outputs: { size: "int32" },
  state: "reads",
  shape: () => [],
  host: ({ handle }) => ({ shape: [], data: [queueOf(handle.tensor).size] }),
  grad: null,
});
