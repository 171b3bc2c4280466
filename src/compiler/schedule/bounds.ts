// Proves, from the ranges of its indices, that a kernel stays inside its buffers. Generated code has no safety net, so a
// fault in the compiler must end here as an error, and not as a wrong number or in another tensor's memory. Where
// sizes are open, each comparison is made again for the sizes of a run.

import { internal } from "../../core/errors.ts";
import { isAtMost, isBelow } from "../../core/size.ts";
import type { Counter, Index } from "../ir/indexing.ts";
import type { Primitive } from "../ir/primitive.ts";
import { countersOf, evenStride } from "../ir/walk.ts";
import { type Kernel, type Product, readsIn } from "./kernel.ts";

function requireWithin(kernel: Kernel, access: string, { size }: Primitive, { lowest, highest }: Index): void {
  if (isAtMost(0, lowest) && isBelow(highest, size)) return;
  throw internal(`the kernel of ${kernel.origins} would ${access} elements ${lowest} to ${highest} of ${size}.`);
}

/** A tile reads each operand in one place for all of its cells that should share it. */
function checkSharing(kernel: Kernel, { left, right }: Product): void {
  const [, row, panel, column] = kernel.loops;
  const [ofLeft, ofRight] = [countersOf(left), countersOf(right)];
  if (!ofLeft.has(panel) && !ofLeft.has(column) && !ofRight.has(row)) return;
  throw internal(`the operands of ${kernel.origins} are not those of a matrix product.`);
}

/** Covers single elements. Code that takes several at once must also pass `checkWholeVector`. */
export function checkBounds(kernel: Kernel): void {
  for (const { source, position } of readsIn(kernel.writes)) requireWithin(kernel, "read", source, position);
  for (const { target, position } of kernel.writes) requireWithin(kernel, "write", target, position);
  if (kernel.product) checkSharing(kernel, kernel.product);
}

/**
 * A vector covers neighbouring elements, while its lanes stand for neighbouring values of a counter. Only if those are
 * the same elements do the bounds of the position hold for all of it.
 * @param wanted How many elements an inner loop fills in between.
 */
export function checkWholeVector(position: Index, counter: Counter, wanted = 1): void {
  const stride = evenStride(position, counter);
  if (stride === wanted) return;
  throw internal(`a kernel takes a whole vector of elements that lie ${stride ?? "unevenly"} apart.`);
}
