// Taking and joining the rows of tensors on the host, where ops would be compiled for each number of them.

import { sameItems } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call, rootInterpreter } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { fromElements } from "../../core/literal.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";

/** Copies on the host if the examples are there, since an op would first have to bring them all to its device. */
export function takeRows(source: Tensor, rows: ArrayLike<number>): Tensor {
  if (source.storage.fetch) return call("GatherV2", [source, toIntegers(Array.from(rows)), toIntegers(0)]);
  const [count, ...rowShape] = source.sizes;
  const shape = [rows.length, ...rowShape];
  const { objects } = source.storage;
  if (objects) {
    const length = objects.length / count;
    const taken = Array.from(rows).flatMap((row) => objects.slice(row * length, (row + 1) * length));
    return fromElements(source.dtype, shape, taken);
  }
  const batch = rootInterpreter().allocate(source.dtype, shape);
  const [from, to] = [source.storage.bytes(), batch.storage.bytes()];
  const length = from.length / count;
  for (let at = 0; at < rows.length; at++)
    to.set(from.subarray(rows[at] * length, (rows[at] + 1) * length), at * length);
  return batch;
}

/** The pieces must be on the host. */
export function joinRows(caller: string, pieces: readonly Tensor[]): Tensor {
  const [{ dtype, sizes }] = pieces;
  const rowShape = sizes.slice(1);
  const odd = pieces.find((piece) => piece.dtype !== dtype || !sameItems(piece.sizes.slice(1), rowShape));
  if (odd) {
    throw invalidArgument(
      `${caller}: one batch gave ${dtype} ${showShape(sizes)} and another ${odd.dtype} ${showShape(odd.sizes)}, which ` +
        "cannot be joined. Pad the batches to one size, or call the model on each.",
    );
  }
  const shape = [pieces.reduce((rows, piece) => rows + piece.sizes[0], 0), ...rowShape];
  if (pieces[0].storage.objects) {
    const elements = pieces.flatMap(({ storage }) => storage.objects ?? []);
    return fromElements(dtype, shape, elements);
  }
  const whole = rootInterpreter().allocate(dtype, shape);
  let offset = 0;
  for (const piece of pieces) {
    const bytes = piece.storage.bytes();
    whole.storage.bytes().set(bytes, offset);
    offset += bytes.length;
  }
  return whole;
}
