// The converter moves the value of each Const into the shards, under the node's name. It narrows the value to a dtype
// that TensorFlow.js has, but leaves every attribute as it was. Widening the value again makes the graph consistent.

import { call, currentInterpreter } from "../../core/dispatch.ts";
import { dataLoss } from "../../core/errors.ts";
import { getOp } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { unplaced } from "../../devices/choices.ts";
import { importConstant } from "../../graphdef/import/constant.ts";
import type { NodeHandler } from "../../graphdef/import/values.ts";
import type { GraphProto, NodeProto } from "../../proto/graph_pb.ts";
import { dtypeFromProto } from "../../proto/tensors.ts";

/** A function's constants were moved only if they bear its name. The others still hold their values. */
function movedConstants({ node, library }: GraphProto): NodeProto[] {
  const inFunctions = (library?.function ?? []).flatMap(({ nodeDef, signature }) =>
    nodeDef.filter(({ name }) => name.startsWith(`${signature?.name}/`)),
  );
  return [...node, ...inFunctions].filter(({ op }) => op === "Const");
}

/** An emptied Const would otherwise be read as zeros. */
function holdsValue({ attr }: NodeProto): boolean {
  const proto = attr.value?.value;
  if (proto?.case !== "tensor") return false;
  const isEmpty = proto.value.tensorShape?.dim.some(({ size }) => size === 0n);
  const hasItems = (field: unknown): boolean =>
    (Array.isArray(field) || field instanceof Uint8Array) && field.length > 0;
  return isEmpty || Object.values(proto.value).some(hasItems);
}

function widened(weight: Tensor, { attr }: NodeProto): Tensor {
  const declared = attr.dtype?.value;
  const stored = weight.dtype === "float16" ? "float32" : weight.dtype;
  const dtype = declared?.case === "type" ? dtypeFromProto(declared.value) : stored;
  return dtype === weight.dtype ? weight : unplaced(() => call("Cast", [weight], { DstT: dtype }));
}

/** The handler of Const for these graphs. */
export function constantHandler(graphs: readonly GraphProto[], weights: ReadonlyMap<string, Tensor>): NodeHandler {
  const values = new Map<NodeProto, Tensor>();
  for (const def of graphs.flatMap(movedConstants)) {
    const weight = weights.get(def.name);
    if (weight) values.set(def, widened(weight, def));
    else if (!holdsValue(def)) throw dataLoss(`weightsManifest has no weight for the constant "${def.name}".`);
  }
  return handlerOf(values);
}

/** Apart from its caller, so that it does not keep the weights alive as they were before widening. */
function handlerOf(values: ReadonlyMap<NodeProto, Tensor>): NodeHandler {
  const op = getOp("Const");
  return (constant) => {
    const { def, name } = constant.node;
    const value = values.get(def);
    return value ? currentInterpreter().execute(op, [], { value, dtype: value.dtype }, name) : importConstant(constant);
  };
}
