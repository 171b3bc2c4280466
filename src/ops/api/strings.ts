// The namespace `tf.strings`. A string tensor holds bytes, and JavaScript strings go in as UTF-8.

import { range } from "../../core/arrays.ts";
import { type IntegersLike, type TensorLike, toIntegers, toTensor } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { REDUCE_RULES } from "../../core/methods.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { countTo, dimsOf, gatherAlong } from "../gradient-support.ts";
import { DTYPE_RULES } from "./arguments.ts";

/** What lengths and positions count. */
export type StringUnit = "BYTE" | "UTF8_CHAR";

/** Rows of different lengths: row i is the `values` from `rowSplits[i]` up to `rowSplits[i + 1]`. */
export interface RaggedRows {
  values: Tensor;
  rowSplits: Tensor;
}

/** For `asString`. */
export interface AsStringOptions {
  /** Digits after the point; 6 by default. */
  precision?: number;
  /** Whether to write an exponent, as in 1.5e+02. */
  scientific?: boolean;
  /** Chooses the shorter of the fixed and scientific forms. `precision` then counts all digits. */
  shortest?: boolean;
  /** The least length. */
  width?: number;
  /** A flag of C's printf: "0" pads with zeros, "-" pads on the right, and "+" always shows the sign. */
  fill?: "" | " " | "+" | "-" | "0" | "#";
}

/** For `unicodeDecode` and `unicodeEncode`. */
export interface UnicodeOptions {
  /** What becomes of malformed input; "replace" by default. */
  errors?: "strict" | "replace" | "ignore";
  /** The code point that replaces it; U+FFFD by default. */
  replacementChar?: number;
}

const toStrings = (x: TensorLike): Tensor => toTensor(x, "string");

function partsOf(caller: string, rows: RaggedRows): Tensor[] {
  const { values, rowSplits } = checkOptions(caller, rows, { values: is.checkedInUse, rowSplits: is.checkedInUse });
  return [toTensor(values), toIntegers(rowSplits)];
}

const AS_STRING_RULES = {
  precision: is.checkedInUse,
  scientific: is.flag,
  shortest: is.flag,
  width: is.checkedInUse,
  fill: is.checkedInUse,
};

/** Writes each element as a string. */
export function asString(x: TensorLike, options: AsStringOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("asString", surplus);
  const attrs = checkOptions("strings.asString", options, AS_STRING_RULES);
  return call("AsString", [toTensor(x)], { ...attrs });
}

/** Reads each string as a number, float32 by default. A string that is not one is an error. */
export function toNumber(
  x: TensorLike,
  options: { dtype?: "float32" | "float64" | "int32" | "int64" | "uint32" | "uint64" } = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("toNumber", surplus);
  const { dtype } = checkOptions("strings.toNumber", options, DTYPE_RULES);
  return call("StringToNumber", [toStrings(x)], { out_type: dtype });
}

/** A scalar in which each `{}` of the template is replaced by a tensor. `summarize` items show at each end of an axis. */
export function format(
  template: string,
  inputs: readonly TensorLike[],
  options: { summarize?: number } = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("format", surplus);
  const { summarize } = checkOptions("strings.format", options, { summarize: is.checkedInUse });
  const tensors = check("strings.format: inputs", inputs, is.array).map((x) => toTensor(x));
  return call("StringFormat", tensors, { template, placeholder: "{}", summarize });
}

/** The length of each string as int32, in bytes by default. */
export function length(x: TensorLike, options: { unit?: StringUnit } = {}, ...surplus: []): Tensor {
  checkNoSurplus("length", surplus);
  return call("StringLength", [toStrings(x)], checkOptions("strings.length", options, { unit: is.checkedInUse }));
}

/** Lower case. Only ASCII letters change unless the encoding is given, and then a NUL byte ends the string. */
export function lower(x: TensorLike, options: { encoding?: "utf-8" } = {}, ...surplus: []): Tensor {
  checkNoSurplus("lower", surplus);
  return call("StringLower", [toStrings(x)], checkOptions("strings.lower", options, { encoding: is.checkedInUse }));
}

