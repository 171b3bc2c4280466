// A file holds a custom gradient as an IdentityN of a function's results and arguments, which names a function of the
// library. It is imported as an IdentityN that carries that function as its own gradient, as a traced one does.

import { gradientOf } from "../../autodiff/registry.ts";
import { call, currentInterpreter } from "../../core/dispatch.ts";
import { notFound } from "../../core/errors.ts";
import { type GradientFunction, getOp, type Op, OWN_GRADIENT } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { textAttr } from "./attrs.ts";
import { type NodeCall, type NodeHandler, readAll } from "./values.ts";

/** The node's inputs are followed by the tensors beside it that the gradient captured, so that a tape keeps those too. */
export const importIdentityN: NodeHandler = ({ node, def, inputs, within: { importer } }) => {
  const name = textAttr(def, "_gradient_op_type");
  if (name === "") return readAll(inputs);
  const count = def.input.length - node.controls.length;
  const saved = importer.library.gradientOf(def);

  const gradient: GradientFunction = (outputGradients, forward) => {
    const kept = forward.inputs.slice(count);
    if (saved?.captures.filter((capture) => typeof capture === "string").length !== kept.length) {
      throw notFound(`node "${node.name}" has the custom gradient ${name}, which was not saved whole with the model.`);
    }
    const dys = outputGradients.slice(0, count).map((dy, at) => dy ?? call("ZerosLike", [forward.inputs[at]]));
    const captured = saved.captures.map((capture) =>
      typeof capture === "string" ? (kept.shift() as Tensor) : capture(),
    );
    const results = importer.call(saved.functionName, [...dys, ...captured]);
    return forward.inputs.map((_, at) => (at < count && (saved.gives?.[at] ?? true) && results.shift()) || null);
  };
  return currentInterpreter()
    .execute(getOp("IdentityN"), readAll(inputs), { [OWN_GRADIENT]: gradient }, node.name)
    .slice(0, count);
};

/**
 * Any other node that names a gradient had its op's overridden, by `registerGradient` or by Python's
 * `gradient_override_map`. No file holds such a rule, and the op's own must not pass for it.
 */
export function guardGradient({ node, def }: NodeCall, op: Op, inputs: readonly Tensor[], outputs: Tensor[]): Tensor[] {
  const name = textAttr(def, "_gradient_op_type");
  if (name === "" || name === op.name || outputs.length === 0) return outputs;
  const gradient: GradientFunction = (dys, forward) => {
    const isRegistered = gradientOf(op, {}) !== op.gradient;
    if (isRegistered) return forward.inputs.map((_, at) => (at < outputs.length ? dys[at] : null));
    if (name === "Identity" && inputs.length === 1 && outputs.length === 1) return [null, dys[0]];
    throw notFound(
      `node "${node.name}" has the gradient ${name}, which a model cannot hold. Give ${op.name} one with registerGradient.`,
    );
  };
  return currentInterpreter()
    .execute(getOp("IdentityN"), [...outputs, ...inputs], { [OWN_GRADIENT]: gradient }, node.name)
    .slice(0, outputs.length);
}
