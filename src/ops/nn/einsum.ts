// Einsum of one or two operands. Labels become loop counters, so transposes, diagonals and broadcasting are only reads.

import type { Index } from "../../compiler/ir/indexing.ts";
import { map } from "../../compiler/ir/map.ts";
import { allOf, constant, equal, select } from "../../compiler/ir/math.ts";
import { contract, reduce } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { range } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { NUMBERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { broadcastShapes, isKnown, type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import { isBelow } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { conj, dimsOf, scalarLike, sizeOf, sumToShapeOf } from "../gradient-support.ts";
import {
  callEinsum,
  distinct,
  ELLIPSIS,
  type Equation,
  ellipsisRank,
  freshLabels,
  namedLabels,
  parseEquation,
  replaceEllipsis,
  type Subscripts,
} from "./equation.ts";
import { widened } from "./support.ts";

/** An equation with a label of its own for each broadcast axis, and the size of every label. */
interface SizedEquation extends Equation {
  sizesOf(labels: Subscripts): Shape;
}

function measure(text: string, operands: readonly Operand[]): SizedEquation {
  if (operands.length > 2) throw invalidArgument(`the op takes one or two inputs, but got ${operands.length}.`);
  const equation = parseEquation(text, operands.length);
  const shapes = operands.map(({ shape }) => shape);
  const spans = equation.inputs.map((term, at) => {
    const start = term.indexOf(ELLIPSIS);
    return shapes[at].slice(start, start + ellipsisRank(term, shapes[at]));
  });
  const batch = broadcastShapes(...spans);
  if (batch.length > 0 && !equation.output.includes(ELLIPSIS)) {
    throw invalidArgument(`the ellipsis of "${text}" stands for ${showShape(batch)}, so the output needs one too.`);
  }
  const batchLabels = batch.map((_, axis) => `${ELLIPSIS}${axis}`);
  const sizes = new Map(batchLabels.map((label, axis) => [label, batch[axis]]));
  const inputs = equation.inputs.map((term, at) =>
    replaceEllipsis(term, batchLabels.slice(batch.length - spans[at].length)),
  );
  for (const [at, term] of inputs.entries()) {
    for (const [axis, label] of term.entries()) {
      if (batchLabels.includes(label)) continue;
      const [size, earlier = size] = [shapes[at][axis], sizes.get(label)];
      if (!sizesAgree(size, earlier)) {
        const shown = shapes.map(showShape).join(" and ");
        throw invalidArgument(`label "${label}" of "${text}" has the sizes ${earlier} and ${size} in ${shown}.`);
      }
      sizes.set(label, isKnown(size) ? size : earlier);
    }
  }
  const output = replaceEllipsis(equation.output, batchLabels);
  return { inputs, output, sizesOf: (labels) => labels.map((label) => sizes.get(label) ?? 1) };
}

interface Labelled {
  readonly value: Value;
  readonly term: Subscripts;
}

/** An axis of size 1 is broadcast. */
function elementOf({ value, term }: Labelled, labels: Subscripts, index: readonly Index[]) {
  return value.at(term.map((label, axis) => (value.shape[axis] === 1 ? 0 : index[labels.indexOf(label)])));
}

/** Sums over the labels that nothing else needs. Inside a product, that would multiply the work by their sizes. */
function sumAlone(operand: Labelled, needed: Subscripts): Labelled {
  const all = distinct(operand.term);
  const [kept, summed] = [
    all.filter((label) => needed.includes(label)),
    all.filter((label) => !needed.includes(label)),
  ];
  if (summed.length === 0) return operand;
  const sizesOf = (labels: Subscripts): Shape =>
    labels.map((label) => operand.value.shape[operand.term.indexOf(label)]);
  const value = reduce("add", sizesOf(kept), sizesOf(summed), (outer, inner) =>
    elementOf(operand, [...kept, ...summed], [...outer, ...inner]),
  );
  return { value, term: kept };
}

function multiply(a: Labelled, b: Labelled, { output, sizesOf }: SizedEquation): Labelled {
  const summed = distinct(a.term).filter((label) => !output.includes(label));
  const wanted = distinct(output);
  const ownLabel = (own: Labelled, other: Labelled): string | undefined =>
    wanted.findLast(
      (label) => own.term.includes(label) && !other.term.includes(label) && isBelow(1, sizesOf([label])[0]),
    );
  // The matrix-product kernel needs a last axis that only one operand has.
  const candidates = [ownLabel(a, b), ownLabel(b, a)];
  const isMatrixProduct = summed.length > 0 && !candidates.includes(undefined);
  const columns = isMatrixProduct ? wanted.findLast((label) => candidates.includes(label)) : undefined;
  const term = columns ? [...wanted.filter((label) => label !== columns), columns] : wanted;
  const value = contract(sizesOf(term), sizesOf(summed), (outer, inner) => {
    const [labels, index] = [
      [...term, ...summed],
      [...outer, ...inner],
    ];
    return [elementOf(a, labels, index), elementOf(b, labels, index)];
  });
  return { value, term };
}

function lowerEinsum(values: readonly Value[], equation: SizedEquation): Value {
  const { inputs, output, sizesOf } = equation;
  const [a, b] = values.map((value, at) =>
    sumAlone({ value: widened(value), term: inputs[at] }, [...output, ...(inputs[1 - at] ?? [])]),
  );
  const result = b ? multiply(a, b, equation) : a;
  // A label that the output repeats puts the result on a diagonal.
  return map(sizesOf(output), (index) => {
    const isOnDiagonal = allOf(output.map((label, axis) => equal(index[axis], index[output.indexOf(label)])));
    return select(isOnDiagonal, elementOf(result, output, index), constant(0, result.value.dtype));
  });
}

/** Swaps the output with one input. Labels that only that input has were summed, so their gradient is repeated. */
function operandGradient(dy: Tensor, operands: readonly Tensor[], equation: Equation, at: number): Tensor {
  const [x, own] = [operands[at], equation.inputs[at]];
  const sources = [dy, ...operands.toSpliced(at, 1).map(conj)];
  const [ownRank, batchRank] = [ellipsisRank(own, dimsOf(x)), ellipsisRank(equation.output, dimsOf(dy))];
  // If the input has no batch axes, naming those of the others lets the product itself sum over them.
  const batch = ownRank > 0 ? [ELLIPSIS] : freshLabels(batchRank, equation.inputs.flat());
  const terms = [equation.output, ...equation.inputs.toSpliced(at, 1)].map((term) => replaceEllipsis(term, batch));
  const target = ownRank > 0 ? own : namedLabels(own);

  const lone = distinct(target).filter((label) => !terms.some((term) => term.includes(label)));
  const reached = target.filter((label) => !lone.includes(label));
  let gradient = callEinsum(sources, terms, lone.length > 0 ? distinct(reached) : target);
  if (lone.length > 0) {
    const axes = replaceEllipsis(
      own,
      range(0, ownRank).map(() => ELLIPSIS),
    );
    const sizes = toIntegers(lone.map((label) => sizeOf(x, axes.indexOf(label))));
    gradient = callEinsum([gradient, call("Fill", [sizes, scalarLike(1, x)])], [distinct(reached), lone], target);
  }
  if (ownRank === 0) return gradient;
  const start = own.indexOf(ELLIPSIS);
  const added = range(start, start + batchRank - ownRank);
  return sumToShapeOf(added.length > 0 ? gradient.sum({ axis: added }) : gradient, x);
}

defineOp("Einsum", {
  inputs: { inputs: listOf("T", "N") },
  outputs: { output: "T" },
  attrs: { equation: attr.string(), N: attr.intAtLeast(1), T: attr.type(NUMBERS) },
  costly: true,
  takesOpenSizes: true,
  shape: ({ inputs }, { equation }) => {
    const { output, sizesOf } = measure(equation, inputs);
    return sizesOf(output);
  },
  lower: ({ inputs }, { equation }) => lowerEinsum(inputs, measure(equation, inputs)),
  grad: (dy, { inputs }, { attrs, needed }) => {
    const equation = parseEquation(attrs.equation, inputs.length);
    return { inputs: inputs.map((_, at) => (needed.inputs[at] ? operandGradient(dy, inputs, equation, at) : null)) };
  },
});
