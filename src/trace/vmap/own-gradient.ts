// A gradient that a user wrote is for one example. So where a tape outside `vmap` asks for it, it is mapped too.

import { dispatch } from "../../core/dispatch.ts";
import { type GradientFunction, OWN_GRADIENT, RESULT_COUNT } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { MappedBatch, rowCountOf } from "./batch.ts";
import { asRows, type ExampleValues } from "./mapped.ts";
import type { MappedCall } from "./rule.ts";

/** The rule for an IdentityN that carries a gradient. It may run on a copy of the graph, so it keeps no tensor. */
export function mapOwnGradient({ batch, attrs, inputs, types, within }: MappedCall): ExampleValues[] {
  const gradient = attrs[OWN_GRADIENT] as GradientFunction;
  const count = (attrs[RESULT_COUNT] as number | undefined) ?? inputs.length;
  // Even a result that the examples share has a gradient of its own for each.
  const operands = inputs.map((x, at) => (at < count && x.tensor.dtype !== "resource" ? asRows(batch.rows(x)) : x));
  const packings = operands.map(({ packing }) => packing);
  const { axis } = batch;

  const mappedGradient: GradientFunction = (dys, forward, needed) => {
    const own = new MappedBatch(axis, rowCountOf(forward.inputs[packings.indexOf("rows")]));
    const forOne = (tensor: Tensor, at: number): Tensor =>
      own.tensorFor({ tensor, packing: packings[at] }, { shape: null, contents: types[at].contents });
    const seeds = dys.map((dy, at) => dy && forOne(dy, at));
    const call = { inputs: forward.inputs.map(forOne), outputs: forward.outputs.map(forOne), attrs };
    return within(own, () => gradient(seeds, call, needed)).map((found, at) => {
      if (!found || !needed[at]) return null;
      const examples = own.examplesOf(found);
      return packings[at] === "shared" ? own.rows(examples).sum({ axis: 0 }) : own.packed(examples, packings[at]);
    });
  };
  const tensors = operands.map(({ tensor }) => tensor);
  const outputs = dispatch("IdentityN", tensors, { ...attrs, [OWN_GRADIENT]: mappedGradient });
  return outputs.map((tensor, at) => ({ tensor, packing: packings[at] }));
}
