// Ops that have a batch axis of their own. The examples join that axis. Where each example has its own filter or
// statistics, they join the channels instead, as the groups of a grouped convolution.

import { toIntegers } from "../../../core/convert.ts";
import { isFullyKnown, normalizeAxis, shapesAgree } from "../../../core/shape.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { productOf, type Size, sizesOf } from "../../../ops/array/support.ts";
import { dimsOf, sizeOf, zerosLike } from "../../../ops/gradient-support.ts";
import { channelAxisOf } from "../../../ops/nn/support.ts";
import { exampleDims, type MappedBatch, moveAxis } from "../batch.ts";
import { asRows, type ExampleValues, isMapped, shared } from "../mapped.ts";
import {
  again,
  type BatchingRule,
  type BatchingRules,
  type MappedCall,
  rankOf,
  sameRule,
  withRowsAt,
} from "../rule.ts";
import { aligned } from "./elementwise.ts";

/** Lays the rows end to end along one of their axes. */
function joinAlong(rows: Tensor, axis: number): Tensor {
  const [count, ...sizes] = sizesOf(rows);
  return moveAxis(rows, 0, axis).reshape(sizes.with(axis, productOf([count, sizes[axis]])));
}

/** Undoes `joinAlong`. `each` is the size of that axis for one example. */
function splitAlong({ size }: MappedBatch, joined: Tensor, axis: number, each: Size = -1): Tensor {
  return moveAxis(joined.reshape(sizesOf(joined).toSpliced(axis, 1, size, each)), axis, 0);
}

/** The sizes of a tensor after `joinAlong`. A convolution's height and width alone stay as they are. */
function joinedSizes({ size }: MappedBatch, sizes: Tensor, axis: number, rank: number): Tensor {
  if (sizes.dims?.[0] === 2) return sizes;
  const factors = Array.from({ length: rank }, (_, at) => (at === axis ? size : 1));
  return sizes.mul(toIntegers(factors).cast(sizes.dtype));
}

/** @param sizesAt The position of an input that holds the result's sizes. */
function joiningBatches(positions: readonly number[], sizesAt?: number): BatchingRule {
  return (mapped) => {
    const rows = withRowsAt(mapped, positions);
    if (!rows || !mapped.types[0].shape) return undefined;
    const { batch, inputs } = mapped;
    const joined = rows.map((x, at) => {
      if (at === sizesAt) return joinedSizes(batch, x, 0, rankOf(inputs[positions[0]]));
      return positions.includes(at) ? joinAlong(x, 0) : x;
    });
    return again(mapped, joined).map((output) => splitAlong(batch, output, 0, sizeOf(rows[positions[0]], 1)));
  };
}

function softmaxCrossEntropy(mapped: MappedCall): ReturnType<BatchingRule> {
  const [features, labels] = mapped.inputs.map(exampleDims);
  if (isFullyKnown(features) && isFullyKnown(labels) && shapesAgree(features, labels)) {
    return joiningBatches([0, 1])(mapped);
  }
  const [a, b] = aligned(mapped.inputs);
  const inputs = [a.add(zerosLike(b)), b.add(zerosLike(a))].map(asRows);
  return joiningBatches([0, 1])({ ...mapped, inputs });
}

/** One transform may serve all of an example's images. */
function projective(mapped: MappedCall): ReturnType<BatchingRule> {
  const [images, transforms] = mapped.inputs.map((x) => exampleDims(x)?.[0]);
  return images === transforms ? joiningBatches([0, 1])(mapped) : undefined;
}

/** What each input, and then the output, is. */
type Role = "image" | "filter" | "image sizes" | "filter sizes";

