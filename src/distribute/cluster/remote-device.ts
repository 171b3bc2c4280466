// A device of a TensorFlow server. An op is put in the worker's queue and answered at once, with tensors whose types
// come from the op's shape rule.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { total } from "../../core/arrays.ts";
import { INDICES } from "../../core/dtype.ts";
import { failedPrecondition, invalidArgument, type MillraceError, resourceExhausted } from "../../core/errors.ts";
import { ForeignTensor, fetchToHost } from "../../core/foreign-tensor.ts";
import { type Edge, isCallOp, type OpGraph } from "../../core/graph.ts";
import { fromElements } from "../../core/literal.ts";
import { type Attrs, getOp, type Op, type TensorType } from "../../core/op.ts";
import { untracked } from "../../core/scope.ts";
import { elementCount, isFullyKnown, MAX_RANK, type Shape, showShape } from "../../core/shape.ts";
import { resolveCall } from "../../core/signature.ts";
import { type Task, waitFor } from "../../core/task.ts";
import { Tensor } from "../../core/tensor.ts";
import type { Device, OpCall } from "../../devices/device.ts";
import { mapGraphs } from "../../graphdef/export/control-flow.ts";
import { attrToProto, nodeToProto } from "../../graphdef/export/nodes.ts";
import type { Operation, Operation_InputSchema } from "../../proto/eager_pb.ts";
import type { TensorProto } from "../../proto/tensor_pb.ts";
import { tensorToProto } from "../../proto/tensors.ts";
import { attr } from "../../runtime/attr.ts";
import { ANONYMOUS_NAME } from "../../runtime/namespace.ts";
import { resourceOf, VariableResource } from "../../runtime/resource.ts";
import { TracedOperand } from "../../trace/tracer.ts";
import { involvesCollective, runCollectively } from "./collectives.ts";
import { Failure } from "./failure.ts";
import type { RemoteFunctions } from "./functions.ts";
import { Mirrors } from "./mirrors.ts";
import { RemoteHandle, type Work, type WorkQueue } from "./queue.ts";
import { byteLengthOf, InlineValue, RemoteValue } from "./values.ts";
import type { RequestItem } from "./worker-lease.ts";

const MOST_INLINE_BYTES = 1024;
/** Protobuf's limit, less room for the rest of a request. */
const MOST_MESSAGE_BYTES = 2 ** 31 - 2 ** 16;

/** TensorFlow optimizes a function only if the call has a config. */
const CALL_ATTRS = { config_proto: attrToProto("", attr.string()) };

type Value = InlineValue | RemoteValue;

/** What the devices of one worker share. */
export interface Worker {
  readonly queue: WorkQueue;
  readonly functions: RemoteFunctions;
  /** Called as each of its devices leaves the context. */
  close(): Promise<void>;
}

const valueIn = (tensor: Tensor): Value => (tensor as ForeignTensor).value as Value;

function hasFailed(tensor: Tensor): boolean {
  const value = valueIn(tensor);
  return value instanceof RemoteValue && value.handle.failure !== undefined;
}

function inputToProto(value: Value): MessageInitShape<typeof Operation_InputSchema> {
  if (value instanceof InlineValue) return { item: { case: "tensor", value: tensorToProto(value.elements) } };
  return { item: { case: "remoteHandle", value: value.handle.toProto() } };
}

function sizeOf(tensor: Tensor): number {
  if (tensor.dtype !== "string") return byteLengthOf(tensor.dtype, tensor.dims);
  return total((tensor.storage.objects as Uint8Array[]).map(({ length }) => length + 1));
}

/** The elements of a result that holds sizes, if they follow from what is known here. */
function foldedSizes(op: Op, operands: TracedOperand[], attrs: Attrs, types: TensorType[]): Tensor | undefined {
  if (types.length !== 1 || op.stateUse(attrs)) return undefined;
  const [{ dtype, shape }] = types;
  if (!INDICES.includes(dtype) || !isFullyKnown(shape) || elementCount(shape) > MAX_RANK) return undefined;
  const sizes = op.foldSizes(operands, attrs);
  const areKnown = sizes?.every((size) => Number.isInteger(size) && Math.abs(size) < 2 ** 31);
  return sizes && areKnown ? untracked(() => fromElements(dtype, shape, sizes)) : undefined;
}

/** Whether a call may assign to the variable that is its parameter number `at`. */
function mayChange({ parameters, nodes, results }: OpGraph, at: number): boolean {
  const handles = new Set<Edge>([parameters[at]]);
  for (const { op, attrs, inputs, outputs } of nodes) {
    if (!inputs.some((input) => handles.has(input))) continue;
    if (op.stateUse(attrs) === "writes") return true;
    for (const output of outputs) if (output.type.dtype === "resource") handles.add(output);
  }
  return results.some((result) => handles.has(result));
}

