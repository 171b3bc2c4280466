// Copying between tensors in JavaScript, for which their elements must be on the host.

import { bytesPerElement } from "./dtype.ts";
import type { Tensor } from "./tensor.ts";

/** Copies elements of one tensor into another of its dtype. */
export function copyElements(from: Tensor, fromStart: number, to: Tensor, toStart: number, length: number): void {
  const [source, target] = [from.storage, to.storage];
  if (source.objects && target.objects) {
    for (let at = 0; at < length; at++) target.objects[toStart + at] = source.objects[fromStart + at];
    return;
  }
  const width = bytesPerElement(from.dtype);
  target.bytes(toStart * width, length * width).set(source.bytes(fromStart * width, length * width));
}
