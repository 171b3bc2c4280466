// Cuts a graph into segments, and between them the nodes that cannot be compiled with their neighbours.
//
// Each node goes into the earliest stage that its inputs allow. Even stages are segments and odd stages hold host
// routines and control flow, so a graph is cut only as often as its longest chain of such nodes demands.

import { getOrCreate } from "../../core/arrays.ts";
import { isHandle } from "../../core/dtype.ts";
import { constantOf, type Edge, type OpGraph, type OpNode } from "../../core/graph.ts";
import { elementCount } from "../../core/shape.ts";
import { argOfEach } from "../../core/signature.ts";
import type { Tensor } from "../../core/tensor.ts";
import { lowerable } from "./lowerer.ts";

/** A larger constant is an input of its segment. A program has its own copy of the others, and may outlive its graph. */
const MOST_LITERAL_ELEMENTS = 1024;

/** A run of nodes that compiles to one program once the shapes of its inputs are known. */
export interface Segment {
  readonly nodes: readonly OpNode[];
  readonly inputs: readonly Edge[];
  readonly outputs: readonly Edge[];
  /** The inputs whose values are needed to compile it. */
  readonly hostPositions: readonly number[];
  /** The inputs that rarely change. If absent, nothing is kept between runs. */
  readonly stablePositions?: readonly number[];
  /** Whether it is one op that was called by itself, so that nothing says which sizes may change. */
  readonly isImmediate?: boolean;
}

/** A plan keeps each live tensor in a numbered register. The parameters come first. */
export interface PlanEntry {
  readonly work: Segment | OpNode;
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
  /** The registers that no later entry needs. */
  readonly lastUses: readonly number[];
  /** The positions of the outputs that nothing reads. */
  readonly unread: readonly number[];
}

export interface Plan {
  readonly entries: readonly PlanEntry[];
  /** The registers that hold constants from the start. */
  readonly constants: ReadonlyMap<number, Tensor>;
  readonly results: readonly number[];
}

function inputsIn(node: OpNode, test: (name: string) => boolean): Edge[] {
  const args = argOfEach(node.op.inputs, node.attrs);
  return node.inputs.filter((_, at) => test(args[at].name));
}

const hostInputsOf = (node: OpNode): Edge[] =>
  node.op.hostInputs.length === 0 ? [] : inputsIn(node, (name) => node.op.hostInputs.includes(name));

const dataInputsOf = (node: OpNode): readonly Edge[] =>
  node.op.shapeInputs.length === 0 ? node.inputs : inputsIn(node, (name) => !node.op.shapeInputs.includes(name));

/** The edges whose values the nodes need while compiling, with all within the nodes that those depend on. */
export function edgesNeededOnHost(nodes: readonly OpNode[]): Set<Edge> {
  const needed = new Set<Edge>();
  for (const node of nodes.toReversed()) {
    const isNeeded = node.outputs.some((edge) => needed.has(edge));
    for (const edge of isNeeded ? dataInputsOf(node) : hostInputsOf(node)) needed.add(edge);
  }
  return needed;
}

export function isLoweredNode({ op, attrs }: OpNode, isFarFromHost = false): boolean {
  const record = lowerable(op);
  return record.isLowered(attrs) && (isFarFromHost || !record.prefersHost);
}

function sortIntoStages(graph: OpGraph, isLowered: (node: OpNode) => boolean): OpNode[][] {
  const stages: OpNode[][] = [];
  const stageOf = new Map<OpNode | undefined, number>();
  /** Nodes that follow from constants and shapes alone. */
  const foldable = new Set<OpNode | undefined>();
  /** Nodes that follow from those and from stable parameters. */
  const steady = new Set<OpNode>();
  const isSteady = (edge: Edge): boolean =>
    edge.node ? foldable.has(edge.node) || steady.has(edge.node) : graph.parameters[edge.index].stable;
  const place = (node: OpNode, stage: number): void => {
    stageOf.set(node, stage);
    while (stages.length <= stage) stages.push([]);
    stages[stage].push(node);
  };
  let lastStatefulStage = 0;
  /** The latest stateful node, if it reads a variable and nothing has used that yet. */
  let freshRead: OpNode | undefined;
  for (const node of graph.nodes) {
    if (constantOf(node)) {
      foldable.add(node);
      continue;
    }
    const isStateful = node.op.stateUse(node.attrs) !== undefined;
    const hostInputs = isLowered(node) ? hostInputsOf(node) : [];
    // Values that change from call to call, such as a loop's counter, would have a whole segment compiled for each.
    const joinsSegment = isLowered(node) && hostInputs.every(isSteady);
    let stage = isStateful ? lastStatefulStage : 0;
    for (const edge of node.inputs) stage = Math.max(stage, stageOf.get(edge.node) ?? 0);
    for (const edge of joinsSegment ? hostInputs : []) {
      if (edge.node && !foldable.has(edge.node)) stage = Math.max(stage, (stageOf.get(edge.node) ?? 0) + 1);
    }
    if (stage % 2 !== (joinsSegment ? 0 : 1)) stage++;
    // A table's value that was handed on to a later segment would be copied whole when a few of its rows change there.
    if (freshRead && joinsSegment && node.op.picks && node.inputs[0].node === freshRead && stage > lastStatefulStage) {
      stages[lastStatefulStage].splice(stages[lastStatefulStage].lastIndexOf(freshRead), 1);
      place(freshRead, stage);
      lastStatefulStage = stage;
    }
    if (isStateful || node.inputs.some((edge) => edge.node === freshRead)) {
      freshRead = node.op.shares === "variable" ? node : undefined;
    }
    if (isStateful) lastStatefulStage = stage;
    else if (joinsSegment && dataInputsOf(node).every((edge) => foldable.has(edge.node))) foldable.add(node);
    else if (joinsSegment && dataInputsOf(node).every(isSteady)) steady.add(node);
    place(node, stage);
  }
  return stages;
}

