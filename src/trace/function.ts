// `tf.function`: traces a JavaScript function into a graph once for each kind of arguments, and then calls the graph.

import { describe } from "../core/describe.ts";
import { currentInterpreter, requireSynchronous } from "../core/dispatch.ts";
import { failedPrecondition, invalidArgument, locate, locating } from "../core/errors.ts";
import { Key, KeyedCache } from "../core/keyed-cache.ts";
import { leavesOf, mapLeaves } from "../core/nest.ts";
import { checkCallback, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { Conditions } from "../core/setting.ts";
import { finish, type Sliced, slicedWith } from "../core/sliced.ts";
import { atOnce } from "../core/task.ts";
import { Tensor } from "../core/tensor.ts";
import { ArgumentState } from "./argument-state.ts";
import { describeArguments, leavingUnchanged, NO_THIS, requireOrdinaryKeys } from "./arguments.ts";
import { callGraph, callGraphAsync } from "./call.ts";
import { TensorArray } from "./control/tensor-array.ts";
import { withNanChecks } from "./debug-nans.ts";
import { checkSpecs, ExpectedTensor, matchArguments, type NestedSpecs } from "./input-signature.ts";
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

const FUNCTION_OPTIONS = { inputSignature: is.array, name: is.text };

/** A function that can also be awaited. */
export interface AsyncCallable<Args extends unknown[], Result> {
  (...args: Args): Result;
  /** Runs the call without blocking the event loop. It sees variables as they are when it starts. */
  callAsync(...args: Args): Promise<Result>;
}

/** A trace, with the state that it assumes of the objects among its arguments and of the settings that it read. */
export interface GuardedTrace extends Trace {
  /** The nest that the function returned. */
  readonly structure: Structure;
  readonly argumentState: ArgumentState;
  readonly conditions: Conditions;
}

/** The traces of one function. */
export class TraceCache {
  private readonly traces = new KeyedCache<GuardedTrace[]>(MOST_TRACES);
  private traceCount = 0;
  private latestConditions: Conditions | undefined = undefined;

  /** @param signature A list of nests of ExpectedTensor. */
  constructor(
    private readonly body: (...args: never[]) => Sliced<unknown>,
    readonly name: string,
    readonly signature: unknown[] | undefined,
  ) {}

  /** Those that are kept. */
  get all(): GuardedTrace[] {
    return this.traces.values().flat();
  }

  /** The trace for a call, and all the inputs of its graph. */
  prepare(args: readonly unknown[]): { trace: GuardedTrace; inputs: Tensor[] } {
    const key = new Key();
    const tensors: Tensor[] = [];
    locating(this.name, () =>
      this.signature ? matchArguments(this.signature, args, tensors) : describeArguments(args, key, tensors, 0),
    );
    const trace = this.traceFor(key, this.signature ?? args);
    return { trace, inputs: tensors.concat(trace.captures) };
  }

  /** The trace for these arguments, or without any that for the input signature. */
  exampleFor(args: readonly unknown[] | undefined): GuardedTrace {
    if (args === undefined && this.signature) return this.traceFor(new Key(), this.signature);
    if (Array.isArray(args)) return this.prepare(args).trace;
    throw invalidArgument(
      `the arguments must be an array unless there is an inputSignature, but got ${describe(args)}.`,
    );
  }

  /** @param args A nest whose tensors and ExpectedTensors become parameters. An input signature has the empty key. */
  traceFor(key: Key, args: readonly unknown[]): GuardedTrace {
    for (const trace of this.traces.get(key) ?? []) {
      if (trace.argumentState.isCurrent() && trace.conditions.hold()) return trace;
    }
    return finish(this.addTrace(key, args));
  }

  /** Traces for the input signature before any call, in slices. Nothing else may use the function meanwhile. */
  *traceAhead(): Sliced<GuardedTrace> {
    return yield* this.addTrace(new Key(), this.signature ?? []);
  }

  private *addTrace(key: Key, args: readonly unknown[]): Sliced<GuardedTrace> {
    const variants = this.traces.get(key);
    const leaves = leavesOf(this.signature ? [] : args);
    const before = new ArgumentState(leaves);
    // Other settings may call for new variables, such as the slots of a layer that was thawed.
    const isRepeat = this.latestConditions?.hold();
    const tracing = this.traceBody(args);
    const [traced, conditions] = yield* Conditions.of(
      isRepeat ? slicedWith({ retracing: this.name }, tracing) : tracing,
    );
    this.latestConditions = conditions;
    // The state that counts is the later one, in which layers have their variables.
    const argumentState = new ArgumentState(leaves);
    if (++this.traceCount === TRACES_BEFORE_WARNING) this.warn(argumentState);
    const trace = { ...traced, argumentState, conditions };
    // Symbolic captures belong to the trace that is running around this one.
    const isNested = trace.captures.some((captured) => captured.isSymbolic);
    if (isNested || argumentState.secretive || !argumentState.holdsTensorsOf(before)) return trace;

    const kept = variants ?? this.traces.set(key, []);
    kept.unshift(trace);
    kept.splice(MOST_STATES);
    return trace;
  }

  private warn({ secretive }: ArgumentState): void {
    const advice = secretive
      ? `Changes to ${describe(secretive)} among its arguments cannot be seen, so each call is traced. Pass what it holds.`
      : "Pass changing numbers as tensors, and changing tensors in arrays, plain objects or Maps. " +
        "Give an inputSignature with null for the sizes that change.";
    console.warn(`Millrace: ${this.name} has been traced ${TRACES_BEFORE_WARNING} times, which is slow. ${advice}`);
  }

  private *traceBody(args: readonly unknown[]): Sliced<Pick<GuardedTrace, keyof Trace | "structure">> {
    locating(this.name, () => requireOrdinaryKeys(args));
    const tracer = new GraphTracer(this.name);
    const symbolicArgs = mapLeaves(args, (leaf) => {
      if (leaf instanceof ExpectedTensor) return tracer.parameter(leaf.type, leaf.name);
      if (leaf instanceof TensorArray) return leaf.over(tracer.parameter(leaf.list.type));
      return leaf instanceof Tensor ? tracer.parameter(leaf.type) : leaf;
    }) as never[];
    let structure!: Structure;
    const running = leavingUnchanged(symbolicArgs, this.body(...symbolicArgs));
    function* build(): Sliced<Tensor[]> {
      const result = yield* running;
      requireNoHiddenResults(result, (hidden) => hidden.symbol?.tracer === tracer);
      const [returned, tensors] = Structure.flatten(result);
      structure = returned;
      return tensors;
    }
    const trace = yield* tracer.tracing(build());
    return { ...trace, structure };
  }
}

const tracesByFunction = new WeakMap<object, TraceCache>();

export const tracesOf = (traced: object): TraceCache | undefined => tracesByFunction.get(traced);

/** `tf.function` without `toGraphFunction`, which would bring the exporters into the bundle of whoever loads a model. */
export function traceFunction<Args extends unknown[], Result>(
  body: (...args: Args) => Result,
  options: FunctionOptions = {},
): AsyncCallable<Args, Result> {
  checkCallback("function", body);
  const { inputSignature, name = body.name || "function" } = checkOptions("function", options, FUNCTION_OPTIONS);
  const signature = inputSignature && (checkSpecs(inputSignature) as unknown[]);
  const run = (...args: unknown[]): Sliced<unknown> =>
    atOnce(() => requireSynchronous(body.apply(NO_THIS, args as Args), name));
  return callableOver(new TraceCache(run, name, signature));
}

export function callableOver<Args extends unknown[], Result>(traces: TraceCache): AsyncCallable<Args, Result> {
  const { name } = traces;
  const traced = (...args: Args): Result => {
    const { trace, inputs } = traces.prepare(args);
    return locating(name, () => trace.structure.pack(callGraph(trace.graph, inputs)));
  };
  traced.callAsync = async (...args: Args): Promise<Result> => {
    if (currentInterpreter().kind === "tracing") {
      throw failedPrecondition(`${name}: callAsync cannot be traced. Call the function itself.`);
    }
    const { trace, inputs } = traces.prepare(args);
    try {
      return trace.structure.pack(await callGraphAsync(withNanChecks(trace.graph), inputs));
    } catch (error) {
      throw locate(error, name);
    }
  };
  tracesByFunction.set(traced, traces);
  return traced;
}
