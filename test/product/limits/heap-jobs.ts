// Work that makes JavaScript objects in proportion to `n`. Each job must either finish or be refused with a typed error.

import { create, toBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { ExampleSchema, SequenceExampleSchema } from "../../../src/proto/example_pb.ts";

const op = (name, inputs, attrs) => tf.executeOp(name, inputs, attrs);
const int = (values) => tf.tensor(values, { dtype: "int32" });
const long = (values) => tf.tensor(values, { dtype: "int64" });
const ids = (n) => tf.range(0, n).cast("int64");
const same = (n, text = "a b") => tf.fill([n], text);
const words = (n) => op("AsString", [tf.range(0, n)])[0];
/** Strings in one buffer take nothing from the heap until an op needs an array for each. */
const apart = (strings) => op("StringStrip", [strings]);
const bytesOf = (bytes) => tf.tensor(bytes, { dtype: "string" });
const repeated = (n, text) => bytesOf([Buffer.alloc(n * Buffer.byteLength(text), text)]);
const sparse = (n) => [tf.stack([ids(n), ids(n).mul(0n)], { axis: 1 }), tf.ones([n]), long([n, 2])];
const oneRow = (n) => [tf.stack([ids(n).mul(0n), ids(n)], { axis: 1 }), ids(n), long([1, n])];
const UTF8 = { input_encoding: "UTF-8" };
const UNION = { set_operation: "union" };

const feature = { kind: { case: "int64List", value: { value: [1n] } } };
const EXAMPLE = toBinary(ExampleSchema, create(ExampleSchema, { features: { feature: { a: feature } } }));
const SEQUENCE = toBinary(
  SequenceExampleSchema,
  create(SequenceExampleSchema, { featureLists: { featureList: { a: { feature: [feature, feature] } } } }),
);
const none = () => tf.tensor([], { dtype: "string" });
const copies = (n, bytes) => tf.tile(bytesOf([bytes]), [n]);

function varint(value) {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}
const field = (number, bytes) => Buffer.concat([Buffer.from([number * 8 + 2, ...varint(bytes.length)]), bytes]);
const exampleOf = (kind, list) =>
  field(1, field(1, Buffer.concat([field(1, Buffer.from("a")), field(2, field(kind, list))])));

function parse(records, dtype) {
  return op("ParseExampleV2", [records, none(), ["a"], none(), none()], {
    Tdense: [],
    num_sparse: 1,
    sparse_types: [dtype],
    ragged_value_types: [],
    ragged_split_types: [],
    dense_shapes: [],
  });
}

function keep(n, make) {
  const kept = [];
  for (let at = 0; at < n; at++) kept.push(make(at));
}

function tableOf(keys, values) {
  const [table] = op("AnonymousMutableHashTable", [], { key_dtype: keys.dtype, value_dtype: values.dtype });
  op("LookupTableInsertV2", [table, keys, values]);
  return table;
}

const listOf = (n) => op("TensorListFromTensor", [tf.zeros([n]), int([])])[0];

/** These make no object for each element. So they are never refused, and stop at a size at which such objects would not fit. */
export const HEAPLESS = { names: ["RegexReplace of one", "SparseSegmentMean"], largest: 2 ** 23 };

export const JOBS = {
  "a literal of strings": (n) => tf.tensor(new Array(Math.ceil(n / 1000)).fill(new Array(1000).fill("a"))),
  "kept strings": (n) => keep(n / 1000, () => apart(words(1000))),
  "kept scalars": (n) => keep(n, () => tf.tensor("a")),
  "kept references": (n) => keep(n / 1000, () => same(1000)),
  "toArray of floats": (n) => tf.fill([n], 0.5).toArray(),
  "toArray of a column": (n) => tf.zeros([n, 1]).toArray(),
  "toArray of empty rows": (n) => tf.zeros([n, 0]).toArray(),
  "toArray of int64": (n) => ids(n).toArray(),
  "toArray of complex numbers": (n) => tf.fill([n], 0.5).cast("complex64").toArray(),
  "toArray of strings": (n) => same(n, "é, and more than a word").toArray(),
  "data of strings": (n) => same(n).data(),
  "moving strings": (n) => tf.function((x) => tf.concat([x, x]).reshape([2, -1]).transpose())(same(n)),
  AsString: (n) => apart(words(n)),
  StringLower: (n) => op("StringLower", [same(n)]),
  "StringLower of one": (n) => op("StringLower", [repeated(n, "ÉA")], { encoding: "utf-8" }),
  StringStrip: (n) => op("StringStrip", [same(n)]),
  Substr: (n) => op("Substr", [same(n), int(0), int(1)]),
  StringJoin: (n) => op("StringJoin", [same(n), same(n)]),
  ReduceJoin: (n) => op("ReduceJoin", [same(n), int(0)]),
  UnsortedSegmentJoin: (n) => op("UnsortedSegmentJoin", [same(n), tf.range(0, n), int(n)]),
  StringSplit: (n) => op("StringSplit", [same(n), " "]),
  "StringSplit of one": (n) => apart(op("StringSplit", [repeated(n, "a"), ""])[1]),
  "StringSplitV2 of one": (n) => apart(op("StringSplitV2", [repeated(n, "a "), ""])[1]),
  StringNGrams: (n) =>
    op("StringNGrams", [same(n), long([0, n])], {
      separator: " ",
      ngram_widths: [1, 2],
      left_pad: "",
      right_pad: "",
      pad_width: 0,
      preserve_short_sequences: false,
    }),
  StringFormat: (n) => op("StringFormat", [tf.range(0, n)], { summarize: -1 }),
  "StringFormat of one": (n) => op("StringFormat", [repeated(n, "\0")]),
  "EncodeBase64 of one": (n) => op("EncodeBase64", [repeated(n, "???")]),
  "DecodeBase64 of one": (n) => op("DecodeBase64", [repeated(n, "-_-_")]),
  "RegexReplace of one": (n) => op("RegexReplace", [repeated(n, "a"), "a", "b"]),
  StringToHashBucketFast: (n) => op("StringToHashBucketFast", [same(n, "")], { num_buckets: 7 }),
  UnicodeDecode: (n) => op("UnicodeDecode", [same(n)], UTF8),
  "UnicodeDecode of one": (n) => op("UnicodeDecode", [repeated(n, "a")], UTF8),
  "UnicodeTranscode of one": (n) =>
    op("UnicodeTranscode", [repeated(n, "a")], { ...UTF8, output_encoding: "UTF-32-BE" }),
  "UnicodeEncode of one": (n) =>
    op("UnicodeEncode", [tf.fill([n], int(65)), long([0, n])], { output_encoding: "UTF-8" }),
  DecodeCSV: (n) => op("DecodeCSV", [same(n, "a,1"), [""], long([0])]),
  "DecodeCSV of one": (n) => op("DecodeCSV", [repeated(n, "a,"), [""]], { select_cols: [n - 1] }),
  ParseExample: (n) => parse(copies(n, EXAMPLE), "int64"),
  "ParseExample of one with integers": (n) => parse(bytesOf([exampleOf(3, field(1, Buffer.alloc(n, 1)))]), "int64"),
  "ParseExample of one with strings": (n) => parse(bytesOf([exampleOf(1, Buffer.alloc(2 * n, "\n\0"))]), "string"),
  ParseSequenceExample: (n) =>
    op(
      "ParseSequenceExampleV2",
      [copies(n, SEQUENCE), none(), none(), none(), none(), ["a"], none(), none(), tf.zeros([0], { dtype: "bool" })],
      { Nfeature_list_sparse: 1, feature_list_sparse_types: ["int64"] },
    ),
  "a table's strings": (n) => op("LookupTableFindV2", [tableOf(ids(1), same(1)), ids(n).mul(0n), ""]),
  "Unique of strings": (n) => op("Unique", [words(n)]),
  RaggedRange: (n) => op("RaggedRange", [tf.zeros([n]), 2, 1]),
  RaggedGather: (n) => op("RaggedGather", [ids(n + 1), tf.ones([n]), ids(n)], { OUTPUT_RAGGED_RANK: 1 }),
  RaggedTensorToSparse: (n) => op("RaggedTensorToSparse", [ids(n + 1), tf.ones([n])]),
  RaggedTensorToTensor: (n) =>
    op("RaggedTensorToTensor", [long(-1), tf.ones([n]), 0, ids(n + 1)], { row_partition_types: ["ROW_SPLITS"] }),
  RaggedBincount: (n) => op("RaggedBincount", [ids(n + 1), ids(n), long(1), tf.zeros([0])]),
  SparseReorder: (n) => op("SparseReorder", sparse(n)),
  SparseReshape: (n) => op("SparseReshape", [sparse(n)[0], long([n, 2]), long([-1])]),
  SparseConcat: (n) =>
    op(
      "SparseConcat",
      sparse(n).flatMap((part) => [part, part]),
      { concat_dim: 1 },
    ),
  SparseSlice: (n) => op("SparseSlice", [...sparse(n), long([0, 0]), long([n, 2])]),
  SparseSplit: (n) => op("SparseSplit", [long(0), ...sparse(n)], { num_split: 2 }),
  SparseFillEmptyRows: (n) => op("SparseFillEmptyRows", [...sparse(n), 0]),
  SparseAdd: (n) => op("SparseAdd", [...sparse(n), ...sparse(n), 0]),
  SparseReduceSumSparse: (n) => op("SparseReduceSumSparse", [...sparse(n), int([1])]),
  SparseSoftmax: (n) => op("SparseSoftmax", sparse(n)),
  SparseSegmentMean: (n) => op("SparseSegmentMean", [tf.ones([n]), tf.range(0, n), tf.range(0, n)]),
  SparseSegmentSumGradV2: (n) => op("SparseSegmentSumGradV2", [tf.ones([n]), tf.range(0, n), tf.range(0, n), int(n)]),
  SparseCross: (n) =>
    op("SparseCrossV2", [...oneRow(n), long([[1]]), "x"], { N: 1, sparse_types: ["int64"], dense_types: ["int64"] }),
  "many sets": (n) => op("DenseToDenseSetOperation", [ids(n).reshape([n, 1]), ids(n).reshape([n, 1])], UNION),
  "one set": (n) => op("SparseToSparseSetOperation", [...oneRow(n), ...oneRow(n)], UNION),
  UnravelIndex: (n) => op("UnravelIndex", [int(0), tf.ones([n], { dtype: "int32" })]),
  "a list": listOf,
  "a list that is stacked": (n) => {
    const [list] = op("TensorListReserve", [int([]), int(n)], { element_dtype: "float32" });
    op("TensorListStack", [list, int([])], { element_dtype: "float32" });
  },
  "a list that is gathered": (n) =>
    op("TensorListGather", [listOf(1), tf.zeros([n], { dtype: "int32" }), int([])], { element_dtype: "float32" }),
  "a list that is joined": (n) => {
    const [list] = op("TensorListReserve", [int([1]), int(n)], { element_dtype: "float32" });
    op("TensorListConcatV2", [list, int([1]), long([])], { element_dtype: "float32" });
  },
  "a TensorArray of TensorFlow 1": (n) => {
    const [array, flow] = op("TensorArrayV3", [int(n)], { dtype: "float32" });
    op("TensorArrayScatterV3", [array, tf.range(0, n), tf.ones([n]), flow]);
    op("TensorArrayGatherV3", [array, tf.range(0, n), flow], { dtype: "float32" });
  },
  Zeta: (n) => op("Zeta", [tf.fill([n], 1), 1]),
  "a trace": (n) =>
    tf.function((x) => {
      let y = x;
      for (let at = 0; at < n; at++) y = y.neg();
      return x;
    })(tf.tensor(1)),
  "a tape": (n) =>
    tf.grad((x) => {
      let y = x;
      for (let at = 0; at < n; at++) y = y.neg();
      return y;
    })(tf.tensor(1)),
};
