// The graph that users build, import, export and differentiate.

import { toBinary } from "@bufbuild/protobuf";
import { checkGradient } from "../../autodiff/registry.ts";
import { type TensorLike, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { withInterpreter } from "../../core/dispatch.ts";
import { type DType, isDifferentiable } from "../../core/dtype.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { findOp, getOp, type Op } from "../../core/op.ts";
import { checkCallback, checkNoSurplus, checkOptions } from "../../core/options.ts";
import { Printable } from "../../core/printable.ts";
import { check, is } from "../../core/rules.ts";
import type { PartialShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { mergeSpecs, parseDeviceName } from "../../devices/names.ts";
import { StateOrder } from "../../graphdef/export/function-def.ts";
import { withGraphs } from "../../ops/by-name.ts";
import { decodeMessage } from "../../proto/decode.ts";
import { GraphDefSchema } from "../../proto/graph_pb.ts";
import { Builder, OUTERMOST_SCOPE, PLACEHOLDER } from "./builder.ts";
import { addGradientNodes, gradientPrefix } from "./gradients.ts";
import { importInto } from "./import.ts";
import type { GraphNode } from "./node.ts";
import { checkName, NodeStore } from "./store.ts";

/** A node, one of its outputs, or its name. */
export type NodeLike = GraphNode | Tensor | string;

/** An output of a node, or its name: "sum:1", or "sum" for the first. */
export type OutputLike = Tensor | string;

/** For `graph.build`. */
export interface BuildOptions {
  /** Goes before the names of the nodes, with a slash. */
  prefix?: string;
  /** A name, which may be partial, as for `withDevice`. */
  device?: string;
  /** Nodes that must run first. */
  controlInputs?: readonly NodeLike[];
}

/** For the methods of a `Graph` that add one node. */
export interface NodeOptions extends Omit<BuildOptions, "prefix"> {
  /** It must be free. By default a free one is made from the op's name. */
  name?: string;
}

/** For `graph.addNode`. */
export interface AddNodeOptions extends NodeOptions {
  /** As for `executeOp`. */
  attrs?: Readonly<Record<string, unknown>>;
}

/** For `graph.importGraphDef`. */
export interface ImportGraphDefOptions {
  /** Goes before the names of the nodes, with a slash. */
  prefix?: string;
  /** What the imported nodes take in place of a tensor of the GraphDef ("x:0") or a control input ("^init"). */
  inputMap?: Readonly<Record<string, NodeLike>>;
}

/** For `graph.addGradients`. */
export interface AddGradientsOptions {
  /** What each y's gradient starts from. By default, and for null, it is ones. */
  outputGradients?: readonly (TensorLike | null)[];
  /** Goes before the names of the new nodes, and must not be in use. By default `gradients`, then `gradients_1`. */
  prefix?: string;
}

const SHARED_OPTIONS = { device: is.checkedInUse, controlInputs: is.array };
const NODE_OPTIONS = { name: is.text, ...SHARED_OPTIONS };
const GRADIENT_OPTIONS = {
  outputGradients: is.orNull(is.array),
  prefix: is.text,
};

const handleOrSelf = <T>(given: T | Variable): T | Tensor => (given instanceof Variable ? given.handle : given);

/** A dataflow graph of TensorFlow ops. It only describes a computation; a `Session` runs it and holds its state. */
export class Graph extends Printable {
  /** @internal */
  readonly store = new NodeStore();
  /** @internal That of the innermost callback. */
  private builder = new Builder(this.store, OUTERMOST_SCOPE);
  /** @internal */
  private readonly firstAssignments: GraphNode[] = [];

  /** In the order in which they were added. */
  get nodes(): GraphNode[] {
    return [...this.store.nodes];
  }

  /** The nodes that give the variables of `variable` their first values. A session runs them as targets. */
  get initializers(): GraphNode[] {
    return this.firstAssignments.filter((node) => this.store.owns(node));
  }

  /** The node of this name, if there is one. */
  node(name: string, ...surplus: []): GraphNode | undefined {
    checkNoSurplus("node", surplus);
    return this.store.find(name);
  }

  /** The output that a name such as "sum:0" stands for. */
  tensor(name: string, ...surplus: []): Tensor {
    checkNoSurplus("tensor", surplus);
    return this.change("tensor", () => this.store.outputOf(name).tensor);
  }

  /** The name of an output, such as "sum:0". */
  nameOf(tensor: Tensor, ...surplus: []): string {
    checkNoSurplus("nameOf", surplus);
    return this.change("nameOf", () => this.store.tensorName(tensor));
  }

  /** Adds one node and infers its outputs. An input that has a value becomes a constant. */
  addNode(op: string, inputs: readonly TensorLike[] = [], options: AddNodeOptions = {}, ...surplus: []): GraphNode {
    checkNoSurplus("addNode", surplus);
    const { attrs = {} } = checkOptions("addNode", options, { ...NODE_OPTIONS, attrs: is.plainObject });
    return this.change("addNode", () => {
      const record = op === PLACEHOLDER.name ? PLACEHOLDER : findOp(op);
      if (!record) throw invalidArgument(`there is no op named ${describe(op)}.`);
      return this.addOne(record, check("inputs", inputs, is.array), attrs, options);
    });
  }

  /** Adds an input, which a run must feed. Null is a size that may differ between runs; no shape leaves all open. */
  placeholder(dtype: DType, options: NodeOptions & { shape?: PartialShape | null } = {}, ...surplus: []): Tensor {
    checkNoSurplus("placeholder", surplus);
    const { shape } = checkOptions("placeholder", options, { ...NODE_OPTIONS, shape: is.checkedInUse });
    return this.change("placeholder", () => this.addOne(PLACEHOLDER, [], { dtype, shape }, options).outputs[0]);
  }

  /** Adds a constant. `dtype` is the one that a plain value takes. */
  constant(value: TensorLike, options: NodeOptions & { dtype?: DType } = {}, ...surplus: []): Tensor {
    checkNoSurplus("constant", surplus);
    const { dtype } = checkOptions("constant", options, { ...NODE_OPTIONS, dtype: is.dtype });
    return this.change("constant", () => {
      const own = toTensor(value, dtype).alias();
      return this.addOne(getOp("Const"), [], { value: own, dtype: dtype ?? own.dtype }, options).outputs[0];
    });
  }

  /** Adds a variable, of which each session has its own, and a node among `initializers` that assigns `initial`. */
  variable(
    initial: TensorLike,
    options: Omit<NodeOptions, "controlInputs"> & { dtype?: DType } = {},
    ...surplus: []
  ): Variable {
    checkNoSurplus("variable", surplus);
    const rules = { name: is.text, device: is.checkedInUse, dtype: is.dtype };
    const { dtype, name: wanted, device } = checkOptions("variable", options, rules);
    return this.change("variable", () => {
      const builder = this.builderFor({ device }).within({ controls: [], order: undefined });
      const name = this.nameFor(wanted, "Variable");
      const value = withInterpreter(builder, "variable", () => toTensor(initial, dtype));
      const attrs = { dtype: dtype ?? value.dtype, shape: value.dims, shared_name: name };
      const [handle] = builder.addCall(getOp("VarHandleOp"), [], attrs, name).outputs;
      const assignName = this.store.freeName(`${name}/Assign`);
      const assignment = builder.addCall(getOp("AssignVariableOp"), [handle, value], { dtype }, assignName);
      this.firstAssignments.push(assignment);
      return new Variable(handle, name, value.dtype, isDifferentiable(value.dtype));
    });
  }

  /**
   * Runs a synchronous callback, in which every op adds a node and gives symbolic tensors. Ops on state keep the order
   * of their calls: each has control inputs from the earlier ones that it must follow.
   */
  build<T>(callback: () => T, options: BuildOptions = {}, ...surplus: []): T {
    checkNoSurplus("build", surplus);
    checkCallback("build", callback);
    checkOptions("build", options, { prefix: is.text, ...SHARED_OPTIONS });
    return this.change("build", () => {
      const order = this.builder.scope.order ?? new StateOrder();
      return this.runCallback(this.builderFor(options).within({ order }), callback);
    });
  }

  /** As `build`, but gives a node that runs all the assignments and other effects of the callback, as a target. */
  group(callback: () => unknown, options: NodeOptions = {}, ...surplus: []): GraphNode {
    checkNoSurplus("group", surplus);
    checkCallback("group", callback);
    const { name } = checkOptions("group", options, NODE_OPTIONS);
    return this.change("group", () => {
      const order = new StateOrder();
      const builder = this.builderFor(options).within({ order });
      this.runCallback(builder, callback);
      const controls = builder.scope.controls.concat(order.lastWrite ?? []);
      return builder.within({ controls }).addCall(getOp("NoOp"), [], {}, this.nameFor(name, "group"));
    });
  }

  /** Adds nodes for the gradient of the sum of the ys for each x. It is null if no differentiable path joins them. */
  addGradients(
    ys: readonly OutputLike[],
    xs: readonly (OutputLike | Variable)[],
    options: AddGradientsOptions = {},
    ...surplus: []
  ): (Tensor | null)[] {
    checkNoSurplus("addGradients", surplus);
    const { outputGradients, prefix } = checkOptions("addGradients", options, GRADIENT_OPTIONS);
    const { store } = this;
    return this.change("addGradients", () => {
      const targets = check("ys", ys, is.array).map((y) => store.outputOf(y));
      const sources = check("xs", xs, is.array).map((x) => store.outputOf(handleOrSelf(x)));
      const given = outputGradients ?? targets.map(() => null);
      if (given.length !== ys.length) {
        throw invalidArgument(`there are ${ys.length} ys but ${given.length} output gradients.`);
      }
      const builder = this.builder.within({ prefix: gradientPrefix(store, prefix), order: undefined });
      const seeds = targets.map(({ tensor, name }, at) => {
        const seed = given[at];
        if (seed === null) return null;
        const converted = withInterpreter(builder, "addGradients", () => toTensor(seed, tensor.dtype));
        return checkGradient(converted, tensor, `the output gradient of "${name}"`);
      });
      return addGradientNodes(builder, { ys: targets, xs: sources }, seeds);
    });
  }

  /** Adds the nodes of a serialised GraphDef, and returns them. Those of unsupported ops fail only a run that needs them. */
  importGraphDef(bytes: Uint8Array, options: ImportGraphDefOptions = {}, ...surplus: []): GraphNode[] {
    checkNoSurplus("importGraphDef", surplus);
    const rules = { prefix: is.text, inputMap: is.plainObject };
    const { prefix, inputMap = {} } = checkOptions("importGraphDef", options, rules);
    return this.change("importGraphDef", () =>
      importInto(this.builderFor({ prefix }), decodeMessage(GraphDefSchema, bytes), inputMap),
    );
  }

  /** The graph as a serialised GraphDef, with the functions that its branches and loops need. */
  toGraphDef(...surplus: []): Uint8Array {
    checkNoSurplus("toGraphDef", surplus);
    return toBinary(GraphDefSchema, this.store.graphDef);
  }

  override toString(): string {
    return `Graph of ${this.store.nodes.length} nodes`;
  }

  /** @internal A call that fails adds nothing. */
  private change<T>(caller: string, run: () => T): T {
    return locating(caller, () => this.store.transaction(run));
  }

  /** @internal */
  private builderFor({ prefix, device, controlInputs = [] }: BuildOptions): Builder {
    const { scope } = this.builder;
    const controls = controlInputs.map((given) => this.store.nodeOf(given).name);
    return this.builder.within({
      prefix: prefix === undefined || prefix === "" ? scope.prefix : `${scope.prefix}${checkName(prefix, "a prefix")}/`,
      device: device === undefined ? scope.device : mergeSpecs(scope.device, parseDeviceName(device)),
      controls: [...scope.controls, ...controls],
    });
  }

  /** @internal */
  private nameFor(wanted: string | undefined, fallback: string): string {
    return wanted === undefined ? this.builder.freeName(fallback) : this.builder.scope.prefix + checkName(wanted);
  }

  /** @internal */
  private addOne(
    op: Op,
    given: readonly TensorLike[],
    attrs: Record<string, unknown>,
    options: NodeOptions,
  ): GraphNode {
    const builder = this.builderFor(options);
    const inputs = withInterpreter(builder, op.name, () =>
      given.map((input, at) => toTensor(op.inputs[at]?.type === "resource" ? handleOrSelf(input) : input)),
    );
    return builder.addCall(op, inputs, withGraphs(op, inputs, attrs), this.nameFor(options.name, op.name));
  }

  /** @internal */
  private runCallback<T>(builder: Builder, callback: () => T): T {
    const outer = this.builder;
    this.builder = builder;
    try {
      return withInterpreter(builder, "build", callback);
    } finally {
      this.builder = outer;
    }
  }
}
