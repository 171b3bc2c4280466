// Losses and metrics take logits, and refuse what has been through the activation already.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { invalidArgument } from "../core/errors.ts";
import type { Tensor } from "../core/tensor.ts";

/** Probabilities would be squashed a second time. Only a traced tensor tells which op made it. */
export function asLogits(caller: string, logits: TensorLike, squashedBy: "Sigmoid" | "Softmax"): Tensor {
  const tensor = toTensor(logits);
  let maker = tensor.symbol?.edge.node;
  while (maker && ["Identity", "Reshape", "Squeeze"].includes(maker.op.name)) maker = maker.inputs[0].node;
  if (maker?.op.name !== squashedBy) return tensor;
  throw invalidArgument(
    `${caller}: it takes logits, but got what ${squashedBy} made of them. Leave that activation out.`,
  );
}
