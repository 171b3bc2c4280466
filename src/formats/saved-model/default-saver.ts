// Stands in for the saver of a graph that has none, such as a Hub module of TensorFlow 1. As with the saver that Python
// makes then, a variable's key is the name of its node, or that of the partitioned variable of which it is a part.

import { dispatch } from "../../core/dispatch.ts";
import { dataLoss, hasCode } from "../../core/errors.ts";
import type { Tensor } from "../../core/tensor.ts";
import { parseTensorRef } from "../../graphdef/import/body.ts";
import { type GraphImporter, VARIABLE_OPS } from "../../graphdef/import/importer.ts";
import type { MetaGraphDef, SaveSliceInfoDef } from "../../proto/saved_model_pb.ts";
import { variableOf } from "../../runtime/resource.ts";
import type { BundleReader } from "../bundle/reader.ts";
import { fitsWhole } from "../bundle/slices.ts";
import { nodesOfSignatures } from "../graph-model.ts";
import type { DeclaredSignature } from "../signature.ts";
import { initNodesOf, variableNodesIn, variablesIn } from "./meta-graph.ts";
import type { Restoring, StoredPart } from "./restore.ts";

interface Model {
  readonly importer: GraphImporter;
  readonly metaGraph: MetaGraphDef;
  readonly signatures: readonly DeclaredSignature[];
}

const MUTABLE_TABLE = /^Mutable(Dense)?HashTable(OfTensors)?V2$/;

/** The nodes of the variables that signatures use, and to which only a checkpoint can give a value. */
export function awaitedVariables({ importer, metaGraph, signatures }: Model): Set<string> {
  const global = new Set(variableNodesIn(metaGraph, "variables"));
  if (global.size === 0) return global;
  const initialised = new Set(importer.library.nodesReachedBy([], initNodesOf(metaGraph), []));
  const used = nodesOfSignatures(importer, signatures).filter((node) => !initialised.has(node));
  return new Set(used.filter(({ op, name }) => VARIABLE_OPS.includes(op) && global.has(name)).map(({ name }) => name));
}

function readOfPart(name: string, { fullName, fullShape, varOffset, varShape }: SaveSliceInfoDef): StoredPart {
  const slice = { whole: fullShape.map(Number), start: varOffset.map(Number), shape: varShape.map(Number) };
  if (!fitsWhole(slice)) throw dataLoss(`the variable "${name}" does not lie within "${fullName}".`);
  return { key: fullName, slice };
}

/** A signature that reaches what Millrace lacks says so when it is called. */
function unlessUnsupported(open: () => Tensor | undefined): Tensor | undefined {
  try {
    return open();
  } catch (error) {
    if (hasCode(error, "UNIMPLEMENTED")) return undefined;
    throw error;
  }
}

function variablesToRestore(model: Model, reader: BundleReader): [Tensor, StoredPart][] {
  const { importer, metaGraph } = model;
  const listed = variablesIn(metaGraph, "variables");
  const parts = new Map(listed.map((one) => [parseTensorRef(one.variableName).node, one.saveSliceInfoDef]));
  const awaited = awaitedVariables(model);
  return importer.graphDef.node.flatMap(({ op, name }): [Tensor, StoredPart][] => {
    if (!VARIABLE_OPS.includes(op)) return [];
    const part = parts.get(name);
    const read = part ? readOfPart(name, part) : { key: name };
    if (!reader.entries.has(read.key) && !awaited.has(name)) return [];
    const handle = unlessUnsupported(() => importer.variableAt(importer.library.graph.node(name)));
    return handle ? [[handle, read]] : [];
  });
}

/** A table's keys start with the name that it was given, to which its node's name may add scopes. */
function tablesToRestore({ importer }: Model, { entries }: BundleReader): [Tensor, string[]][] {
  const names = importer.graphDef.node.filter(({ op }) => MUTABLE_TABLE.test(op)).map(({ name }) => name);
  const unscoped = (name: string): string => name.slice(name.lastIndexOf("/") + 1);
  const isAlone = (name: string): boolean => names.every((one) => one === name || unscoped(one) !== unscoped(name));
  return names.flatMap((name): [Tensor, string[]][] => {
    const keys = [name, ...(isAlone(name) ? [unscoped(name)] : [])]
      .map((start) => [`${start}-keys`, `${start}-values`])
      .find((pair) => pair.every((key) => entries.get(key)?.dtype));
    const handle = keys && unlessUnsupported(() => importer.run({ fetches: [name] })[0]);
    return handle ? [[handle, keys]] : [];
  });
}

/** @param bound The variables whose keys an object graph gives. */
export function defaultSaver(model: Model, reader: BundleReader, bound: ReadonlyMap<string, Tensor>): Restoring {
  const variables = variablesToRestore(model, reader);
  for (const [key, handle] of bound) variables.push([handle, { key }]);
  const tables = tablesToRestore(model, reader);
  return (stored) => {
    for (const [handle, read] of variables) {
      dispatch("AssignVariableOp", [handle, stored(read, variableOf(handle).dtype)], { validate_shape: true });
    }
    for (const [handle, keys] of tables) {
      const columns = keys.map((key) => stored({ key }, reader.entry(key).dtype ?? "string"));
      dispatch("LookupTableImportV2", [handle, ...columns]);
    }
  };
}
