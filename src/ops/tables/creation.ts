// Ops that create lookup tables. The handles of TensorFlow 1, which are references to strings, are resources here too.

import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs, Operand } from "../../core/op.ts";
import { isFullyKnown, mergeShapes, type Shape, showShape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrSpecs, type AttrValues, defineOp } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { namedOrOwnResource } from "../../runtime/namespace.ts";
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

/** A dense table's inputs are the keys that it keeps for itself. Other tables have none, and their keys are scalars. */
type Markers<T> = Readonly<Record<string, T>>;

function keyShapeOf({ empty_key, deleted_key = empty_key }: Markers<Operand>): Shape {
  if (!empty_key) return [];
  return mergeShapes(requireRank("empty_key", empty_key, 0, 1), deleted_key.shape, "empty_key and deleted_key");
}

function typeOf(markers: Markers<Operand>, attrs: Attrs): TableType {
  const { key_dtype, value_dtype, value_shape = [] } = attrs as AttrValues<typeof TENSOR_ATTRS>;
  if (!isFullyKnown(value_shape) || value_shape.length > 1) {
    throw invalidArgument(`value_shape must be that of a scalar or a vector, but is ${showShape(value_shape)}.`);
  }
  return { keyDType: key_dtype, keyShape: keyShapeOf(markers), valueDType: value_dtype, valueShape: value_shape };
}

type TableClass = new (name: string, type: TableType, markers: Markers<HostTensor>, attrs: Attrs) => Table;

function defineTable(names: string | string[], Kind: TableClass, attrs: AttrSpecs, inputs: Markers<string> = {}): void {
  defineOp(names, {
    inputs,
    outputs: { table_handle: "resource" },
    attrs,
    state: "reads",
    shape: (markers, values) => ({ shape: [], contents: contentsOf(typeOf(markers, values)) }),
    host: (markers, values) => {
      const create = (name: string): Table => new Kind(name, typeOf(markers, values), markers, values);
      const table = attrs.shared_name ? namedOrOwnResource(values, create) : create("anonymous");
      if (!(table instanceof Table)) throw invalidArgument(`the resource "${table.name}" exists, but is not a table.`);
      table.checkDTypes(values.key_dtype as DType, values.value_dtype as DType);
      return { shape: [], data: [table] };
    },
    grad: null,
  });
}

for (const [name, Kind, attrs] of [
  ["HashTable", StaticTable, SCALAR_ATTRS],
  ["MutableHashTable", MutableTable, SCALAR_ATTRS],
  ["MutableHashTableOfTensors", MutableTable, TENSOR_ATTRS],
] as const) {
  defineTable([name, `${name}V2`], Kind, { ...SHARING, ...attrs });
  defineTable(`Anonymous${name}`, Kind, attrs);
}

const BOTH_MARKERS = { empty_key: "key_dtype", deleted_key: "key_dtype" };

defineTable("MutableDenseHashTable", DenseTable, { ...SHARING, ...DENSE_ATTRS }, { empty_key: "key_dtype" });
defineTable("MutableDenseHashTableV2", DenseTable, { ...SHARING, ...DENSE_ATTRS }, BOTH_MARKERS);
defineTable("AnonymousMutableDenseHashTable", DenseTable, DENSE_ATTRS, BOTH_MARKERS);