/** Upper case. Only ASCII letters change unless the encoding is given, and then a NUL byte ends the string. */
export function upper(x: TensorLike, options: { encoding?: "utf-8" } = {}, ...surplus: []): Tensor {
  checkNoSurplus("upper", surplus);
  return call("StringUpper", [toStrings(x)], checkOptions("strings.upper", options, { encoding: is.checkedInUse }));
}

/** Removes ASCII white space from both ends. */
export function strip(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("strip", surplus);
  return call("StringStrip", [toStrings(x)]);
}

/** Up to `len` bytes, or characters, from position `pos`. A negative position counts from the end. */
export function substr(
  x: TensorLike,
  pos: IntegersLike,
  len: IntegersLike,
  options: { unit?: StringUnit } = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("substr", surplus);
  const attrs = checkOptions("strings.substr", options, { unit: is.checkedInUse });
  const start = toIntegers(pos);
  return call("Substr", [toStrings(x), start, toIntegers(len).cast(start.dtype)], attrs);
}

/** Joins tensors of one shape, and scalars, element by element. */
export function join(inputs: readonly TensorLike[], options: { separator?: string } = {}, ...surplus: []): Tensor {
  checkNoSurplus("join", surplus);
  const attrs = checkOptions("strings.join", options, { separator: is.checkedInUse });
  return call("StringJoin", check("strings.join: inputs", inputs, is.array).map(toStrings), attrs);
}

const REDUCE_JOIN_RULES = { ...REDUCE_RULES, separator: is.checkedInUse };

/** Joins along the given axes, in that order. By default it joins all strings in row-major order. */
export function reduceJoin(
  x: TensorLike,
  options: { axis?: IntegersLike; keepDims?: boolean; separator?: string } = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("reduceJoin", surplus);
  const { axis, keepDims, separator } = checkOptions("strings.reduceJoin", options, REDUCE_JOIN_RULES);
  const strings = toStrings(x);
  const axes = toIntegers(axis ?? range(0, dimsOf(strings).length).reverse());
  return call("ReduceJoin", [strings, axes], { keep_dims: keepDims, separator });
}

const SPLIT_RULES = { separator: is.checkedInUse, maxSplit: is.checkedInUse };

/** Splits at each separator, or by default at runs of white space. Each string, in row-major order, gives one row. */
export function split(
  x: TensorLike,
  options: { separator?: string; maxSplit?: number } = {},
  ...surplus: []
): RaggedRows {
  checkNoSurplus("split", surplus);
  const { separator = "", maxSplit } = checkOptions("strings.split", options, SPLIT_RULES);
  const strings = toStrings(x).reshape([-1]);
  const [indices, values] = dispatch("StringSplitV2", [strings, toStrings(separator)], { maxsplit: maxSplit });
  const rowIds = gatherAlong(indices, 0, 1);
  const rows = countTo(call("Size", [strings]).add(1)).cast("int64");
  const rowSplits = call("LowerBound", [rowIds.expandDims(0), rows.expandDims(0)], { out_type: "int64" });
  return { values, rowSplits: rowSplits.squeeze({ axis: 0 }) };
}

const NGRAM_RULES = {
  separator: is.checkedInUse,
  padValues: is.satisfying("a pair of strings", (value) => !value || (Array.isArray(value) && value.length === 2)),
};

/** Joins each run of `width` neighbouring tokens in a row, with a space by default. `padValues` extend both ends. */
export function ngrams(
  tokens: RaggedRows,
  width: number | readonly number[],
  options: { separator?: string; padValues?: readonly [left: string, right: string] } = {},
  ...surplus: []
): RaggedRows {
  checkNoSurplus("ngrams", surplus);
  const { separator = " ", padValues } = checkOptions("strings.ngrams", options, NGRAM_RULES);
  const [values, rowSplits] = dispatch("StringNGrams", partsOf("strings.ngrams", tokens), {
    separator,
    ngram_widths: [width].flat(),
    left_pad: padValues ? padValues[0] : "",
    right_pad: padValues ? padValues[1] : "",
    pad_width: padValues ? -1 : 0,
    preserve_short_sequences: false,
  });
  return { values, rowSplits };
}

