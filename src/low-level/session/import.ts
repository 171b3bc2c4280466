// Adds the nodes of a GraphDef to a graph, and infers their outputs.

import { isTensorSource } from "../../core/convert.ts";
import type { DType } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { hasCode, invalidArgument, locate } from "../../core/errors.ts";
import { findOp } from "../../core/op.ts";
import { dtypesOf } from "../../core/signature.ts";
import { hasScalarPlaceholders, isPlaceholder } from "../../formats/signature.ts";
import { attrToProto } from "../../graphdef/export/nodes.ts";
import { attrsFor, textAttr, textsAttr } from "../../graphdef/import/attrs.ts";
import { parseTensorRef, producerName } from "../../graphdef/import/body.ts";
import { inRunningOrder } from "../../graphdef/import/order.ts";
import { roleOf } from "../../graphdef/import/regions.ts";
import type { NodeValue } from "../../graphdef/import/values.ts";
import { joinTypes } from "../../ops/lists/contents.ts";
import type { GraphProto, NodeProto } from "../../proto/graph_pb.ts";
import { attr } from "../../runtime/attr.ts";
import type { Builder } from "./builder.ts";
import { dtypeAttr, typeOfShadow } from "./inference.ts";
import { type GraphNode, isControl } from "./node.ts";
import type { NodeStore } from "./store.ts";

const COLOCATION = "loc:@";

/** Changes, besides names, the attributes that name a node or a loop. */
function putUnderPrefix(def: NodeProto, prefix: string): void {
  def.name = prefix + def.name;
  if (roleOf(def) === "Enter") {
    def.attr.frame_name = attrToProto(prefix + textAttr(def, "frame_name"), attr.string());
  }
  if (def.attr._class?.value.case !== "list") return;
  const groups = textsAttr(def, "_class");
  def.attr._class.value.value.s = groups.map((group) => encodeText(group.replace(COLOCATION, COLOCATION + prefix)));
}

/** The same for every spelling of an input. */
const keyOf = (input: string): string => (isControl(input) ? input : parseTensorRef(input).key);

/** The dtypes that a node's attributes ask of its inputs, as far as they do. */
function declaredInputs(def: NodeProto): readonly DType[] {
  if (roleOf(def)) return [dtypeAttr(def, "T")];
  const op = findOp(def.op);
  if (!op) return [];
  const defaults = Object.fromEntries(
    Object.entries(op.attrs).map(([name, { default: fallback }]) => [name, fallback]),
  );
  return dtypesOf(op.inputs, { ...defaults, ...attrsFor(op, def) });
}

const isBackEdge = (producer: GraphNode): boolean => roleOf(producer) === "NextIteration";

/** Undefined if an input comes from an unsupported op, and nothing tells its dtype. */
function shadowOfInput(store: NodeStore, node: GraphNode, name: string, at: number): NodeValue | undefined {
  const known = store.findOutput(store.tensorName(name));
  if (known) return known.shadow;
  const dtype = declaredInputs(node.def)[at];
  const shadow = dtype && store.inference.unknown({ dtype, shape: null });
  return shadow && store.setOutput(store.nodeOf(name), parseTensorRef(name).index, shadow).shadow;
}

function inferOutputs(store: NodeStore, node: GraphNode): readonly NodeValue[] | undefined {
  const { inference } = store;
  if (isPlaceholder(node)) return [inference.ofPlaceholder(node.def)];
  const forward = node.inputs.filter((name) => !isBackEdge(store.nodeOf(name)));
  const inputs = forward.map((name, at) => shadowOfInput(store, node, name, at));
  if (!inputs.every((input) => input !== undefined)) return undefined;
  if (roleOf(node) !== "Merge" || inputs.length === 0) return inference.ofImported(node.def, inputs);
  const joined = inputs.map(typeOfShadow).reduce(joinTypes);
  // A loop may change the shape of its variable.
  const type = forward.length < node.inputs.length ? { dtype: joined.dtype, shape: null } : joined;
  return [inference.unknown(type), inference.unknown({ dtype: "int32", shape: [] })];
}

/** An unsupported node is kept, since most graphs have some that no run needs, such as a saver's. */
function infer(store: NodeStore, node: GraphNode): void {
  let shadows: readonly NodeValue[] | undefined;
  try {
    shadows = inferOutputs(store, node);
  } catch (error) {
    if (!hasCode(error, "UNIMPLEMENTED")) throw locate(error, `node "${node.name}"`);
  }
  node.isOpaque = !shadows;
  for (const [index, shadow] of shadows?.entries() ?? []) store.setOutput(node, index, shadow);
}

type InputMap = Readonly<Record<string, unknown>>;

/** The inputs, in the graph's names, that replace those of the file. */
function replacementsOf(builder: Builder, inputMap: InputMap): Map<string, string> {
  const { store, scope } = builder;
  const replacements = new Map<string, string>();
  for (const [input, given] of Object.entries(inputMap)) {
    if (replacements.has(keyOf(input))) throw invalidArgument(`inputMap has "${keyOf(input)}" twice.`);
    const own = isTensorSource(given)
      ? builder.outputFor(given.read(), scope.prefix + producerName(input)).name
      : given;
    replacements.set(keyOf(input), isControl(input) ? `^${store.nodeOf(own).name}` : store.outputOf(own).name);
  }
  return replacements;
}

function checkReplacement(store: NodeStore, replaced: string, replacement: string): void {
  if (isControl(replacement)) return;
  const [wanted, given] = [store.tensorName(replaced), replacement].map((name) => store.findOutput(name)?.tensor.dtype);
  if (wanted && wanted !== given)
    throw invalidArgument(`inputMap gives ${given} for "${replaced}", which is ${wanted}.`);
}

/** Takes over `graphDef`. The caller holds a transaction open. */
export function importInto(builder: Builder, graphDef: GraphProto, inputMap: InputMap): GraphNode[] {
  const { store } = builder;
  const { prefix } = builder.scope;
  const replacements = replacementsOf(builder, inputMap);
  const names = new Set(graphDef.node.map(({ name }) => name));
  const prefixed = (input: string): string => {
    if (!names.has(producerName(input))) throw invalidArgument(`the GraphDef has no node "${producerName(input)}".`);
    return isControl(input) ? `^${prefix}${input.slice(1)}` : prefix + input;
  };
  const replaced = [...replacements].map(([input, replacement]) => [prefixed(input), replacement]);

  if (graphDef.library) store.functions.merge(graphDef.library, graphDef.node);
  const nodes = graphDef.node.map((def) => {
    def.input = def.input.map((input) => replacements.get(keyOf(input)) ?? prefixed(input));
    putUnderPrefix(def, prefix);
    const shape = def.attr.shape?.value;
    if (def.op === "Placeholder" && !hasScalarPlaceholders(graphDef) && shape?.case === "shape") {
      shape.value.unknownRank = shape.value.dim.length === 0;
    }
    return store.add(def);
  });
  const added = new Set(nodes);
  const needsOf = ({ def }: GraphNode): GraphNode[] =>
    def.input.map((input) => store.nodeOf(producerName(input))).filter((one) => added.has(one) && !isBackEdge(one));
  for (const node of inRunningOrder(nodes, needsOf)) infer(store, node);
  for (const [input, replacement] of replaced) checkReplacement(store, input, replacement);
  return nodes;
}
