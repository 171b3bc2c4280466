// What a graph holds: NodeDefs in the order of their making, the functions that they name, and the symbolic tensors
// that stand for their outputs. Nodes are only ever added.

import { create } from "@bufbuild/protobuf";
import { describe } from "../../core/describe.ts";
import { failedPrecondition, invalidArgument } from "../../core/errors.ts";
import type { Edge } from "../../core/graph.ts";
import { Tensor, type Tracer } from "../../core/tensor.ts";
import { GRAPH_VERSIONS } from "../../graphdef/export/library.ts";
import { parseTensorRef } from "../../graphdef/import/body.ts";
import type { NodeValue } from "../../graphdef/import/values.ts";
import { GraphDefSchema, type GraphProto, type NodeProto } from "../../proto/graph_pb.ts";
import { Inference, typeOfShadow } from "./inference.ts";
import { MergedLibrary } from "./merged-library.ts";
import { GraphNode, type Output, type ResolvedCall } from "./node.ts";

const LEGAL_NAME = /^[A-Za-z0-9.][\w.\-/>]*$/;

export function checkName(name: unknown, what = "a node's name"): string {
  if (typeof name === "string" && LEGAL_NAME.test(name)) return name;
  throw invalidArgument(
    `${what} is a letter, a digit or ".", and then any of those, "_", "-", "/" or ">", but got ${describe(name)}.`,
  );
}

export class NodeStore implements Tracer {
  /** Branches and loops ask this of the tracer whose tensors they capture. */
  readonly isOpen = true;
  readonly nodes: GraphNode[] = [];
  readonly functions = new MergedLibrary((undo) => this.noteChange(undo));
  readonly inference = new Inference(this.functions);
  private readonly byName = new Map<string, GraphNode>();
  private readonly byEdge = new WeakMap<Edge, Output>();
  private readonly lastSuffixes = new Map<string, number>();
  private snapshot: GraphProto | undefined = undefined;
  /** While a transaction is open, what takes each of its changes back. */
  private undos: (() => void)[] | undefined = undefined;

  evaluate(): Tensor {
    throw failedPrecondition("a tensor of a Graph has a value only when a Session runs it.");
  }

  /** The same object until the graph changes. */
  get graphDef(): GraphProto {
    this.snapshot ??= create(GraphDefSchema, {
      node: this.nodes.map(({ def }) => def),
      library: this.functions.toProto(),
      versions: GRAPH_VERSIONS,
    });
    return this.snapshot;
  }

  find(name: string): GraphNode | undefined {
    return this.byName.get(name);
  }

  owns(node: GraphNode): boolean {
    return this.byName.get(node.name) === node;
  }

  /** The node that a user means by a name, by one of its outputs or by itself. */
  nodeOf(given: unknown): GraphNode {
    if (given instanceof Tensor) return this.outputOf(given).node;
    if (given instanceof GraphNode) {
      if (this.owns(given)) return given;
      throw invalidArgument(`${given} is not in this graph.`);
    }
    if (typeof given !== "string") throw invalidArgument(`expected a node or its name, but got ${describe(given)}.`);
    const node = this.byName.get(parseTensorRef(given).node);
    if (node) return node;
    throw invalidArgument(`the graph has no node named ${describe(given)}.`);
  }

  /** The full name of the tensor that a user means. Only an unsupported op's may be one that has no Output. */
  tensorName(given: unknown): string {
    if (typeof given !== "string") return this.outputOf(given).name;
    const { output, index } = parseTensorRef(given);
    const node = this.nodeOf(given);
    if (output === undefined && (node.isOpaque || node.known[index])) return `${node.name}:${index}`;
    throw invalidArgument(`there is no tensor "${given}": ${node} has ${node.known.length} outputs.`);
  }

  findOutput(name: string): Output | undefined {
    const { node, index } = parseTensorRef(name);
    return this.byName.get(node)?.known[index];
  }

  outputOf(given: unknown): Output {
    if (typeof given === "string") {
      const output = this.findOutput(this.tensorName(given));
      if (output) return output;
      throw invalidArgument(`the dtype of "${given}" is not known, because ${this.nodeOf(given)} is not supported.`);
    }
    if (!(given instanceof Tensor)) throw invalidArgument(`expected a tensor or its name, but got ${describe(given)}.`);
    const output = given.symbol && this.byEdge.get(given.symbol.edge);
    if (output && this.owns(output.node)) return output;
    throw invalidArgument(`the tensor (${given.dtype}) is not an output of a node of this graph.`);
  }

  /** A legal name that is free, and as like the wanted one as can be. */
  freeName(wanted: string): string {
    const base = wanted.replace(/[^\w.\-/>]/g, "_").replace(/^(?![A-Za-z0-9.])/, "n");
    let name = base;
    while (this.byName.has(name)) {
      const suffix = (this.lastSuffixes.get(base) ?? 0) + 1;
      this.lastSuffixes.set(base, suffix);
      name = `${base}_${suffix}`;
    }
    return name;
  }

  add(def: NodeProto, call?: ResolvedCall): GraphNode {
    if (this.byName.has(checkName(def.name))) throw invalidArgument(`the graph already has a node "${def.name}".`);
    const node = new GraphNode(def, this.nodes.length, call);
    this.nodes.push(node);
    this.byName.set(def.name, node);
    this.noteChange(() => {
      this.nodes.pop();
      this.byName.delete(def.name);
    });
    return node;
  }

  /** Gives a node another form, which has the same first outputs. */
  reform(node: GraphNode, def: NodeProto, call: ResolvedCall): void {
    const [before, { length }] = [{ def: node.def, call: node.call }, node.known];
    Object.assign(node, { def, call });
    this.noteChange(() => {
      Object.assign(node, before);
      node.known.length = length;
    });
  }

  /** An output that is known already stays as it is. */
  setOutput(node: GraphNode, index: number, shadow: NodeValue): Output {
    const known = node.known[index];
    if (known) return known;
    const edge = { type: typeOfShadow(shadow), node: undefined, index };
    const tensor = new Tensor(edge.type.dtype, edge.type.shape, undefined, { tracer: this, edge });
    const output = { node, name: `${node.name}:${index}`, tensor, shadow };
    node.known[index] = output;
    this.byEdge.set(edge, output);
    return output;
  }

  /** If `change` throws, the graph is left as it was. */
  transaction<T>(change: () => T): T {
    const outer = this.undos;
    const undos = outer ?? [];
    const start = undos.length;
    this.undos = undos;
    try {
      return change();
    } catch (error) {
      for (const undo of undos.splice(start).reverse()) undo();
      this.snapshot = undefined;
      throw error;
    } finally {
      this.undos = outer;
    }
  }

  noteChange(undo: () => void): void {
    this.snapshot = undefined;
    this.undos?.push(undo);
  }
}
