// Sparse, ragged and string kernels. They are TensorFlow's, but with int32 for its int64 indices.

import { call, dispatch } from "../../core/dispatch.ts";
import type { Tensor } from "../../core/tensor.ts";
import { as, floats, givingList, immediate, promoted, type TfjsKernels } from "../kernel.ts";

const wide = (indices: Tensor): Tensor => as("int64", indices);

interface RaggedParams {
  readonly paramsNestedSplits?: Tensor[];
  readonly paramsDenseValues: Tensor;
  readonly indices: Tensor;
}

interface RaggedParts {
  readonly shape: Tensor;
  readonly values: Tensor;
  readonly defaultValue: Tensor;
  readonly rowPartitionTensors?: Tensor[];
}

interface NGrams {
  readonly separator: string;
  readonly nGramWidths: readonly number[];
  readonly leftPad: string;
  readonly rightPad: string;
  readonly padWidth: number;
  readonly preserveShortSequences: boolean;
}

interface Replacement {
  readonly pattern: string;
  readonly rewrite: string;
  readonly replaceGlobal: boolean;
}

export const IRREGULAR: TfjsKernels = {
  SparseFillEmptyRows: immediate(({ indices, values, denseShape, defaultValue }) =>
    dispatch("SparseFillEmptyRows", [wide(indices), values, wide(denseShape), as(values.dtype, defaultValue)]),
  ),
  SparseReshape: immediate(({ inputIndices, inputShape, newShape }) =>
    dispatch("SparseReshape", [inputIndices, inputShape, newShape].map(wide)),
  ),
  SparseSegmentSum: immediate(({ data, indices, segmentIds }) => call("SparseSegmentSum", [data, indices, segmentIds])),
  SparseSegmentMean: immediate(({ data, indices, segmentIds }) =>
    as(data.dtype, call("SparseSegmentMean", [floats(data), indices, segmentIds])),
  ),
  RaggedGather: givingList(
    immediate(({ paramsNestedSplits = [], paramsDenseValues, indices }: RaggedParams) =>
      dispatch("RaggedGather", [...paramsNestedSplits, paramsDenseValues, indices], {
        PARAMS_RAGGED_RANK: paramsNestedSplits.length,
        OUTPUT_RAGGED_RANK: paramsNestedSplits.length + indices.sizes.length - 1,
      }),
    ),
  ),
  RaggedRange: immediate(({ starts, limits, deltas }) => dispatch("RaggedRange", promoted(starts, limits, deltas))),
  RaggedTensorToTensor: immediate(
    ({ shape, values, defaultValue, rowPartitionTensors = [] }: RaggedParts, attrs: { rowPartitionTypes: string[] }) =>
      call("RaggedTensorToTensor", [shape, values, defaultValue, ...rowPartitionTensors], {
        row_partition_types: attrs.rowPartitionTypes,
      }),
  ),
  StringNGrams: immediate(({ data, dataSplits }, attrs: NGrams) =>
    dispatch("StringNGrams", [data, dataSplits], {
      separator: attrs.separator,
      ngram_widths: attrs.nGramWidths,
      left_pad: attrs.leftPad,
      right_pad: attrs.rightPad,
      pad_width: attrs.padWidth,
      preserve_short_sequences: attrs.preserveShortSequences,
    }),
  ),
  StringSplit: immediate(({ input, delimiter }, { skipEmpty }: { skipEmpty: boolean }) =>
    dispatch("StringSplit", [input, delimiter], { skip_empty: skipEmpty }),
  ),
  StringToHashBucketFast: immediate(({ input }, { numBuckets }: { numBuckets: number }) =>
    call("StringToHashBucketFast", [input], { num_buckets: numBuckets }),
  ),
  StaticRegexReplace: immediate(({ x }, { pattern, rewrite, replaceGlobal }: Replacement) =>
    call("StaticRegexReplace", [x], { pattern, rewrite, replace_global: replaceGlobal }),
  ),
};
