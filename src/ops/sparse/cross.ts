// Feature crosses: for each row, every combination of one feature from each column, joined as text or hashed.

import { mapItems, product, times, total } from "../../core/arrays.ts";
import { type DType, INDICES } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp, listOf, type Named } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { checkListLength } from "../host-elements.ts";
import { type Rows, raggedFromRows, readSplits, rowsOf, sparseFromRows } from "../ragged/splits.ts";
import { requireRank, requireShape, shapeOfRank } from "../shape-support.ts";
import { joinBytes } from "../strings/bytes.ts";
import { combineFingerprints, fingerprint64, sipHash } from "../strings/hashes.ts";
import { entriesByRow, readShape, sparseResultShapes, sparseSizes } from "./coordinates.ts";

const FEATURE_DTYPES: readonly DType[] = ["int64", "string"];
const DEFAULT_SEPARATOR = encodeText("_X_");
const LARGEST_INT64 = 2n ** 63n - 1n;

type Feature = bigint | Uint8Array;
/** The features of each row. */
type Column<T = Feature> = readonly (readonly T[])[];

const featuresOf = (values: HostTensor): Feature[] => mapItems(values.elements, (feature) => feature as Feature);

function sparseColumns(indices: HostTensor[], values: HostTensor[], shapes: HostTensor[]): Column[] {
  if (values.length !== indices.length) {
    throw invalidArgument(`there are ${indices.length} sparse inputs, but values for ${values.length}.`);
  }
  return indices.map((_, column) => {
    const { rank } = sparseSizes(indices[column], values[column], shapes[column]);
    if (rank !== 2) throw invalidArgument(`sparse input ${column} must be a matrix, but has rank ${rank}.`);
    const features = featuresOf(values[column]);
    const rows = entriesByRow(indices[column], readShape(shapes[column])[0]);
    return mapItems(rows, (entries) => mapItems(entries, (entry) => features[entry]));
  });
}

function denseColumn(values: HostTensor): Column {
  const [rows, width] = requireRank("a dense input", values, 2);
  const splits = times(checkListLength(rows) + 1, (row) => row * width);
  return rowsOf(featuresOf(values), splits);
}

function raggedColumn(values: HostTensor, splits: HostTensor): Column {
  const [count] = requireRank("the ragged values", values, 1);
  return rowsOf(featuresOf(values), readSplits("the row splits", splits, count));
}

const mapFeatures = <T>(column: Column, convert: (feature: Feature) => T): Column<T> =>
  mapItems(column, (row) => mapItems(row, convert));

/** The last column varies fastest. */
function cross<T>(columns: readonly Column<T>[], combine: (features: T[]) => unknown): Rows {
  const rowCounts = columns.map((column) => column.length);
  if (new Set(rowCounts).size > 1)
    throw invalidArgument(`the inputs must have equally many rows, but have ${rowCounts}.`);
  const choices = times(rowCounts[0] ?? 0, (row) => columns.map((column) => column[row]));
  const counts = mapItems(choices, (lists) => product(lists.map((list) => list.length)) || 0);
  checkListLength(total(counts));
  return mapItems(choices, (lists, row) =>
    times(counts[row], (number) => {
      let stride = counts[row];
      const chosen = lists.map((list) => {
        stride /= list.length;
        return list[Math.floor(number / stride) % list.length];
      });
      return combine(chosen);
    }),
  );
}

function crossAsText(columns: readonly Column[], separator: Uint8Array): Rows {
  const textOf = (feature: Feature) => (typeof feature === "bigint" ? encodeText(String(feature)) : feature);
  const texts = columns.map((column) => mapFeatures(column, textOf));
  return cross(texts, (pieces) => joinBytes(pieces, separator));
}

function crossHashes(columns: readonly Column<bigint>[], buckets: bigint, seeds: readonly bigint[]): Rows {
  const modulus = buckets > 0n ? buckets : LARGEST_INT64;
  return cross(columns, (hashes) => BigInt.asUintN(64, [...seeds, ...hashes].reduce(combineFingerprints)) % modulus);
}

const plainHash = (feature: Feature): bigint => (typeof feature === "bigint" ? feature : fingerprint64(feature));

const HASHING_ATTRS = { hashed_output: attr.bool(), num_buckets: attr.exactInt(0), hash_key: attr.exactInt() };

function crossAsAsked(columns: readonly Column[], dtype: DType, attrs: AttrValues<typeof HASHING_ATTRS>): Rows {
  const { hashed_output, num_buckets, hash_key } = attrs;
  if (dtype !== (hashed_output ? "int64" : "string")) {
    throw invalidArgument(`the output cannot be ${dtype} when hashed_output is ${hashed_output}.`);
  }
  if (!hashed_output) return crossAsText(columns, DEFAULT_SEPARATOR);
  const hashes = columns.map((column) => mapFeatures(column, plainHash));
  return crossHashes(hashes, num_buckets, [hash_key]);
}

