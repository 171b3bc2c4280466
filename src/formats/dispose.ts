// Gives a loaded model's memory back: its variables, and what devices have derived from its weights.

import { reachableFrom } from "../core/arrays.ts";
import { constantOf, graphsOf, type OpGraph } from "../core/graph.ts";
import type { Storage } from "../core/storage.ts";
import { getContext, hostBackend } from "../devices/immediate.ts";
import { LocalDevice } from "../devices/local-device.ts";
import type { VariableResource } from "../runtime/resource.ts";
import type { Trace } from "../trace/tracer.ts";

/** The weights of a frozen graph. */
function constantsOf(traces: readonly Trace[]): Storage[] {
  const within = ({ nodes }: OpGraph): OpGraph[] => nodes.flatMap(graphsOf);
  const graphs = reachableFrom(
    traces.map(({ graph }) => graph),
    within,
  );
  const constants = [...graphs].flatMap(({ nodes }) => nodes.flatMap((node) => constantOf(node) ?? []));
  const captures = traces.flatMap((trace) => trace.captures).filter(({ isOnHost }) => isOnHost);
  return [...constants, ...captures].map(({ storage }) => storage);
}

/** It frees them at once, unless calls are under way or may yet assign to a variable. Those end first, undisturbed. */
export function freeModel(
  variables: readonly VariableResource[],
  traces: readonly Trace[],
  pendingCalls: readonly Promise<unknown>[],
): void {
  const devices = [...getContext().members].filter((device) => device instanceof LocalDevice);
  const { memory } = hostBackend();
  const freeAfter = (calls: readonly Promise<unknown>[]): void => {
    const pending = [...calls, ...variables.flatMap(({ pendingWrite }) => pendingWrite ?? [])];
    if (pending.length > 0) {
      Promise.allSettled(pending).then(() => freeAfter([]));
      return;
    }
    const values = variables.flatMap((variable) => (variable.contents ? variable.storage : []));
    const stamps = new Set([...values, ...constantsOf(traces)].map(({ stamp }) => stamp));
    memory.returning(() => {
      for (const device of devices) device.dropDerivedFrom(stamps);
      for (const variable of variables) variable.destroy();
    });
  };
  freeAfter(pendingCalls);
}
