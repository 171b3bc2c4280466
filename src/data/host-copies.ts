// Bringing tensors to the host, where a pipeline copies their elements in JavaScript.

import { isTensorSource } from "../core/convert.ts";
import { fromBytes, fromElements } from "../core/literal.ts";
import { Tensor } from "../core/tensor.ts";

/** Whether it is a variable, or a tensor whose elements have to be asked for. */
export const isElsewhere = (value: unknown): boolean =>
  isTensorSource(value) && !(value instanceof Tensor && value.isOnHost);

/** Makes a tensor on the host of what `isElsewhere`, and gives any other value back. */
export async function onHost(value: unknown): Promise<unknown> {
  if (!isTensorSource(value)) return value;
  const tensor = value.read();
  if (tensor.isOnHost) return tensor;
  const { dtype } = tensor;
  if (dtype !== "string") return fromBytes(await tensor.bytes(), { dtype, shape: tensor.shape });
  const strings = await tensor.data();
  return fromElements(dtype, tensor.sizes, strings);
}