const INPUTS = {
  indices: listOf("int64", "N"),
  values: listOf("sparse_types"),
  shapes: listOf("int64", "N"),
  dense_inputs: listOf("dense_types"),
};
const ATTRS = {
  N: attr.intAtLeast(0),
  sparse_types: attr.types(FEATURE_DTYPES),
  dense_types: attr.types(FEATURE_DTYPES),
};

const outputsOf = (type: string) => ({ output_indices: "int64", output_values: type, output_shape: "int64" });

function columnsOf({ indices, values, shapes, dense_inputs }: Named<typeof INPUTS, HostTensor>): Column[] {
  return [...sparseColumns(indices, values, shapes), ...dense_inputs.map(denseColumn)];
}

defineOp("SparseCross", {
  inputs: INPUTS,
  outputs: outputsOf("out_type"),
  attrs: { ...ATTRS, ...HASHING_ATTRS, out_type: attr.type(FEATURE_DTYPES), internal_type: attr.type(FEATURE_DTYPES) },
  shape: () => sparseResultShapes(2),
  host: (inputs, attrs) => sparseFromRows(crossAsAsked(columnsOf(inputs), attrs.out_type, attrs)),
});

defineOp("SparseCrossV2", {
  inputs: { ...INPUTS, sep: "string" },
  outputs: outputsOf("string"),
  attrs: ATTRS,
  shape: ({ sep }) => {
    shapeOfRank("sep", sep, 0);
    return sparseResultShapes(2);
  },
  host: (inputs) => sparseFromRows(crossAsText(columnsOf(inputs), inputs.sep.strings[0])),
});

/** TensorFlow hashes only the low four bytes of an integer here, and trained weights depend on that. */
const hashedBytesOf = (feature: Feature): Uint8Array =>
  typeof feature === "bigint" ? new Uint8Array(BigInt64Array.of(feature).buffer, 0, 4) : feature;

defineOp("SparseCrossHashed", {
  inputs: { ...INPUTS, num_buckets: "int64", strong_hash: "bool", salt: "int64" },
  outputs: outputsOf("int64"),
  attrs: ATTRS,
  shape: ({ num_buckets, strong_hash, salt }) => {
    shapeOfRank("num_buckets", num_buckets, 0);
    shapeOfRank("strong_hash", strong_hash, 0);
    requireShape("salt", salt, [2]);
    return sparseResultShapes(2);
  },
  host: (inputs, { N }) => {
    const hashOf = (feature: Feature, isSparse: boolean): bigint => {
      if (inputs.strong_hash.data[0]) return sipHash(hashedBytesOf(feature), inputs.salt.data as BigInt64Array);
      return isSparse ? fingerprint64(hashedBytesOf(feature)) : plainHash(feature);
    };
    const hashes = columnsOf(inputs).map((column, at) => mapFeatures(column, (feature) => hashOf(feature, at < N)));
    return sparseFromRows(crossHashes(hashes, BigInt(inputs.num_buckets.data[0]), []));
  },
});

/** `order` has a letter for each column, which says whose next column it is. */
function inOrder(order: string, columns: Record<string, Column[]>): Column[] {
  const ordered = [...order].map((letter) => columns[letter]?.shift());
  if (ordered.every((column) => column !== undefined) && Object.values(columns).flat().length === 0) return ordered;
  throw invalidArgument(`input_order "${order}" must have an R, S or D for each ragged, sparse or dense input.`);
}

defineOp("RaggedCross", {
  inputs: {
    ragged_values: listOf("ragged_values_types"),
    ragged_row_splits: listOf("ragged_splits_types"),
    sparse_indices: listOf("int64", "Nsparse"),
    sparse_values: listOf("sparse_values_types"),
    sparse_shape: listOf("int64", "Nsparse"),
    dense_inputs: listOf("dense_types"),
  },
  outputs: { output_values: "out_values_type", output_row_splits: "out_row_splits_type" },
  attrs: {
    Nsparse: attr.intAtLeast(0),
    input_order: attr.string(),
    ...HASHING_ATTRS,
    ragged_values_types: attr.types(FEATURE_DTYPES),
    ragged_splits_types: attr.types(INDICES),
    sparse_values_types: attr.types(FEATURE_DTYPES),
    dense_types: attr.types(FEATURE_DTYPES),
    out_values_type: attr.type(FEATURE_DTYPES),
    out_row_splits_type: attr.type(INDICES),
  },
  shape: ({ ragged_values: { length }, ragged_row_splits: splits }) => {
    if (length !== splits.length)
      throw invalidArgument(`there are ${length} ragged inputs, but ${splits.length} splits.`);
    return [[UNKNOWN], [UNKNOWN]];
  },
  host: (inputs, attrs) => {
    const columns = inOrder(attrs.input_order, {
      R: inputs.ragged_values.map((values, at) => raggedColumn(values, inputs.ragged_row_splits[at])),
      S: sparseColumns(inputs.sparse_indices, inputs.sparse_values, inputs.sparse_shape),
      D: inputs.dense_inputs.map(denseColumn),
    });
    return raggedFromRows(crossAsAsked(columns, attrs.out_values_type, attrs));
  },
});
