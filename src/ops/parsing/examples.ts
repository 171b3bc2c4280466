// Ops that parse tf.Example records.

import { mapItems } from "../../core/arrays.ts";
import { type DType, INDICES } from "../../core/dtype.ts";
import { decodeText } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Shape } from "../../core/shape.ts";
import { ExampleSchema, type Features } from "../../proto/example_pb.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp, listOf } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { requireRank } from "../shape-support.ts";
import { collectFeatures, FEATURE_DTYPES, type FeatureTypes, featureShapes, requireSameCount } from "./features.ts";
import { parseMessage } from "./raw.ts";

const FEATURE_ATTRS = {
  sparse_types: attr.types(FEATURE_DTYPES),
  Tdense: attr.types(FEATURE_DTYPES),
  dense_shapes: attr.shapes(),
};
type FeatureAttrs = AttrValues<typeof FEATURE_ATTRS> & { readonly ragged_value_types?: readonly DType[] };

function sparseAndDenseOutputs(countAttr: string) {
  return {
    sparse_indices: listOf("int64", countAttr),
    sparse_values: listOf("sparse_types"),
    sparse_shapes: listOf("int64", countAttr),
    dense_values: listOf("Tdense"),
  };
}

function typesOf({ sparse_types, Tdense, dense_shapes, ragged_value_types = [] }: FeatureAttrs): FeatureTypes {
  return { sparse: sparse_types, dense: Tdense, denseShapes: dense_shapes, ragged: ragged_value_types };
}

function outputShapes(batch: Shape, sparseCount: number, attrs: FeatureAttrs): Shape[] {
  requireSameCount({ sparse_types: attrs.sparse_types.length, "the count of sparse features": sparseCount });
  return featureShapes(batch, typesOf(attrs));
}

export const textsOf = (keys: HostTensor): string[] => keys.strings.map(decodeText);

/** The names of the records are only for error messages, and may be left out. */
export function checkNames(names: HostTensor, serialized: HostTensor): void {
  if (names.size === 0 || names.size === serialized.size) return;
  throw invalidArgument(`there are ${serialized.size} records, but ${names.size} names.`);
}

function examplesOf(serialized: HostTensor): (Features | undefined)[] {
  return mapItems(serialized.strings, (bytes) => parseMessage(ExampleSchema, bytes).features);
}

defineOp("ParseExampleV2", {
  inputs: {
    serialized: "string",
    names: "string",
    sparse_keys: "string",
    dense_keys: "string",
    ragged_keys: "string",
    dense_defaults: listOf("Tdense"),
  },
  outputs: {
    ...sparseAndDenseOutputs("num_sparse"),
    ragged_values: listOf("ragged_value_types"),
    ragged_row_splits: listOf("ragged_split_types"),
  },
  attrs: {
    ...FEATURE_ATTRS,
    num_sparse: attr.intAtLeast(0),
    ragged_value_types: attr.types(FEATURE_DTYPES),
    ragged_split_types: attr.types(INDICES),
  },
  shape: ({ serialized }, attrs) => {
    const { ragged_value_types, ragged_split_types } = attrs;
    requireSameCount({ ragged_value_types: ragged_value_types.length, ragged_split_types: ragged_split_types.length });
    return outputShapes(requireRank("serialized", serialized, 0, 1), attrs.num_sparse, attrs);
  },
  host: ({ serialized, names, sparse_keys, dense_keys, ragged_keys, dense_defaults }, attrs) => {
    checkNames(names, serialized);
    const keys = { sparse: textsOf(sparse_keys), dense: textsOf(dense_keys), ragged: textsOf(ragged_keys) };
    return collectFeatures(examplesOf(serialized), serialized.shape, keys, typesOf(attrs), dense_defaults);
  },
});

defineOp("ParseExample", {
  inputs: {
    serialized: "string",
    names: "string",
    sparse_keys: listOf("string", "Nsparse"),
    dense_keys: listOf("string", "Ndense"),
    dense_defaults: listOf("Tdense"),
  },
  outputs: sparseAndDenseOutputs("Nsparse"),
  attrs: { Nsparse: attr.intAtLeast(0), Ndense: attr.intAtLeast(0), ...FEATURE_ATTRS },
  shape: ({ serialized }, attrs) => outputShapes(requireRank("serialized", serialized, 1), attrs.Nsparse, attrs),
  host: ({ serialized, names, sparse_keys, dense_keys, dense_defaults }, attrs) => {
    checkNames(names, serialized);
    const keys = { sparse: sparse_keys.flatMap(textsOf), dense: dense_keys.flatMap(textsOf), ragged: [] };
    return collectFeatures(examplesOf(serialized), serialized.shape, keys, typesOf(attrs), dense_defaults);
  },
});

defineOp("ParseSingleExample", {
  inputs: { serialized: "string", dense_defaults: listOf("Tdense") },
  outputs: sparseAndDenseOutputs("num_sparse"),
  attrs: { num_sparse: attr.intAtLeast(0), sparse_keys: attr.strings(), dense_keys: attr.strings(), ...FEATURE_ATTRS },
  shape: ({ serialized }, attrs) => outputShapes(requireRank("serialized", serialized, 0), attrs.num_sparse, attrs),
  host: ({ serialized, dense_defaults }, attrs) => {
    const keys = { sparse: attrs.sparse_keys, dense: attrs.dense_keys, ragged: [] };
    return collectFeatures(examplesOf(serialized), [], keys, typesOf(attrs), dense_defaults);
  },
});