export class RemoteDevice implements Device {
  readonly kind = "foreign";
  isReleased = false;
  private readonly queue: WorkQueue;
  private readonly mirrors = new Mirrors(hasFailed);
  /** The copies of this process's variables. */
  private readonly snapshots = new WeakSet<Value>();

  /** @param nameOnServer It differs if the server was started as another task than our cluster makes it. */
  constructor(
    readonly name: string,
    private readonly nameOnServer: string,
    private readonly worker: Worker,
  ) {
    this.queue = worker.queue;
  }

  attracts(): boolean {
    return true;
  }

  *execute(call: OpCall): Task<Tensor[]> {
    const { op, inputs, isolated } = call;
    const attrs = resolveCall(op, inputs, call.attrs);
    this.mirrors.sweepSoon();
    if (op.name === "DestroyResourceOp" && this.destroyOwned(inputs[0] as ForeignTensor)) return [];
    this.checkResources(op, inputs, attrs);
    if (involvesCollective({ op, attrs })) return yield* runCollectively(this, { ...call, attrs });
    return isolated ? yield* this.runToEnd(op, inputs, attrs) : this.enqueue(op, inputs, attrs);
  }

  *copyIn(tensor: Tensor): Task<Tensor> {
    const value = tensor instanceof ForeignTensor ? tensor.value : undefined;
    if (value instanceof RemoteValue && value.queue === this.queue) return this.copyWithinWorker(tensor);
    if (tensor.dtype === "resource") return this.snapshotOf(tensor);
    if (value instanceof RemoteValue) return this.receive(tensor.type, value.read());
    const copy = yield* fetchToHost(tensor);
    try {
      return this.upload(copy);
    } finally {
      copy.dispose();
    }
  }

  wait(): Promise<void> {
    this.mirrors.sweep();
    return this.queue.wait();
  }

  release(): void {
    void this.worker.close();
  }

  private *runToEnd(op: Op, inputs: readonly Tensor[], attrs: Attrs): Task<Tensor[]> {
    let outputs: Tensor[] = [];
    let failure: Failure | undefined;
    const ended = async (): Promise<void> => {
      failure = await new Promise((resolve) => {
        outputs = this.enqueue(op, inputs, attrs, resolve);
      });
    };
    try {
      yield waitFor(ended, "await the call.");
      if (failure) throw failure.report();
      return outputs;
    } catch (error) {
      for (const output of outputs) output.dispose();
      throw error;
    }
  }

  private enqueue(op: Op, inputs: readonly Tensor[], attrs: Attrs, onEnd?: Work["onEnd"]): Tensor[] {
    const values = inputs.map(valueIn);
    const operands = inputs.map((input, at) => new TracedOperand(values[at].elements ?? input));
    const types = op.infer(operands, attrs);
    const id = this.queue.newOpId();
    const operation = {
      ...this.operationOf(op, attrs),
      id,
      device: this.nameOnServer,
      opInputs: values.map(inputToProto),
    };
    const outputs = types.map((type, at) => this.newTensor(id, at, type));
    const results = outputs.map((output) => output.value as RemoteValue);
    if (results.length === 1) {
      results[0].elements = foldedSizes(op, operands, attrs, types);
      results[0].ownsResource = op.name === "VarHandleOp" && attrs.shared_name === ANONYMOUS_NAME;
    }
    this.queue.add({
      item: { item: { case: "operation", value: operation } },
      inputs: values.flatMap((value) => (value instanceof RemoteValue ? [value.handle] : [])),
      outputs: results.map(({ handle }) => handle),
      onEnd,
    });
    return outputs;
  }

  private operationOf(op: Op, attrs: Attrs): Pick<Operation, "name" | "attrs" | "isFunction"> {
    const { functions } = this.worker;
    if (isCallOp(op.name)) {
      return { name: functions.nameOf(attrs.f as OpGraph), isFunction: true, attrs: CALL_ATTRS };
    }
    const named = mapGraphs({ op, attrs }, (graph) => functions.nameOf(graph));
    return { name: op.name, isFunction: false, attrs: nodeToProto("", op, [], named).attr };
  }

  private newTensor(opId: bigint, index: number, { dtype, shape, contents }: TensorType): ForeignTensor {
    const handle = new RemoteHandle(opId, index, this.nameOnServer, dtype, shape);
    const tensor = ForeignTensor.of(dtype, this, new RemoteValue(this.queue, handle));
    if (contents) tensor.describeHandle({ contents });
    return tensor;
  }

