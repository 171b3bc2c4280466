// Ops that read and change lookup tables.

import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { tableOf } from "./table.ts";

const ENTRY_TYPES = { Tin: attr.type(), Tout: attr.type() };

defineOp(["LookupTableFind", "LookupTableFindV2"], {
  inputs: { table_handle: "resource", keys: "Tin", default_value: "Tout" },
  outputs: { values: "Tout" },
  attrs: ENTRY_TYPES,
  state: "reads",
  shape: ({ table_handle: { contents }, keys }) => {
    const [keyShape, valueShape] = [contents?.shape, contents?.contents?.shape];
    if (keyShape && valueShape) return [...keys.shape.slice(0, keys.shape.length - keyShape.length), ...valueShape];
    return null;
  },
  host: ({ table_handle, keys, default_value }) => tableOf(table_handle).find(keys, default_value),
  grad: null,
});

for (const [name, method] of [
  ["LookupTableInsert", "insert"],
  ["LookupTableImport", "import"],
] as const) {
  defineOp([name, `${name}V2`], {
    inputs: { table_handle: "resource", keys: "Tin", values: "Tout" },
    outputs: {},
    attrs: ENTRY_TYPES,
    state: "writes",
    shape: () => [],
    host: ({ table_handle, keys, values }) => {
      tableOf(table_handle)[method](keys, values);
      return [];
    },
    grad: null,
  });
}

defineOp("LookupTableRemoveV2", {
  inputs: { table_handle: "resource", keys: "Tin" },
  outputs: {},
  attrs: { Tin: attr.type() },
  state: "writes",
  shape: () => [],
  host: ({ table_handle, keys }) => {
    tableOf(table_handle).remove(keys);
    return [];
  },
  grad: null,
});

defineOp(["LookupTableSize", "LookupTableSizeV2"], {
  inputs: { table_handle: "resource" },
  outputs: { size: "int64" },
  state: "reads",
  shape: () => [],
  host: ({ table_handle }) => ({ shape: [], data: [tableOf(table_handle).size] }),
  grad: null,
});

defineOp(["LookupTableExport", "LookupTableExportV2"], {
  inputs: { table_handle: "resource" },
  outputs: { keys: "Tkeys", values: "Tvalues" },
  attrs: { Tkeys: attr.type(), Tvalues: attr.type() },
  state: "reads",
  shape: () => [null, null],
  host: ({ table_handle }, { Tkeys, Tvalues }) => {
    const table = tableOf(table_handle);
    table.checkDTypes(Tkeys, Tvalues);
    return table.export();
  },
  grad: null,
});
