// Broadcasting for elementwise ops that run as host routines.

import { times } from "../../core/arrays.ts";
import { broadcastShapes, checkConcreteShape, elementCount, type Shape, stridesOf } from "../../core/shape.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";

/** Maps a position in `shape` to that of the element which broadcasting puts there. */
function sourcePositions(own: Shape, shape: Shape): (position: number) => number {
  if (elementCount(own) === elementCount(shape)) return (position) => position;
  const [ownStrides, strides] = [stridesOf(own), stridesOf(shape).slice(shape.length - own.length)];
  return (position) =>
    own.reduce((source, size, axis) => source + (Math.floor(position / strides[axis]) % size) * ownStrides[axis], 0);
}

export function broadcastOnHost<T>(
  inputs: readonly HostTensor[],
  elementsOf: (input: HostTensor) => ArrayLike<T>,
  combine: (...elements: T[]) => unknown,
): HostResult {
  const shape = checkConcreteShape(broadcastShapes(...inputs.map((input) => input.shape)));
  const readers = inputs.map((input) => {
    const [elements, sourceOf] = [elementsOf(input), sourcePositions(input.shape, shape)];
    return (position: number) => elements[sourceOf(position)];
  });
  return { shape, data: times(elementCount(shape), (position) => combine(...readers.map((read) => read(position)))) };
}
