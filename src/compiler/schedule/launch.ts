// Turns a kernel into a launch, which refers to no primitive and no other kernel.

import { passCount } from "../ir/indexing.ts";
import { ownerOf, type Primitive } from "../ir/primitive.ts";
import { describeKernel } from "./describe.ts";
import type { Kernel } from "./kernel.ts";
import type { BufferArgument, Launch, SlotAddress } from "./schedule.ts";

/** @param addressOf Is given the primitives that own memory. */
export function launchOf(
  kernel: Kernel,
  addressOf: (owner: Primitive) => SlotAddress,
  spentSlots: readonly number[] = [],
): Launch {
  const { text, buffers, openLoop, movesObjects } = describeKernel(kernel);
  const fills = ({ size }: Primitive): boolean => passCount(kernel.loops) === size && kernel.ordered.length === 0;
  const bufferArguments = buffers.map(({ primitive, start, isRead, isWritten }): BufferArgument => {
    const { slot, byteOffset } = addressOf(ownerOf(primitive));
    const { type, size } = primitive;
    return { slot, byteOffset, type, size, start, isRead: isRead || !fills(primitive), isWritten };
  });
  const length = openLoop?.extent ?? 0;
  return { kernel: text, movesObjects, length, buffers: bufferArguments, spentSlots, origins: kernel.origins };
}
