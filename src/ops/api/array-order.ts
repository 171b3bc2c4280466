// Sorting, searching and counting. Sorting is stable, and NaN counts as the largest number.

import { range } from "../../core/arrays.ts";
import { type IntegersLike, type TensorLike, toIntegers, toTensor, toTensors } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { normalizeAxis, shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { productOf, sizesOf } from "../array/support.ts";
import { dimsOf, reshapeLike, sizeOf } from "../gradient-support.ts";
import { DTYPE_RULES } from "./arguments.ts";
import type { IndexTypeOptions } from "./array-shape.ts";

/** The `k` largest elements along the last axis, from the largest down, and their int32 positions. */
export function topK(x: TensorLike, k: TensorLike = 1, ...surplus: []): { values: Tensor; indices: Tensor } {
  checkNoSurplus("topK", surplus);
  const [values, indices] = dispatch("TopKV2", [toTensor(x), toIntegers(k)]);
  return { values, indices };
}

/** For each row of `predictions`, whether the class that `targets` names is among its `k` highest, ties included. */
export function inTopK(targets: IntegersLike, predictions: TensorLike, k: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("inTopK", surplus);
  const classes = toIntegers(targets);
  return call("InTopKV2", [toTensor(predictions), classes, toTensor(k, classes.dtype)]);
}

/** For `sort` and `argSort`. */
export interface SortOptions {
  /** By default the last. */
  axis?: number;
  /** `"ASCENDING"` by default. */
  direction?: "ASCENDING" | "DESCENDING";
}

const SORT_RULES = { axis: is.checkedInUse, direction: is.oneOf(["ASCENDING", "DESCENDING"]) };

function sortAlong(caller: string, given: TensorLike, options: SortOptions, part: "values" | "indices"): Tensor {
  const { axis = -1, direction = "ASCENDING" } = checkOptions(caller, options, SORT_RULES);
  return locating(caller, () => {
    const x = toTensor(given);
    const last = dimsOf(x).length - 1;
    const chosen = normalizeAxis(axis, last + 1);
    const order = range(0, last + 1)
      .with(chosen, last)
      .with(last, chosen);
    const swap = (y: Tensor): Tensor => (chosen === last ? y : y.transpose(order));
    const length = toIntegers(sizeOf(x, chosen));
    if (direction === "DESCENDING") return swap(topK(swap(x), length)[part]);
    // Reversing before and after keeps ties in order, and unlike negation it suits every dtype.
    const flip = (y: Tensor): Tensor => call("ReverseV2", [y, toIntegers([last])]);
    const sorted = flip(topK(flip(swap(x)), length)[part]);
    return swap(part === "values" ? sorted : length.sub(1).sub(sorted));
  });
}

/** The elements in order along an axis. NaN counts as the largest. */
export function sort(x: TensorLike, options: SortOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("sort", surplus);
  return sortAlong("sort", x, options, "values");
}

/** The int32 positions that put the elements in order along an axis. Equal elements keep their order. */
export function argSort(x: TensorLike, options: SortOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("argSort", surplus);
  return sortAlong("argSort", x, options, "indices");
}

/** For `searchSorted`. */
export interface SearchSortedOptions extends IndexTypeOptions {
  /** Whether a value goes before the elements that equal it (`"left"`, the default) or after them. */
  side?: "left" | "right";
}

const SEARCH_RULES = { side: is.oneOf(["left", "right"]), dtype: is.dtype };

/** Where each of `values` would go in its row of `sorted`. The two have the same shape but for the last axis. */
export function searchSorted(
  sorted: TensorLike,
  values: TensorLike,
  options: SearchSortedOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("searchSorted", surplus);
  const { side = "left", dtype } = checkOptions("searchSorted", options, SEARCH_RULES);
  const op = side === "left" ? "LowerBound" : "UpperBound";
  return locating("searchSorted", () => {
    const operands = toTensors([sorted, values]);
    const [rows, wanted] = operands.map(dimsOf);
    if (rows.length === 0 || !shapesAgree(rows.slice(0, -1), wanted.slice(0, -1))) {
      throw invalidArgument(`shapes ${showShape(rows)} and ${showShape(wanted)} must match but for their last axes.`);
    }
    const asMatrix = (x: Tensor): Tensor => x.reshape([productOf(sizesOf(x).slice(0, -1)), sizeOf(x, -1)]);
    return reshapeLike(call(op, operands.map(asMatrix), { out_type: dtype }), operands[1]);
  });
}

/** The distinct elements of a vector in the order they first appear, each element's place among them, and counts. */
export function unique(
  x: TensorLike,
  options: IndexTypeOptions = {},
  ...surplus: []
): { values: Tensor; indices: Tensor; counts: Tensor } {
  checkNoSurplus("unique", surplus);
  const { dtype } = checkOptions("unique", options, DTYPE_RULES);
  const [values, indices, counts] = dispatch("UniqueWithCounts", [toTensor(x)], { out_idx: dtype });
  return { values, indices, counts };
}

/** For `bincount`. */
export interface BincountOptions {
  /** What each element adds in place of 1. They have the shape of `x`, and give the result its dtype. */
  weights?: TensorLike;
  /** The least number of bins. */
  minLength?: TensorLike;
  /** The greatest number of bins. Integers beyond them are dropped. */
  maxLength?: TensorLike;
}

const BINCOUNT_RULES = { weights: is.checkedInUse, minLength: is.checkedInUse, maxLength: is.checkedInUse };

/** How often each integer from 0 up to the largest occurs in `x`, as an int32 vector. */
export function bincount(x: IntegersLike, options: BincountOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("bincount", surplus);
  const { weights, minLength = 0, maxLength } = checkOptions("bincount", options, BINCOUNT_RULES);
  return locating("bincount", () => {
    const ids = toIntegers(x);
    const amounts = weights === undefined ? undefined : toTensor(weights);
    if (amounts && !shapesAgree(amounts.dims, ids.dims)) {
      throw invalidArgument(`weights have shape ${showShape(amounts.dims)}, but x has ${showShape(ids.dims)}.`);
    }
    const needed = ids.max().add(1).maximum(minLength);
    const bins = maxLength === undefined ? needed : needed.minimum(maxLength);
    return call("DenseBincount", [ids.reshape([-1]), bins, amounts?.reshape([-1]) ?? toIntegers([])]);
  });
}
