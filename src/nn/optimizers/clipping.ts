// Limits on gradients. Each keeps zeros as they are, so it may be given only the rows that are not.

import { call } from "../../core/dispatch.ts";
import type { Tensor } from "../../core/tensor.ts";

interface Limits {
  readonly clipValue?: number;
  readonly clipNorm?: number;
  readonly globalClipNorm?: number;
}

function clipTogether(gradients: readonly Tensor[], limit: number): Tensor[] {
  const dtype = gradients.some((gradient) => gradient.dtype === "float64") ? "float64" : "float32";
  const squares = gradients.map((gradient) => gradient.cast(dtype).square().sum());
  const excess = call("AddN", squares).sqrt().div(limit).maximum(1);
  return gradients.map((gradient) => gradient.div(excess.cast(gradient.dtype)));
}

export function clip(gradients: Tensor[], { clipValue, clipNorm, globalClipNorm }: Limits): Tensor[] {
  if (clipValue) return gradients.map((gradient) => gradient.minimum(clipValue).maximum(-clipValue));
  if (clipNorm) return gradients.flatMap((gradient) => clipTogether([gradient], clipNorm));
  return globalClipNorm ? clipTogether(gradients, globalClipNorm) : gradients;
}
