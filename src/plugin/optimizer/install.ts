// Hands each graph that is about to run on a type of device to a plugin, once, and runs what that returns instead.

import { toBinary } from "@bufbuild/protobuf";
import { getOrCreate } from "../../core/arrays.ts";
import { describe } from "../../core/describe.ts";
import { requireSynchronous, rootInterpreter, withInterpreter } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { alreadyExists, hasCode, notFound } from "../../core/errors.ts";
import type { OpGraph } from "../../core/graph.ts";
import { findOp, type TensorType } from "../../core/op.ts";
import { checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { untracked } from "../../core/scope.ts";
import { type PartialShape, toPartialShape } from "../../core/shape.ts";
import { describeSignature, type OpDefinition, type OpSignature } from "../../low-level/builder/op-definition.ts";
import { PLACEHOLDER } from "../../low-level/session/builder.ts";
import { decodeMessage } from "../../proto/decode.ts";
import { GraphDefSchema } from "../../proto/graph_pb.ts";
import { dtypeFromProto } from "../../proto/tensors.ts";
import { type BuiltInPass, type GraphRewriter, optimizers, PASSES } from "../../runtime/optimizers.ts";
import { blame, requireFunctions, requireUpperCase, type Undo } from "../faults.ts";
import { type Exported, exportGraph, importOptimized, nodesToPreserve } from "./round-trip.ts";

const SWITCH = is.orNull(is.oneOf(["default", "off", "on"]));

interface InferredType {
  readonly dtype: DType;
  /** Null, for a size or the whole shape, is not known. */
  readonly shape: PartialShape | null;
}

/** What an optimizer may ask about the graph that it was given. */
export interface OptimizerItem {
  /** The nodes that give results. */
  readonly fetchNodes: readonly string[];
  /** Those, the placeholders, and the nodes that run for their effects. They must keep their names. */
  readonly nodesToPreserve: readonly string[];
  inputTypes(node: string): InferredType[];
  outputTypes(node: string): InferredType[];
  /** An op, or a function of the graph's library. */
  lookUpOp(name: string): OpDefinition;
}

/** What a plugin's `initGraph` gives. */
export interface GraphOptimizer<State = unknown> {
  /** It is given the graphs that run on devices of this type, such as "CPU". */
  readonly deviceType: string;
  /** Switches for the built-in passes on those devices, all of which are on by default. */
  readonly passes?: Readonly<Partial<Record<BuiltInPass, "default" | "off" | "on">>>;
  /** Called before each `optimize`. It needs `destroy`, which is called after. */
  create?(): State;
  destroy?(state: State): void;
  /** Maps a serialised GraphDef to one that computes the same. */
  optimize(graphDef: Uint8Array, item: OptimizerItem, state: State): Uint8Array;
}

function signatureOf(name: string, { graphDef }: Exported): OpSignature {
  const op = name === PLACEHOLDER.name ? PLACEHOLDER : findOp(name);
  if (op) return op;
  const signature = graphDef.library?.function.find((def) => def.signature?.name === name)?.signature;
  if (!signature) throw notFound(`there is no op or function named ${describe(name)}.`);
  const [inputs, outputs] = [signature.inputArg, signature.outputArg].map((args) =>
    args.map((arg) => ({ name: arg.name, type: dtypeFromProto(arg.type), isList: false })),
  );
  return { name, inputs, outputs, attrs: {} };
}

function itemOf(exported: Exported): OptimizerItem {
  const show = ({ dtype, shape }: TensorType): InferredType => ({ dtype, shape: shape && toPartialShape(shape) });
  const typesOf = (node: string, side: "inputs" | "outputs"): InferredType[] => {
    const types = exported.types.get(node);
    if (!types) throw notFound(`the graph has no node named ${describe(node)}.`);
    return types[side].map(show);
  };
  return {
    fetchNodes: nodesToPreserve({ ...exported, feeds: [], targets: [] }),
    nodesToPreserve: nodesToPreserve(exported),
    inputTypes: (node) => typesOf(node, "inputs"),
    outputTypes: (node) => typesOf(node, "outputs"),
    lookUpOp: (name) => describeSignature(signatureOf(name, exported)),
  };
}

function passesSwitchedOff({ passes = {} }: GraphOptimizer): Set<BuiltInPass> {
  checkOptions("passes", passes, { constantFolding: SWITCH, remapping: SWITCH, loopOptimization: SWITCH });
  return new Set(PASSES.filter((pass) => passes[pass] === "off"));
}

class PluginOptimizer implements GraphRewriter {
  readonly passesOff: ReadonlySet<BuiltInPass>;
  private readonly results = new WeakMap<OpGraph, OpGraph>();
  /** The functions that it calls itself are left as they are. */
  private isBusy = false;

  constructor(
    private readonly plugin: GraphOptimizer,
    private readonly deviceType: string,
    private readonly culprit: string,
  ) {
    this.passesOff = passesSwitchedOff(plugin);
  }

  rewrite(graph: OpGraph): OpGraph {
    if (this.isBusy) return graph;
    return getOrCreate(this.results, graph, () => {
      const exported = this.exportIfPossible(graph);
      if (!exported) return graph;
      this.isBusy = true;
      try {
        const optimized = untracked(() =>
          withInterpreter(rootInterpreter(), "optimize", () => this.callPlugin(exported)),
        );
        return importOptimized(graph, exported, decodeMessage(GraphDefSchema, optimized));
      } catch (error) {
        // Otherwise a fault that every graph meets would leave no function able to run.
        this.uninstall();
        throw blame(error, `the optimizer of ${this.culprit} failed, and is now switched off`);
      } finally {
        this.isBusy = false;
      }
    });
  }

  uninstall(): void {
    if (optimizers.get(this.deviceType) === this) optimizers.delete(this.deviceType);
  }

  private exportIfPossible(graph: OpGraph): Exported | undefined {
    try {
      return exportGraph(graph, `/device:${this.deviceType}:*`);
    } catch (error) {
      if (hasCode(error, "UNIMPLEMENTED")) return undefined;
      throw error;
    }
  }

  private callPlugin(exported: Exported): Uint8Array {
    const { plugin } = this;
    const state = requireSynchronous(plugin.create?.(), "create");
    try {
      const bytes = toBinary(GraphDefSchema, exported.graphDef);
      return requireSynchronous(plugin.optimize(bytes, itemOf(exported), state), "optimize");
    } finally {
      requireSynchronous(plugin.destroy?.(state), "destroy");
    }
  }
}

export function installOptimizer(plugin: GraphOptimizer, culprit: string): Undo {
  const deviceType = requireUpperCase(plugin.deviceType, "an optimizer's deviceType");
  const hasState = plugin.create !== undefined;
  requireFunctions(plugin, "an optimizer", hasState ? ["optimize", "create", "destroy"] : ["optimize"]);
  if (optimizers.has(deviceType)) throw alreadyExists(`there is already an optimizer for ${deviceType}.`);
  const optimizer = new PluginOptimizer(plugin, deviceType, culprit);
  optimizers.set(deviceType, optimizer);
  return () => optimizer.uninstall();
}
