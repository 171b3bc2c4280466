// Settings that name axes, or that have an item for each spatial axis.

import { times } from "../../core/arrays.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { is, type Rule } from "../../core/rules.ts";
import { normalizeAxis, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { dimsOf } from "../../ops/gradient-support.ts";

export const isListOf = (rule: Rule, value: unknown): value is unknown[] =>
  Array.isArray(value) && Array.from(value).every(rule.accepts);

/** How many positions come before an axis, and how many after it. */
export const COUNT_PAIR = is.satisfying(
  "a [before, after] pair",
  (value) => isListOf(is.integer(0), value) && value.length === 2,
);

/** An integer, or a list of them that is not empty. */
export function integers(least?: number): Rule {
  const one = is.integer(least);
  return is.satisfying(
    `${one.wanted()}, or an array of such`,
    (value) => one.accepts(value) || (isListOf(one, value) && value.length > 0),
  );
}

/** Spells out a setting that may be one number for all spatial axes. */
export function forEachAxis<T>(name: string, setting: number | readonly T[], dimensions: number): (number | T)[] {
  if (typeof setting === "number") return times(dimensions, () => setting);
  if (setting.length === dimensions) return [...setting];
  throw invalidArgument(`${name} must be a number or ${dimensions} of them, but is ${describe(setting)}.`);
}

/** The axes of `x` that an option names, counted from the start and in rising order. */
export function axesOf(x: Tensor, name: string, named: readonly number[]): number[] {
  const axes = named.map((axis) => normalizeAxis(axis, dimsOf(x).length, name));
  if (new Set(axes).size === axes.length) return axes.sort((a, b) => a - b);
  throw invalidArgument(`${name} ${describe(named)} names an axis of the input ${showShape(x.dims)} twice.`);
}
