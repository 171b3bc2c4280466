// How a SavedModel makes and fills a table. A static one is filled from constants by the init op. A mutable one is in the
// checkpoint, so that what it takes in after a load is saved with the model again.

import { toIntegers, toTensor } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import type { OpGraph } from "../../core/graph.ts";
import type { Attrs, TensorType } from "../../core/op.ts";
import { UniqueNames } from "../../core/unique-names.ts";
import { contentsOf } from "../../ops/tables/table.ts";
import { traceCallback } from "../../trace/tracer.ts";
import { variableKey } from "../bundle/keys.ts";
import type { TableSnapshot } from "./snapshot.ts";

/** Python saves a table under one key, which it extends for each of the two tensors. */
export const TABLE_ATTRIBUTE = "table";
const SUFFIXES = ["-keys", "-values"];

export interface SavedTable extends TableSnapshot {
  /** Those of the op that makes it. */
  readonly attrs: Attrs;
  readonly key: string;
  /** The keys of its two tensors in the checkpoint. A static table has none. */
  readonly storedAs: readonly string[];
}

/** A table that functions open by name keeps that name, and no other gets it. */
export function layOutTables(tables: readonly TableSnapshot[]): SavedTable[] {
  const names = new UniqueNames();
  for (const { openedAs } of tables) if (openedAs) names.take(openedAs.shared_name);
  return tables.map((table, position) => {
    const { name, type, recipe, openedAs, isMutable } = table;
    const sharing = openedAs ?? { container: "", shared_name: names.take(`table_${name}`) };
    const types = { key_dtype: type.keyDType, value_dtype: type.valueDType };
    const key = variableKey(["tables", String(position)], TABLE_ATTRIBUTE);
    return {
      ...table,
      attrs: { ...recipe.attrs, ...types, ...sharing, use_node_name_sharing: true },
      key,
      storedAs: isMutable ? SUFFIXES.map((suffix) => key + suffix) : [],
    };
  });
}

export const exportAttrs = ({ type }: SavedTable): Attrs => ({ Tkeys: type.keyDType, Tvalues: type.valueDType });

const handleTypeOf = ({ type }: SavedTable): TensorType => ({
  dtype: "resource",
  shape: [],
  contents: contentsOf(type),
});

/** The functions that Python's loader calls. All but the first take the handle last. */
export function traceCreation({ recipe, attrs }: SavedTable): OpGraph {
  const create = () => [
    call(
      recipe.op,
      recipe.markers.map((marker) => marker.alias()),
      attrs,
    ),
  ];
  return traceCallback("create_table", [], create).graph;
}

export function traceInitialization(table: SavedTable): OpGraph {
  const { isMutable, entries } = table;
  return traceCallback("initialize_table", [handleTypeOf(table)], ([handle]) => {
    const isFilled = !isMutable && entries[0].sizes[0] > 0;
    if (isFilled) dispatch("LookupTableImportV2", [handle, ...entries.map((column) => column.alias())]);
    return [toIntegers(1)];
  }).graph;
}

/** For each tensor it gives a key, an empty slice and the tensor. */
export function traceSaving(table: SavedTable): OpGraph {
  return traceCallback("save_table", [{ dtype: "string", shape: [] }, handleTypeOf(table)], ([key, handle]) => {
    const columns = dispatch("LookupTableExportV2", [handle], exportAttrs(table));
    return columns.flatMap((column, at) => [key.add(SUFFIXES[at]), toTensor(""), column]);
  }).graph;
}

export function traceRestoring(table: SavedTable): OpGraph {
  const columnTypes = table.entries.map(({ dtype }) => ({ dtype, shape: null }));
  return traceCallback("restore_table", [...columnTypes, handleTypeOf(table)], ([keys, values, handle]) => {
    dispatch("LookupTableImportV2", [handle, keys, values]);
    return [toIntegers(1)];
  }).graph;
}
