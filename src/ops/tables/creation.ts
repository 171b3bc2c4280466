// Ops that create lookup tables. The handles of TensorFlow 1, which are references to strings, are resources here too.

import { getOrCreate } from "../../core/arrays.ts";
import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs, Operand } from "../../core/op.ts";
import { isFullyKnown, mergeShapes, type Shape, showShape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrSpecs, type AttrValues, defineOp } from "../../runtime/define-op.ts";
import type { HostResult } from "../../runtime/host.ts";
import { namedResource } from "../../runtime/namespace.ts";
import { requireRank } from "../shape-support.ts";
import { DenseTable } from "./dense-table.ts";
import type { TableType } from "./entries.ts";
import { contentsOf, MutableTable, StaticTable, Table } from "./table.ts";

const KEY_DTYPES: readonly DType[] = ["int32", "int64", "string"];
const VALUE_DTYPES: readonly DType[] = [...KEY_DTYPES, "bool", "float32", "float64", "variant"];

const SHARING = { container: attr.string(""), shared_name: attr.string(""), use_node_name_sharing: attr.bool(false) };
const SCALAR_ATTRS = { key_dtype: attr.type(KEY_DTYPES), value_dtype: attr.type(VALUE_DTYPES) };
const TENSOR_ATTRS = { ...SCALAR_ATTRS, value_shape: attr.shape([]) };
const DENSE_ATTRS = { ...TENSOR_ATTRS, initial_num_buckets: attr.int(131072), max_load_factor: attr.float(0.8) };

function typeOf(attrs: Attrs, keyShape: Shape = []): TableType {
  const { key_dtype, value_dtype, value_shape = [] } = attrs as AttrValues<typeof TENSOR_ATTRS>;
  if (!isFullyKnown(value_shape) || value_shape.length > 1) {
    throw invalidArgument(`value_shape must be that of a scalar or a vector, but is ${showShape(value_shape)}.`);
  }
  return { keyDType: key_dtype, keyShape, valueDType: value_dtype, valueShape: value_shape };
}

/** A table with no shared name belongs to its node, for which the node's attributes stand. */
const privateTables = new WeakMap<Attrs, Table>();

function handleFor(attrs: Attrs, create: (name: string) => Table): HostResult {
  const isAnonymous = attrs.shared_name === undefined;
  const shared = attrs.shared_name ? namedResource(attrs, create) : undefined;
  const table = isAnonymous
    ? create("anonymous")
    : (shared ?? getOrCreate(privateTables, attrs, () => create("unnamed")));
  if (!(table instanceof Table)) throw invalidArgument(`the resource "${table.name}" exists, but is not a table.`);
  table.checkDTypes(attrs.key_dtype as DType, attrs.value_dtype as DType);
  return { shape: [], data: [table] };
}

function defineTable(names: readonly string[], attrs: AttrSpecs, Kind: typeof StaticTable | typeof MutableTable): void {
  defineOp(names, {
    inputs: {},
    outputs: { table_handle: "resource" },
    attrs,
    state: "reads",
    shape: (_, values) => ({ shape: [], contents: contentsOf(typeOf(values)) }),
    host: (_, values) => handleFor(values, (name) => new Kind(name, typeOf(values))),
    grad: null,
  });
}

defineTable(["HashTable", "HashTableV2"], { ...SHARING, ...SCALAR_ATTRS }, StaticTable);
defineTable(["AnonymousHashTable"], SCALAR_ATTRS, StaticTable);
defineTable(["MutableHashTable", "MutableHashTableV2"], { ...SHARING, ...SCALAR_ATTRS }, MutableTable);
defineTable(["AnonymousMutableHashTable"], SCALAR_ATTRS, MutableTable);
defineTable(
  ["MutableHashTableOfTensors", "MutableHashTableOfTensorsV2"],
  { ...SHARING, ...TENSOR_ATTRS },
  MutableTable,
);
defineTable(["AnonymousMutableHashTableOfTensors"], TENSOR_ATTRS, MutableTable);

function keyShapeOf(emptyKey: Operand, deletedKey = emptyKey): Shape {
  return mergeShapes(requireRank("empty_key", emptyKey, 0, 1), deletedKey.shape, "empty_key and deleted_key");
}

function defineDenseTable(name: string, markers: readonly string[], attrs: typeof DENSE_ATTRS): void {
  defineOp(name, {
    inputs: Object.fromEntries(markers.map((marker) => [marker, "key_dtype"])),
    outputs: { table_handle: "resource" },
    attrs,
    state: "reads",
    shape: ({ empty_key, deleted_key }, values) => ({
      shape: [],
      contents: contentsOf(typeOf(values, keyShapeOf(empty_key, deleted_key))),
    }),
    host: ({ empty_key, deleted_key }, values) => {
      const layout = {
        emptyKey: empty_key,
        deletedKey: deleted_key,
        initialBuckets: values.initial_num_buckets,
        maxLoad: values.max_load_factor,
      };
      return handleFor(values, (tableName) => new DenseTable(tableName, typeOf(values, empty_key.shape), layout));
    },
    grad: null,
  });
}

defineDenseTable("MutableDenseHashTable", ["empty_key"], { ...SHARING, ...DENSE_ATTRS });
defineDenseTable("MutableDenseHashTableV2", ["empty_key", "deleted_key"], { ...SHARING, ...DENSE_ATTRS });
defineDenseTable("AnonymousMutableDenseHashTable", ["empty_key", "deleted_key"], DENSE_ATTRS);
