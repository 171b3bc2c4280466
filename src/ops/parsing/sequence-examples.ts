// ParseSequenceExampleV2. A record has a context, which is read like a tf.Example, and lists with a feature per step.

import { flatItems, flatMapItems, mapItems } from "../../core/arrays.ts";
import { describe } from "../../core/describe.ts";
import { type DType, INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { elementCount, isFullyKnown, type Shape, showShape, UNKNOWN } from "../../core/shape.ts";
import { type SequenceExample, SequenceExampleSchema } from "../../proto/example_pb.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp, listOf } from "../../runtime/define-op.ts";
import type { HostResult } from "../../runtime/host.ts";
import { byOutput, vector } from "../host-elements.ts";
import { longestLength, type Rows, raggedFromRows, splitsOfLengths } from "../ragged/splits.ts";
import { requireRank } from "../shape-support.ts";
import { checkNames, textsOf } from "./examples.ts";
import {
  checkKeys,
  collectFeatures,
  denseShapesOf,
  entryOf,
  FEATURE_DTYPES,
  type FeatureKeys,
  type FeatureTypes,
  featureShapes,
  padRows,
  requireSameCount,
  sparseOutputShapes,
  valuesOf,
  wrongCount,
} from "./features.ts";
import { parseMessage } from "./raw.ts";

const [COUNT, VALUE_TYPES, SPLIT_TYPES] = [
  attr.intAtLeast(0, 0),
  attr.types(FEATURE_DTYPES, []),
  attr.types(INDICES, []),
];

const ATTRS = {
  Ncontext_sparse: COUNT,
  Tcontext_dense: VALUE_TYPES,
  context_sparse_types: VALUE_TYPES,
  context_ragged_value_types: VALUE_TYPES,
  context_ragged_split_types: SPLIT_TYPES,
  context_dense_shapes: attr.shapes([]),
  Nfeature_list_sparse: COUNT,
  Nfeature_list_dense: COUNT,
  feature_list_dense_types: VALUE_TYPES,
  feature_list_sparse_types: VALUE_TYPES,
  feature_list_ragged_value_types: VALUE_TYPES,
  feature_list_ragged_split_types: SPLIT_TYPES,
  feature_list_dense_shapes: attr.shapes([]),
};
type SequenceAttrs = AttrValues<typeof ATTRS>;

/** Pairs of attributes that each say how many features of one kind there are. */
const MATCHING_ATTRS: readonly (readonly (keyof SequenceAttrs)[])[] = [
  ["Ncontext_sparse", "context_sparse_types"],
  ["context_ragged_value_types", "context_ragged_split_types"],
  ["Nfeature_list_sparse", "feature_list_sparse_types"],
  ["Nfeature_list_dense", "feature_list_dense_types"],
  ["feature_list_ragged_value_types", "feature_list_ragged_split_types"],
];

function typesOf(attrs: SequenceAttrs, part: "context" | "feature_list"): FeatureTypes {
  return {
    sparse: attrs[`${part}_sparse_types`],
    dense: part === "context" ? attrs.Tcontext_dense : attrs.feature_list_dense_types,
    denseShapes: attrs[`${part}_dense_shapes`],
    ragged: attrs[`${part}_ragged_value_types`],
  };
}

function listShapes(batch: Shape, types: FeatureTypes): Shape[] {
  const open = denseShapesOf(types).find((shape) => !isFullyKnown(shape));
  if (open) throw invalidArgument(`the steps of a dense feature list need a known shape, not ${showShape(open)}.`);
  return [
    ...sparseOutputShapes(types.sparse.length, batch.length + 2),
    ...denseShapesOf(types).map((shape) => [...batch, UNKNOWN, ...shape]),
    ...types.dense.map(() => batch),
    ...[[UNKNOWN], [(batch[0] ?? 1) + 1], [UNKNOWN]].flatMap((shape) => types.ragged.map(() => shape)),
  ];
}

/** For each record, the values of each step. */
type Sequences = readonly Rows[];

function sparseList(sequences: Sequences, batch: Shape): HostResult[] {
  const skipped = 1 - batch.length;
  const indices = flatMapItems(sequences, (steps, record) =>
    flatMapItems(steps, (values, step) => flatMapItems(values, (_, at) => [record, step, at].slice(skipped))),
  );
  const values = flatItems(flatItems(sequences));
  const shape = [...batch, longestLength(sequences), longestLength(flatItems(sequences))];
  return [{ shape: [values.length, shape.length], data: indices }, vector(values), vector(shape)];
}

function denseList(sequences: Sequences, key: string, dtype: DType, batch: Shape, shape: Shape): HostResult[] {
  const misfit = flatItems(sequences).find((values) => values.length !== elementCount(shape));
  if (misfit) throw wrongCount(key, misfit.length, shape);
  const rows = mapItems(sequences, flatItems);
  const lengths = { shape: batch, data: sequences.map((steps) => steps.length) };
  return [padRows(rows, dtype, [...batch, longestLength(sequences), ...shape]), lengths];
}

function raggedList(sequences: Sequences): HostResult[] {
  const [values, innerSplits] = raggedFromRows(flatItems(sequences));
  return [values, vector(splitsOfLengths(sequences.map((steps) => steps.length))), innerSplits];
}

function collectLists(
  records: readonly SequenceExample[],
  batch: Shape,
  keys: FeatureKeys,
  types: FeatureTypes,
  mayBeMissing: readonly number[],
): HostResult[] {
  checkKeys(keys, types);
  requireSameCount({ feature_list_dense_keys: keys.dense.length, missing_assumed_empty: mayBeMissing.length });
  const sequencesOf = (key: string, dtype: DType, isRequired = false): Sequences =>
    mapItems(records, ({ featureLists }, number) => {
      const list = entryOf(featureLists?.featureList, key);
      if (!list && isRequired) throw invalidArgument(`example ${number} lacks the feature list ${describe(key)}.`);
      return mapItems(list?.feature ?? [], (feature) => valuesOf(feature, key, dtype) ?? []);
    });
  const sparse = keys.sparse.map((key, at) => sparseList(sequencesOf(key, types.sparse[at]), batch));
  const dense = denseShapesOf(types).map((shape, at) => {
    const [key, dtype] = [keys.dense[at], types.dense[at]];
    return denseList(sequencesOf(key, dtype, !mayBeMissing[at]), key, dtype, batch, shape);
  });
  const ragged = keys.ragged.map((key, at) => raggedList(sequencesOf(key, types.ragged[at])));
  return [sparse, dense, ragged].flatMap(byOutput);
}

defineOp("ParseSequenceExampleV2", {
  inputs: {
    serialized: "string",
    debug_name: "string",
    context_sparse_keys: "string",
    context_dense_keys: "string",
    context_ragged_keys: "string",
    feature_list_sparse_keys: "string",
    feature_list_dense_keys: "string",
    feature_list_ragged_keys: "string",
    feature_list_dense_missing_assumed_empty: "bool",
    context_dense_defaults: listOf("Tcontext_dense"),
  },
  outputs: {
    context_sparse_indices: listOf("int64", "Ncontext_sparse"),
    context_sparse_values: listOf("context_sparse_types"),
    context_sparse_shapes: listOf("int64", "Ncontext_sparse"),
    context_dense_values: listOf("Tcontext_dense"),
    context_ragged_values: listOf("context_ragged_value_types"),
    context_ragged_row_splits: listOf("context_ragged_split_types"),
    feature_list_sparse_indices: listOf("int64", "Nfeature_list_sparse"),
    feature_list_sparse_values: listOf("feature_list_sparse_types"),
    feature_list_sparse_shapes: listOf("int64", "Nfeature_list_sparse"),
    feature_list_dense_values: listOf("feature_list_dense_types"),
    feature_list_dense_lengths: listOf("int64", "Nfeature_list_dense"),
    feature_list_ragged_values: listOf("feature_list_ragged_value_types"),
    feature_list_ragged_outer_splits: listOf("feature_list_ragged_split_types"),
    feature_list_ragged_inner_splits: listOf("feature_list_ragged_split_types"),
  },
  attrs: ATTRS,
  shape: ({ serialized }, attrs) => {
    const countOf = (value: number | readonly unknown[]): number => (typeof value === "number" ? value : value.length);
    for (const names of MATCHING_ATTRS) {
      requireSameCount(Object.fromEntries(names.map((name) => [name, countOf(attrs[name])])));
    }
    const batch = requireRank("serialized", serialized, 0, 1);
    return [...featureShapes(batch, typesOf(attrs, "context")), ...listShapes(batch, typesOf(attrs, "feature_list"))];
  },
  host: (inputs, attrs) => {
    const { serialized, context_dense_defaults: defaults, feature_list_dense_missing_assumed_empty: optional } = inputs;
    checkNames(inputs.debug_name, serialized);
    const keysOf = (part: "context" | "feature_list"): FeatureKeys => ({
      sparse: textsOf(inputs[`${part}_sparse_keys`]),
      dense: textsOf(inputs[`${part}_dense_keys`]),
      ragged: textsOf(inputs[`${part}_ragged_keys`]),
    });
    const records = mapItems(serialized.strings, (bytes) => parseMessage(SequenceExampleSchema, bytes));
    const contexts = records.map((record) => record.context);
    return [
      ...collectFeatures(contexts, serialized.shape, keysOf("context"), typesOf(attrs, "context"), defaults),
      ...collectLists(
        records,
        serialized.shape,
        keysOf("feature_list"),
        typesOf(attrs, "feature_list"),
        optional.values,
      ),
    ];
  },
});