/** Whether each whole string matches a pattern in RE2's syntax. */
export function regexFullMatch(x: TensorLike, pattern: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("regexFullMatch", surplus);
  return call("RegexFullMatch", [toStrings(x), toStrings(pattern)]);
}

/** Replaces every match of an RE2 pattern, or only the first. In the rewrite, `\1` to `\9` are groups and `\0` the match. */
export function regexReplace(
  x: TensorLike,
  pattern: TensorLike,
  rewrite: TensorLike,
  options: { replaceGlobal?: boolean } = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("regexReplace", surplus);
  const { replaceGlobal } = checkOptions("strings.regexReplace", options, { replaceGlobal: is.flag });
  return call("RegexReplace", [x, pattern, rewrite].map(toStrings), { replace_global: replaceGlobal });
}

/** An int64 bucket for each string, the same as TensorFlow's. Anyone can find strings that collide. */
export function toHashBucketFast(x: TensorLike, numBuckets: number | bigint, ...surplus: []): Tensor {
  checkNoSurplus("toHashBucketFast", surplus);
  return call("StringToHashBucketFast", [toStrings(x)], { num_buckets: numBuckets });
}

/** An int64 bucket for each string. Strings that collide are hard to find without the key, which is two 64-bit words. */
export function toHashBucketStrong(
  x: TensorLike,
  numBuckets: number | bigint,
  key: readonly (number | bigint)[],
  ...surplus: []
): Tensor {
  checkNoSurplus("toHashBucketStrong", surplus);
  return call("StringToHashBucketStrong", [toStrings(x)], { num_buckets: numBuckets, key });
}

/** Web-safe base64, without padding by default. */
export function encodeBase64(x: TensorLike, options: { pad?: boolean } = {}, ...surplus: []): Tensor {
  checkNoSurplus("encodeBase64", surplus);
  return call("EncodeBase64", [toStrings(x)], checkOptions("strings.encodeBase64", options, { pad: is.flag }));
}

/** Reads web-safe base64, with or without padding. */
export function decodeBase64(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("decodeBase64", surplus);
  return call("DecodeBase64", [toStrings(x)]);
}

const UNICODE_RULES = { errors: is.checkedInUse, replacementChar: is.checkedInUse };

function unicodeAttrs(caller: string, options: UnicodeOptions): Record<string, unknown> {
  const { errors, replacementChar } = checkOptions(caller, options, UNICODE_RULES);
  return { errors, replacement_char: replacementChar };
}

/** The int32 code points of strings in an encoding such as "UTF-8". Each string, in row-major order, gives one row. */
export function unicodeDecode(
  x: TensorLike,
  encoding: string,
  options: UnicodeOptions = {},
  ...surplus: []
): RaggedRows {
  checkNoSurplus("unicodeDecode", surplus);
  const attrs = { ...unicodeAttrs("strings.unicodeDecode", options), input_encoding: encoding };
  const [rowSplits, values] = dispatch("UnicodeDecode", [toStrings(x)], attrs);
  return { values, rowSplits };
}

/** One string for each row of int32 code points. */
export function unicodeEncode(
  codePoints: RaggedRows,
  encoding: "UTF-8" | "UTF-16-BE" | "UTF-32-BE",
  options: UnicodeOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("unicodeEncode", surplus);
  const attrs = { ...unicodeAttrs("strings.unicodeEncode", options), output_encoding: encoding };
  return call("UnicodeEncode", partsOf("strings.unicodeEncode", codePoints), attrs);
}
