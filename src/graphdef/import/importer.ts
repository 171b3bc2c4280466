// Imports a GraphDef by calling its ops under the current interpreter: under a tracer that builds a graph, with every shape
// inferred anew, and otherwise it computes. Only what the fetches need is looked at, and calls are inlined.

import { getOrCreate } from "../../core/arrays.ts";
import { currentInterpreter, rootInterpreter } from "../../core/dispatch.ts";
import { locating, type MillraceError, unimplemented } from "../../core/errors.ts";
import type { Attrs, Op } from "../../core/op.ts";
import { untracked } from "../../core/scope.ts";
import { runTask } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { unplaced } from "../../devices/ambient.ts";
import { getContext } from "../../devices/immediate.ts";
import type { GraphProto, NodeProto } from "../../proto/graph_pb.ts";
import { ANONYMOUS_NAME, Namespace } from "../../runtime/namespace.ts";
import { type Resource, resourceOf } from "../../runtime/resource.ts";
import { textAttr } from "./attrs.ts";
import { Body, FedBody, type Node, parseTensorRef } from "./body.ts";
import { handlerFor } from "./handlers.ts";
import { Invocation, UnsupportedOpError } from "./invocation.ts";
import { type GradientLookup, Library } from "./library.ts";
import { planSequence } from "./statements.ts";
import { type Constructs, handleOf, type NodeHandlers, type NodeValue, readAll } from "./values.ts";

export const VARIABLE_OPS = ["VarHandleOp", "VariableV2", "Variable"];

export interface ImporterOptions {
  readonly constructs: Constructs;
  readonly findGradient?: GradientLookup;
  /** Stand-ins for ops that only this kind of file has. */
  readonly handlers?: NodeHandlers;
  /** For a graph that shares its resources with another. */
  readonly namespace?: Namespace;
  /** Leaves the ops that name resources in the graph, to find those of the context in which it runs. */
  readonly sharesResources?: boolean;
}

export interface RunRequest {
  /** By tensor name. They override any node. */
  readonly feeds?: ReadonlyMap<string, Tensor>;
  readonly fetches?: readonly string[];
  /** Nodes to run for their effects. */
  readonly targets?: readonly string[];
  readonly handlers?: NodeHandlers;
  /**
   * Passes over nodes that are UNIMPLEMENTED, and those that use their results. The resources that such nodes would
   * have prepared then fail whatever uses them later.
   */
  readonly skipsUnsupported?: boolean;
}

export class GraphImporter {
  readonly library: Library;
  readonly namespace: Namespace;
  /** The resources that could not be prepared, and why. */
  readonly unprepared = new Map<Resource, MillraceError>();
  /** Tapes know a variable by its handle, so each resource has just one. */
  private readonly handles = new Map<Resource, Tensor>();
  /** A load meets each variable's node several times: to restore it, to list it, and in each signature. */
  private readonly openedBy = new WeakMap<NodeProto, Tensor>();

  constructor(
    readonly graphDef: GraphProto,
    readonly options: ImporterOptions,
  ) {
    this.namespace = options.namespace ?? new Namespace();
    this.library = new Library(graphDef, options.findGradient);
  }

  /**
   * Outside a trace, this prepares a model, and does so on the CPU. A table or a string op could not wait for what
   * another device had computed.
   */
  run(request: RunRequest): Tensor[] {
    return currentInterpreter().kind === "tracing" ? this.runHere(request) : unplaced(() => this.runHere(request));
  }

  private runHere(request: RunRequest): Tensor[] {
    const { feeds = new Map<string, Tensor>(), fetches = [], targets = [] } = request;
    const given = new Map([...feeds].map(([name, tensor]) => [parseTensorRef(name).key, tensor]));
    const sequence = planSequence(new FedBody(this.library.graph, given), fetches.map(parseTensorRef), targets);
    try {
      return readAll(this.activate(given, request).runSequence(sequence));
    } catch (error) {
      if (!(error instanceof UnsupportedOpError)) throw error;
      const others = this.unsupportedAmong(this.library.nodesReachedBy(fetches, targets, [...feeds.keys()]));
      throw new UnsupportedOpError([...new Set([...error.ops, ...others])].sort(), error.node);
    }
  }

  /** Inlines a function of the library. */
  call(name: string, args: readonly Tensor[]): Tensor[] {
    return readAll(this.activate(new Map(), {}).call({ name, attr: {} }, args));
  }

  /** Imports a node that is not of the GraphDef, but may call its functions. */
  runNode(def: NodeProto, inputs: readonly NodeValue[]): readonly NodeValue[] {
    const node = new Body("", [def], () => undefined).node(def.name);
    return this.activate(new Map(node.inputs.map(({ key }, at) => [key, inputs[at]])), {}).runNode(node);
  }

  /** The handle of the variable that a node names, if it names one. */
  variableAt(node: Node): Tensor | undefined {
    if (!VARIABLE_OPS.includes(node.op)) return undefined;
    const opened = this.reopenResource(node.def);
    if (opened || textAttr(node.def, "shared_name") === ANONYMOUS_NAME) return opened;
    return handleOf(this.activate(new Map(), {}).runNode(node)[0]);
  }

  /** The ops of these nodes that cannot be imported, sorted. */
  unsupportedAmong(nodes: readonly Node[]): string[] {
    const { handlers = {} } = this.options;
    const isSupported = (op: string): boolean => Object.hasOwn(handlers, op) || !!handlerFor(op, this.library);
    return [...new Set(nodes.map(({ op }) => op))].filter((op) => !isSupported(op)).sort();
  }

  /** Runs an op that names a resource, now rather than on every call. */
  openResource(def: NodeProto, op: Op, inputs: readonly Tensor[], attrs: Attrs): Tensor {
    const [opened] = untracked(() =>
      inputs.length > 0
        ? unplaced(() => rootInterpreter().execute(op, inputs, attrs))
        : locating(op.name, () => runTask(getContext().host.execute({ op, inputs, attrs }))),
    );
    const handle = getOrCreate(this.handles, this.preparedResource(opened), () => opened);
    if (inputs.length === 0) this.openedBy.set(def, handle);
    return handle;
  }

  /** What `openResource` gave for the node before, if it would give the same again. */
  reopenResource(def: NodeProto): Tensor | undefined {
    const handle = this.openedBy.get(def);
    if (handle) this.preparedResource(handle);
    return handle;
  }

  private preparedResource(handle: Tensor): Resource {
    const resource = resourceOf(handle) as Resource;
    const failure = this.unprepared.get(resource);
    if (failure) throw unimplemented(`"${resource.name}" could not be restored or initialised: ${failure.message}`);
    return resource;
  }

  private activate(
    given: ReadonlyMap<string, NodeValue>,
    { handlers, skipsUnsupported = false }: RunRequest,
  ): Invocation {
    const run = { importer: this, handlers: { ...this.options.handlers, ...handlers }, nodesRun: 0, openSequences: 0 };
    return new Invocation(run, this.library.graph, given, { skipsUnsupported });
  }
}
