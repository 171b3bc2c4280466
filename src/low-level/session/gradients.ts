// Symbolic gradients: the nodes between the xs and the ys are handed to the same backward pass as a tape's records,
// and the ops that it calls become nodes.

import { backprop, type RecordedCall } from "../../autodiff/backprop.ts";
import { gradientOf } from "../../autodiff/registry.ts";
import { getOrCreate, reachableFrom } from "../../core/arrays.ts";
import { withInterpreter } from "../../core/dispatch.ts";
import { INDICES, isDifferentiable } from "../../core/dtype.ts";
import { invalidArgument, notFound, unimplemented } from "../../core/errors.ts";
import { type Attrs, findOp, getOp } from "../../core/op.ts";
import { Tensor } from "../../core/tensor.ts";
import { adaptGraph } from "../../graphdef/export/control-flow.ts";
import { attrsFor } from "../../graphdef/import/attrs.ts";
import { inRunningOrder } from "../../graphdef/import/order.ts";
import { readAll } from "../../graphdef/import/values.ts";
import { implementationOf } from "../../runtime/implementation.ts";
import { traceCallback } from "../../trace/tracer.ts";
import { type Builder, takesFunctions } from "./builder.ts";
import type { GraphNode, Output, ResolvedCall } from "./node.ts";
import { checkName, type NodeStore } from "./store.ts";

const DEFAULT_PREFIX = "gradients";

/** The wanted prefix, which no node may have yet, or the first free default. It ends with a slash. */
export function gradientPrefix(store: NodeStore, wanted: string | undefined): string {
  if (wanted !== undefined) {
    const prefix = `${checkName(wanted, "a prefix")}/`;
    const user = store.nodes.find(({ name }) => `${name}/`.startsWith(prefix));
    if (user) throw invalidArgument(`the prefix "${wanted}" is in use by ${user}.`);
    return prefix;
  }
  const taken = new Set(store.nodes.map(({ name }) => name.split("/")[0]));
  let name = DEFAULT_PREFIX;
  for (let suffix = 1; taken.has(name); suffix++) name = `${DEFAULT_PREFIX}_${suffix}`;
  return `${name}/`;
}

/** Axes and sizes that follow from constants, which gradient rules must see. */
function knownValueOf({ shadow }: Output): Tensor | undefined {
  return shadow instanceof Tensor && !shadow.isSymbolic && INDICES.includes(shadow.dtype) ? shadow : undefined;
}

const sourcesOf = (store: NodeStore, node: GraphNode): Output[] => node.inputs.map((name) => store.outputOf(name));

/** Gradient rules build on the constant axes and sizes that these nodes take, and on the shapes that follow. */
function fixSizes(store: NodeStore, nodes: ReadonlySet<GraphNode>): void {
  const integersAmong = (names: readonly (string | undefined)[]): Output[] =>
    names
      .flatMap((name) => (name && store.findOutput(name)) || [])
      .filter(({ tensor }) => INDICES.includes(tensor.dtype));
  const sizes = [...nodes].flatMap(({ op, inputs }) => {
    const record = findOp(op);
    return record ? integersAmong(implementationOf(record).hostPositions.map((at) => inputs.at(at))) : [];
  });
  for (const output of reachableFrom(sizes, ({ node }) => integersAmong(node.inputs))) {
    if (knownValueOf(output)) output.isFixed = true;
  }
}

interface Ends {
  readonly ys: readonly Output[];
  readonly xs: readonly Output[];
}

function ancestorsOf(store: NodeStore, { ys, xs }: Ends): Set<GraphNode> {
  const roots = ys.map(({ node }) => node);
  const ancestors = reachableFrom(roots, (node) => node.inputs.map((name) => store.nodeOf(name)));
  const stranger = xs.find(({ node }) => !ancestors.has(node));
  if (stranger) throw invalidArgument(`the ys do not depend on "${stranger.name}".`);
  return ancestors;
}

