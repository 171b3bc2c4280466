// Collectives among remote devices. The workers know nothing of each other, so the members meet in this process, as
// local ones do: the tensors go to the last member's worker, and the result goes back. A function is cut at each one.

import { getOrCreate } from "../../core/arrays.ts";
import { unimplemented } from "../../core/errors.ts";
import { type Edge, graphsOf, isCallOp, type OpGraph, type OpNode } from "../../core/graph.ts";
import { type Attrs, getOp, type Op } from "../../core/op.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Device, OpCall } from "../../devices/device.ts";
import { parseDeviceName } from "../../devices/names.ts";
import { implementationOf, type Runner } from "../../runtime/implementation.ts";
import { replayNodes } from "../../trace/replay.ts";
import { GraphTracer } from "../../trace/tracer.ts";

/** A collective, or a call of the nodes between two. */
interface Stage {
  readonly op: Op;
  readonly attrs: Attrs;
  readonly inputs: readonly Edge[];
  readonly outputs: readonly Edge[];
}

const isCollective = ({ name }: Op): boolean => name.startsWith("Collective");

const graphsWithCollectives = new WeakMap<OpGraph, boolean>();
const stagesByGraph = new WeakMap<OpGraph, Stage[]>();

const hasCollective = (graph: OpGraph): boolean =>
  getOrCreate(graphsWithCollectives, graph, () => graph.nodes.some(involvesCollective));

export function involvesCollective(call: Pick<OpNode, "op" | "attrs">): boolean {
  return isCollective(call.op) || graphsOf(call).some(hasCollective);
}

const callOfGraph = (f: OpGraph): Pick<Stage, "op" | "attrs"> => ({
  op: getOp("StatefulPartitionedCall"),
  attrs: { f, Tout: f.results.map(({ type }) => type.dtype) },
});

function stageOf(name: string, nodes: readonly OpNode[], outputs: readonly Edge[]): Stage {
  const own = new Set<OpNode | undefined>(nodes);
  const used = new Set([...nodes.flatMap(({ inputs }) => inputs), ...outputs]);
  const inputs = [...used].filter(({ node }) => !own.has(node));
  const tracer = new GraphTracer(name);
  const parameters = new Map(inputs.map((edge) => [edge, tracer.parameter(edge.type)]));
  const { graph } = tracer.trace(() => outputs.map(replayNodes(nodes, (edge) => parameters.get(edge) as Tensor)));
  return { ...callOfGraph(graph), inputs, outputs };
}

/** The last stage is a call that gives the graph's results. */
function cutAtCollectives({ name, nodes, results }: OpGraph): Stage[] {
  const lastUse = new Map<Edge, number>();
  for (const [at, { inputs }] of [...nodes, { inputs: results }].entries()) {
    for (const input of inputs) lastUse.set(input, at);
  }
  const stages: Stage[] = [];
  let start = 0;
  for (const [at, node] of nodes.entries()) {
    if (!involvesCollective(node)) continue;
    const before = nodes.slice(start, at);
    const neededLater = before.flatMap(({ outputs }) => outputs).filter((edge) => (lastUse.get(edge) ?? 0) >= at);
    if (before.length > 0) stages.push(stageOf(name, before, neededLater));
    stages.push(node);
    start = at + 1;
  }
  return [...stages, stageOf(name, nodes.slice(start), results)];
}

/** Runs an op on a device, wherever its inputs are. */
function* runOn(device: Device, call: OpCall): Task<Tensor[]> {
  const inputs: Tensor[] = [];
  try {
    for (const input of call.inputs) inputs.push(yield* bring(device, input));
    return yield* device.execute({ ...call, inputs }, undefined);
  } finally {
    for (const input of inputs) input.dispose();
  }
}

function* bring(device: Device, tensor: Tensor): Task<Tensor> {
  return tensor.home === device && !tensor.isOnHost ? tensor.alias() : yield* device.copyIn(tensor);
}

function* runInStages(device: Device, graph: OpGraph, { inputs, isolated }: OpCall): Task<Tensor[]> {
  const stages = getOrCreate(stagesByGraph, graph, cutAtCollectives);
  const made = new Map<Edge, Tensor>();
  const callOf = (stage: Stage): OpCall => ({
    ...stage,
    inputs: stage.inputs.map((edge) => made.get(edge) ?? inputs[edge.index]),
  });
  try {
    for (const stage of stages.slice(0, -1)) {
      const outputs = yield* runOn(device, callOf(stage));
      for (const [at, edge] of stage.outputs.entries()) made.set(edge, outputs[at]);
    }
    return yield* runOn(device, { ...callOf(stages[stages.length - 1]), isolated });
  } finally {
    for (const tensor of made.values()) tensor.dispose();
  }
}

/** Runs a call that involves a collective. Its attributes are resolved. */
export function* runCollectively(device: Device, call: OpCall): Task<Tensor[]> {
  const { op, inputs, attrs } = call;
  if (isCallOp(op.name)) return yield* runInStages(device, attrs.f as OpGraph, call);
  const { task } = implementationOf(op);
  if (!isCollective(op) || !task)
    throw unimplemented(`a collective within a loop or branch cannot run on ${device.name}.`);
  const runner: Runner = {
    name: device.name,
    deviceType: parseDeviceName(device.name).type ?? "",
    isRemote: true,
    runOp: (op, inputs, attrs) => runOn(device, { op, inputs, attrs }),
    runGraph: (f, inputs) => runOn(device, { ...callOfGraph(f), inputs }),
  };
  const [shared] = yield* task(inputs, attrs, runner);
  try {
    return [yield* bring(device, shared)];
  } finally {
    shared.dispose();
  }
}
