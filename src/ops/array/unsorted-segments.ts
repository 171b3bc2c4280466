// Reductions of the slices that have equal segment ids, in any order. Slices with a negative id are dropped.

import type { Index } from "../../compiler/ir/indexing.ts";
import { fill, toIndex } from "../../compiler/ir/map.ts";
import { add, greaterEqual, less, mul, select } from "../../compiler/ir/math.ts";
import { AT, ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, highestFinite, INDICES, lowestFinite, NUMBERS, REALS } from "../../core/dtype.ts";
import { MAX_ELEMENTS } from "../../core/shape.ts";
import { smaller } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { choose } from "../gradient-support.ts";
import { countValue } from "../shape-support.ts";
import { type Combine, scatterRows } from "./scatter-lowering.ts";
import { shapeAfterPrefix } from "./support.ts";

/** What the gradients of sorted and unsorted reductions need to know of a call. */
interface Segments {
  readonly data: Tensor;
  readonly output: Tensor;
  /** For each slice of the data, its segment's slice of `x`. */
  spread(x: Tensor): Tensor;
  /** Applies another reduction of the same segments. */
  reduce(kind: "Sum" | "Prod", x: Tensor): Tensor;
}

export type SegmentGradient = (dy: Tensor, segments: Segments) => Tensor;

export const sumGradient: SegmentGradient = (dy, { spread }) => spread(dy);

/** Elements that tie for the extreme share its gradient. */
export const extremeGradient: SegmentGradient = (dy, { data, output, spread, reduce }) => {
  const isExtreme = data.equal(spread(output));
  const ties = reduce("Sum", isExtreme.cast(dy.dtype));
  // An empty segment has no ties, and dividing by that would make its second derivative NaN.
  return choose(isExtreme, spread(dy.div(ties.maximum(1))), 0);
};

/** Dividing the product by an element fails at a zero, so zeros are counted and the rest multiplied without them. */
export const productGradient: SegmentGradient = (dy, { data, output, spread, reduce }) => {
  const isZero = data.equal(0);
  const zeros = reduce("Sum", isZero.cast("int32"));
  const nonzero = choose(isZero, 1, data);
  const others = choose(isZero, spread(reduce("Prod", nonzero)), spread(output).div(nonzero));
  return spread(choose(zeros.greater(1), 0, dy)).mul(others);
};

/** Gathers slices by id, with zeros for a negative id. */
function gatherByIds(ids: Tensor, x: Tensor): Tensor {
  return call("GatherNd", [x, ids.expandDims(-1)], { bad_indices_policy: "IGNORE" });
}

// As in TensorFlow, the later of two elements wins if either is NaN.
const largerOrLater: Combine = (current, given) => select(less(given, current), current, given);
const smallerOrLater: Combine = (current, given) => select(less(current, given), current, given);

interface Reduction {
  readonly dtypes: readonly DType[];
  readonly ids?: readonly DType[];
  /** The result for a segment that has no slices. */
  readonly initial: (dtype: DType) => number | bigint;
  readonly combine: Combine;
  readonly gradient: SegmentGradient;
}

const REDUCTIONS: Record<string, Reduction> = {
  Sum: { dtypes: NUMBERS, ids: ["int16", ...INDICES], initial: () => 0, combine: add, gradient: sumGradient },
  Prod: { dtypes: NUMBERS, initial: () => 1, combine: mul, gradient: productGradient },
  Max: { dtypes: REALS, initial: lowestFinite, combine: largerOrLater, gradient: extremeGradient },
  Min: { dtypes: REALS, initial: highestFinite, combine: smallerOrLater, gradient: extremeGradient },
};

for (const [kind, { dtypes, ids = INDICES, initial, combine, gradient }] of Object.entries(REDUCTIONS)) {
  defineOp(`UnsortedSegment${kind}`, {
    inputs: { data: "T", segment_ids: "Tindices", num_segments: "Tnumsegments" },
    outputs: { output: "T" },
    attrs: { T: attr.type(dtypes), Tindices: attr.type(ids), Tnumsegments: attr.type(INDICES, "int32") },
    hostInputs: ["num_segments"],
    takesOpenSizes: true,
    shape: ({ data, segment_ids, num_segments }) => [
      countValue("num_segments", num_segments),
      ...shapeAfterPrefix("data", data, "segment_ids", segment_ids),
    ],
    lower: ({ data, segment_ids }, { T }, lowerer) => {
      const [shape] = lowerer.shapes;
      const [count] = shape;
      if (data.size !== 0) {
        lowerer.require(
          segment_ids,
          (id) => less(id, smaller(count, MAX_ELEMENTS)),
          saying`segment_ids[${AT}] = ${ELEMENT} is not in [0, ${count}).`,
        );
      }
      const flat = segment_ids.reshape([segment_ids.size]);
      const targetOf = (at: Index) => ({ row: toIndex(flat.at([at]), count), isValid: greaterEqual(flat.at([at]), 0) });
      return scatterRows(fill(shape, initial(T), T), flat.size, targetOf, data, combine);
    },
    grad: (dy, { data, segment_ids, num_segments }, { outputs: { output } }) => ({
      data: gradient(dy, {
        data,
        output,
        spread: (x) => gatherByIds(segment_ids, x),
        reduce: (other, x) => call(`UnsortedSegment${other}`, [x, segment_ids, num_segments]),
      }),
    }),
  });
}
