// Writes graphs as the FunctionDefs of a library. A graph runs its stateful nodes in the order of its list, while
// TensorFlow runs whatever is ready, so that order becomes control edges.

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { getOrCreate } from "../../core/arrays.ts";
import { dtypeCode } from "../../core/dtype.ts";
import { locate, unimplemented } from "../../core/errors.ts";
import type { Edge, Graph, GraphNode } from "../../core/graph.ts";
import { getOp, OWN_GRADIENT, type StateUse, type TensorType } from "../../core/op.ts";
import {
  type FunctionDef,
  FunctionDefSchema,
  type NodeDef,
  type OpDef_ArgDefSchema,
} from "../../core/proto/graph_pb.ts";
import { shapeToProto } from "../../core/proto/tensors.ts";
import { groupByName } from "../../core/signature.ts";
import { ANONYMOUS_NAME } from "../../runtime/namespace.ts";
import { isLoop, mapGraphs } from "./control-flow.ts";
import { UniqueNames } from "./names.ts";
import { attrToProto, nodeToProto } from "./nodes.ts";

/** Says what a stateful node must wait for. Reads between two writes may run together. */
class StateOrder {
  lastWrite: string | undefined;
  private reads: string[] = [];

  add(name: string, use: StateUse | undefined): string[] {
    if (!use) return [];
    const earlier = [this.lastWrite ?? [], use === "writes" ? this.reads : []].flat();
    if (use === "writes") [this.lastWrite, this.reads] = [name, []];
    else this.reads.push(name);
    return earlier.map((other) => `^${other}`);
  }
}

/** TensorFlow needs what a handle holds to differentiate through it. */
function argumentOf(name: string, { dtype, contents }: TensorType): MessageInitShape<typeof OpDef_ArgDefSchema> {
  const held = dtype === "resource" && contents ? [contents] : [];
  const handleData = held.map((type) => ({ dtype: dtypeCode(type.dtype), shape: shapeToProto(type.shape) }));
  return { name, type: dtypeCode(dtype), handleData };
}

function refuseUnsavedState({ op, attrs }: GraphNode): void {
  if (op.name.startsWith("InitializeTableFromTextFile"))
    throw unimplemented("an op that reads a file cannot be saved.");
  if (op.outputs[0]?.type === "resource" && "shared_name" in op.attrs && attrs.shared_name !== ANONYMOUS_NAME) {
    throw unimplemented("a resource that the function opens by name cannot be saved. Capture a tf.variable instead.");
  }
}

class FunctionWriter {
  private readonly names = new UniqueNames();
  private readonly sources = new Map<Edge, string>();
  private readonly nodes: NodeDef[] = [];
  private readonly order = new StateOrder();

  constructor(private readonly library: LibraryWriter) {}

  write(name: string, graph: Graph, isLoopBody: boolean): FunctionDef {
    const { parameters, results } = graph;
    for (const parameter of parameters) this.sources.set(parameter, this.names.take(parameter.name));
    for (const node of graph.nodes) {
      try {
        this.addNode(node);
      } catch (error) {
        throw locate(error, node.op.name);
      }
    }
    const outputArg = results.map(({ type }) => argumentOf(this.names.take("result"), type));
    // TensorFlow knows what a loop only hands on by the body's returning the argument itself.
    const returned = results.map((edge, at) =>
      isLoopBody && edge === parameters[at] ? this.sourceOf(edge) : this.addIdentity(edge),
    );
    const controlOutput = [this.order.lastWrite ?? []].flat();
    const shapes = parameters.map(({ type }) => type.shape);
    return create(FunctionDefSchema, {
      signature: {
        name,
        inputArg: parameters.map((edge) => argumentOf(this.sourceOf(edge), edge.type)),
        outputArg,
        isStateful: graph.stateUse !== undefined,
        controlOutput,
      },
      nodeDef: this.nodes,
      ret: Object.fromEntries(outputArg.map((arg, at) => [arg.name, returned[at]])),
      controlRet: Object.fromEntries(controlOutput.map((node) => [node, node])),
      attr: { _input_shapes: attrToProto(shapes, { kind: "shape", isList: true }) },
    });
  }

  private sourceOf(edge: Edge): string {
    return this.sources.get(edge) as string;
  }

  private addIdentity(edge: Edge): string {
    const name = this.names.take("identity");
    this.nodes.push(nodeToProto(name, getOp("Identity"), [this.sourceOf(edge)], { T: edge.type.dtype }));
    return `${name}:output:0`;
  }

  private addNode(node: GraphNode): void {
    refuseUnsavedState(node);
    const { op, attrs } = node;
    const name = this.names.take(node.name);
    const inputs = [...node.inputs.map((edge) => this.sourceOf(edge)), ...this.order.add(name, op.stateUse(attrs))];
    const named = mapGraphs(node, (graph, key) => this.library.add(graph, isLoop(op) && key === "body"));
    const def = nodeToProto(name, op, inputs, named);
    // The name stands for no function, so asking for the gradient fails rather than gives that of the ops within.
    if (attrs[OWN_GRADIENT]) {
      def.attr._gradient_op_type = attrToProto("UnsavedCustomGradient", { kind: "string", isList: false });
    }
    this.nodes.push(def);
    for (const [output, edges] of Object.entries(groupByName(op.outputs, attrs, node.outputs))) {
      for (const [at, edge] of [edges].flat().entries()) this.sources.set(edge, `${name}:${output}:${at}`);
    }
  }
}

export class LibraryWriter {
  /** Each after those that it calls. */
  readonly functions: FunctionDef[] = [];
  private readonly names = new UniqueNames();
  private readonly added = new Map<Graph, string>();

  /** Adds a graph and all that it calls, and gives its name. */
  add(graph: Graph, isLoopBody = false): string {
    return getOrCreate(this.added, graph, () => {
      // Python's loader drops a final number from a name, and the prefix keeps it apart from the names of ops.
      const name = `__inference_${this.names.take(graph.name)}_0`;
      this.functions.push(new FunctionWriter(this).write(name, graph, isLoopBody));
      return name;
    });
  }
}
