// Gathers and scatters. An index that is out of range for its example stays so, and never reaches another's elements.

import { toIntegers } from "../../../core/convert.ts";
import { call } from "../../../core/dispatch.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { resolveGatherAxes } from "../../../ops/array/gather-lowering.ts";
import { productOf, sizesOf, widened } from "../../../ops/array/support.ts";
import { choose, valuesOf } from "../../../ops/gradient-support.ts";
import { exampleDims, type MappedBatch, moveAxis, prefixed } from "../batch.ts";
import { type ExampleValues, isMapped } from "../mapped.ts";
import { again, type BatchingRules, leading, type MappedCall, rankOf, sameRule } from "../rule.ts";

function gather({ batch, attrs, inputs: [table, indices, along] }: MappedCall): Tensor[] | undefined {
  if (along?.tensor.isSymbolic) return undefined;
  const given = { axis: along ? valuesOf(along.tensor)[0] : 0, batchDims: (attrs.batch_dims as number) ?? 0 };
  const { axis, batchDims } = resolveGatherAxes(exampleDims(table) ?? [], exampleDims(indices) ?? [], given);
  const pick = (from: Tensor, at: Tensor, pickedAxis: number, batch_dims = 0): Tensor =>
    call("GatherV2", [from, at, toIntegers(pickedAxis)], { batch_dims });
  if (batchDims === 0 && !isMapped(indices)) return [pick(table.tensor, indices.tensor, axis + 1)];
  if (batchDims === 0 && !isMapped(table)) return [moveAxis(pick(table.tensor, indices.tensor, axis), axis, 0)];
  return [pick(batch.rows(table), batch.rows(indices), axis + 1, batchDims + 1)];
}

/** Puts the number of its example before each vector of coordinates. */
function withExampleNumbers(batch: MappedBatch, coordinates: ExampleValues): Tensor {
  const rows = widened(batch.rows(coordinates));
  const numbers = batch.numbers(rankOf(coordinates)).cast(rows.dtype);
  const column = call("BroadcastTo", [numbers, toIntegers(sizesOf(rows).with(-1, 1))]);
  return call("ConcatV2", [column, rows, toIntegers(-1)]);
}

function gatherNd(mapped: MappedCall): Tensor[] {
  const [table, coordinates] = mapped.inputs;
  if (!isMapped(table)) return again(mapped, [table.tensor, coordinates.tensor]);
  return again(mapped, [table.tensor, withExampleNumbers(mapped.batch, coordinates)], { Tindices: undefined });
}

/** A lone vector of indices means something else to a scatter, so it is left to the loop. */
function scatterIntoZeros(mapped: MappedCall): Tensor[] | undefined {
  const { batch } = mapped;
  const [coordinates, updates, shape] = mapped.inputs;
  if (rankOf(coordinates) < 2) return undefined;
  const operands = [
    withExampleNumbers(batch, coordinates),
    batch.rows(updates),
    prefixed(batch.size, widened(shape.tensor)),
  ];
  return again(mapped, operands, { Tindices: undefined });
}

function scatterInto(mapped: MappedCall): Tensor[] | undefined {
  const { batch } = mapped;
  const [base, coordinates, updates] = mapped.inputs;
  if (rankOf(coordinates) < 2) return undefined;
  const operands = [batch.rows(base), withExampleNumbers(batch, coordinates), batch.rows(updates)];
  return again(mapped, operands, { Tindices: undefined });
}

/** The examples' segments lie end to end. A negative id is still dropped, and one that is too large still refused. */
function reduceSegments(mapped: MappedCall): Tensor[] {
  const { batch } = mapped;
  const [data, ids, { tensor: segments }] = mapped.inputs;
  const count = segments.isSymbolic ? segments.cast("int32").reshape([]) : valuesOf(segments)[0];
  const own = widened(batch.rows(ids));
  const [each, all] = [count, productOf([batch.size, count])].map((size) => toIntegers(size).cast(own.dtype));
  const within = own.add(batch.numbers(rankOf(ids)).cast(own.dtype).mul(each));
  const places = choose(own.less(0), own, choose(own.less(each), within, own.maximum(all)));
  const [joined] = again(mapped, [batch.rows(data), places, all], { Tindices: undefined, Tnumsegments: undefined });
  return [joined.reshape([batch.size, count, ...sizesOf(joined).slice(1)])];
}

export const indexingRules = (): BatchingRules => ({
  ...sameRule("Gather GatherV2", gather),
  ...sameRule("TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin", scatterInto),
  ...sameRule("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin", reduceSegments),
  GatherNd: gatherNd,
  ScatterNd: scatterIntoZeros,
  ResourceGather: (mapped) => (mapped.attrs.batch_dims === 0 ? leading(1)(mapped) : undefined),
  ResourceGatherNd: leading(1),
});
