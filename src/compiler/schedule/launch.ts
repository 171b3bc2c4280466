// Turns a kernel into a launch, which refers to no primitive and no other kernel.

import { fixed } from "../../core/size.ts";
import { passCount } from "../ir/indexing.ts";
import { ownerOf, type Primitive } from "../ir/primitive.ts";
import { describeKernel } from "./describe.ts";
import type { Kernel } from "./kernel.ts";
import type { BufferArgument, Launch, SlotAddress } from "./schedule.ts";

/** A launch has room for only so many arguments. */
const MOST_OPEN_SIZES = 128;

/** @param addressOf Is given the primitives that own memory. */
export function launchOf(
  kernel: Kernel,
  addressOf: (owner: Primitive) => SlotAddress,
  spentSlots: readonly number[] = [],
): Launch {
  const { text, buffers, openLoop, sizes, movesObjects } = describeKernel(kernel);
  if (sizes.length > MOST_OPEN_SIZES) sizes.forEach(fixed);
  const fills = ({ size }: Primitive): boolean => passCount(kernel.loops) === size && kernel.ordered.length === 0;
  const bufferArguments = buffers.map(({ primitive, start, isRead, isWritten }): BufferArgument => {
    const { slot, byteOffset } = addressOf(ownerOf(primitive));
    const { type, size } = primitive;
    return { slot, byteOffset, type, size, start, isRead: isRead || !fills(primitive), isWritten };
  });
  const length = openLoop?.extent ?? 0;
  return { kernel: text, movesObjects, length, sizes, buffers: bufferArguments, spentSlots, origins: kernel.origins };
}
