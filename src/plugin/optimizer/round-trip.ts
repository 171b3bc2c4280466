// Writes a traced graph as a GraphDef, and traces what an optimizer makes of it as a graph with the same signature.

import { create } from "@bufbuild/protobuf";
import { invalidArgument } from "../../core/errors.ts";
import type { Edge, OpGraph } from "../../core/graph.ts";
import type { TensorType } from "../../core/op.ts";
import { shapesAgree, showShape } from "../../core/shape.ts";
import { StateOrder } from "../../graphdef/export/function-def.ts";
import { GRAPH_VERSIONS, LibraryWriter, refuseUnsavedState } from "../../graphdef/export/library.ts";
import { SavedNames } from "../../graphdef/export/names.ts";
import { nodeToProto } from "../../graphdef/export/nodes.ts";
import { parseTensorRef } from "../../graphdef/import/body.ts";
import { GraphImporter } from "../../graphdef/import/importer.ts";
import { PLACEHOLDER } from "../../low-level/session/builder.ts";
import { GraphDefSchema, type GraphProto, type NodeProto } from "../../proto/graph_pb.ts";
import { GraphTracer } from "../../trace/tracer.ts";

export interface Exported {
  readonly graphDef: GraphProto;
  /** A placeholder for each parameter. */
  readonly feeds: readonly string[];
  /** A tensor for each result. */
  readonly fetches: readonly string[];
  /** The nodes that must run for their effects. */
  readonly targets: readonly string[];
  readonly types: ReadonlyMap<string, { inputs: readonly TensorType[]; outputs: readonly TensorType[] }>;
}

const typesOf = (edges: readonly Edge[]): TensorType[] => edges.map(({ type }) => type);

export function exportGraph(graph: OpGraph, device: string): Exported {
  const [names, library, order] = [new SavedNames(), new LibraryWriter(), new StateOrder()];
  const nodes: NodeProto[] = [];
  const refs = new Map<Edge, string>();
  const refOf = (edge: Edge): string => refs.get(edge) as string;
  const types = new Map<string, { inputs: TensorType[]; outputs: TensorType[] }>();
  const add = (def: NodeProto, inputs: readonly Edge[], outputs: readonly Edge[]): void => {
    nodes.push({ ...def, device });
    types.set(def.name, { inputs: typesOf(inputs), outputs: typesOf(outputs) });
    for (const [at, edge] of outputs.entries()) refs.set(edge, at === 0 ? def.name : `${def.name}:${at}`);
  };
  for (const parameter of graph.parameters) {
    const name = names.takeForNode(parameter.name.replace(/:0$/, ""));
    add(nodeToProto(name, PLACEHOLDER, [], { ...parameter.type }), [], [parameter]);
  }
  const targets: string[] = [];
  for (const node of graph.nodes) {
    refuseUnsavedState(node);
    const [name, use] = [names.takeForNode(node.name), node.op.stateUse(node.attrs)];
    add(library.writeNode(node, name, [...node.inputs.map(refOf), ...order.add(name, use)]), node.inputs, node.outputs);
    if (use === "writes") targets.push(name);
  }
  return {
    graphDef: create(GraphDefSchema, {
      node: nodes,
      library: { function: library.functions },
      versions: GRAPH_VERSIONS,
    }),
    feeds: graph.parameters.map(refOf),
    fetches: graph.results.map(refOf),
    targets,
    types,
  };
}

export function nodesToPreserve({ feeds, fetches, targets }: Exported): string[] {
  return [...new Set([...feeds, ...fetches, ...targets].map((name) => parseTensorRef(name).node))];
}

export function importOptimized(original: OpGraph, exported: Exported, graphDef: GraphProto): OpGraph {
  const { feeds, fetches, targets } = exported;
  const importer = new GraphImporter(graphDef, { sharesResources: true });
  const lost = nodesToPreserve(exported).find((name) => !importer.library.graph.has(name));
  if (lost !== undefined) throw invalidArgument(`it removed node "${lost}", which it must preserve.`);

  const tracer = new GraphTracer(original.name);
  const parameters = tracer.parametersLike(original);
  const fed = new Map(feeds.map((name, at) => [name, parameters[at]]));
  const { graph, captures } = tracer.trace(() => importer.run({ feeds: fed, fetches, targets }));
  if (captures.length > 0) throw invalidArgument("it added a variable of TensorFlow 1.");
  graph.results.forEach(({ type }, at) => {
    const wanted = original.results[at].type;
    if (type.dtype === wanted.dtype && shapesAgree(type.shape, wanted.shape)) return;
    const [before, after] = [wanted, type].map(({ dtype, shape }) => `${dtype} ${showShape(shape)}`);
    throw invalidArgument(`it changed "${fetches[at]}" from ${before} to ${after}.`);
  });
  return graph;
}
