// The data that `adapt` takes, as one batch after another.

import { isTensorSource, type TensorLike, toTensor } from "../../core/convert.ts";
import { describeKeys } from "../../core/describe.ts";
import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isAnyIterable } from "../../core/iterable.ts";
import { isPlainObject } from "../../core/nest.ts";
import type { Tensor } from "../../core/tensor.ts";

/** Examples along the first axis, alone or as the `x` of a batch for `fit`. */
export type AdaptBatch = TensorLike | { readonly x: TensorLike };

/** For `adapt`: all examples at once, or batches of them. An array of plain values is one batch. */
export type AdaptData = AdaptBatch | Iterable<AdaptBatch> | AsyncIterable<AdaptBatch>;

function isSeries(data: unknown): data is Iterable<AdaptBatch> | AsyncIterable<AdaptBatch> {
  if (typeof data !== "object" || data === null || ArrayBuffer.isView(data) || isTensorSource(data)) return false;
  if (Array.isArray(data)) return isTensorSource(data[0]) || isPlainObject(data[0]);
  return isAnyIterable(data);
}

function inputOf(batch: unknown): TensorLike {
  if (!isPlainObject(batch)) return batch as TensorLike;
  if ("x" in batch && !isPlainObject(batch.x)) return batch.x as TensorLike;
  const keys = describeKeys("x" in batch ? (batch.x as object) : batch);
  throw invalidArgument(`a batch has ${keys}, but must be one tensor. Map the data to what this layer takes.`);
}

/** @param dtype The one that plain values take. */
export async function* batchesOf(data: AdaptData, dtype: DType): AsyncIterable<Tensor> {
  for await (const batch of isSeries(data) ? data : [data]) yield toTensor(inputOf(batch), dtype);
}
