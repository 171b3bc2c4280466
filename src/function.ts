// The public `tf.function`: a traced function that can also be exported.

import type { TensorLike } from "./core/convert.ts";
import { locating } from "./core/errors.ts";
import { checkNoSurplus, checkOptions } from "./core/options.ts";
import { is } from "./core/rules.ts";
import type { Tensor } from "./core/tensor.ts";
import type { ArgumentsWith } from "./core/tensor-input.ts";
import type { Variable } from "./core/variable.ts";
import type { GraphFunction } from "./devices/graph-functions.ts";
import { functionOfTrace } from "./low-level/builder/graph-function.ts";
import { ENGINE, type TracingEngine } from "./low-level/builder/tracing-context.ts";
import { type FunctionOptions, type TraceCache, traceFunction, tracesOf } from "./trace/function.ts";

/** What `tf.function` gives. `Accepted` may stand for a tensor: a variable, and with an input signature plain values too. */
export interface TracedFunction<Args extends unknown[], Result, Accepted = Tensor | Variable> {
  (...args: ArgumentsWith<Args, Accepted>): Result;
  (...args: Args): Result;
  /** Runs the call without blocking the event loop. It sees variables as they are when it starts. */
  callAsync(...args: ArgumentsWith<Args, Accepted>): Promise<Result>;
  callAsync(...args: Args): Promise<Result>;
  /**
   * The trace for such arguments as a function of flat lists of tensors, to export or to add to a context. With an input
   * signature the arguments may be left out.
   */
  toGraphFunction(args?: Args, options?: GraphFunctionOptions): GraphFunction;
}

/** For `toGraphFunction`. */
export interface GraphFunctionOptions {
  /** By default that of the `tf.function`. */
  name?: string;
  /** By default "graphdef". */
  engine?: TracingEngine;
}

/**
 * Makes a function that is traced into a graph, fused and compiled.
 *
 * Arguments and results are tensors, alone or in nested arrays, objects and Maps. The body runs once for each new
 * combination of dtypes, shapes and other arguments. Outside tensors and variables are captured.
 */
export function tracedFunction<Args extends unknown[], Result>(
  body: (...args: Args) => Result,
  options: FunctionOptions & Required<Pick<FunctionOptions, "inputSignature">>,
): TracedFunction<Args, Result, TensorLike>;
export function tracedFunction<Args extends unknown[], Result>(
  body: (...args: Args) => Result,
  options?: FunctionOptions,
): TracedFunction<Args, Result>;
export function tracedFunction<Args extends unknown[], Result>(
  body: (...args: Args) => Result,
  options: FunctionOptions = {},
  ...surplus: []
): object {
  checkNoSurplus("function", surplus);
  const traced = traceFunction(body, options);
  const traces = tracesOf(traced) as TraceCache;
  const toGraphFunction = (args?: Args, given: GraphFunctionOptions = {}, ...surplus: []): GraphFunction => {
    checkNoSurplus("toGraphFunction", surplus);
    const { name = traces.name } = checkOptions("toGraphFunction", given, { name: is.name, engine: ENGINE });
    return locating("toGraphFunction", () => functionOfTrace(traces.exampleFor(args), name));
  };
  return Object.assign(traced, { toGraphFunction });
}