/** @param groupAxis The axis of the filter along which its groups lie. */
function convolution(roles: readonly Role[], groupAxis: number): BatchingRule {
  const imageAt = roles.indexOf("image");
  const filterAt = roles.indexOf("filter");
  const sizesAt = roles.indexOf("image sizes");
  return (mapped) => {
    const { batch, inputs, attrs } = mapped;
    if (inputs[filterAt] && !isMapped(inputs[filterAt])) {
      return joiningBatches([imageAt], sizesAt < 0 ? undefined : sizesAt)(mapped);
    }
    // A convolution needs at least one group.
    if (batch.size === 0) return undefined;
    const rank = rankOf(inputs[imageAt]);
    const axisOf = (role: Role): number =>
      role.startsWith("image") ? channelAxisOf(rank, attrs.data_format as string) : normalizeAxis(groupAxis, rank);
    const joined = inputs.map((x, at) =>
      roles[at].endsWith("sizes")
        ? joinedSizes(batch, x.tensor, axisOf(roles[at]), rank)
        : joinAlong(batch.rows(x), axisOf(roles[at])),
    );
    const axis = axisOf(roles[inputs.length]);
    return [splitAlong(batch, again(mapped, joined)[0], axis, knownSize(mapped, 0, axis))];
  };
}

function knownSize({ types }: MappedCall, output: number, axis: number): number | undefined {
  const size = types[output].shape?.[axis];
  return Number.isInteger(size) ? size : undefined;
}

function convolutionRules(names: string, groupAxis: number): BatchingRules {
  const [forward, ofInput, ofFilter] = names.split(" ");
  return {
    [forward]: convolution(["image", "filter", "image"], groupAxis),
    [ofInput]: convolution(["image sizes", "filter", "image", "image"], groupAxis),
    [ofFilter]: convolution(["image", "filter sizes", "image", "filter"], groupAxis),
  };
}

/** Beside images and vectors of channels, these ops pass on scratch space that holds nothing. */
function batchNorm(mapped: MappedCall): (Tensor | ExampleValues)[] | undefined {
  const { batch, inputs, attrs } = mapped;
  if (batch.size === 0 || inputs.some((x) => rankOf(x) === 0 && isMapped(x))) return undefined;
  const axisIn = (rank: number): number => (rank === 1 ? 0 : channelAxisOf(rank, attrs.data_format as string));
  const joined = inputs.map((x) => (rankOf(x) === 0 ? x.tensor : joinAlong(batch.rows(x), axisIn(rankOf(x)))));
  return again(mapped, joined).map((output, at) => {
    const rank = dimsOf(output).length;
    if (rank === 0) return shared(output);
    return splitAlong(batch, output, axisIn(rank), knownSize(mapped, at, axisIn(rank)));
  });
}

export const imageRules = (): BatchingRules => ({
  ...sameRule(
    `AvgPool AvgPool3D MaxPool MaxPoolV2 MaxPool3D LRN ExtractImagePatches Dilation2D SpaceToDepth DepthToSpace
    ResizeBilinear ResizeBicubic ResizeArea ResizeNearestNeighbor ResizeNearestNeighborGrad ScaleAndTranslate Multinomial`,
    joiningBatches([0]),
  ),
  ...sameRule(
    `SparseSoftmaxCrossEntropyWithLogits InTopK InTopKV2 LowerBound UpperBound ResizeBilinearGrad ResizeBicubicGrad
    ScaleAndTranslateGrad`,
    joiningBatches([0, 1]),
  ),
  ...sameRule(
    "MaxPoolGrad MaxPoolGradV2 MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGrad MaxPool3DGradGrad LRNGrad",
    joiningBatches([0, 1, 2]),
  ),
  ...sameRule("AvgPoolGrad AvgPool3DGrad", joiningBatches([1], 0)),
  ...sameRule(
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
    batchNorm,
  ),
  ...convolutionRules("Conv2D Conv2DBackpropInput Conv2DBackpropFilter", -1),
  ...convolutionRules("Conv3D Conv3DBackpropInputV2 Conv3DBackpropFilterV2", -1),
  ...convolutionRules(
    "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter",
    -2,
  ),
  ...sameRule("ImageProjectiveTransformV2 ImageProjectiveTransformV3", projective),
  ReverseSequence: (mapped) => (mapped.attrs.batch_dim === 0 ? joiningBatches([0, 1])(mapped) : undefined),
  SoftmaxCrossEntropyWithLogits: softmaxCrossEntropy,
});