/** The nodes that a gradient passes on its way from the ys to the xs. */
function nodesBetween(store: NodeStore, ancestors: ReadonlySet<GraphNode>, { ys, xs }: Ends): Set<GraphNode> {
  const carries = (output: Output | undefined): output is Output => !!output && isDifferentiable(output.tensor.dtype);
  const inputsOf = (node: GraphNode): Output[] => node.inputs.map((name) => store.findOutput(name)).filter(carries);
  const users = new Map<Output, GraphNode[]>();
  for (const node of ancestors) {
    const op = node.call?.op ?? findOp(node.op);
    if (op && gradientOf(op, node.call?.attrs ?? {}) === null) continue;
    for (const input of inputsOf(node)) getOrCreate(users, input, () => []).push(node);
  }
  const usersOf = (outputs: readonly (Output | undefined)[]): GraphNode[] =>
    outputs.flatMap((output) => (output && users.get(output)) ?? []);
  const affected = reachableFrom(usersOf(xs), (node) => usersOf(node.known));
  const affectedAmong = (outputs: readonly Output[]): GraphNode[] =>
    outputs.map(({ node }) => node).filter((node) => affected.has(node));
  return reachableFrom(affectedAmong(ys.filter(carries)), (node) => affectedAmong(inputsOf(node)));
}

/** An imported node that names functions, as a call of one graph. */
function traceAsCall(store: NodeStore, node: GraphNode): ResolvedCall {
  const sources = sourcesOf(store, node);
  const types = sources.map(({ tensor }) => tensor.type);
  const { graph, captures } = traceCallback(node.name, types, (parameters) => {
    const inputs = sources.map((source, at) => knownValueOf(source)?.alias() ?? parameters[at]);
    return readAll(store.inference.importer.runNode(node.def, inputs));
  });
  if (captures.length > 0) throw unimplemented(`${node} cannot be differentiated: it opens a resource by name.`);
  return { op: getOp("StatefulPartitionedCall"), attrs: { f: adaptGraph(graph) } };
}

function callOf(store: NodeStore, node: GraphNode): ResolvedCall {
  if (node.call) return node.call;
  const op = findOp(node.op);
  const isCall = op ? takesFunctions(op) : store.inference.importer.library.has(node.op);
  if (isCall && !node.isOpaque) return traceAsCall(store, node);
  // A GraphDef names a custom gradient, but does not hold it.
  const isCustom = node.op === "IdentityN" && "_gradient_op_type" in node.def.attr;
  if (op && !node.isOpaque && !isCustom) return { op, attrs: attrsFor(op, node.def) };
  throw notFound(
    isCustom ? `${node} has a custom gradient, which a GraphDef does not hold.` : `${node} has no gradient.`,
  );
}

/** Whether the node has these attributes already, as it does once it has been differentiated. */
function isSameCall(attrs: Attrs, { call }: GraphNode): boolean {
  return !!call && (attrs === call.attrs || (attrs.f !== undefined && attrs.f === call.attrs.f));
}

/** A call, a branch or a loop is first given further outputs, which hold what its gradient needs. */
function recordOf(store: NodeStore, builder: Builder, node: GraphNode, call: ResolvedCall): RecordedCall {
  const given = sourcesOf(store, node).map(({ tensor }) => tensor);
  const keeping = call.op.keepForGradient?.(given, call.attrs);
  if (keeping && !isSameCall(keeping.attrs, node)) {
    builder.extend(node, call.op, keeping.inputs, keeping.attrs);
  }
  const inputs = sourcesOf(store, node).map((source) => {
    const value = knownValueOf(source)?.alias();
    if (value) builder.identify(value, source);
    return value ?? source.tensor;
  });
  return { ...(node.call ?? call), inputs, outputs: node.outputs };
}

/** The caller holds a transaction open. */
export function addGradientNodes(builder: Builder, ends: Ends, seeds: readonly (Tensor | null)[]): (Tensor | null)[] {
  const { store } = builder;
  const ancestors = ancestorsOf(store, ends);
  const between = nodesBetween(store, ancestors, ends);
  // This refuses the nodes of TensorFlow 1's loops, so that those which are left have an order.
  const calls = new Map([...between].map((node) => [node, callOf(store, node)]));
  const needsOf = (node: GraphNode): GraphNode[] =>
    node.inputs.map((name) => store.nodeOf(name)).filter((producer) => between.has(producer));
  const gradients = withInterpreter(builder, "addGradients", () => {
    const records = inRunningOrder(between, needsOf).map((node) =>
      recordOf(store, builder, node, calls.get(node) as ResolvedCall),
    );
    const [targets, sources] = [ends.ys, ends.xs].map((outputs) => outputs.map(({ tensor }) => tensor));
    return backprop(records, targets, sources, seeds).map(
      (gradient) => gradient && builder.outputFor(gradient, builder.freeName("result")).tensor,
    );
  });
  fixSizes(store, ancestors);
  return gradients;
}
