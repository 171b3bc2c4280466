// Derivatives as functions of functions. They compose with each other, with tapes and with `tf.function`.

import { ForwardAccumulator } from "../../autodiff/forward.ts";
import { checkGradient } from "../../autodiff/registry.ts";
import { GradientTape } from "../../autodiff/tape.ts";
import { isTensorSource, type TensorLike, toIntegers, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call, currentInterpreter, requireSynchronous, withInterpreter } from "../../core/dispatch.ts";
import { INEXACT, isFloat } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { leavesOf, mapLeaves, withLeaves } from "../../core/nest.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { track } from "../../core/scope.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { ArgumentsWith, TensorInput } from "../../core/tensor-input.ts";
import { Variable } from "../../core/variable.ts";
import { shapeOf, zerosLike } from "../../ops/gradient-support.ts";
import { withCallbacks } from "../control/flow.ts";
import { mapFn } from "../control/scan.ts";
import { requireNoHiddenResults } from "../structure.ts";

/** A nest like `Nest`, with a tensor for each tensor or variable. */
export type Derivatives<Nest> = TensorLike extends Nest
  ? Tensor
  : Nest extends Tensor | Variable
    ? Tensor
    : Nest extends ReadonlyMap<infer Key, infer Item>
      ? Map<Key, Derivatives<Item>>
      : { -readonly [Key in keyof Nest]: Derivatives<Nest[Key]> };

/** A tensor is copied, so that it is told apart from the same tensor in another argument or in a closure. */
function sourceFor(leaf: unknown): Tensor | Variable {
  if (!isTensorSource(leaf)) throw invalidArgument(`expected tensors or variables, but got ${describe(leaf)}.`);
  if (!INEXACT.includes(leaf.dtype)) throw invalidArgument(`there is no derivative by a ${leaf.dtype} value.`);
  return leaf instanceof Variable ? leaf : call("Identity", [leaf]);
}

function tensorResult(result: unknown): Tensor {
  if (isTensorSource(result)) return result.read();
  throw invalidArgument(`the function must return a tensor, but returned ${describe(result)}.`);
}

/** Calls `f` on copies of the leaves of `input`, under a tape that watches only those. */
function record<Input>(
  f: (input: Input) => unknown,
  input: Input,
  persistent: boolean,
): { tape: GradientTape; sources: (Tensor | Variable)[]; value: Tensor } {
  const sources = leavesOf(input).map(sourceFor);
  const tape = new GradientTape({ persistent, watchAccessedVariables: false });
  tape.watch(sources);
  return { tape, sources, value: tape.record(() => tensorResult(f(withLeaves(input, sources) as Input))) };
}

function valueAndGradientAt<Input>(f: (input: Input) => unknown, input: Input): [Tensor, Derivatives<Input>] {
  const { tape, sources, value } = record(f, input, false);
  const gradients = tape.gradient(value, sources).map((gradient, at) => gradient ?? zerosLike(sources[at].read()));
  return [value, withLeaves(input, gradients) as Derivatives<Input>];
}

/** Like `grad`, but the function that it makes gives `[value, gradient]`. */
export function valueAndGrad<Input, Rest extends unknown[]>(
  f: (input: Input, ...rest: Rest) => Tensor,
  ...surplus: []
): (input: TensorInput<Input>, ...rest: Rest) => [value: Tensor, gradient: Derivatives<Input>] {
  checkNoSurplus("valueAndGrad", surplus);
  return (input, ...rest) =>
    withCallbacks("valueAndGrad", [f], () => valueAndGradientAt((own: Input) => f(own, ...rest), input as Input));
}

/**
 * Makes a function that gives the gradient of the sum of `f`'s result by its first argument: a tensor, a variable, or a
 * nest of those. What the result does not depend on gets zeros.
 */
export function grad<Input, Rest extends unknown[]>(
  f: (input: Input, ...rest: Rest) => Tensor,
  ...surplus: []
): (input: TensorInput<Input>, ...rest: Rest) => Derivatives<Input> {
  checkNoSurplus("grad", surplus);
  return (input, ...rest) =>
    withCallbacks("grad", [f], () => valueAndGradientAt((own: Input) => f(own, ...rest), input as Input)[1]);
}

