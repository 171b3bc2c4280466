// The converter fuses a convolution or a product with the ops that follow it. They are taken apart again here, which
// costs nothing, since the compiler fuses them, and gives them gradients.

import { callBinary } from "../../core/convert.ts";
import { call, currentInterpreter } from "../../core/dispatch.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import { getOp } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attrsFor, textAttr, textsAttr } from "../../graphdef/import/attrs.ts";
import { type NodeHandler, type NodeHandlers, readAll } from "../../graphdef/import/values.ts";
import type { NodeProto } from "../../proto/graph_pb.ts";

/** One item of the attribute `fused_ops`. */
interface Stage {
  /** How many of the node's inputs it takes. */
  readonly operands: number;
  apply(x: Tensor, operands: readonly Tensor[], def: NodeProto): Tensor;
}

const prelu = (x: Tensor, alpha: Tensor): Tensor => call("SelectV2", [callBinary("Less", x, 0), x.mul(alpha), x]);

const activation = (name: string): Stage => ({ operands: 0, apply: (x) => call(name, [x]) });

const STAGES: Readonly<Record<string, Stage>> = {
  NoOp: { operands: 0, apply: (x) => x },
  BiasAdd: {
    operands: 1,
    apply: (x, [bias], def) => {
      // TensorFlow.js broadcasts a bias of any shape, which BiasAdd would refuse.
      const isPerChannel = bias.shape.length === 1 && bias.shape[0] !== 1;
      if (!isPerChannel) return x.add(bias);
      return call("BiasAdd", [x, bias], { data_format: textAttr(def, "data_format") || "NHWC" });
    },
  },
  Prelu: { operands: 1, apply: (x, [alpha]) => prelu(x, alpha) },
  LeakyRelu: {
    operands: 0,
    apply: (x, _, { attr }) => call("LeakyRelu", [x], { alpha: attr.leakyrelu_alpha?.value.value }),
  },
  Relu: activation("Relu"),
  Relu6: activation("Relu6"),
  Elu: activation("Elu"),
  Sigmoid: activation("Sigmoid"),
  Tanh: activation("Tanh"),
};

function stagesOf(def: NodeProto): Stage[] {
  return textsAttr(def, "fused_ops").map((name) => {
    if (Object.hasOwn(STAGES, name)) return STAGES[name];
    throw unimplemented(`${def.op} cannot be fused with ${name}, only with ${Object.keys(STAGES).join(", ")}.`);
  });
}

function takeInputs({ op }: NodeProto, inputs: Tensor[], count: number): Tensor[] {
  if (inputs.length !== count) throw invalidArgument(`this ${op} takes ${count} inputs, but has ${inputs.length}.`);
  return inputs;
}

function fusedWith(name: string): NodeHandler {
  return ({ node, def, inputs }) => {
    const op = getOp(name);
    const stages = stagesOf(def);
    const count = stages.reduce((sum, { operands }) => sum + operands, 2);
    const rest = takeInputs(def, readAll(inputs), count);
    const [product] = currentInterpreter().execute(op, rest.splice(0, 2), attrsFor(op, def), node.name);
    return [stages.reduce((x, stage) => stage.apply(x, rest.splice(0, stage.operands), def), product)];
  };
}

export const FUSED_HANDLERS: NodeHandlers = {
  _FusedConv2D: fusedWith("Conv2D"),
  FusedDepthwiseConv2dNative: fusedWith("DepthwiseConv2dNative"),
  _FusedMatMul: fusedWith("MatMul"),
  Prelu: ({ def, inputs }) => {
    const [x, alpha] = takeInputs(def, readAll(inputs), 2);
    return [prelu(x, alpha)];
  },
};
