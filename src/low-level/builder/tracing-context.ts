// Builds a function step by step: parameters, then ops, then results. It is a tracer that stays open between callbacks
// and captures nothing.

import { describe } from "../../core/describe.ts";
import { type Interpreter, withInterpreter } from "../../core/dispatch.ts";
import { failedPrecondition, invalidArgument, locating, unimplemented } from "../../core/errors.ts";
import { checkCallback, checkNoSurplus, checkOptions, makeReadOnly } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { untracked } from "../../core/scope.ts";
import { Tensor, upcomingTensorId } from "../../core/tensor.ts";
import type { GraphFunction } from "../../devices/graph-functions.ts";
import { checkSpec, type TensorSpec } from "../../trace/input-signature.ts";
import { GraphTracer } from "../../trace/tracer.ts";
import { graphFunctionOf } from "./graph-function.ts";

/** The C API's two tracing implementations. Here both give the same function, which exports both formats. */
export type TracingEngine = "graphdef" | "mlir";

export const ENGINE = is.oneOf(["graphdef", "mlir"]);

/** For `new TracingContext`. */
export interface TracingContextOptions {
  /** By default "graphdef". */
  readonly engine?: TracingEngine;
}

/** A function under construction. The ops that `run` calls become its nodes. */
export class TracingContext {
  /** That of the function. */
  readonly name: string;
  /** The option `engine`. */
  readonly engine: TracingEngine;
  #tracer: GraphTracer | undefined;
  /** The ids of the tensors that were made during each `run`. Those tensors are the function's constants. */
  readonly #spans: { readonly first: number; end: number }[] = [];
  #isRunning = false;

  constructor(name: string, options: TracingContextOptions = {}, ...surplus: []) {
    checkNoSurplus("TracingContext", surplus);
    const { engine = "graphdef" } = checkOptions("TracingContext", options, { engine: ENGINE });
    this.name = check("TracingContext: name", name, is.name);
    this.engine = engine;
    this.#tracer = new GraphTracer(name);
    makeReadOnly(this, "name", "engine");
  }

  /** Adds the next parameter, and gives the symbolic tensor that stands for it. */
  addParameter(spec: TensorSpec, ...surplus: []): Tensor {
    checkNoSurplus("addParameter", surplus);
    const tracer = this.#open("addParameter");
    return locating("addParameter", () => {
      const { type, name } = checkSpec("addParameter", spec, "arg");
      return tracer.parameter(type, name);
    });
  }

  /**
   * Traces the ops of a synchronous callback. They may use this function's symbolic tensors, and tensors that were made
   * in one of its callbacks. Any other tensor or variable is INVALID_ARGUMENT: make it a parameter.
   */
  run<T>(callback: () => T, ...surplus: []): T {
    checkNoSurplus("run", surplus);
    const tracer = this.#open("run");
    checkCallback("run", callback);
    // Starting afresh would take the ops away from the tapes and branches that the callback is inside.
    if (this.#isRunning) throw failedPrecondition(`run: ${this.name} is already tracing a callback.`);
    const execute: Interpreter["execute"] = (op, inputs, attrs, name) => {
      const outside = inputs.findIndex((input) => !this.#owns(input));
      if (outside < 0) return tracer.execute(op, inputs, attrs, name);
      throw invalidArgument(
        `${op.name}: input ${outside} was made outside ${this.name}, which captures nothing. Make it a parameter.`,
      );
    };
    const span = { first: upcomingTensorId(), end: Number.POSITIVE_INFINITY };
    this.#spans.push(span);
    this.#isRunning = true;
    try {
      return untracked(() => withInterpreter({ kind: "tracing", execute }, "run", callback));
    } finally {
      this.#isRunning = false;
      span.end = upcomingTensorId();
    }
  }

  /** Gives the function with these results. The context cannot be used afterwards. */
  finalize(results: readonly Tensor[], ...surplus: []): GraphFunction {
    checkNoSurplus("finalize", surplus);
    const tracer = this.#open("finalize");
    return locating("finalize", () => {
      if (this.#isRunning) throw failedPrecondition(`${this.name} is still tracing a callback.`);
      this.#checkResults(results);
      this.#tracer = undefined;
      return graphFunctionOf(tracer.trace(() => results));
    });
  }

  #checkResults(results: readonly Tensor[]): void {
    check("results", results, is.array);
    for (const [at, result] of results.entries()) {
      if (!(result instanceof Tensor))
        throw invalidArgument(`result ${at} must be a tensor, but is ${describe(result)}.`);
      if (this.#owns(result)) continue;
      const refuse = result.isSymbolic ? invalidArgument : unimplemented;
      throw refuse(`result ${at} was made outside ${this.name}, which captures nothing.`);
    }
  }

  #owns({ symbol, id, dtype, isOnHost, isDisposed }: Tensor): boolean {
    if (symbol) return symbol.tracer === this.#tracer;
    if (dtype === "resource" || !(isOnHost || isDisposed)) return false;
    const span = this.#spans.findLast(({ first }) => first <= id);
    return span !== undefined && id < span.end;
  }

  #open(caller: string): GraphTracer {
    if (this.#tracer) return this.#tracer;
    throw failedPrecondition(`${caller}: ${this.name} has been finalized.`);
  }
}
