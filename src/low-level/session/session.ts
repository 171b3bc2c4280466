// A session runs parts of a graph, and holds the variables, tables and queues that its nodes name.

import type { TensorLike } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { currentInterpreter } from "../../core/dispatch.ts";
import { cancelled, failedPrecondition, internal, invalidArgument, locate, locating } from "../../core/errors.ts";
import type { OpGraph } from "../../core/graph.ts";
import { withLeaves } from "../../core/nest.ts";
import { checkNoSurplus, checkOptions, copyOptions, makeReadOnly } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { onAbort, throwIfAborted } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { withRunOptions } from "../../devices/api.ts";
import { callGraph, callGraphAsync } from "../../trace/call.ts";
import { withNanChecks } from "../../trace/debug-nans.ts";
import { Graph, type NodeLike, type OutputLike } from "./graph.ts";
import { SessionPlans } from "./plans.ts";
import { checkRequest } from "./request.ts";
import { runOnDevices } from "./wanted-devices.ts";

/** Tensors of the graph, their names or its variables: alone, or in nested arrays, objects and Maps. */
export type Fetches =
  OutputLike | Variable | readonly unknown[] | ReadonlyMap<string, unknown> | { readonly [key: string]: unknown };

/** The same structure with values in it. */
export type Fetched<F> = F extends OutputLike | Variable
  ? Tensor
  : F extends ReadonlyMap<infer Key, infer Item>
    ? Map<Key, Fetched<Item>>
    : { -readonly [Key in keyof F]: Fetched<F[Key]> };

/** For `session.run` and `session.runAsync`. */
export interface SessionRunOptions {
  /** Values for placeholders, or in place of any other tensor: by name, or as pairs of a tensor and a value. */
  feeds?:
    | Readonly<Record<string, TensorLike>>
    | ReadonlyMap<OutputLike, TensorLike>
    | readonly (readonly [OutputLike, TensorLike])[];
  /** Nodes to run for their effects. */
  targets?: readonly NodeLike[];
}

/** For the methods of a `Session` that can wait. */
export interface WaitOptions {
  /** Stops the run with DEADLINE_EXCEEDED after this long. */
  timeoutMs?: number;
  /** Stops the run with CANCELLED, or with DEADLINE_EXCEEDED if it came from `AbortSignal.timeout`. */
  signal?: AbortSignal;
}

const RUN_OPTIONS = { feeds: is.checkedInUse, targets: is.array };
const WAIT_OPTIONS = { timeoutMs: is.milliseconds(), signal: is.signal };

/** Aborts `run` when the options say so, until the function that it returns is called. */
function watch(run: AbortController, { timeoutMs, signal }: WaitOptions): () => void {
  throwIfAborted(signal);
  const expire = (): void => run.abort(new DOMException(`${timeoutMs} ms passed.`, "TimeoutError"));
  const timer = timeoutMs === undefined ? undefined : setTimeout(expire, timeoutMs);
  const stopListening = signal && onAbort(signal, () => run.abort(signal.reason));
  return () => {
    clearTimeout(timer);
    stopListening?.();
  };
}

/** Runs a graph. Each session has its own variables, tables and queues, and sees nodes that are added later. */
export class Session {
  /** @internal */
  private readonly plans: SessionPlans;
  /** @internal */
  private readonly pending = new Set<AbortController>();
  /** @internal */
  private isClosed = false;

  constructor(
    /** The graph that it runs. */
    readonly graph: Graph,
    ...surplus: []
  ) {
    checkNoSurplus("Session", surplus);
    if (!(graph instanceof Graph)) throw invalidArgument(`Session: expected a Graph, but got ${describe(graph)}.`);
    this.plans = new SessionPlans(graph.store);
    makeReadOnly(this, "graph");
  }

  /** Computes the fetches and runs the targets, and nothing that they do not need. It cannot wait for a queue. */
  run<const F extends Fetches>(fetches: F, options: SessionRunOptions = {}, ...surplus: []): Fetched<F> {
    checkNoSurplus("run", surplus);
    checkOptions("run", options, RUN_OPTIONS);
    return locating("run", () => withLeaves(fetches, this.start(fetches, options, callGraph)) as Fetched<F>);
  }

  /** As `run`, but leaves the event loop free, and waits where a queue is full or empty. */
  async runAsync<const F extends Fetches>(
    fetches: F,
    options: SessionRunOptions & WaitOptions = {},
    ...surplus: []
  ): Promise<Fetched<F>> {
    checkNoSurplus("runAsync", surplus);
    checkOptions("runAsync", options, { ...RUN_OPTIONS, ...WAIT_OPTIONS });
    const run = new AbortController();
    let stopWatching: (() => void) | undefined;
    try {
      if (currentInterpreter().kind === "tracing") throw failedPrecondition("an asynchronous run cannot be traced.");
      stopWatching = watch(run, options);
      this.pending.add(run);
      const call = (graph: OpGraph, inputs: Tensor[]): Promise<Tensor[]> =>
        withRunOptions({ signal: run.signal }, () => callGraphAsync(withNanChecks(graph), inputs));
      return withLeaves(fetches, await this.start(fetches, options, call)) as Fetched<F>;
    } catch (error) {
      throw locate(error, "run");
    } finally {
      stopWatching?.();
      this.pending.delete(run);
    }
  }

  /** Feeds `arg_tensor_enqueue_ID` and runs `fifo_queue_enqueue_ID`. It waits while the queue is full. */
  async enqueueNamedTensor(id: number, value: TensorLike, options: WaitOptions = {}, ...surplus: []): Promise<void> {
    checkNoSurplus("enqueueNamedTensor", surplus);
    const waiting = copyOptions("enqueueNamedTensor", options, WAIT_OPTIONS);
    const [input, target] = ["arg_tensor_enqueue", "fifo_queue_enqueue"].map((stem) => this.queueNode(stem, id));
    await this.runAsync([], { ...waiting, feeds: [[input, value]], targets: [target] });
  }

  /** Fetches `fifo_queue_dequeue_ID`. It waits while the queue is empty. */
  async dequeueNamedTensor(id: number, options: WaitOptions = {}, ...surplus: []): Promise<Tensor> {
    checkNoSurplus("dequeueNamedTensor", surplus);
    checkOptions("dequeueNamedTensor", options, WAIT_OPTIONS);
    return this.runAsync(this.queueNode("fifo_queue_dequeue", id), options);
  }

  /** Frees the session's state. Pending and later runs fail with CANCELLED. */
  dispose(): void {
    this.isClosed = true;
    for (const run of this.pending) run.abort(cancelled("the session was disposed."));
    this.plans.destroy();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  private queueNode(stem: string, id: number): string {
    check("a queue's id", id, is.integer());
    const name = `${stem}_${id}`;
    if (this.graph.node(name)) return name;
    throw internal(`the graph has no node named "${name}", which queue ${id} needs.`);
  }

  /** @internal */
  private start<T>(fetches: Fetches, options: SessionRunOptions, call: (graph: OpGraph, inputs: Tensor[]) => T): T {
    const { feeds = {}, targets = [] } = options;
    if (this.isClosed) throw cancelled("the session was disposed.");
    const request = checkRequest(this.graph.store, fetches, feeds, targets);
    const { graph, captures, devices } = this.plans.traceFor(request);
    const inputs = [...request.feeds.map(({ value }) => value), ...captures];
    return runOnDevices(devices, () => call(graph, inputs));
  }
}
