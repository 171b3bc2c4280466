// Traces a signature with every inner tensor as a result.

import { MillraceError } from "../../core/errors.ts";
import type { Sliced } from "../../core/sliced.ts";
import type { Tensor } from "../../core/tensor.ts";
import { isNodeFailure, Survey } from "../../graphdef/import/survey.ts";
import { checkSpec } from "../../trace/input-signature.ts";
import { GraphTracer } from "../../trace/tracer.ts";
import type { Signature } from "../signature.ts";
import { Catalog } from "./catalog.ts";
import { type NamedVisit, nameVisits } from "./names.ts";

/** @param declaration The signature's own, or one with fewer inputs or further targets. */
export function* catalogOf(signature: Signature, declaration = signature.declaration): Sliced<Catalog> {
  signature.requireOpen();
  const { name, inputs, outputs, targets } = declaration;
  const tracer = new GraphTracer(name);
  const specs = signature.specsOf(inputs);
  const feeds = new Map(declaration.feeds);
  for (const { key, tensor } of inputs) feeds.set(tensor, tracer.parameter(checkSpec(name, specs[key], key).type, key));
  const survey = new Survey();
  let results: readonly Tensor[] | MillraceError = [];
  let visits: NamedVisit[] = [];
  let tensors: Tensor[] = [];
  function* importAll(): Sliced<Tensor[]> {
    try {
      const fetches = outputs.map((port) => port.tensor);
      results = yield* signature.importer.running({ feeds, fetches, targets, survey });
    } catch (error) {
      if (!isNodeFailure(error) || survey.visits.length === 0) throw error;
      results = error;
    }
    visits = nameVisits(survey.visits);
    const lists = [results, ...visits.map(({ visit }) => visit.outputs)];
    tensors = lists.flatMap((list) => (list instanceof MillraceError ? [] : list));
    return tensors;
  }
  const trace = yield* tracer.tracing(importAll());
  const edges = new Map(tensors.map((tensor, at) => [tensor, trace.graph.results[at]]));
  return new Catalog(declaration, trace, visits, results, edges);
}
