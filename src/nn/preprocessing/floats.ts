// Preprocessing takes numbers as files and decoders give them, and gives floats.

import { type TensorLike, toTensor } from "../../core/convert.ts";
import { isFloat, REALS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Tensor } from "../../core/tensor.ts";

export function toReals(input: TensorLike): Tensor {
  const x = toTensor(input);
  if (REALS.includes(x.dtype)) return x;
  throw invalidArgument(`the input must be floats or integers, but is ${x.dtype}.`);
}

/** Floats keep their dtype, and integers become float32. */
export function toFloats(input: TensorLike): Tensor {
  const x = toReals(input);
  return isFloat(x.dtype) ? x : x.cast("float32");
}