function jacobianAt<Input>(f: (input: Input) => unknown, input: Input): Derivatives<Input> {
  const { tape, sources, value } = record(f, input, true);
  if (!isFloat(value.dtype)) {
    throw invalidArgument(`the function must return real floats, not ${value.dtype} ${showShape(value.dims)}.`);
  }
  const [shape, count] = [shapeOf(value), call("Size", [value])];
  const [one, zero] = [toTensor(1, value.dtype), toTensor(0, value.dtype)];
  const points = sources.map((source) => source.read());
  const rowAt = (position: Tensor): Tensor[] => {
    const outputGradients = call("OneHot", [position, count, one, zero]).reshape(shape);
    return tape.gradient(value, sources, { outputGradients }).map((row, at) => row ?? zerosLike(points[at]));
  };
  const blocks = mapFn(rowAt, call("Range", [toIntegers(0), count, toIntegers(1)])).map((rows, at) =>
    rows.reshape(call("ConcatV2", [shape, shapeOf(points[at]), toIntegers(0)])),
  );
  tape.dispose();
  return withLeaves(input, blocks) as Derivatives<Input>;
}

/**
 * Makes a function that gives the derivative of each element of `f`'s result by each element of its first argument, in
 * the shape of the result followed by that of the argument. It takes one backward pass for each element of the result.
 */
export function jacobian<Input, Rest extends unknown[]>(
  f: (input: Input, ...rest: Rest) => Tensor,
  ...surplus: []
): (input: TensorInput<Input>, ...rest: Rest) => Derivatives<Input> {
  checkNoSurplus("jacobian", surplus);
  return (input, ...rest) =>
    withCallbacks("jacobian", [f], () => jacobianAt((own: Input) => f(own, ...rest), input as Input));
}

/** Makes a function that gives the second derivatives of the sum of `f`'s result, in its argument's shape twice over. */
export function hessian<Input extends Tensor | Variable, Rest extends unknown[]>(
  f: (input: Input, ...rest: Rest) => Tensor,
  ...surplus: []
): (input: TensorInput<Input>, ...rest: Rest) => Tensor {
  checkNoSurplus("hessian", surplus);
  return (input, ...rest) =>
    withCallbacks("hessian", [f], () => {
      const gradientAt = (outer: Input): unknown => valueAndGradientAt((inner) => f(inner, ...rest), outer)[1];
      return jacobianAt(gradientAt, input as Input) as Tensor;
    });
}

/**
 * Forward mode: gives `[f(...primals), tangent]`, where the tangent is how fast the result changes as each primal moves
 * along its own tangent. The result may be a nest. A part of it that depends on no primal has the tangent null.
 */
export function jvp<Primals extends (Tensor | Variable)[], Result>(
  f: (...primals: Primals) => Result,
  primals: readonly [...Primals] | NoInfer<Readonly<ArgumentsWith<Primals, Variable>>>,
  tangents: readonly TensorLike[],
  ...surplus: []
): [value: Result, tangent: Tangents<Result>] {
  checkNoSurplus("jvp", surplus);
  return withCallbacks("jvp", [f], () => {
    if (!Array.isArray(primals) || !Array.isArray(tangents) || primals.length !== tangents.length) {
      throw invalidArgument(`expected arrays of one length, but got ${describe(primals)} and ${describe(tangents)}.`);
    }
    const accumulator = new ForwardAccumulator(currentInterpreter());
    const sources = primals.map(sourceFor);
    sources.forEach((source, at) => {
      const primal = source instanceof Variable ? source.handle : source;
      const tangent = checkGradient(toTensor(tangents[at], source.dtype), primal, `tangent ${at}`);
      accumulator.watch(primal, accumulator.tangentOf(primal)?.add(tangent) ?? tangent);
    });
    const value = withInterpreter(accumulator, "jvp", () =>
      mapLeaves(requireSynchronous(f(...(sources as Primals)), "jvp"), (leaf) =>
        isTensorSource(leaf) ? leaf.read() : leaf,
      ),
    );
    requireNoHiddenResults(value, (hidden) => accumulator.tangentOf(hidden) !== null);
    const tangentOf = (leaf: unknown): Tensor | null => {
      const tangent = isTensorSource(leaf) ? accumulator.tangentOf(leaf.read()) : null;
      return tangent && track(tangent.hold());
    };
    return [value as Result, mapLeaves(value, tangentOf) as Tangents<Result>];
  });
}

/** A nest like `Nest`, with a tensor or null for each tensor or variable. */
export type Tangents<Nest> = Nest extends Tensor | Variable
  ? Tensor | null
  : Nest extends ReadonlyMap<infer Key, infer Item>
    ? Map<Key, Tangents<Item>>
    : { -readonly [Key in keyof Nest]: Tangents<Nest[Key]> };
