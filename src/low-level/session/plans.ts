// What a session has traced. A request is pruned and traced by the importer that loads models, once for each set of
// feeds, fetches and targets; the trace is then planned and compiled like that of any function.

import { call } from "../../core/dispatch.ts";
import { Key, KeyedCache } from "../../core/keyed-cache.ts";
import type { Tensor } from "../../core/tensor.ts";
import { GraphImporter } from "../../graphdef/import/importer.ts";
import { typeKey } from "../../ops/lists/contents.ts";
import { Namespace } from "../../runtime/namespace.ts";
import { lastingTypeOf } from "../../runtime/resource.ts";
import { GraphTracer, type Trace } from "../../trace/tracer.ts";
import type { Request } from "./request.ts";
import type { NodeStore } from "./store.ts";
import { PLACED_VARIABLES, type WantedDevice, wantedDevices } from "./wanted-devices.ts";

const MOST_TRACES = 256;

interface SessionTrace extends Trace {
  readonly devices: readonly WantedDevice[];
}

function keyOf({ feeds, fetches, targets }: Request): Key {
  const key = new Key();
  key.addNumbers([feeds.length, fetches.length]);
  for (const { name, type } of feeds) for (const part of [name, type.dtype]) key.add(part);
  for (const { name, isRead } of fetches) for (const part of [name, isRead]) key.add(part);
  for (const name of targets) key.add(name);
  return key;
}

const read = (handle: Tensor): Tensor =>
  call("ReadVariableOp", [handle], { dtype: lastingTypeOf(handle).contents?.dtype });

/** A trace takes the shapes of its variables as facts, and an assignment may have changed one since. */
function fitsItsVariables({ graph, captures }: Trace): boolean {
  const first = graph.parameters.length - captures.length;
  return captures.every((captured, at) => {
    const [assumed, now] = [graph.parameters[first + at].type.contents, lastingTypeOf(captured).contents];
    return assumed === now || typeKey(assumed) === typeKey(now);
  });
}

export class SessionPlans {
  private readonly namespace = new Namespace();
  private readonly traces = new KeyedCache<{ trace: SessionTrace }>(MOST_TRACES);
  private importer: GraphImporter | undefined = undefined;

  constructor(private readonly store: NodeStore) {}

  /** A node never changes what it computes, so a trace stays valid as the graph grows. */
  traceFor(request: Request): SessionTrace {
    const key = keyOf(request);
    const entry = this.traces.get(key) ?? this.traces.set(key, { trace: this.trace(request) });
    if (!fitsItsVariables(entry.trace)) entry.trace = this.trace(request);
    return entry.trace;
  }

  destroy(): void {
    this.traces.evictWhere(() => true);
    this.namespace.destroyResources();
    this.importer = undefined;
  }

  private currentImporter(): GraphImporter {
    const { graphDef } = this.store;
    if (this.importer?.graphDef !== graphDef) {
      this.importer = new GraphImporter(graphDef, {
        namespace: this.namespace,
        handlers: PLACED_VARIABLES,
      });
    }
    return this.importer;
  }

  private trace({ feeds, fetches, targets }: Request): SessionTrace {
    const importer = this.currentImporter();
    const tracer = new GraphTracer("run");
    const parameters = new Map(feeds.map(({ name, type }) => [name, tracer.parameter(type, name)]));
    const names = fetches.map(({ name }) => name);
    const trace = tracer.trace(() => {
      const results = importer.run({ feeds: parameters, fetches: names, targets });
      return results.map((result, at) => (fetches[at].isRead ? read(result) : result));
    });
    return {
      ...trace,
      devices: wantedDevices(importer.library.nodesReachedBy(names, targets, [...parameters.keys()])),
    };
  }
}
