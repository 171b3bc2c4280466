// Ops that are told axes, sizes or bounds. Those make room for the examples' axis, which comes first.

import { toIntegers, toTensor } from "../../../core/convert.ts";
import { call } from "../../../core/dispatch.ts";
import type { Attrs } from "../../../core/op.ts";
import { isFullyKnown } from "../../../core/shape.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { dimsOf } from "../../../ops/gradient-support.ts";
import { exampleDims, prefixed, withRowRank } from "../batch.ts";
import { type ExampleValues, isMapped, shared } from "../mapped.ts";
import {
  again,
  type BatchingRule,
  type BatchingRules,
  type MappedCall,
  sameRule,
  withRowsAt,
  withRowsOfData,
} from "../rule.ts";

export const nextAxis = (axis: number): number => (axis < 0 ? axis : axis + 1);

/** `nextAxis` in integer ops alone, which a tracer folds. */
const nextAxes = (axes: Tensor): Tensor => axes.add(axes.add(1).maximum(0).minimum(1));

/** Changes the input at a position, which may count from the end. All data gets rows. */
function changing(position: number, change: (x: Tensor, call: MappedCall) => Tensor): BatchingRule {
  return (mapped) => {
    const inputs = withRowsOfData(mapped);
    return again(mapped, inputs.with(position, change(inputs.at(position) as Tensor, mapped)));
  };
}

function withNextAxis(mapped: MappedCall, inputs: readonly Tensor[] | undefined): Tensor[] | undefined {
  return inputs && again(mapped, inputs, { axis: nextAxis(mapped.attrs.axis as number) });
}

function squeeze(mapped: MappedCall): Tensor[] | undefined {
  const [{ tensor }] = mapped.inputs;
  const axes = mapped.attrs.squeeze_dims as number[];
  if (axes.length > 0) return again(mapped, [tensor], { squeeze_dims: axes.map(nextAxis) });
  const { shape } = mapped.types[0];
  return isFullyKnown(shape) ? [tensor.reshape([mapped.batch.size, ...shape])] : undefined;
}

function reshape({ batch, inputs: [x, sizes], types: [{ shape }] }: MappedCall): Tensor[] {
  return [x.tensor.reshape(isFullyKnown(shape) ? [batch.size, ...shape] : prefixed(batch.size, sizes.tensor))];
}

function broadcastRows({ batch, types }: MappedCall, rows: Tensor, sizes: Tensor): Tensor[] | undefined {
  const { shape } = types[0];
  return shape ? [call("BroadcastTo", [withRowRank(rows, shape.length), prefixed(batch.size, sizes)])] : undefined;
}

function pad(mapped: MappedCall): Tensor[] | undefined {
  const inputs = withRowsAt(mapped, [0]);
  if (!inputs) return undefined;
  const none = toTensor([[0, 0]], inputs[1].dtype);
  return again(mapped, inputs.with(1, call("ConcatV2", [none, inputs[1], toIntegers(0)])));
}

/** The bounds of a strided slice, after an entry that takes all rows. */
function acrossRows({ attrs, inputs }: MappedCall): { bounds: Tensor[]; masks: Attrs } {
  const bounds = [0, 0, 1].map((first, at) => prefixed(first, inputs[at + 1].tensor));
  const shifted = (name: string, first: number): [string, number] => [name, ((attrs[name] as number) << 1) | first];
  const whole = ["begin_mask", "end_mask"].map((name) => shifted(name, 1));
  const others = ["ellipsis_mask", "new_axis_mask", "shrink_axis_mask"].map((name) => shifted(name, 0));
  return { bounds, masks: Object.fromEntries([...whole, ...others]) };
}

function stridedSlice(mapped: MappedCall): Tensor[] {
  const { bounds, masks } = acrossRows(mapped);
  return again(mapped, [mapped.inputs[0].tensor, ...bounds], masks);
}

function stridedSliceGradient(mapped: MappedCall): Tensor[] {
  const { bounds, masks } = acrossRows(mapped);
  const { batch, inputs } = mapped;
  return again(mapped, [prefixed(batch.size, inputs[0].tensor), ...bounds, inputs[4].tensor], masks);
}

function stridedSliceUpdate(mapped: MappedCall): Tensor[] | undefined {
  const { bounds, masks } = acrossRows(mapped);
  const [whole, value] = [mapped.batch.rows(mapped.inputs[0]), mapped.inputs[4]];
  if (!isMapped(value)) return again(mapped, [whole, ...bounds, value.tensor], masks);
  const { rank } = call("StridedSlice", [whole, ...bounds], masks);
  if (rank === null || rank < dimsOf(value.tensor).length) return undefined;
  return again(mapped, [whole, ...bounds, withRowRank(value.tensor, rank - 1)], masks);
}

/** All examples have one shape, so what is computed from it is shared, and can serve as sizes. */
function exampleShape(x: ExampleValues, { types: [{ dtype }] }: MappedCall): Tensor {
  const dims = exampleDims(x);
  if (isFullyKnown(dims)) return toTensor(dims, dtype);
  const whole = call("Shape", [x.tensor], { out_type: dtype });
  return x.packing === "rows" ? call("Slice", [whole, toIntegers([1]), toIntegers([-1])]) : whole;
}

/** These need no known rank. */
export const shapeRules = (): BatchingRules => ({
  ...sameRule("Shape ShapeN", (mapped) => mapped.inputs.map((x) => shared(exampleShape(x, mapped)))),
  Size: (mapped) => [shared(exampleShape(mapped.inputs[0], mapped).prod({ axis: 0 }))],
  Rank: (mapped) => [shared(call("Size", [exampleShape(mapped.inputs[0], mapped)]))],
});

export const axisRules = (): BatchingRules => ({
  ...sameRule(
    `Sum Mean Prod Max Min All Any EuclideanNorm ArgMax ArgMin Cumsum Cumprod CumulativeLogsumexp ReverseV2 Roll
    ExpandDims ConcatV2 SplitV`,
    changing(-1, nextAxes),
  ),
  ...sameRule("Concat Split", changing(0, nextAxes)),
  ...sameRule(
    "Transpose ConjugateTranspose",
    changing(1, (order) => prefixed(0, nextAxes(order))),
  ),
  ...sameRule("Pack Unpack", (mapped) => withNextAxis(mapped, withRowsOfData(mapped))),
  ...sameRule("Pad PadV2 MirrorPad MirrorPadGrad", pad),
  Tile: changing(1, (counts) => prefixed(1, counts)),
  OneHot: (mapped) => withNextAxis(mapped, withRowsAt(mapped, [0])),
  Squeeze: squeeze,
  Reshape: reshape,
  BroadcastTo: (mapped) => broadcastRows(mapped, mapped.inputs[0].tensor, mapped.inputs[1].tensor),
  Fill: (mapped) =>
    broadcastRows(mapped, mapped.inputs[1].tensor.reshape([mapped.batch.size]), mapped.inputs[0].tensor),
  Slice: (mapped) => {
    const [x, begin, size] = withRowsOfData(mapped);
    return again(mapped, [x, prefixed(0, begin), prefixed(-1, size)]);
  },
  StridedSlice: stridedSlice,
  StridedSliceGrad: stridedSliceGradient,
  TensorStridedSliceUpdate: stridedSliceUpdate,
});
