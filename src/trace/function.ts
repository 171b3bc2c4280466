// `tf.function`: traces a JavaScript function into a graph once for each kind of arguments, and then calls the graph.

import { withAmbient } from "../core/ambient.ts";
import { describe } from "../core/describe.ts";
import { currentInterpreter, requireSynchronous } from "../core/dispatch.ts";
import { failedPrecondition, invalidArgument, locate, locating } from "../core/errors.ts";
import { Key, KeyedCache } from "../core/keyed-cache.ts";
import { leavesOf, mapLeaves } from "../core/nest.ts";
import { checkCallback, checkOptions } from "../core/options.ts";
import { Conditions } from "../core/setting.ts";
import { Tensor } from "../core/tensor.ts";
import { describeArguments, leavingUnchanged, NO_THIS, requireOrdinaryKeys } from "./arguments.ts";
import { callGraph, callGraphAsync } from "./call.ts";
import { TensorArray } from "./control/tensor-array.ts";
import { withNanChecks } from "./debug-nans.ts";
import { checkSpecs, ExpectedTensor, matchArguments, type NestedSpecs } from "./input-signature.ts";
import { Snapshot } from "./snapshot.ts";
import { requireNoHiddenResults, Structure } from "./structure.ts";
import { GraphTracer, type Trace } from "./tracer.ts";

const MOST_TRACES = 256;
/** For one list of objects, whose properties may switch between a few values, as for training and testing. */
const MOST_STATES = 4;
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

/** A trace, and the state that it assumes of the objects among its arguments and of the settings that it read. */
interface Variant {
  readonly concrete: ConcreteFunction;
  readonly snapshot: Snapshot;
  readonly conditions: Conditions;
}

export class FunctionTraces {
  private readonly traces = new KeyedCache<Variant[]>({ entries: MOST_TRACES });
  private traceCount = 0;
  private latestConditions: Conditions | undefined;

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
    const variants = this.traces.get(key);
    for (const { concrete, snapshot, conditions } of variants ?? []) {
      if (snapshot.isCurrent() && conditions.hold()) return concrete;
    }

    const leaves = leavesOf(this.signature ? [] : args);
    const before = new Snapshot(leaves);
    // Other settings may call for new variables, such as the slots of a layer that was thawed.
    const isRepeat = this.latestConditions?.hold();
    const [concrete, conditions] = Conditions.of(() =>
      isRepeat ? withAmbient({ retracing: this.name }, () => this.trace(args)) : this.trace(args),
    );
    this.latestConditions = conditions;
    // The state that counts is the later one, in which layers have their variables.
    const snapshot = new Snapshot(leaves);
    if (++this.traceCount === TRACES_BEFORE_WARNING) this.warn(snapshot);
    // Symbolic captures belong to the trace that is running around this one.
    const isNested = concrete.captures.some((captured) => captured.isSymbolic);
    if (isNested || snapshot.secretive || !snapshot.holdsTensorsOf(before)) return concrete;

    const kept = variants ?? this.traces.set(key, []);
    kept.unshift({ concrete, snapshot, conditions });
    kept.splice(MOST_STATES);
    return concrete;
  }

  private warn({ secretive }: Snapshot): void {
    const advice = secretive
      ? `Changes to ${describe(secretive)} among its arguments cannot be seen, so each call is traced. Pass what it holds.`
      : "Pass changing numbers as tensors, and changing tensors in arrays, plain objects or Maps. " +
        "Give an inputSignature with null for the sizes that change.";
    console.warn(`Millrace: ${this.name} has been traced ${TRACES_BEFORE_WARNING} times, which is slow. ${advice}`);
  }

  private trace(args: readonly unknown[]): ConcreteFunction {
    locating(this.name, () => requireOrdinaryKeys(args));
    const tracer = new GraphTracer(this.name);
    const symbolicArgs = mapLeaves(args, (leaf) => {
      if (leaf instanceof ExpectedTensor) return tracer.parameter(leaf.type, leaf.name);
      if (leaf instanceof TensorArray) return leaf.over(tracer.parameter(leaf.list.type));
      return leaf instanceof Tensor ? tracer.parameter(leaf.type) : leaf;
    }) as never[];
    let structure: Structure;
    const trace = tracer.trace(() => {
      const run = (): unknown => requireSynchronous(this.body.apply(NO_THIS, symbolicArgs), this.name);
      const result = leavingUnchanged(symbolicArgs, run);
      requireNoHiddenResults(result, (hidden) => hidden.symbol?.tracer === tracer);
      const [returned, tensors] = Structure.flatten(result);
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
    if (currentInterpreter().kind === "tracing") {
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
