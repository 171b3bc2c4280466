// The rows of a table that a step has used, with the gradients of repeated ids summed.

import { total } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { elementCount, isKnown } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { choose, countTo, gatherAlong, sizeOf, zerosLike } from "../../ops/gradient-support.ts";

/** `values` has a row for each of `ids`, which may have any shape and may repeat. */
export interface Lookup {
  readonly ids: Tensor;
  readonly values: Tensor;
}

/** A pass over a smaller table costs less than finding the repeated ids does. */
const FEWEST_TABLE_ELEMENTS = 2 ** 16;
/** Each id costs about as much as such a pass over two rows and this many elements. */
const ELEMENTS_PER_ID = 32;
const RADIX = 32;

export const isLargeTable = ({ shape }: Variable): boolean => elementCount(shape) >= FEWEST_TABLE_ELEMENTS;

/** A number of ids that is not known while tracing is taken to be small. */
export function areFewRows(lookups: readonly Lookup[], table: Variable): boolean {
  const count = total(lookups.map(({ ids }) => (ids.dims ? elementCount(ids.dims) : Number.NaN)));
  const width = elementCount(table.shape.slice(1));
  return !isKnown(count) || count * (2 * width + ELEMENTS_PER_ID) <= elementCount(table.shape);
}

/**
 * For each of the ids, which are below `limit`, the position of the first that equals it. Each round splits the groups
 * of the round before by one more digit. Unlike Unique, this compiles with its neighbours and keeps all sizes known.
 */
function firstPositions(ids: Tensor, positions: Tensor, limit: number): Tensor {
  const keyCount = toIntegers(sizeOf(ids, 0)).mul(RADIX);
  let firsts = zerosLike(ids);
  for (let shift = 0; 2 ** shift < limit; shift += Math.log2(RADIX)) {
    const digits = call("BitwiseAnd", [call("RightShift", [ids, toIntegers(shift)]), toIntegers(RADIX - 1)]);
    const keys = firsts.mul(RADIX).add(digits);
    firsts = gatherAlong(call("UnsortedSegmentMin", [positions, keys, keyCount]), keys);
  }
  return firsts;
}

const joined = (parts: readonly Tensor[]): Tensor =>
  parts.length === 1 ? parts[0] : call("ConcatV2", [...parts, toIntegers(0)]);

export class UsedRows {
  /** They may repeat. */
  readonly ids: Tensor;
  /** A row for each id: the gradient where the id first occurs, and zeros elsewhere. It has the dense one's norm. */
  readonly sums: Tensor;
  readonly #firsts: Tensor;

  constructor(lookups: readonly Lookup[], table: Variable) {
    const [rowCount, ...rowShape] = table.shape;
    const given = joined(lookups.map(({ ids }) => narrowed(ids, rowCount).reshape([-1])));
    const values = joined(lookups.map((lookup) => lookup.values.reshape([-1, ...rowShape])));
    const count = toIntegers(sizeOf(given, 0));
    // A sum of segments drops negative ids. Here they name row 0 and add nothing to it.
    this.ids = given.maximum(0);
    this.#firsts = firstPositions(this.ids, countTo(count), rowCount);
    this.sums = call("UnsortedSegmentSum", [values, choose(given.less(0), -1, this.#firsts), count]);
  }

  /** Gives each occurrence of an id the row of the first. All then compute, and write back, the same. */
  spread(sums: Tensor): Tensor {
    return gatherAlong(sums, this.#firsts);
  }
}

/** As int32, in which one that is out of range stays so. */
function narrowed(ids: Tensor, rowCount: number): Tensor {
  return (ids.dtype === "int64" ? ids.maximum(-1).minimum(rowCount) : ids).cast("int32");
}
