// DecodeCSV: each string is one record in the format of RFC 4180, and each column becomes a tensor.

import { mapItems } from "../../core/arrays.ts";
import { describe } from "../../core/describe.ts";
import { encodeText } from "../../core/elements.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { append, VIEW_BYTES } from "../../core/js-heap.ts";
import { elementCount, showShape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { hasBytesAt, joinBytes } from "../strings/bytes.ts";
import { elementParser } from "../strings/numbers.ts";

const [QUOTE, LINE_FEED, CARRIAGE_RETURN] = encodeText('"\n\r');

const isLineBreak = (byte: number): boolean => byte === LINE_FEED || byte === CARRIAGE_RETURN;

interface Field {
  readonly text: Uint8Array;
  /** Where the delimiter after it is, or would be. */
  readonly end: number;
}

function plainField(record: Uint8Array, start: number, delimiter: number, hasQuotes: boolean): Field {
  const found = record.indexOf(delimiter, start);
  const end = found < 0 ? record.length : found;
  const text = record.subarray(start, end);
  if (text.some((byte) => isLineBreak(byte) || (hasQuotes && byte === QUOTE))) {
    throw invalidArgument("a field that holds a quote or a line break must be quoted.");
  }
  return { text, end };
}

function quotedField(record: Uint8Array, start: number, delimiter: number): Field {
  const pieces: Uint8Array[] = [];
  for (let from = start + 1; ; ) {
    const quote = record.indexOf(QUOTE, from);
    if (quote < 0) throw invalidArgument("a quoted field is not closed.");
    const end = quote + 1;
    if (end === record.length || record[end] === delimiter) {
      return { text: joinBytes([...pieces, record.subarray(from, quote)]), end };
    }
    if (record[end] !== QUOTE) throw invalidArgument("a quote inside a quoted field must be doubled.");
    append(pieces, record.subarray(from, end), VIEW_BYTES);
    from = end + 1;
  }
}

/** Reads no further than the first `most` fields. */
function fieldsOf(record: Uint8Array, delimiter: number, hasQuotes: boolean, most: number): Uint8Array[] {
  const fields: Uint8Array[] = [];
  for (let start = 0; start <= record.length && record.length > 0 && fields.length < most; ) {
    if (isLineBreak(record[start])) {
      if (++start === record.length) break;
      continue;
    }
    const isQuoted = hasQuotes && record[start] === QUOTE;
    const field = isQuoted ? quotedField(record, start, delimiter) : plainField(record, start, delimiter, hasQuotes);
    append(fields, field.text, VIEW_BYTES);
    start = field.end + 1;
  }
  return fields;
}

defineOp("DecodeCSV", {
  inputs: { records: "string", record_defaults: listOf("OUT_TYPE") },
  outputs: { output: listOf("OUT_TYPE") },
  attrs: {
    OUT_TYPE: attr.types(["float32", "float64", "int32", "int64", "string"], undefined, 1),
    field_delim: attr.string(","),
    use_quote_delim: attr.bool(true),
    na_value: attr.string(""),
    select_cols: attr.ints([]),
  },
  shape: ({ records, record_defaults }, { field_delim, select_cols }) => {
    if (encodeText(field_delim).length !== 1)
      throw invalidArgument(`field_delim ${describe(field_delim)} is not one byte.`);
    const isSorted = select_cols.every((column, at) => column > (select_cols[at - 1] ?? -1));
    if (!isSorted || ![0, record_defaults.length].includes(select_cols.length)) {
      throw invalidArgument(`select_cols [${select_cols}] must be rising column numbers, one for each default.`);
    }
    return record_defaults.map(({ shape }, column) => {
      if (shape.length <= 1 && !(elementCount(shape) > 1)) return records.shape;
      throw invalidArgument(`default ${column} must have one element or none, but has shape ${showShape(shape)}.`);
    });
  },
  host: ({ records, record_defaults }, { OUT_TYPE, field_delim, use_quote_delim, na_value, select_cols }) => {
    const [[delimiter], missing] = [encodeText(field_delim), encodeText(na_value)];
    const mostFields = (select_cols.at(-1) ?? Number.POSITIVE_INFINITY) + 1;
    const parsers = OUT_TYPE.map(elementParser);
    const valueAt = (text: Uint8Array, column: number): unknown => {
      const isMissing = text.length === 0 || (text.length === missing.length && hasBytesAt(text, 0, missing));
      if (!isMissing) return parsers[column](text);
      if (record_defaults[column].size === 0) throw invalidArgument(`field ${column} is required, but is missing.`);
      return record_defaults[column].elements[0];
    };
    const rows = mapItems(records.strings, (record, number) =>
      locating(`record ${number}`, () => {
        const fields = fieldsOf(record, delimiter, use_quote_delim, mostFields);
        const wanted = select_cols.length > 0 ? mostFields : OUT_TYPE.length;
        if (fields.length !== wanted) throw invalidArgument(`it has ${fields.length} fields, but needs ${wanted}.`);
        return OUT_TYPE.map((_, column) => valueAt(fields[select_cols[column] ?? column], column));
      }),
    );
    return OUT_TYPE.map((_, column) => ({ shape: records.shape, data: mapItems(rows, (row) => row[column]) }));
  },
});
