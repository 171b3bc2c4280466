// A signature whose outputs are inner tensors of another. It replays what they need of that one's trace, so it is
// compiled, differentiated and saved as any other.

import { dtypeCode } from "../../core/dtype.ts";
import { invalidArgument, locate } from "../../core/errors.ts";
import type { OpGraph } from "../../core/graph.ts";
import type { Sliced } from "../../core/sliced.ts";
import type { Tensor } from "../../core/tensor.ts";
import { parseTensorRef } from "../../graphdef/import/body.ts";
import type { Resource } from "../../runtime/resource.ts";
import { replay } from "../../trace/replay.ts";
import type { Trace } from "../../trace/tracer.ts";
import type { TensorNames } from "../model.ts";
import { type DeclaredSignature, Signature } from "../signature.ts";
import type { Catalog } from "./catalog.ts";
import { Pruning, parametersOf } from "./prune.ts";
import { catalogOf } from "./trace-catalog.ts";

/** By the keys of the outputs. */
type OutputNames = ReadonlyMap<string, string>;

function pruningOf(catalog: Catalog, names: OutputNames): Pruning {
  const results = [...names.values()].map((name) => catalog.find(name));
  return new Pruning(catalog.trace, results);
}

function declarationOf(surveyed: DeclaredSignature, names: OutputNames, graph: OpGraph): DeclaredSignature {
  const used = parametersOf(graph.nodes, graph.results);
  const outputs = [...names].map(([key, tensor], at) => {
    const { dtype, shape } = graph.results[at].type;
    return { key, tensor, dtype: dtypeCode(dtype), shape };
  });
  return { ...surveyed, inputs: surveyed.inputs.filter((_, at) => used.has(graph.parameters[at])), outputs };
}

export class CutSignature extends Signature {
  /**
   * @param surveyed What was traced. Its inputs are the first parameters of `trace`.
   * @param resources The variables and tables that it, and those that were cut with it, use.
   */
  constructor(
    private readonly source: Signature,
    readonly surveyed: DeclaredSignature,
    private readonly names: OutputNames,
    private readonly trace: Trace,
    readonly resources: ReadonlySet<Resource>,
  ) {
    super(source.importer, declarationOf(surveyed, names, trace.graph));
  }

  override get original(): Signature {
    return this.source;
  }

  override originalNameOf(name: string): string {
    return this.names.get(name) ?? name;
  }

  /** One for each node that a call runs. */
  get ops(): string[] {
    return this.trace.graph.nodes.map(({ op }) => op.name);
  }

  protected override *compute(feeds: ReadonlyMap<string, Tensor>): Sliced<Tensor[]> {
    const absent = this.declaration.inputs.filter(({ tensor }) => !feeds.has(tensor));
    const inputs = this.surveyed.inputs.filter((port) => !absent.includes(port));
    const { graph, captures } = absent.length === 0 ? this.trace : yield* this.traceFor({ ...this.surveyed, inputs });
    const used = parametersOf(graph.nodes, graph.results);
    const missing = inputs.find(({ tensor }, at) => used.has(graph.parameters[at]) && !feeds.has(tensor));
    if (missing) throw invalidArgument(`the default of an input needs "${missing.key}", so give every input.`);
    return replay(graph, [...inputs.map(({ tensor }) => feeds.get(tensor) as Tensor), ...captures]);
  }

  /** An input that is left out has its default computed by nodes that the first trace passed over. */
  private *traceFor(declaration: DeclaredSignature): Sliced<Trace> {
    const catalog = yield* catalogOf(this.source, declaration);
    return { ...catalog.trace, graph: pruningOf(catalog, this.names).graphWith(this.resources) };
  }
}

/** A graph of TensorFlow 1 may have tensors that no signature reaches. Those that are asked for are traced too. */
function* catalogWith(signature: Signature, names: OutputNames): Sliced<Catalog> {
  const { importer, declaration } = signature;
  const catalog = yield* catalogOf(signature);
  const aside = [...names.values()]
    .filter((name) => !declaration.outputs.some(({ key }) => key === name))
    .map((name) => parseTensorRef(name).node)
    .filter((node) => importer.library.graph.has(node) && !catalog.hasNode(node));
  if (aside.length === 0) return catalog;
  return yield* catalogOf(signature, { ...declaration, targets: [...declaration.targets, ...aside] });
}

/** Cuts each at the same tensors. What one of them changes is kept if another reads it, as with moving averages. */
export function* cutSignatures(signatures: readonly Signature[], outputs: TensorNames): Sliced<CutSignature[]> {
  const wanted = Array.isArray(outputs) ? outputs.map((name) => [name, name]) : Object.entries(outputs);
  if (wanted.length === 0) throw invalidArgument("there are no outputs. Name at least one.");
  const cuts: { original: Signature; names: OutputNames; catalog: Catalog; pruning: Pruning }[] = [];
  for (const signature of signatures) {
    const { original, declaration } = signature;
    const names = new Map(wanted.map(([key, name]) => [key, signature.originalNameOf(name)]));
    try {
      const catalog = yield* catalogWith(original, names);
      cuts.push({ original, names, catalog, pruning: pruningOf(catalog, names) });
    } catch (error) {
      throw locate(error, declaration.name);
    }
  }
  const resources = new Set(cuts.flatMap(({ pruning }) => pruning.resources));
  return cuts.map(({ original, names, catalog, pruning }) => {
    const trace = { ...catalog.trace, graph: pruning.graphWith(resources) };
    return new CutSignature(original, catalog.declaration, names, trace, resources);
  });
}
