// Broadcasting for host routines.

import { elementCount, type Shape, stridesOf } from "../core/shape.ts";

/** Maps a row-major position in `whole` to the position in `part` that broadcasting puts there. */
export function broadcastPosition(part: Shape, whole: Shape): (position: number) => number {
  if (elementCount(part) === elementCount(whole)) return (position) => position;
  const partStrides = stridesOf(part);
  const wholeStrides = stridesOf(whole.slice(whole.length - part.length));
  return (position) =>
    part.reduce((sum, size, axis) => sum + (Math.floor(position / wholeStrides[axis]) % size) * partStrides[axis], 0);
}
