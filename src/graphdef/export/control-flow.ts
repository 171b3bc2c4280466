// TensorFlow runs If, Case and While as Millrace traces them, but its gradients assume more. Before a graph is saved,
// its control flow is brought into the form that they expect.

import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { graphsOf, isBranchingOp, type OpGraph, type OpNode } from "../../core/graph.ts";
import { type Attrs, functionAttrsOf, type Op, type TensorType } from "../../core/op.ts";
import { executeNode, type NodeRunner, replay } from "../../trace/replay.ts";
import { type Callback, GraphTracer, traceCallback } from "../../trace/tracer.ts";
import { successorOf } from "../successors.ts";

const NO_LIMIT = -1;
const COUNTER: TensorType = { dtype: "int32", shape: [] };

export const isLoop = ({ name }: Op): boolean => name === "While" || name === "StatelessWhile";
const isRead = ({ op }: OpNode): boolean => op.shares === "variable";

/** The attributes of a node, with something else in place of each graph. */
export function mapGraphs(
  { op, attrs }: Pick<OpNode, "op" | "attrs">,
  replace: (graph: OpGraph, key: string) => unknown,
): Attrs {
  const mapped = { ...attrs };
  for (const key of functionAttrsOf(op)) {
    const given = attrs[key] as OpGraph | OpGraph[];
    mapped[key] = Array.isArray(given) ? given.map((one) => replace(one, key)) : replace(given, key);
  }
  return mapped;
}

const retrace = ({ name }: OpGraph, types: readonly TensorType[], build: Callback): OpGraph =>
  traceCallback(name, types, build).graph;

const parameterTypes = ({ parameters }: OpGraph): TensorType[] => parameters.map(({ type }) => type);

/**
 * TensorFlow takes a loop's first two variables for a count of iterations and their limit. Without them it would give
 * wrong gradients.
 */
const runWithCounter: NodeRunner = (node, inputs) => {
  const attrs = mapGraphs(node, (graph, key) =>
    retrace(graph, [COUNTER, COUNTER, ...parameterTypes(graph)], ([count, limit, ...own]) => [
      ...(key === "body" ? [count.add(1), limit] : []),
      ...replay(graph, own),
    ]),
  );
  const output_shapes = parameterTypes(attrs.body as OpGraph).map(({ shape }) => shape);
  const counted = { ...node, attrs: { ...attrs, output_shapes, T: undefined } };
  return executeNode(counted, [toIntegers(0), toIntegers(NO_LIMIT), ...inputs]).slice(2);
};

function onlyReads({ parameters, nodes, results }: OpGraph, at: number): boolean {
  const parameter = parameters[at];
  return !results.includes(parameter) && nodes.every((node) => isRead(node) || !node.inputs.includes(parameter));
}

/**
 * Within a loaded loop TensorFlow forgets what a handle holds, and so cannot make the zero gradient of a branch that
 * ignores it. Branches that change nothing are therefore given the values of their variables.
 */
const runOnValues: NodeRunner = (node, [selector, ...args]) => {
  const branches = graphsOf(node);
  const given = args.map((arg, at) => {
    const held = arg.dtype === "resource" && branches[0].parameters[at].type.contents;
    const isHoisted = held && !held.contents && branches.every((branch) => onlyReads(branch, at));
    return isHoisted ? call("ReadVariableOp", [arg], { dtype: held.dtype }) : arg;
  });
  const types = parameterTypes(branches[0]).map((type, at) => (given[at] === args[at] ? type : given[at].type));
  const skipRead: NodeRunner = (inner, inputs) =>
    isRead(inner) && inputs[0].dtype !== "resource" ? inputs : executeNode(inner, inputs);
  const attrs = mapGraphs(node, (graph) => retrace(graph, types, (inputs) => replay(graph, inputs, skipRead)));
  return executeNode({ ...node, attrs: { ...attrs, Tin: undefined } }, [selector, ...given]);
};

/** The same graph with its control flow, at any depth, in TensorFlow's form. */
export function adaptGraph(graph: OpGraph): OpGraph {
  const tracer = new GraphTracer(graph.name);
  const inputs = graph.parameters.map(({ type, name }) => tracer.parameter(type, name));
  return tracer.trace(() => replay(graph, inputs, adaptControlFlow)).graph;
}

/** Replays a node with the control flow that it has, at any depth, in TensorFlow's form. */
export const adaptControlFlow: NodeRunner = (original, inputs) => {
  const node = {
    ...original,
    op: successorOf(original.op.name) ?? original.op,
    attrs: mapGraphs(original, adaptGraph),
  };
  if (isLoop(node.op)) return runWithCounter(node, inputs);
  const readsState = isBranchingOp(node.op.name) && node.op.stateUse(node.attrs) === "reads";
  return (readsState ? runOnValues : executeNode)(node, inputs);
};
