// Reverse-mode differentiation over a list of recorded calls, which may be immediate or symbolic.

import { call } from "../core/dispatch.ts";
import { isDifferentiable } from "../core/dtype.ts";
import { locate, notFound } from "../core/errors.ts";
import type { Attrs, Op } from "../core/op.ts";
import { resolveCall } from "../core/signature.ts";
import type { Tensor } from "../core/tensor.ts";
import { besideCall, onCustomDeviceOf } from "../devices/placement.ts";
import { asGradientPass } from "../ops/lists/tensor-array.ts";
import { gradientOf } from "./registry.ts";

export interface RecordedCall {
  readonly op: Op;
  readonly inputs: readonly Tensor[];
  readonly outputs: readonly Tensor[];
  /** As the caller gave them. */
  readonly attrs: Attrs;
}

/** The ids of the tensors that a gradient can flow from to a source. */
function dependents(calls: readonly RecordedCall[], sources: readonly Tensor[]): Set<number> {
  const ids = new Set(sources.filter((source) => isDifferentiable(source.dtype)).map((source) => source.id));
  for (const { op, attrs, inputs, outputs } of calls) {
    if (!inputs.some((input) => ids.has(input.id)) || gradientOf(op, attrs) === null) continue;
    for (const output of outputs) if (isDifferentiable(output.dtype)) ids.add(output.id);
  }
  return ids;
}

export function inputGradients(
  { op, inputs, outputs, attrs }: RecordedCall,
  outputGradients: readonly (Tensor | null)[],
  needed: readonly boolean[],
): (Tensor | null)[] {
  const gradient = gradientOf(op, attrs);
  if (gradient === null) return [];
  if (gradient === undefined)
    throw notFound(`${op.name} has no gradient. Wrap its result in stopGradient if none is needed.`);
  try {
    const forward = { inputs, outputs, attrs: resolveCall(op, inputs, attrs) };
    const given = outputGradients.filter((dy) => dy !== null);
    return besideCall({ op, inputs, attrs }, outputs, given, () => gradient(outputGradients, forward, needed));
  } catch (error) {
    throw locate(error, `Gradient of ${op.name}`);
  }
}

/** The gradient of the sum of the targets for each source, or null where they are not connected. */
export function backprop(
  calls: readonly RecordedCall[],
  targets: readonly Tensor[],
  sources: readonly Tensor[],
  outputGradients: readonly (Tensor | null)[] = [],
): (Tensor | null)[] {
  const relevant = dependents(calls, sources);
  const sourceIds = new Set(sources.map((source) => source.id));
  const gradients = new Map<number, Tensor>();
  const accumulate = ({ id }: Tensor, gradient: Tensor): void => {
    const earlier = gradients.get(id);
    gradients.set(id, earlier ? onCustomDeviceOf([gradient], () => call("AddN", [earlier, gradient])) : gradient);
  };
  targets.forEach((target, at) => {
    if (!relevant.has(target.id)) return;
    accumulate(target, outputGradients[at] ?? onCustomDeviceOf([target], () => call("OnesLike", [target])));
  });

  asGradientPass(() => {
    for (const recorded of calls.toReversed()) {
      const incoming = recorded.outputs.map(({ id }) => gradients.get(id) ?? null);
      const needed = recorded.inputs.map(({ id }) => relevant.has(id));
      if (!incoming.some((gradient) => gradient) || !needed.includes(true)) continue;
      inputGradients(recorded, incoming, needed).forEach((gradient, at) => {
        if (gradient && needed[at]) accumulate(recorded.inputs[at], gradient);
      });
      for (const { id } of recorded.outputs) if (!sourceIds.has(id)) gradients.delete(id);
    }
  });
  return sources.map(({ id }) => gradients.get(id) ?? null);
}
