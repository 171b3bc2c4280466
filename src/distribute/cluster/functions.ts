// The graphs that a worker has been given as functions. Each is sent once, and removed after it is collected here.

import { getOrCreate } from "../../core/arrays.ts";
import { OpGraph } from "../../core/graph.ts";
import { LibraryWriter } from "../../graphdef/export/library.ts";
import { functionNameOf } from "../../graphdef/import/attrs.ts";
import type { WorkQueue } from "./queue.ts";

export class RemoteFunctions {
  private readonly names = new WeakMap<OpGraph, string>();
  private count = 0;
  private readonly collected = new FinalizationRegistry<readonly string[]>((names) => {
    for (const functionName of names) {
      this.queue.add({ item: { item: { case: "removeFunction", value: { functionName } } }, isChore: true });
    }
  });

  constructor(private readonly queue: WorkQueue) {}

  nameOf(graph: OpGraph): string {
    return getOrCreate(this.names, graph, () => this.register(graph));
  }

  private register(graph: OpGraph): string {
    // The number keeps apart the graphs of one name, and the prefix keeps them from the names of ops.
    const name = `__millrace_${this.count++}_${graph.name.replace(/\W/g, "_")}`;
    const named = new OpGraph(name, graph.parameters, graph.nodes, graph.results);
    const library = new LibraryWriter(named);
    library.add(named);
    for (const functionDef of library.functions) {
      const item = { item: { case: "registerFunction", value: { functionDef } } } as const;
      this.queue.add({ item, isChore: true });
    }
    const names = library.functions.map(functionNameOf);
    this.collected.register(graph, names);
    return name;
  }
}
