// A collective costs a fixed wait, whatever its size. So small tensors travel together, joined into one vector.

import { toIntegers } from "../core/convert.ts";
import { call, dispatch } from "../core/dispatch.ts";
import { bytesPerElement, type DType } from "../core/dtype.ts";
import { elementCount, isFullyKnown, type Shape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";

/** A larger tensor travels alone, since copying it in and out would cost more than the wait. */
const BUCKET_BYTES = 4 * 2 ** 20;

/** Positions in the list, grouped. A tensor whose shape is not known yet is alone too. */
function sortIntoBuckets(tensors: readonly (Tensor | null)[]): number[][] {
  const buckets: number[][] = [];
  const filling = new Map<DType, { positions: number[]; bytes: number }>();
  tensors.forEach((tensor, at) => {
    if (!tensor) return;
    const bytes = isFullyKnown(tensor.dims) ? elementCount(tensor.dims) * bytesPerElement(tensor.dtype) : Infinity;
    const bucket = filling.get(tensor.dtype);
    if (bucket && bucket.bytes + bytes <= BUCKET_BYTES) {
      bucket.positions.push(at);
      bucket.bytes += bytes;
      return;
    }
    const positions = [at];
    buckets.push(positions);
    if (bytes < BUCKET_BYTES) filling.set(tensor.dtype, { positions, bytes });
  });
  return buckets;
}

function applyJoined(tensors: readonly Tensor[], apply: (x: Tensor) => Tensor): Tensor[] {
  const shapes = tensors.map(({ dims }) => dims as Shape);
  const joined = call("ConcatV2", [...tensors.map((tensor) => tensor.reshape([-1])), toIntegers(0)]);
  const inputs = [apply(joined), toIntegers(shapes.map(elementCount)), toIntegers(0)];
  return dispatch("SplitV", inputs, { num_split: tensors.length }).map((part, at) => part.reshape(shapes[at]));
}

/** Maps the tensors by an elementwise function, which is called once for each bucket. Nulls stay. */
export function mapInBuckets(tensors: readonly (Tensor | null)[], apply: (x: Tensor) => Tensor): (Tensor | null)[] {
  const results = tensors.slice();
  for (const positions of sortIntoBuckets(tensors)) {
    const members = positions.map((at) => tensors[at] as Tensor);
    const mapped = members.length === 1 ? [apply(members[0])] : applyJoined(members, apply);
    for (const [place, at] of positions.entries()) results[at] = mapped[place];
  }
  return results;
}
