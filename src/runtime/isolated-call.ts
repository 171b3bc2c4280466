// An asynchronous call works on its own copies of the variables, which share storage with the real ones. So it sees
// them as they were when it started, and its assignments appear together when it ends, or not at all if it fails.

import { getOrCreate } from "../core/arrays.ts";
import type { Graph } from "../core/graph.ts";
import { type Task, waitFor } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import type { TaskContext } from "./implementation.ts";
import { type Resource, resourceOf, VariableResource } from "./resource.ts";

function* runOnCopies(device: TaskContext, graph: Graph, inputs: readonly Tensor[]): Task<Tensor[]> {
  const copies = new Map<VariableResource, VariableResource>();
  const ownInputs = inputs.map((input) => {
    const real = resourceOf(input);
    return real instanceof VariableResource ? getOrCreate(copies, real, () => real.snapshot()).newHandle() : input;
  });
  try {
    const results = yield* device.runGraph(graph, ownInputs);
    if (graph.stateUse === "writes") for (const [real, copy] of copies) real.copyFrom(copy);
    return results;
  } finally {
    for (const copy of copies.values()) copy.destroy();
  }
}

/** Makes later calls wait until the function that this returns has been called, and the `earlier` ones have ended. */
function reserve(resources: readonly Resource[], earlier: Promise<unknown>): (hasWaited: boolean) => void {
  let resolve = (): void => {};
  const ended = new Promise<void>((settle) => {
    resolve = settle;
  });
  for (const resource of resources) resource.pendingWrite = ended;
  const end = (): void => {
    for (const resource of resources) if (resource.pendingWrite === ended) resource.pendingWrite = undefined;
    resolve();
  };
  // A call that is cancelled while it waits must not let those behind it overtake the one that is running.
  return (hasWaited) => (hasWaited ? end() : void earlier.then(end));
}

/** Waits for earlier calls that may change its resources. If there are none, it starts with the task. */
export function* runIsolated(device: TaskContext, graph: Graph, inputs: readonly Tensor[]): Task<Tensor[]> {
  const resources = inputs.flatMap((input): Resource[] => [resourceOf(input) ?? []].flat());
  const writers = new Set(resources.flatMap((resource) => resource.pendingWrite ?? []));
  const earlier = Promise.all(writers);
  const end = graph.stateUse === "writes" ? reserve(resources, earlier) : undefined;
  let hasWaited = false;
  try {
    if (writers.size > 0) yield waitFor(() => earlier, "an earlier callAsync has not ended. Await it.");
    hasWaited = true;
    return yield* runOnCopies(device, graph, inputs);
  } finally {
    end?.(hasWaited);
  }
}
