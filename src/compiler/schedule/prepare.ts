// What depends only on constants and unchanged variables is made once. It is cut into parts that do not depend on each
// other, so that programs for different shapes share each weight's packed form even if they differ in other parts.

import { getOrCreate, reachableFrom, total } from "../../core/arrays.ts";
import { bytesOf, contentsKey, type Primitive, type StoredElements } from "../ir/primitive.ts";
import { type Kernel, targetsOf, usedBy } from "./kernel.ts";
import type { Stage } from "./schedule.ts";

/** Smaller parts are joined, since each run looks at every part. */
const FEWEST_BYTES_ALONE = 32 * 1024;

/** The kernels of each part keep their order. */
export function independentParts(kernels: readonly Kernel[]): Kernel[][] {
  const users = new Map(kernels.flatMap(targetsOf).map((target): [Primitive, Kernel[]] => [target, []]));
  for (const kernel of kernels) for (const primitive of usedBy(kernel)) users.get(primitive)?.push(kernel);
  const neighboursOf = (item: Kernel | Primitive): readonly (Kernel | Primitive)[] =>
    "writes" in item ? usedBy(item) : (users.get(item) ?? []);

  const small: Kernel[] = [];
  const partOf = new Map<Kernel, Kernel[]>();
  for (const kernel of kernels) {
    if (!partOf.has(kernel)) {
      const connected = [...reachableFrom([kernel], neighboursOf)].filter((item) => "writes" in item);
      const part = total(connected.flatMap(targetsOf).map(bytesOf)) < FEWEST_BYTES_ALONE ? small : [];
      for (const member of connected) partOf.set(member, part);
    }
    partOf.get(kernel)?.push(kernel);
  }
  return [...new Set(partOf.values())];
}

/** Slots are named by their order within the stage, and constants by their contents. */
export function recipeOf(
  { allocations, batches }: Stage,
  watchedSlots: readonly number[],
  constants: ReadonlyMap<number, StoredElements>,
): string {
  const numbers = new Map([...watchedSlots, ...allocations.map(({ slot }) => slot)].map((slot, at) => [slot, at]));
  const launches = batches.flat().map(({ kernel, length, buffers }) => {
    const addresses = buffers.map(
      ({ slot, byteOffset, size, start }) =>
        `${getOrCreate(numbers, slot, () => numbers.size)} ${byteOffset} ${size} ${start}`,
    );
    return `${kernel} ${length} ${addresses}`;
  });
  const contents = [...numbers].flatMap(([slot, number]) => {
    const elements = constants.get(slot);
    return elements ? [`${number} ${contentsKey(elements)}`] : [];
  });
  return [watchedSlots.length, allocations.length, ...launches, ...contents].join("\n");
}
