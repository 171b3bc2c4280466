// Branches and loops on nests. Outside a trace they are plain JavaScript, whose ops a tape sees one by one. Within one
// they become If, Case and While.

import { type TensorLike, toIntegers, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call, currentInterpreter, requireSynchronous } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { checkCallback, checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { AfterReading } from "../../core/tensor-input.ts";
import { requireNotStopped } from "../../devices/choices.ts";
import { Structure } from "../structure.ts";
import type { Callback } from "../tracer.ts";
import { buildBranching, buildWhile, checkLoopDTypes } from "./build.ts";
import { type BranchingOp, chosenBranch, isTrue } from "./selectors.ts";

/** Checks the callbacks, and puts the name of the public function before errors. */
export function withCallbacks<T>(caller: string, callbacks: readonly unknown[], run: () => T): T {
  for (const callback of callbacks) checkCallback(caller, callback);
  return locating(caller, run);
}

function scalarOf(value: TensorLike, dtype: DType, what: string): Tensor {
  const scalar = toTensor(value, dtype);
  if (scalar.dtype === dtype && shapesAgree(scalar.dims, [])) return scalar;
  throw invalidArgument(`${what} must be a scalar ${dtype}, but is ${scalar.dtype} ${showShape(scalar.dims)}.`);
}

const RESULTS = "the results of the branches";

/** @internal At once if the selector is known, and otherwise as an If or a Case. */
export function runChosenBranch<Result>(
  op: BranchingOp,
  selector: Tensor,
  branches: readonly (() => Result)[],
): Result {
  if (selector.isSymbolic) return traceBranches(op, selector, branches);
  const branch = chosenBranch(op, selector, branches);
  const [structure, tensors] = Structure.ofTensors(requireSynchronous(branch(), "a branch"), RESULTS);
  return structure.pack(tensors);
}

function traceBranches<Result>(op: BranchingOp, selector: Tensor, branches: readonly (() => Result)[]): Result {
  const structures: Structure[] = [];
  const flat = branches.map((branch) => () => {
    const result = requireSynchronous(branch(), "a branch");
    if (structures.length > 0) return structures[0].match(result, RESULTS);
    const [structure, tensors] = Structure.ofTensors(result, RESULTS);
    structures.push(structure);
    return tensors;
  });
  const outputs = buildBranching(op, selector, flat, op === "If" ? "cond" : "switch_case");
  return structures[0].pack(outputs);
}

/** Runs one of two functions, as a bool scalar decides. They give tensors of the same structure and dtypes. */
export function cond<Result>(
  predicate: TensorLike,
  ifTrue: () => Result,
  ifFalse: () => Result,
  ...surplus: []
): Result {
  checkNoSurplus("cond", surplus);
  const branches = [ifTrue, ifFalse];
  return withCallbacks("cond", branches, () =>
    runChosenBranch("If", scalarOf(predicate, "bool", "the predicate"), branches),
  );
}

/** Runs the function at an int32 index, or the last one if the index is out of range. */
export function switchCase<Result>(index: TensorLike, branches: readonly (() => Result)[], ...surplus: []): Result {
  checkNoSurplus("switchCase", surplus);
  if (!Array.isArray(branches) || branches.length === 0) {
    throw invalidArgument(`switchCase: expected an array of one or more functions, but got ${describe(branches)}.`);
  }
  return withCallbacks("switchCase", branches, () =>
    runChosenBranch("Case", scalarOf(index, "int32", "the index"), branches),
  );
}

/** @internal A loop over flat lists of tensors, in whichever way suits the current interpreter. */
export function loop(
  test: (variables: readonly Tensor[]) => Tensor,
  step: Callback,
  initial: Tensor[],
): readonly Tensor[] {
  if (currentInterpreter().kind === "tracing") return buildWhile(test, step, initial, "while");
  for (let variables: readonly Tensor[] = initial; ; ) {
    const goesOn = test(variables);
    // Inside `vmap`, the examples may differ on it.
    if (goesOn.isSymbolic) return buildWhile(test, step, variables, "while");
    if (!isTrue(goesOn)) return variables;
    requireNotStopped();
    variables = step(variables);
    checkLoopDTypes(initial, variables);
  }
}

/** For `whileLoop`. */
export interface WhileLoopOptions {
  /** Ends the loop after this many iterations: a number or an int32 scalar. */
  maximumIterations?: number | Tensor;
}

/**
 * Replaces `variables` with what `body` makes of them, for as long as `test` gives true, and returns the last ones.
 *
 * Each variable is a tensor, a TensorArray, or a nest of those. It keeps its structure and dtypes, but may change shape.
 * In a traced function the callbacks run only while tracing, once or a few times.
 */
export function whileLoop<Variables extends unknown[]>(
  test: NoInfer<(...variables: AfterReading<Variables>) => TensorLike>,
  body: NoInfer<(...variables: AfterReading<Variables>) => Readonly<AfterReading<Variables>>>,
  variables: readonly [...Variables],
  options?: WhileLoopOptions,
): AfterReading<Variables>;
export function whileLoop<Variables extends unknown[]>(
  test: NoInfer<(...variables: Variables) => TensorLike>,
  body: NoInfer<(...variables: Variables) => Readonly<Variables>>,
  variables: readonly [...Variables],
  options?: WhileLoopOptions,
): Variables;
export function whileLoop<Variables extends unknown[]>(
  test: NoInfer<(...variables: Variables) => TensorLike>,
  body: NoInfer<(...variables: Variables) => Readonly<Variables>>,
  variables: readonly [...Variables],
  options: WhileLoopOptions = {},
  ...surplus: []
): Variables {
  checkNoSurplus("whileLoop", surplus);
  const { maximumIterations } = checkOptions("whileLoop", options, { maximumIterations: is.checkedInUse });
  return withCallbacks("whileLoop", [test, body], () => {
    check("variables", variables, is.array);
    const [structure, initial] = Structure.ofTensors(variables, "the variables");
    const goesOn = (now: readonly Tensor[]): Tensor =>
      scalarOf(requireSynchronous(test(...structure.pack<Variables>(now)), "the test"), "bool", "the test's result");
    const step: Callback = (now) =>
      structure.match(requireSynchronous(body(...structure.pack<Variables>(now)), "the body"), "the body's results");
    if (maximumIterations === undefined) return structure.pack(loop(goesOn, step, initial));

    // The count comes last, where the structure does not look.
    const most = scalarOf(maximumIterations, "int32", "maximumIterations");
    const count = initial.length;
    const last = loop(
      (now) => call("LogicalAnd", [now[count].less(most), goesOn(now)]),
      (now) => [...step(now), now[count].add(1)],
      [...initial, toIntegers(0)],
    );
    return structure.pack(last);
  });
}
