// Central differences, as a check of gradients that shares nothing with the rules that it checks.

import { GradientTape } from "../../autodiff/tape.ts";
import { type TensorLike, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { type DType, FRACTION_BITS, INEXACT, isComplex, realPartOf } from "../../core/dtype.ts";
import { readNumbers } from "../../core/elements.ts";
import { failedPrecondition, invalidArgument } from "../../core/errors.ts";
import { fromElements } from "../../core/literal.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { scope } from "../../core/scope.ts";
import { coordinatesOf } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { withCallbacks } from "../control/flow.ts";
import { traceFunction } from "../function.ts";
import { Structure } from "../structure.ts";

/** Maps tensors to a tensor or a nest of them. What is differentiated is the sum of all their real parts. */
type Model = (...inputs: Tensor[]) => unknown;

/** For `numericalGradient`. */
export interface NumericalGradientOptions {
  /** Whether to run the model as a `tf.function`. False by default. */
  traced?: boolean;
}

/** For `checkGradients`. */
export interface CheckGradientsOptions extends NumericalGradientOptions {
  /** The largest absolute difference that passes. 0.01 by default. */
  tolerance?: number;
}

const CHECK_OPTIONS = { traced: is.flag, tolerance: is.number({ least: 0, most: Infinity }) };

/** Nearer to zero than this the step stops shrinking, since the result's rounding would swamp it. */
const SMALLEST_SCALE = 0.1;

/** The cube root of the precision balances the error of rounding against that of curvature. */
function stepAt(value: number, dtype: DType): number {
  return Math.cbrt(2 ** -(FRACTION_BITS[realPartOf(dtype)] ?? 0)) * Math.max(Math.abs(value), SMALLEST_SCALE);
}

const numbersOf = (x: Tensor): number[] => readNumbers(x.storage, x.dtype);

function floatResults(result: unknown): Tensor[] {
  return Structure.ofTensors(result, "the model's results")[1].filter(({ dtype }) => INEXACT.includes(dtype));
}

function realParts(x: Tensor): number[] {
  return isComplex(x.dtype) ? numbersOf(x).filter((_, at) => at % 2 === 0) : numbersOf(x);
}

function centralDifferences(model: Model, inputs: readonly Tensor[], index: number): number[] {
  const { dtype, sizes } = inputs[index];
  const values = numbersOf(inputs[index]);
  const evaluate = (position: number, value: number): { at: number; results: number[] } =>
    scope(() => {
      const moved = fromElements(dtype, sizes, values.with(position, value));
      return {
        at: numbersOf(moved)[position],
        results: floatResults(model(...inputs.with(index, moved))).flatMap(realParts),
      };
    });
  return values.map((value, position) => {
    const step = stepAt(value, dtype);
    const [low, high] = [evaluate(position, value - step), evaluate(position, value + step)];
    // Subtracting before summing cancels the elements that did not move, whatever their size.
    return high.results.reduce((sum, result, at) => sum + (result - low.results[at]), 0) / (high.at - low.at);
  });
}

function tensorsOf(inputs: readonly TensorLike[]): Tensor[] {
  return check("inputs", inputs, is.array).map((input) => toTensor(input));
}

/** Estimates the gradient of the sum of the model's results by `inputs[index]`, with two calls for each element. */
export function numericalGradient(
  model: Model,
  inputs: readonly TensorLike[],
  index: number,
  options: NumericalGradientOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("numericalGradient", surplus);
  const { traced } = checkOptions("numericalGradient", options, { traced: is.flag });
  return withCallbacks("numericalGradient", [model], () => {
    const tensors = tensorsOf(inputs);
    const input = tensors[index];
    if (!INEXACT.includes(input?.dtype)) {
      throw invalidArgument(
        `index ${describe(index)} names no float among the inputs (${tensors.map((x) => x.dtype)}).`,
      );
    }
    const differences = centralDifferences(traced ? traceFunction(model) : model, tensors, index);
    return fromElements(input.dtype, input.sizes, differences);
  });
}

/**
 * Compares the tape's gradient by each input with `numericalGradient`, and throws FAILED_PRECONDITION at the first
 * element that differs. Inputs whose gradient is null are skipped.
 */
export function checkGradients(
  model: Model,
  inputs: readonly TensorLike[],
  options: CheckGradientsOptions = {},
  ...surplus: []
): void {
  checkNoSurplus("checkGradients", surplus);
  const { traced, tolerance = 0.01 } = checkOptions("checkGradients", options, CHECK_OPTIONS);
  withCallbacks("checkGradients", [model], () => {
    // Each input is a tensor of its own to the tape, even if one is passed twice.
    const tensors = tensorsOf(inputs).map((input) => input.alias());
    const run = traced ? traceFunction(model) : model;
    const tape = new GradientTape({ watchAccessedVariables: false });
    tape.watch(tensors);
    const targets = tape.record(() => floatResults(run(...tensors)));
    for (const [index, gradient] of tape.gradient(targets, tensors).entries()) {
      if (!gradient) continue;
      const [found, wanted] = [numbersOf(gradient), centralDifferences(run, tensors, index)];
      const subject = `the gradient by input ${index}`;
      if (found.length !== wanted.length) {
        throw failedPrecondition(`${subject} has ${found.length} values, but the input has ${wanted.length}.`);
      }
      const at = found.findIndex((value, position) => !(Math.abs(value - wanted[position]) <= tolerance));
      if (at < 0) continue;
      const place = coordinatesOf(isComplex(gradient.dtype) ? at >> 1 : at, tensors[index].sizes);
      throw failedPrecondition(`${subject} is ${found[at]} at [${place}], but central differences give ${wanted[at]}.`);
    }
  });
}
