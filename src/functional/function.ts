// `tf.function`: traces a JavaScript function into a graph once for each kind of arguments, and then calls the graph.

import { currentContext, requireSynchronous } from "../core/dispatch.ts";
import { holdsObjects } from "../core/dtype.ts";
import { failedPrecondition, invalidArgument, locate } from "../core/errors.ts";
import { Key, KeyedCache } from "../core/keyed-cache.ts";
import { checkNestDepth, isPlainObject, mapLeaves } from "../core/nest.ts";
import { checkCallback, checkOptions, describe } from "../core/options.ts";
import { Tensor } from "../core/tensor.ts";
import { GraphTracer, type Trace } from "../graph/tracer.ts";
import { typeKey } from "../ops/lists/contents.ts";
import { callGraph, callGraphAsync } from "./call.ts";
import { TensorArray } from "./control/tensor-array.ts";
import { withNanChecks } from "./debug-nans.ts";
import { checkSpecs, ExpectedTensor, matchArguments, type NestedSpecs } from "./input-signature.ts";
import { Structure } from "./structure.ts";
import { forbiddingNewVariables } from "./variable.ts";

const MOST_TRACES = 256;
const TRACES_BEFORE_WARNING = 10;

/** For `tf.function`. */
export interface FunctionOptions {
  /** One spec, or nest of specs, for each argument. The function is then traced only once. */
  inputSignature?: readonly NestedSpecs[];
  /** For errors and saved graphs. By default the function's own. */
  name?: string;
}

export interface CallableTrace<Args extends unknown[], Result> {
  (...args: Args): Result;
  /** Runs the call without blocking the event loop. It sees variables as they are when it starts. */
  callAsync(...args: Args): Promise<Result>;
}

export interface ConcreteFunction extends Trace {
  /** The returned nest, with the given tensors in it. */
  packResults(results: readonly Tensor[]): unknown;
}

/** Adds the structure of the arguments to the key, and collects their tensors in the order of `leavesOf`. */
function describeArguments(nest: unknown, key: Key, tensors: Tensor[], depth: number): void {
  checkNestDepth(depth);
  if (nest instanceof Tensor) {
    tensors.push(nest);
    key.add(Tensor);
    key.add(nest.dtype);
    key.addNumbers(nest.dims ?? [-1]);
    if (holdsObjects(nest.dtype)) key.add(typeKey(nest.type.contents));
  } else if (nest instanceof TensorArray) {
    key.add(TensorArray);
    key.add(nest.dynamicSize);
    describeArguments(nest.list, key, tensors, depth);
  } else if (Array.isArray(nest)) {
    key.add(Array);
    key.addNumber(nest.length);
    for (const item of nest) describeArguments(item, key, tensors, depth + 1);
  } else if (isPlainObject(nest)) {
    const names = Object.keys(nest).sort();
    key.add(Object);
    key.addNumber(names.length);
    for (const name of names) {
      key.add(name);
      describeArguments(nest[name], key, tensors, depth + 1);
    }
  } else if (ArrayBuffer.isView(nest)) {
    // Keyed by identity, its later contents would be ignored without a word.
    throw invalidArgument(`an argument is ${describe(nest)}. Make it a tensor first, or give an inputSignature.`);
  } else if (nest instanceof Promise) {
    throw invalidArgument(`an argument is ${describe(nest)}.`);
  } else {
    key.add(nest);
  }
}

export class FunctionTraces {
  private readonly traces = new KeyedCache<ConcreteFunction>({ entries: MOST_TRACES });
  private traceCount = 0;

  /** @param signature A list of nests of ExpectedTensor. */
  constructor(
    private readonly body: (...args: never[]) => unknown,
    readonly name: string,
    readonly signature: unknown[] | undefined,
  ) {}

  /** The trace for a call, and all the inputs of its graph. */
  prepare(args: readonly unknown[]): { concrete: ConcreteFunction; inputs: Tensor[] } {
    const key = new Key();
    let tensors: Tensor[] = [];
    try {
      if (this.signature) tensors = matchArguments(this.signature, args);
      else describeArguments(args, key, tensors, 0);
    } catch (error) {
      throw locate(error, this.name);
    }
    const concrete = this.concreteFor(key, this.signature ?? args);
    return { concrete, inputs: tensors.concat(concrete.captures) };
  }

