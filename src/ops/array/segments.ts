// Reductions of runs of slices that have equal, sorted segment ids. The last id decides the result's shape, so these
// are host routines.

import { call } from "../../core/dispatch.ts";
import { type DType, INDICES, isBigInteger, isComplex, isFloat, isInteger, NUMBERS, REALS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { elementCount, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { gatherAlong } from "../gradient-support.ts";
import { itemsPerElement, rowCopier, zeros } from "../host-elements.ts";
import { requireRank } from "../shape-support.ts";
import { type RowReduction, reduceRows } from "./row-reductions.ts";
import { shapeAfterPrefix } from "./support.ts";
import { extremeGradient, productGradient, type SegmentGradient, sumGradient } from "./unsorted-segments.ts";

/** The operators serve bigints as they do numbers, and storing a result wraps or rounds it. */
type Elements = Float64Array;

/** Combines the element at `from` into the one at `to`. */
type Accumulate = (result: Elements, to: number, data: Elements, from: number) => void;

const addInto: Accumulate = (result, to, data, from) => {
  result[to] += data[from];
};

const multiplyInto: Accumulate = (result, to, data, from) => {
  result[to] *= data[from];
};

/** A product of 32-bit integers can be too long for a double. */
const multiplyWordsInto: Accumulate = (result, to, data, from) => {
  result[to] = Math.imul(result[to], data[from]);
};

const multiplyComplexInto: Accumulate = (result, to, data, from) => {
  if (to % 2 === 1) return;
  const real = result[to] * data[from] - result[to + 1] * data[from + 1];
  result[to + 1] = result[to] * data[from + 1] + result[to + 1] * data[from];
  result[to] = real;
};

const maxInto: Accumulate = (result, to, data, from) => {
  if (!(data[from] < result[to])) result[to] = data[from];
};

const minInto: Accumulate = (result, to, data, from) => {
  if (!(data[from] > result[to])) result[to] = data[from];
};

function multiplierFor(dtype: DType): Accumulate {
  if (isComplex(dtype)) return multiplyComplexInto;
  return isInteger(dtype) && !isBigInteger(dtype) ? multiplyWordsInto : multiplyInto;
}

const meanGradient: SegmentGradient = (dy, { data, spread, reduce }) =>
  spread(dy).div(spread(reduce("Sum", call("OnesLike", [data]))));

interface Reduction {
  readonly dtypes: readonly DType[];
  readonly accumulator: (dtype: DType) => Accumulate;
  readonly gradient: SegmentGradient;
}

const REDUCTIONS: Record<string, Reduction> = {
  Sum: { dtypes: NUMBERS, accumulator: () => addInto, gradient: sumGradient },
  Mean: { dtypes: NUMBERS, accumulator: () => addInto, gradient: meanGradient },
  Prod: { dtypes: NUMBERS, accumulator: multiplierFor, gradient: productGradient },
  Max: { dtypes: REALS, accumulator: () => maxInto, gradient: extremeGradient },
  Min: { dtypes: REALS, accumulator: () => minInto, gradient: extremeGradient },
};

function checkSorted(ids: ArrayLike<number>): void {
  for (let at = 0; at < ids.length; at++) {
    if (ids[at] >= (at === 0 ? 0 : ids[at - 1])) continue;
    throw invalidArgument(`segment_ids must be sorted and not negative, but segment_ids[${at}] = ${ids[at]}.`);
  }
}

/** A segment without slices is 0, or 1 for a product. */
function reduceRuns(kind: string, x: HostTensor, ids: ArrayLike<number>, rows: number): HostResult {
  const reduced = zeros(x.dtype, x.shape.with(0, rows));
  const [data, result] = [x.data as Elements, reduced.data as Elements];
  const [sliceSize, parts] = [elementCount(x.shape.slice(1)), itemsPerElement(x.dtype)];
  const [copy, width] = [rowCopier(reduced, x, sliceSize), sliceSize * parts];
  const accumulate = REDUCTIONS[kind].accumulator(x.dtype);
  const asElement = (isBigInteger(x.dtype) ? BigInt : Number) as (value: number) => number;
  if (kind === "Prod") for (let at = 0; at < result.length; at += parts) result[at] = asElement(1);

  for (let first = 0, next = 0; first < ids.length; first = next) {
    const start = ids[first] * width;
    copy(ids[first], first);
    for (next = first + 1; next < ids.length && ids[next] === ids[first]; next++) {
      for (let at = 0; at < width; at++) accumulate(result, start + at, data, next * width + at);
    }
    if (kind === "Mean") for (let at = 0; at < width; at++) result[start + at] /= asElement(next - first);
  }
  return reduced;
}

for (const [kind, { dtypes, gradient }] of Object.entries(REDUCTIONS)) {
  defineOp(`Segment${kind}`, {
    inputs: { data: "T", segment_ids: "Tindices" },
    outputs: { output: "T" },
    attrs: { T: attr.type(dtypes), Tindices: attr.type(INDICES) },
    shape: ({ data, segment_ids }) => {
      requireRank("segment_ids", segment_ids, 1);
      return [UNKNOWN, ...shapeAfterPrefix("data", data, "segment_ids", segment_ids)];
    },
    *hostTask({ data, segment_ids: { numbers: ids } }, _, host) {
      checkSorted(ids);
      const rows = (ids.at(-1) ?? -1) + 1;
      if (kind === "Prod" || !isFloat(data.dtype)) return reduceRuns(kind, data, ids, rows);
      return yield* reduceRows(host, kind as RowReduction, data, rows, { to: new Int32Array(ids) });
    },
    grad: (dy, { data, segment_ids }, { outputs: { output } }) => ({
      data: gradient(dy, {
        data,
        output,
        spread: (x) => gatherAlong(x, segment_ids),
        reduce: (other, x) => call(`Segment${other}`, [x, segment_ids]),
      }),
    }),
  });
}
