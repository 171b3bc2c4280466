// Reductions, scans, counts and orderings.

import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { fromElements } from "../../core/literal.ts";
import type { Tensor } from "../../core/tensor.ts";
import {
  as,
  floats,
  immediate,
  kernelsFor,
  numbers,
  promoted,
  replacingNan,
  scalar,
  select,
  sizesOf,
  type TfjsKernel,
  type TfjsKernels,
  traced,
} from "../kernel.ts";

interface Reduction {
  readonly axis: number | number[] | null;
  /** Max's name for `axis`. */
  readonly reductionIndices?: number | number[];
  readonly keepDims?: boolean;
}

function reduction(op: string, prepare = (x: Tensor): Tensor => x): TfjsKernel {
  return traced(({ x }, { axis, reductionIndices, keepDims }: Reduction, tf) => {
    const axes = tf.util.parseAxisParam(reductionIndices ?? axis, sizesOf(x));
    const name = (x.dtype === "bool" && { Max: "Any", Min: "All" }[op]) || op;
    return call(name, [prepare(x), toIntegers([...new Set(axes)])], { keep_dims: Boolean(keepDims) });
  });
}

interface Scan {
  readonly axis: number;
  readonly exclusive: boolean;
  readonly reverse: boolean;
}

interface Sampling {
  readonly numSamples: number;
  readonly seed: number;
  readonly normalized: boolean;
}

interface Normalization {
  readonly depthRadius: number;
  readonly bias: number;
  readonly alpha: number;
  readonly beta: number;
}

const localResponse = ({ depthRadius, bias, alpha, beta }: Normalization) => ({
  depth_radius: depthRadius,
  bias,
  alpha,
  beta,
});

/** TensorFlow.js takes all NaNs for one value, so floats are told apart by their bits, with one NaN and one zero. */
function unique(x: Tensor, axis: number): Tensor[] {
  if (x.dtype !== "float32") return dispatch("UniqueV2", [x, toIntegers([axis])]);
  const canonical = select(x.equal(0), scalar(0, "float32"), replacingNan(x, Number.NaN));
  const [bits, indices] = unique(call("Bitcast", [canonical], { type: "int32" }), axis);
  return [call("Bitcast", [bits], { type: "float32" }), indices];
}

export const REDUCTIONS: TfjsKernels = {
  ...kernelsFor(["All", "Any", "Max", "Min"], reduction),
  ...kernelsFor(["Sum", "Prod"], (op) => reduction(op, numbers)),
  Mean: reduction("Mean", floats),
  ...kernelsFor(["ArgMax", "ArgMin"], (op) =>
    traced(({ x }, { axis }: { axis: number }, tf) => {
      const [dimension = 0] = tf.util.parseAxisParam(axis, sizesOf(x));
      return call(op, [x.rank === 0 ? x.reshape([1]) : x, toIntegers(dimension)], { output_type: "int32" });
    }),
  ),
  ...kernelsFor(["Cumsum", "Cumprod"], (op) =>
    traced(({ x }, { axis, exclusive, reverse }: Scan) =>
      call(op, [numbers(x), toIntegers(axis)], { exclusive, reverse }),
    ),
  ),
  Softmax: immediate(({ logits }) => floats(logits).softmax()),
  LRN: traced(({ x }, attrs: Normalization) => call("LRN", [floats(x)], localResponse(attrs))),
  LRNGrad: traced(({ x, y, dy }, attrs: Normalization) =>
    call("LRNGrad", [dy, x, y].map(floats), localResponse(attrs)),
  ),
  UnsortedSegmentSum: traced(({ x, segmentIds }, { numSegments }: { numSegments: number }) =>
    call("UnsortedSegmentSum", [numbers(x), segmentIds, toIntegers(numSegments)]),
  ),
  Bincount: traced(({ x, weights }, { size }: { size: number }) => call("Bincount", [x, toIntegers(size), weights])),
  DenseBincount: traced(({ x, weights }, { size, binaryOutput = false }: { size: number; binaryOutput?: boolean }) =>
    call("DenseBincount", [x, toIntegers(size), weights], { binary_output: binaryOutput }),
  ),
  TopK: immediate(({ x }, { k, sorted }: { k: number; sorted: boolean }) => {
    const [values, indices] = dispatch("TopKV2", [numbers(x), toIntegers(k)], { sorted });
    return [as(x.dtype, values), indices];
  }),
  Unique: immediate(({ x }, { axis }: { axis: number }) => unique(x, axis)),
  SearchSorted: immediate(({ sortedSequence, values }, { side }: { side: string }) =>
    call(side === "left" ? "LowerBound" : "UpperBound", promoted(sortedSequence, values)),
  ),
  Multinomial: immediate(({ logits }, { numSamples, seed, normalized }: Sampling) => {
    // The seed is any number, usually a fraction, so all of its bits are used.
    const bits = fromElements("int32", [2], new Int32Array(Float64Array.of(seed).buffer));
    const scores = normalized ? floats(logits).log() : logits;
    return call("StatelessMultinomial", [scores, toIntegers(numSamples), bits], { output_dtype: "int32" });
  }),
};