  /** The trace for these arguments, or without any that for the input signature. */
  exampleFor(args: readonly unknown[] | undefined): ConcreteFunction {
    if (args === undefined && this.signature) return this.concreteFor(new Key(), this.signature);
    if (Array.isArray(args)) return this.prepare(args).concrete;
    throw invalidArgument(
      `the arguments must be an array unless there is an inputSignature, but got ${describe(args)}.`,
    );
  }

  /** @param args A nest whose tensors and ExpectedTensors become parameters. An input signature has the empty key. */
  concreteFor(key: Key, args: readonly unknown[]): ConcreteFunction {
    const known = this.traces.get(key);
    if (known) return known;
    const concrete =
      this.traceCount === 0 ? this.trace(args) : forbiddingNewVariables(this.name, () => this.trace(args));
    if (++this.traceCount === TRACES_BEFORE_WARNING) {
      console.warn(
        `Millrace: ${this.name} has been traced ${TRACES_BEFORE_WARNING} times, which is slow. Pass changing numbers ` +
          "as tensors, and give an inputSignature with null for the sizes that change.",
      );
    }
    // Symbolic captures belong to the trace that is running around this one.
    return concrete.captures.some((captured) => captured.isSymbolic) ? concrete : this.traces.set(key, concrete);
  }

  private trace(args: readonly unknown[]): ConcreteFunction {
    const tracer = new GraphTracer(this.name);
    const symbolicArgs = mapLeaves(args, (leaf) => {
      if (leaf instanceof ExpectedTensor) return tracer.parameter(leaf.type, leaf.name);
      if (leaf instanceof TensorArray) return leaf.over(tracer.parameter(leaf.list.type));
      return leaf instanceof Tensor ? tracer.parameter(leaf.type) : leaf;
    });
    let structure: Structure;
    const trace = tracer.trace(() => {
      const [returned, tensors] = Structure.flatten(
        requireSynchronous(this.body(...(symbolicArgs as never[])), this.name),
      );
      structure = returned;
      return tensors;
    });
    return { ...trace, packResults: (results) => structure.pack(results) };
  }
}

const tracesByFunction = new WeakMap<object, FunctionTraces>();

export const tracesOf = (traced: object): FunctionTraces | undefined => tracesByFunction.get(traced);

/** `tf.function` without `toGraphFunction`, which would bring the exporters into the bundle of whoever loads a model. */
export function traceFunction<Args extends unknown[], Result>(
  body: (...args: Args) => Result,
  options: FunctionOptions = {},
): CallableTrace<Args, Result> {
  checkCallback("function", body);
  const { inputSignature, name = body.name || "function" } = checkOptions("function", options, [
    "inputSignature",
    "name",
  ]);
  if (inputSignature !== undefined && !Array.isArray(inputSignature)) {
    throw invalidArgument("function: inputSignature must be an array with one item for each argument.");
  }
  const signature = inputSignature && (checkSpecs(inputSignature) as unknown[]);
  const traces = new FunctionTraces(body as (...args: unknown[]) => unknown, name, signature);

  const traced = (...args: Args): Result => {
    const { concrete, inputs } = traces.prepare(args);
    try {
      return concrete.packResults(callGraph(concrete.graph, inputs)) as Result;
    } catch (error) {
      throw locate(error, name);
    }
  };
  traced.callAsync = async (...args: Args): Promise<Result> => {
    if (currentContext().kind === "tracing") {
      throw failedPrecondition(`${name}: callAsync cannot be traced. Call the function itself.`);
    }
    const { concrete, inputs } = traces.prepare(args);
    try {
      return concrete.packResults(await callGraphAsync(withNanChecks(concrete.graph), inputs)) as Result;
    } catch (error) {
      throw locate(error, name);
    }
  };
  tracesByFunction.set(traced, traces);
  return traced;
}