/** A list is not plain data, so no program can hold one. */
function isPassedIn(node: OpNode | undefined): boolean {
  const constant = constantOf(node);
  return constant !== undefined && (elementCount(constant.sizes) > MOST_LITERAL_ELEMENTS || isHandle(constant.dtype));
}

/** Edges that give the same storage on most calls. */
function stableEdges(graph: OpGraph): Set<Edge> {
  const stable = new Set<Edge>(graph.parameters.filter((parameter) => parameter.stable));
  for (const node of graph.nodes) {
    const { shares } = node.op;
    const isStable = shares === "variable" || (shares === "input" && stable.has(node.inputs[0]));
    if (isStable || isPassedIn(node)) stable.add(node.outputs[0]);
  }
  return stable;
}

function segmentOf(nodes: readonly OpNode[], usedLater: ReadonlySet<Edge>, stable: ReadonlySet<Edge>): Segment {
  const own = new Set<OpNode | undefined>(nodes);
  // No lowering can look into a handle, so one that only travels beside a size is not needed.
  const onHost = new Set([...edgesNeededOnHost(nodes)].filter(({ type }) => !isHandle(type.dtype)));
  const inputs = [...new Set(nodes.flatMap((node) => node.inputs))].filter((edge) =>
    constantOf(edge.node) ? isPassedIn(edge.node) && !onHost.has(edge) : !own.has(edge.node),
  );
  const positionsIn = (edges: ReadonlySet<Edge>): number[] =>
    inputs.flatMap((edge, at) => (edges.has(edge) ? [at] : []));
  return {
    nodes,
    inputs,
    outputs: nodes.flatMap((node) => node.outputs).filter((edge) => usedLater.has(edge)),
    hostPositions: positionsIn(onHost),
    stablePositions: positionsIn(stable),
  };
}

function makePlan(graph: OpGraph, isFarFromHost: boolean): Plan {
  const isLowered = (node: OpNode): boolean => isLoweredNode(node, isFarFromHost);
  const registers = new Map<Edge, number>(graph.parameters.map((parameter, at) => [parameter, at]));
  const constants = new Map<number, Tensor>();
  const registerOf = (edge: Edge): number => {
    const register = getOrCreate(registers, edge, () => registers.size);
    const constant = constantOf(edge.node);
    if (constant) constants.set(register, constant);
    return register;
  };

  const stable = stableEdges(graph);
  const usedLater = new Set(graph.results);
  const entries: PlanEntry[] = [];
  const addEarlierEntry = (work: Segment | OpNode): void => {
    const isOwned = (edge: Edge): boolean => edge.node !== undefined && !constantOf(edge.node);
    const dying = new Set([...work.inputs, ...work.outputs].filter((edge) => isOwned(edge) && !usedLater.has(edge)));
    const unread = work.outputs.flatMap((edge, at) => (usedLater.has(edge) ? [] : [at]));
    for (const edge of work.inputs) usedLater.add(edge);
    const [inputs, outputs, lastUses] = [work.inputs, work.outputs, [...dying]].map((edges) => edges.map(registerOf));
    entries.push({ work, inputs, outputs, lastUses, unread });
  };
  for (const [stage, nodes] of [...sortIntoStages(graph, isLowered).entries()].reverse()) {
    const groups = stage % 2 === 0 ? [nodes] : nodes.toReversed().map((node) => [node]);
    for (const group of groups.filter(({ length }) => length > 0)) {
      addEarlierEntry(isLowered(group[0]) ? segmentOf(group, usedLater, stable) : group[0]);
    }
  }
  return { entries: entries.reverse(), constants, results: graph.results.map(registerOf) };
}

const plansNearHost = new WeakMap<OpGraph, Plan>();
const plansFarFromHost = new WeakMap<OpGraph, Plan>();

/** @param isFarFromHost As the capabilities of the back end say. */
export function planOf(graph: OpGraph, isFarFromHost = false): Plan {
  return getOrCreate(isFarFromHost ? plansFarFromHost : plansNearHost, graph, () => makePlan(graph, isFarFromHost));
}
