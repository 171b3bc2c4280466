// What every model that is made from a GraphDef shares: its importer, its signatures, and an account of its ops.

import { concatMap } from "../core/arrays.ts";
import { invalidArgument, MillraceError } from "../core/errors.ts";
import type { Sliced } from "../core/sliced.ts";
import { Variable } from "../core/variable.ts";
import type { Node } from "../graphdef/import/body.ts";
import { type GraphImporter, VARIABLE_OPS } from "../graphdef/import/importer.ts";
import { VariableResource, variableOf } from "../runtime/resource.ts";
import { freeModel } from "./dispose.ts";
import type { Loading } from "./loading.ts";
import type { LoadedModel } from "./model.ts";
import { callableOf, type DeclaredSignature, nodesOfSignature, Signature } from "./signature.ts";

export interface SignatureSummary {
  readonly name: string;
  /** How many nodes of each op a call may reach, sorted by op. A function's nodes count once. */
  readonly ops: ReadonlyMap<string, number>;
  /** Those of `ops` that Millrace lacks. */
  readonly unsupportedOps: readonly string[];
}

interface ModelGraph {
  readonly importer: GraphImporter;
  readonly signatures: readonly DeclaredSignature[];
}

const graphs = new WeakMap<LoadedModel, ModelGraph>();

/** A signature that is malformed or unsupported says so when it is called, and here counts as reaching nothing. */
function unlessBroken<T>(find: () => T[]): T[] {
  try {
    return find();
  } catch (error) {
    if (error instanceof MillraceError) return [];
    throw error;
  }
}

export function nodesOfSignatures(importer: GraphImporter, signatures: readonly DeclaredSignature[]): Node[] {
  return [
    ...new Set(concatMap(signatures, (declaration) => unlessBroken(() => nodesOfSignature(importer, declaration)))),
  ];
}

function variablesAmong(importer: GraphImporter, nodes: readonly Node[]): Variable[] {
  const opening = nodes.filter(({ op }) => VARIABLE_OPS.includes(op));
  const handles = concatMap(opening, (node) => unlessBroken(() => [importer.variableAt(node)]));
  return concatMap([...new Set(handles)], (handle) => {
    if (!handle) return [];
    const { name, dtype, trainable, contents } = variableOf(handle);
    return contents ? [new Variable(handle, name, dtype, trainable)] : [];
  });
}

/** An asynchronous call must see variables as they are when it starts, so it could not pause while it imports. */
function* importMainSignature(signatures: readonly Signature[]): Sliced<void> {
  const main = signatures.find(({ declaration }) => signatures.length === 1 || declaration.name === "serving_default");
  try {
    if (main) yield* main.importAhead();
  } catch (error) {
    if (!(error instanceof MillraceError)) throw error;
  }
}

/** Its variables must have their values by now. It is frozen, since neither a call nor a save would heed a change. */
export async function makeModel(
  importer: GraphImporter,
  signatures: readonly DeclaredSignature[],
  loading: Loading,
): Promise<LoadedModel> {
  const entryPoints = signatures.map((declaration) => new Signature(importer, declaration));
  await loading.inSlices(importMainSignature(entryPoints));
  const named = entryPoints.map((signature) => [signature.declaration.name, callableOf(signature)] as const);
  const variables = variablesAmong(importer, nodesOfSignatures(importer, signatures));
  const dispose = (): void => {
    const resources = new Set([
      ...variables.map(({ handle }) => handle.handle),
      ...importer.namespace.resources.values(),
    ]);
    freeModel(
      [...resources].filter((resource) => resource instanceof VariableResource),
      entryPoints.flatMap((signature) => signature.close()),
      entryPoints.flatMap(({ pendingCalls }) => [...pendingCalls]),
    );
  };
  const parts = { signatures: Object.freeze(Object.fromEntries(named)), variables: Object.freeze(variables) };
  // They are not enumerable, so that `{ ...model }` can still be saved.
  const methods = { dispose: { value: dispose }, [Symbol.dispose]: { value: dispose } };
  const model = Object.freeze(Object.defineProperties(parts, methods)) as LoadedModel;
  graphs.set(model, { importer, signatures });
  return model;
}

export function summarizeSignatures(model: LoadedModel): SignatureSummary[] {
  const graph = graphs.get(model);
  if (!graph) throw invalidArgument("the model was not loaded from a graph.");
  return graph.signatures.map((declaration) => {
    const nodes = nodesOfSignatures(graph.importer, [declaration]);
    const ops = new Map<string, number>();
    for (const op of nodes.map((node) => node.op).sort()) ops.set(op, (ops.get(op) ?? 0) + 1);
    return { name: declaration.name, ops, unsupportedOps: graph.importer.unsupportedAmong(nodes) };
  });
}
