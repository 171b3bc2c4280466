// The public `tf.function`: a traced function that can also be exported.

import { locating } from "./core/errors.ts";
import { checkNoSurplus, checkOptions } from "./core/options.ts";
import { is } from "./core/rules.ts";
import type { GraphFunction } from "./devices/graph-functions.ts";
import { functionOfTrace } from "./low-level/builder/graph-function.ts";
import { ENGINE, type TracingEngine } from "./low-level/builder/tracing-context.ts";
import {
  type AsyncCallable,
  type FunctionOptions,
  type TraceCache,
  traceFunction,
  tracesOf,
} from "./trace/function.ts";

/** What `tf.function` gives. */
export interface TracedFunction<Args extends unknown[], Result> extends AsyncCallable<Args, Result> {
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
  options: FunctionOptions = {},
  ...surplus: []
): TracedFunction<Args, Result> {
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