  private run(name: string, inputs: readonly Tensor[], given: Attrs = {}): Tensor[] {
    const op = getOp(name);
    return this.enqueue(op, inputs, resolveCall(op, inputs, given));
  }

  /** TensorFlow ignores the op for a resource that has no name, and frees that with its last handle. */
  private destroyOwned(handle: ForeignTensor): boolean {
    const value = valueIn(handle);
    if (!(value instanceof RemoteValue && value.ownsResource)) return false;
    value.release();
    handle.describeHandle({ name: handle.handle?.name });
    return true;
  }

  private checkResources(op: Op, inputs: readonly Tensor[], attrs: Attrs): void {
    inputs.forEach((input, at) => {
      if (input.dtype !== "resource") return;
      const value = valueIn(input);
      const name = input.handle?.name ?? "";
      if (value instanceof RemoteValue && value.isReleased)
        throw failedPrecondition(`variable "${name}" was disposed.`);
      if (!this.snapshots.has(value) || op.stateUse(attrs) !== "writes") return;
      if (isCallOp(op.name) && !mayChange(attrs.f as OpGraph, at)) return;
      throw invalidArgument(
        `variable "${name}" is in this process, and cannot be changed on ${this.name}. Make it under withDevice there.`,
      );
    });
  }

  private copyWithinWorker(tensor: Tensor): Tensor {
    // An op can use a resource on another device of its worker where it is.
    return tensor.dtype === "resource" ? tensor.alias() : this.run("Identity", [tensor])[0];
  }

  /** A variable with the value that one in this process has now, for a function that only reads it. */
  private snapshotOf(handle: Tensor): Tensor {
    const original = handle instanceof ForeignTensor ? undefined : resourceOf(handle);
    if (!(original instanceof VariableResource)) {
      const name = JSON.stringify(handle.handle?.name ?? "");
      throw invalidArgument(`the resource ${name} is on ${handle.device}, and cannot be used on ${this.name}.`);
    }
    const { name, dtype, storage, contents } = original;
    const shape = contents?.shape as Shape;
    return this.mirrors.get(storage, `variable ${name} ${dtype} ${shape}`, () => {
      const [snapshot] = this.run("VarHandleOp", [], { dtype, shape, shared_name: ANONYMOUS_NAME });
      const elements = new Tensor(dtype, shape, storage.retain());
      const sent = this.send(elements);
      this.run("AssignVariableOp", [snapshot, sent], { dtype });
      for (const spent of [elements, sent]) spent.dispose();
      (snapshot as ForeignTensor).describeHandle({ name, contents });
      this.snapshots.add(valueIn(snapshot));
      return snapshot;
    });
  }

  private upload(tensor: Tensor): Tensor {
    const { dtype, dims, isOnHost, storage } = tensor;
    if (dtype === "variant") throw invalidArgument(`a list or other variant cannot be sent to ${this.name}.`);
    if (isOnHost && sizeOf(tensor) <= MOST_INLINE_BYTES)
      return ForeignTensor.of(dtype, this, new InlineValue(tensor.alias()));
    return this.mirrors.get(storage, `${dtype} ${dims}`, () => this.send(tensor));
  }

  private send(tensor: Tensor): Tensor {
    const { dtype, dims, storage, type } = tensor;
    if (sizeOf(tensor) > MOST_MESSAGE_BYTES) {
      throw resourceExhausted(`a tensor of ${dtype} ${showShape(dims)} is over the 2 GiB that gRPC can carry at once.`);
    }
    if (!storage.fetch) return this.receive(type, tensorToProto(tensor));
    const held = tensor.hold();
    const arriving = storage.fetch().then(
      () => tensorToProto(held),
      (error: MillraceError) => new Failure(error),
    );
    return this.receive(
      type,
      arriving.finally(() => held.dispose()),
    );
  }

  /** Later work on this worker waits for elements that are still on their way to this process. */
  private receive(type: TensorType, elements: TensorProto | Promise<TensorProto | Failure>): Tensor {
    const opId = this.queue.newOpId();
    const tensor = this.newTensor(opId, 0, type);
    const { handle } = tensor.value as RemoteValue;
    const itemOf = (arrived: TensorProto | Failure): RequestItem | Failure => {
      if (arrived instanceof Failure) return arrived;
      handle.learnShape(arrived.tensorShape);
      return { item: { case: "sendTensor", value: { opId, tensors: [arrived], deviceName: this.nameOnServer } } };
    };
    const item = elements instanceof Promise ? elements.then(itemOf) : itemOf(elements);
    this.queue.add({ item, outputs: [handle], bytes: byteLengthOf(type.dtype, type.shape) });
    return tensor;
  }
}
