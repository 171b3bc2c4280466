// An asynchronous call works on its own copies of the variables, which share storage with the real ones. So it sees
// them as they were when it started, and its assignments appear together when it ends, or not at all if it fails.

import { getOrCreate } from "../core/arrays.ts";
import type { Graph } from "../core/graph.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Device } from "./device.ts";
import { type Resource, resourceOf, VariableResource } from "./resource.ts";
import { runTaskAsync } from "./task.ts";

async function runOnCopies(device: Device, graph: Graph, inputs: readonly Tensor[]): Promise<Tensor[]> {
  const copies = new Map<VariableResource, VariableResource>();
  const ownInputs = inputs.map((input) => {
    const real = resourceOf(input);
    if (!(real instanceof VariableResource)) return input;
    return getOrCreate(copies, real, () =>
      new VariableResource(real.name, real.dtype, false).copyFrom(real),
    ).newHandle();
  });
  try {
    const results = await runTaskAsync(device.runGraph(graph, ownInputs));
    if (graph.stateUse === "writes") for (const [real, copy] of copies) real.copyFrom(copy);
    return results;
  } finally {
    for (const copy of copies.values()) copy.destroy();
  }
}

/** Waits for earlier calls that may change its resources. If there are none, it starts before this returns. */
export function runGraphAsync(device: Device, graph: Graph, borrowed: readonly Tensor[]): Promise<Tensor[]> {
  const inputs = borrowed.map((input) => input.hold());
  const resources = inputs.flatMap((input): Resource[] => [resourceOf(input) ?? []].flat());
  const earlier = new Set(resources.flatMap((resource) => resource.pendingWrite ?? []));
  const start = (): Promise<Tensor[]> => runOnCopies(device, graph, inputs);

  const call = (earlier.size === 0 ? start() : Promise.all(earlier).then(start)).finally(() => {
    for (const input of inputs) input.dispose();
    for (const resource of resources) {
      if (resource.pendingWrite === ended) resource.pendingWrite = undefined;
    }
  });
  const ignore = (): void => {};
  const ended = call.then(ignore, ignore);
  if (graph.stateUse === "writes") for (const resource of resources) resource.pendingWrite = ended;
  // The caller gets a promise of its own, so that a failure that it ignores is still reported as unhandled.
  return call.then((results) => results);
}
