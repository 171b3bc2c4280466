// One device of a plugin's platform. It runs the ops that it has kernels for; a function runs node by node, and the
// nodes that have no kernel run on the CPU. Strings and handles, and so variables, stay on the host.

import { getOrCreate } from "../../core/arrays.ts";
import { requireSynchronous } from "../../core/dispatch.ts";
import { holdsObjects } from "../../core/dtype.ts";
import { readNumbers } from "../../core/elements.ts";
import { internal, invalidArgument, locate, notFound } from "../../core/errors.ts";
import { constantOf, type Edge, isCallOp, labelOf, OpGraph, type OpNode } from "../../core/graph.ts";
import type { Attrs, Op, TensorType } from "../../core/op.ts";
import { isFullyKnown, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import { argOfEach, resolveCall } from "../../core/signature.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Context } from "../../devices/context.ts";
import type { Device, OpCall } from "../../devices/device.ts";
import { inferTypes } from "../../devices/infer.ts";
import { runIsolated } from "../../devices/isolated-call.ts";
import { shortName } from "../../devices/names.ts";
import type { Runner } from "../../runtime/implementation.ts";
import { optimizers } from "../../runtime/optimizers.ts";
import { timed } from "../../runtime/timeline.ts";
import { blaming, warningOnFailure } from "../faults.ts";
import type { DeviceKernel, KernelCall, KernelTable } from "./kernels.ts";
import { DeviceMemory, deviceTensorOf } from "./memory.ts";
import type { Platform } from "./platform.ts";

interface DeviceSetup {
  readonly platform: Platform;
  readonly kernels: KernelTable;
  readonly culprit: string;
  readonly index: number;
}

function calledGraph({ op, attrs }: OpCall): OpGraph | undefined {
  return isCallOp(op.name) && attrs.f instanceof OpGraph ? attrs.f : undefined;
}

const touchesResource = ({ inputs, outputs }: Op): boolean =>
  [...inputs, ...outputs].some(({ type }) => type === "resource");

/** For each edge that a node makes or takes, the last such node. Results are left out. */
const lastUsers = new WeakMap<OpGraph, ReadonlyMap<Edge, OpNode>>();

function lastUsersIn(graph: OpGraph): ReadonlyMap<Edge, OpNode> {
  const users = new Map<Edge, OpNode>();
  for (const node of graph.nodes) for (const edge of [...node.inputs, ...node.outputs]) users.set(edge, node);
  for (const edge of graph.results) users.delete(edge);
  return users;
}

function shapeOfOutput(types: readonly TensorType[], index: number, given: Shape | undefined): Shape {
  if (!types[index]) throw invalidArgument(`there is no output ${index}: the op has ${types.length}.`);
  const { shape } = types[index];
  if (given === undefined ? isFullyKnown(shape) : Array.isArray(given) && shapesAgree(given, shape)) {
    return given ?? (shape as Shape);
  }
  throw invalidArgument(`output ${index} must be given a shape that agrees with ${showShape(shape)}.`);
}

export class PluggableDevice implements Device, Runner {
  readonly kind = "foreign";
  readonly deviceType: string;
  isReleased = false;
  private readonly memory: DeviceMemory;

  constructor(
    readonly name: string,
    private readonly context: Context,
    private readonly setup: DeviceSetup,
  ) {
    const { platform, culprit, index } = setup;
    const device = blaming(culprit, () => requireSynchronous(platform.createDevice(index), "createDevice"));
    this.deviceType = platform.type;
    this.memory = new DeviceMemory(this, platform, device, culprit);
  }

  attracts(call: OpCall): boolean {
    const { kernels } = this.setup;
    const graph = calledGraph(call);
    if (!graph) return kernels.has(call.op) && !!kernels.find(call.op, resolveCall(call.op, call.inputs, call.attrs));
    // Its optimizer may bring in ops that it has kernels for.
    return optimizers.has(this.deviceType) || graph.nodes.some(({ op, attrs }) => kernels.find(op, attrs));
  }

  outranksCpu(call: OpCall): boolean {
    return this.attracts(call);
  }

  *execute(call: OpCall, requested: string | undefined): Task<Tensor[]> {
    const { op, inputs } = call;
    const graph = calledGraph(call);
    if (graph) return yield* runIsolated(this, graph, inputs);
    const attrs = resolveCall(op, inputs, call.attrs);
    if (op.shares === "input") return [inputs[0].alias()];
    const mustRunHere = requested !== undefined && !this.context.options.softPlacement && !touchesResource(op);
    if (mustRunHere && !this.setup.kernels.find(op, attrs)) {
      const dtypes = inputs.map(({ dtype }) => dtype).join(", ");
      throw notFound(`${this.setup.culprit} has no kernel for it on ${shortName(this.name)}, with inputs (${dtypes}).`);
    }
    return yield* this.runOp(op, inputs, attrs);
  }

  *copyIn(tensor: Tensor): Task<Tensor> {
    if (holdsObjects(tensor.dtype)) return yield* this.context.host.copyIn(tensor);
    return this.memory.holds(tensor) ? tensor.alias() : yield* this.memory.upload(tensor);
  }

  release(): void {
    warningOnFailure(this.setup.culprit, () => this.setup.platform.destroyDevice(this.memory.device));
  }

  *runOp(op: Op, inputs: readonly Tensor[], given: Attrs): Task<Tensor[]> {
    const attrs = resolveCall(op, inputs, given);
    const kernel = this.setup.kernels.find(op, attrs);
    if (!kernel && op.shares === "input") return [inputs[0].alias()];
    const { host } = this.context;
    const operands: Tensor[] = [];
    const onHost: (Tensor | undefined)[] = [];
    try {
      for (const input of inputs) operands.push(yield* (kernel ? this : host).copyIn(input));
      if (!kernel) return yield* host.execute({ op, inputs: operands, attrs });
      for (const [at, { name }] of argOfEach(op.inputs, attrs).entries()) {
        onHost.push(op.hostInputs.includes(name) ? yield* host.copyIn(inputs[at]) : undefined);
      }
      return this.launch(kernel, { op, inputs: operands, attrs }, onHost);
    } finally {
      for (const copy of [...operands, ...onHost]) copy?.dispose();
    }
  }

  *runGraph(graph: OpGraph, inputs: readonly Tensor[]): Task<Tensor[]> {
    const users = getOrCreate(lastUsers, graph, lastUsersIn);
    const owned = new Map<Edge, Tensor>();
    const tensorOf = (edge: Edge): Tensor =>
      edge.node ? (constantOf(edge.node) ?? (owned.get(edge) as Tensor)) : inputs[edge.index];
    try {
      for (const node of graph.nodes.filter((one) => !constantOf(one))) {
        const outputs = yield* this.runNode(node, node.inputs.map(tensorOf));
        for (const edge of node.outputs) owned.set(edge, outputs[edge.index]);
        for (const edge of [...node.inputs, ...node.outputs]) if (users.get(edge) === node) owned.get(edge)?.dispose();
      }
      return graph.results.map((edge) => tensorOf(edge).alias());
    } finally {
      for (const tensor of owned.values()) tensor.dispose();
    }
  }

  private *runNode(node: OpNode, inputs: readonly Tensor[]): Task<Tensor[]> {
    try {
      return yield* this.runOp(node.op, inputs, node.attrs);
    } catch (error) {
      throw locate(error, labelOf(node));
    }
  }

  /** `onHost` has copies of the inputs whose values the shape rule reads. */
  private launch(
    kernel: DeviceKernel,
    { op, inputs, attrs }: OpCall,
    onHost: readonly (Tensor | undefined)[],
  ): Tensor[] {
    const readable = inputs.map((input, at) => onHost[at] ?? input);
    const types = inferTypes(op, readable, attrs);
    const outputs: Tensor[] = [];
    this.memory.residents.beginCommand();
    const call: KernelCall = {
      device: this.memory.device,
      inputs: inputs.map((input, at) => ({
        ...deviceTensorOf(input),
        values: onHost[at] && readNumbers(onHost[at].storage, input.dtype),
      })),
      attrs,
      output: (index, given) => {
        const shape = shapeOfOutput(types, index, given ?? outputs[index]?.dims ?? undefined);
        outputs[index] ??= this.memory.allocate(types[index].dtype, shape);
        return deviceTensorOf(outputs[index]);
      },
    };
    try {
      return blaming(this.setup.culprit, () => {
        timed(`${op.name} on ${shortName(this.name)}`, () => requireSynchronous(kernel.compute(call), "compute"));
        const missing = types.findIndex((_, at) => !outputs[at]);
        if (missing >= 0) throw internal(`the kernel did not ask for output ${missing}.`);
        return outputs;
      });
    } catch (error) {
      for (const output of outputs) output?.dispose();
      throw error;
    }
  }
}
