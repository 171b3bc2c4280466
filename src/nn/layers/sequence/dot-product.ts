// Scaled dot-product attention between projected heads, and the masks that follow from positions. The compiler knows
// this chain of ops, and computes a long one a block of rows at a time.

import { toIntegers } from "../../../core/convert.ts";
import { call } from "../../../core/dispatch.ts";
import { widenedHalf } from "../../../core/dtype.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { dropout } from "../../../ops/api/nn.ts";
import { choose, dimsOf, scalarLike, sizeOf } from "../../../ops/gradient-support.ts";

/** Finite, so that a query that may attend to nothing gives no NaN. */
const MASKED_SCORE = -1e30;

/** The last `count` positions before `end`. As one range of sizes, they let the compiler skip what a causal mask hides. */
export function positionsBefore(end: number | Tensor, count: number | Tensor): Tensor {
  return call("Range", [toIntegers(end).sub(count), end, 1].map(toIntegers));
}

/** Which keys a query may attend to. */
interface Visibility {
  /** [batch, queries, keys], in which any size may be 1. */
  readonly mask: Tensor | undefined;
  readonly isCausal: boolean;
  readonly slidingWindow: number | undefined;
}

/** A mask that broadcasts over [batch, key heads, group, queries, keys], unless all pairs are allowed. */
export function allowedPairs(
  queryPositions: Tensor,
  keyPositions: Tensor,
  { mask, isCausal, slidingWindow }: Visibility,
): Tensor | undefined {
  const rows = queryPositions.expandDims(1);
  const masks = mask ? [mask.expandDims(1).expandDims(1)] : [];
  if (isCausal) masks.push(rows.greaterEqual(keyPositions));
  if (slidingWindow) masks.push(rows.sub(keyPositions).abs().less(slidingWindow));
  return masks.length > 0 ? masks.reduce((all, one) => call("LogicalAnd", [all, one])) : undefined;
}

/**
 * Neighbouring heads of the queries form a group that shares a head of the keys and values, which is never repeated.
 * @param queries [batch, queries, heads, size], already scaled.
 * @param keys [batch, key heads, keys, size], as are `values`.
 * @returns [batch, queries, heads * size of a value].
 */
export function attend(
  queries: Tensor,
  keys: Tensor,
  values: Tensor,
  allowed: Tensor | undefined,
  dropoutRate: number,
): Tensor {
  const [, , heads, size] = dimsOf(queries);
  const [, keyHeads, , valueSize] = dimsOf(values);
  const grouped = queries.reshape([sizeOf(queries, 0), sizeOf(queries, 1), keyHeads, heads / keyHeads, size]);
  const products = grouped.transpose([0, 2, 3, 1, 4]).matMul(keys.expandDims(2), { transposeB: true });
  const scores = products.cast(widenedHalf(queries.dtype));
  const masked = allowed ? choose(allowed, scores, scalarLike(MASKED_SCORE, scores)) : scores;
  const attention = masked.softmax().cast(queries.dtype);
  const weights = dropoutRate > 0 ? dropout(attention, dropoutRate) : attention;
  const mixed = weights.matMul(values.expandDims(2)).transpose([0, 3, 1, 2, 4]);
  return mixed.reshape([sizeOf(mixed, 0), sizeOf(mixed, 1), heads * valueSize]);
}
