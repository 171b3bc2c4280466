// Broadcasting for elementwise ops that run as host routines.

import { times } from "../../core/arrays.ts";
import { broadcastShapes, checkConcreteShape, elementCount } from "../../core/shape.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { broadcastPosition } from "../host-elements.ts";

export function broadcastOnHost<T>(
  inputs: readonly HostTensor[],
  elementsOf: (input: HostTensor) => ArrayLike<T>,
  combine: (...elements: T[]) => unknown,
): HostResult {
  const shape = checkConcreteShape(broadcastShapes(...inputs.map((input) => input.shape)));
  const readers = inputs.map((input) => {
    const [elements, sourceOf] = [elementsOf(input), broadcastPosition(input.shape, shape)];
    return (position: number) => elements[sourceOf(position)];
  });
  return { shape, data: times(elementCount(shape), (position) => combine(...readers.map((read) => read(position)))) };
}
