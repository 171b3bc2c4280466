// An asynchronous call works on its own copies of the variables, which share storage with the real ones. So it sees
// them as they were when it started, and its assignments appear together when it ends, or not at all if it fails.
// A wait for a queue cuts it in two such parts.

import { transportsOf } from "../collectives/transport.ts";
import { ambient } from "../core/ambient.ts";
import { getOrCreate } from "../core/arrays.ts";
import type { OpGraph } from "../core/graph.ts";
import { relay, type Step, type Task, waitFor, waitForTurn } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Runner } from "../runtime/implementation.ts";
import { optimizedFor } from "../runtime/optimizers.ts";
import { type Resource, resourceOf, VariableResource } from "../runtime/resource.ts";
import { finishWritesThatCanRun } from "./executor.ts";

/** What calls take turns with: a resource, or a transport, whose collectives must go in one order on every rank. */
type Shared = Pick<Resource, "pendingWrite">;

/** Makes later calls wait until the function that this returns has been called. */
function reserve(resources: readonly Shared[]): () => void {
  let resolve = (): void => {};
  const ended = new Promise<void>((settle) => {
    resolve = settle;
  });
  for (const resource of resources) resource.pendingWrite = ended;
  return () => {
    for (const resource of resources) if (resource.pendingWrite === ended) resource.pendingWrite = undefined;
    resolve();
  };
}

/** Waits for earlier calls that may change the resources, if there are any. Gives the function that ends the turn. */
function* takeTurn(resources: readonly Shared[], writes: boolean): Task<() => void> {
  const writers = new Set(resources.flatMap((resource) => resource.pendingWrite ?? []));
  const earlier = Promise.all(writers);
  const end = writes ? reserve(resources) : () => {};
  try {
    if (writers.size > 0) yield waitFor(() => earlier, "an earlier callAsync has not ended. Await it.");
  } catch (error) {
    // A call that is cancelled while it waits must not let those behind it overtake the one that is running.
    earlier.then(end);
    throw error;
  }
  return end;
}

export function* runIsolated(device: Runner, graph: OpGraph, inputs: readonly Tensor[]): Task<Tensor[]> {
  const all = inputs.flatMap((input) => resourceOf(input) ?? []);
  // The components of a parallel device may not use a transport, and must not wait for each other to learn that.
  const { component } = ambient();
  const transports = component ? [] : transportsOf(graph);
  const resources = [...all.filter((resource) => !resource.ordersItsUsers), ...transports];
  const writes = graph.stateUse === "writes";
  const copies = new Map<VariableResource, VariableResource>();
  const ownInputs = inputs.map((input) => {
    const real = resourceOf(input);
    return real instanceof VariableResource ? getOrCreate(copies, real, () => real.blankCopy()).newHandle() : input;
  });
  let hasEnded = false;
  // Each is taken as soon as the calls before this one have left it, so that no later assignment shows.
  const takeValues = (): void => {
    for (const [real, copy] of copies) {
      if (real.pendingWrite) real.pendingWrite.then(() => hasEnded || copy.copyFrom(real));
      else copy.copyFrom(real);
    }
  };
  const publish = (): void => {
    if (writes) for (const [real, copy] of copies) real.copyFrom(copy);
  };
  let endTurn: (() => void) | undefined;

  // The call that it waits for may need the same variables, so it gives them up meanwhile. With a transport it does not,
  // or timing would decide the order of the collectives.
  function* perform(step: Step): Task<void> {
    if (!step.awaitsOthers || transports.length > 0) return yield step;
    const runAsync: Step["runAsync"] = (signal) => {
      publish();
      endTurn?.();
      return step.runAsync(signal);
    };
    yield { run: () => step.run(), runAsync };
    if (copies.size > 0) finishWritesThatCanRun();
    takeValues();
    endTurn = yield* takeTurn(resources, writes);
  }

  try {
    takeValues();
    endTurn = yield* takeTurn(resources, writes);
    if (component) yield waitForTurn(component.turns);
    const results = yield* relay(device.runGraph(optimizedFor(device.deviceType, graph), ownInputs), perform);
    publish();
    return results;
  } finally {
    hasEnded = true;
    for (const copy of copies.values()) copy.destroy();
    endTurn?.();
  }
}
