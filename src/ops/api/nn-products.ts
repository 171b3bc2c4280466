// Products of matrices and of tensors.

import { product, range } from "../../core/arrays.ts";
import { type TensorLike, toTensors } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import type { MatMulOptions } from "../../core/methods.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { isKnown, normalizeAxis } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { dimsOf } from "../gradient-support.ts";
import {
  callEinsum,
  distinct,
  ELLIPSIS,
  freshLabels,
  namedLabels,
  parseEquation,
  parseTerm,
  type Subscripts,
} from "../nn/equation.ts";

export type { MatMulOptions };

/** The matrix product over the last two axes. The others are broadcast. */
export function matMul(a: TensorLike, b: TensorLike, options: MatMulOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("matMul", surplus);
  const [left, right] = toTensors([a, b]);
  return left.matMul(right, options);
}

interface Factor {
  readonly tensor: Tensor;
  readonly term: Subscripts;
}

/** Stands in for a size that is unknown while tracing. It only affects the order of the products. */
const ASSUMED_SIZE = 64;

function multiply(factors: readonly Factor[], output: Subscripts): Tensor {
  const terms = factors.map(({ term }) => term);
  const operands = factors.map(({ tensor }) => tensor);
  return callEinsum(operands, terms, output);
}

function labelSizes(factors: readonly Factor[]): Map<string, number> {
  const entries = factors.flatMap(({ tensor, term }) =>
    term.map((label, at): [string, number] => {
      const follows = term.slice(0, at).includes(ELLIPSIS);
      const size = label === ELLIPSIS ? undefined : tensor.dims?.at(follows ? at - term.length : at);
      return [label, size !== undefined && isKnown(size) ? size : ASSUMED_SIZE];
    }),
  );
  return new Map(entries);
}

/** Multiplies the two factors that leave the least to store. */
function multiplyBestPair(factors: readonly Factor[], output: Subscripts): Factor[] {
  const sizes = labelSizes(factors);
  const sizeOf = (term: Subscripts): number => product(distinct(term).map((label) => sizes.get(label) ?? 1));
  const choices = range(0, factors.length).flatMap((second) =>
    range(0, second).map((first) => {
      const pair = [factors[first], factors[second]];
      const others = factors.filter((factor) => !pair.includes(factor));
      const needed = [ELLIPSIS, ...output, ...others.flatMap(({ term }) => term)];
      const term = distinct(pair.flatMap((factor) => factor.term)).filter((label) => needed.includes(label));
      return { pair, others, term, growth: sizeOf(term) - sizeOf(pair[0].term) - sizeOf(pair[1].term) };
    }),
  );
  const { pair, others, term } = choices.reduce((best, choice) => (choice.growth < best.growth ? choice : best));
  return [...others, { tensor: multiply(pair, term), term }];
}

/** Without an arrow, the output is the broadcast axes and then, sorted, the labels that occur once. */
function withOutput(equation: string): string {
  if (equation.includes("->")) return equation;
  const labels = equation.split(",").flatMap(parseTerm);
  const single = namedLabels(labels).filter((label) => labels.indexOf(label) === labels.lastIndexOf(label));
  return `${equation}->${labels.includes(ELLIPSIS) ? ELLIPSIS : ""}${single.sort().join("")}`;
}

/**
 * Sums products of the operands as an equation such as `"bij,bjk->bik"` says. A label that is not in the output is
 * summed over, one that an operand repeats takes its diagonal, and `...` stands for axes that are broadcast.
 */
export function einsum(equation: string, ...operands: TensorLike[]): Tensor {
  return locating("einsum", () => {
    check("the equation", equation, is.text);
    const { inputs, output } = parseEquation(withOutput(equation.replace(/\s/g, "")), operands.length);
    let factors: Factor[] = toTensors(operands).map((tensor, at) => ({ tensor, term: inputs[at] }));
    while (factors.length > 2) factors = multiplyBestPair(factors, output);
    return multiply(factors, output);
  });
}

type PairedAxes = number | readonly [number | readonly number[], number | readonly number[]];

function pairAxes(axes: PairedAxes, ranks: readonly number[]): number[][] {
  if (typeof axes === "number" && Number.isInteger(axes) && axes >= 0 && axes <= Math.min(...ranks)) {
    return [range(ranks[0] - axes, ranks[0]), range(0, axes)];
  }
  if (Array.isArray(axes) && axes.length === 2) {
    const lists = axes.map((list, at) => [list].flat().map((axis) => normalizeAxis(axis, ranks[at])));
    if (lists.every((list) => new Set(list).size === list.length && list.length === lists[0].length)) return lists;
  }
  throw invalidArgument(
    `axes must be a count up to ${Math.min(...ranks)}, or two equally long lists of distinct axes, but got ` +
      `${Array.isArray(axes) ? axes.map(describe).join(" and ") : describe(axes)}.`,
  );
}

/**
 * Sums products over pairs of axes. The result has the other axes of `a`, then those of `b`.
 * @param axes The axes of `a` and those of `b`; or a count, to pair the last of `a` with the first of `b`.
 */
export function tensordot(a: TensorLike, b: TensorLike, axes: PairedAxes, ...surplus: []): Tensor {
  checkNoSurplus("tensordot", surplus);
  return locating("tensordot", () => {
    const [left, right] = toTensors([a, b]);
    const ranks = [dimsOf(left).length, dimsOf(right).length];
    const [ofLeft, ofRight] = pairAxes(axes, ranks);
    const leftTerm = freshLabels(ranks[0]);
    const rightTerm = freshLabels(ranks[1], leftTerm).map(
      (own, axis) => leftTerm[ofLeft[ofRight.indexOf(axis)]] ?? own,
    );
    const output = [...leftTerm, ...rightTerm].filter(
      (label) => !leftTerm.includes(label) || !rightTerm.includes(label),
    );
    return callEinsum([left, right], [leftTerm, rightTerm], output);
  });
}
