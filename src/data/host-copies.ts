// Copying between tensors in JavaScript, for which their elements must be on the host.

import { isTensorSource } from "../core/convert.ts";
import { bytesPerElement } from "../core/dtype.ts";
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

/** Copies elements of one tensor into another of its dtype. */
export function copyElements(source: Tensor, from: number, target: Tensor, to: number, count: number): void {
  const [given, { objects }] = [source.storage.objects, target.storage];
  if (given && objects) {
    for (let at = 0; at < count; at++) objects[to + at] = given[from + at];
    return;
  }
  const size = bytesPerElement(source.dtype);
  target.storage.bytes().set(source.storage.bytes(from * size, count * size), to * size);
}
