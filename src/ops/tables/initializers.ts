// Ops that fill a static table, from tensors or from a vocabulary file among a model's assets.

import { describe } from "../../core/describe.ts";
import { decodeText, encodeText } from "../../core/elements.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { assetBytes } from "../../runtime/namespace.ts";
import { requireRank } from "../shape-support.ts";
import { StaticTable, tableOf } from "./table.ts";
import { FILE_ATTRS, readVocabulary } from "./vocabulary.ts";

function staticTableOf(handle: HostTensor): StaticTable {
  const table = tableOf(handle);
  if (table instanceof StaticTable) return table;
  throw invalidArgument(`table "${table.name}" is mutable, so it takes insertions and cannot be initialised.`);
}

defineOp(["InitializeTable", "InitializeTableV2"], {
  inputs: { table_handle: "resource", keys: "Tkey", values: "Tval" },
  outputs: {},
  attrs: { Tkey: attr.type(), Tval: attr.type() },
  state: "writes",
  shape: ({ keys }) => {
    requireRank("keys", keys, 1);
    return [];
  },
  host: ({ table_handle, keys, values }) => {
    staticTableOf(table_handle).import(keys, values);
    return [];
  },
  grad: null,
});

defineOp(["InitializeTableFromTextFile", "InitializeTableFromTextFileV2"], {
  inputs: { table_handle: "resource", filename: "string" },
  outputs: {},
  attrs: FILE_ATTRS,
  state: "writes",
  shape: ({ filename }, { delimiter }) => {
    if (encodeText(delimiter).length !== 1) throw invalidArgument(`delimiter ${describe(delimiter)} is not one byte.`);
    requireRank("filename", filename, 0);
    return [];
  },
  host: ({ table_handle, filename }, attrs) => {
    const table = staticTableOf(table_handle);
    if (table.isInitialized) return [];
    const name = decodeText(filename.strings[0]);
    const file = assetBytes(attrs, name);
    locating(name, () => readVocabulary(file, table, attrs));
    return [];
  },
  grad: null,
});
