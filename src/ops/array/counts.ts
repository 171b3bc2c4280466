// Counting how often each integer occurs, or how many values fall in each of some bins.

import type { Index } from "../../compiler/ir/indexing.ts";
import { castTo, fill, map, toIndex } from "../../compiler/ir/map.ts";
import { add, cast, div, greaterEqual, isNan, less, max, not, sub } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { AT, ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { INDICES, isFloat } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, MAX_ELEMENTS, shapesAgree, showShape, sizesAgree } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { countValue, requireRank, requireShape } from "../shape-support.ts";
import { scatterRows } from "./scatter-lowering.ts";
import { countOf } from "./support.ts";

const COUNT_TYPES = attr.type([...INDICES, "float32", "float64"]);

/** Each row of the result counts an equal share of `ids`. Ids beyond the last bin are dropped. */
function bincount(ids: Value, weights: Value, isBinary: boolean, lowerer: Lowerer): Value {
  const [[shape], [dtype]] = [lowerer.shapes, lowerer.dtypes];
  const bins = shape[shape.length - 1];
  const idsPerRow = ids.size / elementCount(shape.slice(0, -1));
  lowerer.require(
    ids,
    (id) => greaterEqual(id, 0),
    saying`the integers to count must not be negative, but the one at [${AT}] is ${ELEMENT}.`,
  );
  const flat = ids.reshape([ids.size]);
  const targetOf = (at: Index) => ({
    row: at
      .div(idsPerRow)
      .mul(bins)
      .add(toIndex(flat.at([at]), bins)),
    isValid: less(flat.at([at]), Math.min(bins, MAX_ELEMENTS)),
  });
  // A float32 stops counting at 2^24.
  const wide = dtype === "float32" && !isBinary ? "float64" : dtype;
  const amounts = isBinary || weights.size === 0 ? fill(flat.shape, 1, wide) : castTo(weights, wide);
  return scatterRows(fill(shape, 0, wide), flat.size, targetOf, amounts, isBinary ? (_, one) => one : add);
}

function checkWeights(weights: Operand, ids: Operand, fit: boolean): void {
  if (fit || !(countOf(weights) > 0)) return;
  throw invalidArgument(
    `weights must be empty or have shape ${showShape(ids.shape)}, but has ${showShape(weights.shape)}.`,
  );
}

defineOp("Bincount", {
  inputs: { arr: "int32", size: "int32", weights: "T" },
  outputs: { bins: "T" },
  attrs: { T: COUNT_TYPES },
  hostInputs: ["size"],
  shape: ({ arr, size, weights }) => {
    checkWeights(weights, arr, sizesAgree(countOf(weights), countOf(arr)));
    return [countValue("size", size)];
  },
  lower: ({ arr, weights }, _, lowerer) => bincount(arr, weights, false, lowerer),
});

defineOp("DenseBincount", {
  inputs: { input: "Tidx", size: "Tidx", weights: "T" },
  outputs: { output: "T" },
  attrs: { Tidx: attr.type(INDICES), T: COUNT_TYPES, binary_output: attr.bool(false) },
  hostInputs: ["size"],
  shape: ({ input, size, weights }) => {
    checkWeights(weights, input, shapesAgree(weights.shape, input.shape));
    return [...requireRank("input", input, 0, 2).slice(0, -1), countValue("size", size)];
  },
  lower: ({ input, weights }, { binary_output }, lowerer) => bincount(input, weights, binary_output, lowerer),
});

// Values outside the range count towards the first or the last bin.
defineOp("HistogramFixedWidth", {
  inputs: { values: "T", value_range: "T", nbins: "int32" },
  outputs: { out: "dtype" },
  attrs: { T: COUNT_TYPES, dtype: attr.type(INDICES, "int32") },
  hostInputs: ["nbins"],
  shape: ({ value_range, nbins }) => {
    requireShape("value_range", value_range, [2]);
    const bins = countValue("nbins", nbins);
    if (bins === 0) throw invalidArgument("nbins must be at least 1, but is 0.");
    return [bins];
  },
  lower: ({ values, value_range }, { T }, lowerer) => {
    const [[bins]] = lowerer.shapes;
    const [lowest, highest] = [value_range.at([0]), value_range.at([1])];
    lowerer.require(
      map([], () => highest, T),
      (end) => less(lowest, end),
      saying`value_range must start below its end, which is ${ELEMENT}.`,
    );
    lowerer.require(values, (value) => not(isNan(value)), saying`values[${AT}] is NaN.`);
    const width = sub(div(cast(highest, "float64"), bins), div(cast(lowest, "float64"), bins));
    const flat = values.reshape([values.size]);
    // Integers are subtracted as float64, where they cannot wrap.
    const difference = isFloat(T) ? T : "float64";
    const binOf = (at: Index): Index => {
      const distance = sub(cast(max(flat.at([at]), lowest), difference), cast(lowest, difference));
      return toIndex(div(cast(distance, "float64"), width), bins);
    };
    const ones = fill(flat.shape, 1, "int32");
    return scatterRows(fill([bins], 0, "int32"), flat.size, (at) => ({ row: binOf(at) }), ones, add);
  },
});
