// Ops that fill a static table, from tensors or from a vocabulary file among a model's assets.

import { type DType, isInteger } from "../../core/dtype.ts";
import { decodeText, encodeText } from "../../core/elements.ts";
import { invalidArgument, locating, outOfRange } from "../../core/errors.ts";
import { describe } from "../../core/options.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { assetBytes } from "../../runtime/namespace.ts";
import { requireRank } from "../shape-support.ts";
import { hasBytesAt } from "../strings/bytes.ts";
import { elementParser } from "../strings/numbers.ts";
import { splitBytes } from "../strings/splitting.ts";
import { type Entry, StaticTable, type TableType, tableOf } from "./table.ts";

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

/** What `key_index` and `value_index` may be besides the number of a column. */
const WHOLE_LINE = -2;
const LINE_NUMBER = -1;

const BYTE_ORDER_MARK = Uint8Array.of(0xef, 0xbb, 0xbf);
const [LINE_FEED, CARRIAGE_RETURN] = [10, 13];

const FILE_ATTRS = {
  key_index: attr.intAtLeast(WHOLE_LINE),
  value_index: attr.intAtLeast(WHOLE_LINE),
  vocab_size: attr.intAtLeast(-1, -1),
  delimiter: attr.string("\t"),
  offset: attr.int(0),
};
type FileAttrs = AttrValues<typeof FILE_ATTRS>;

const UTF16_MARKS = [Uint8Array.of(0xff, 0xfe), Uint8Array.of(0xfe, 0xff)];

/** TensorFlow reads both kinds of file that are refused here, into a table in which no word is found. */
function linesOf(file: Uint8Array): Uint8Array[] {
  if (UTF16_MARKS.some((mark) => hasBytesAt(file, 0, mark))) throw invalidArgument("it is UTF-16. Save it as UTF-8.");
  const text = file.subarray(hasBytesAt(file, 0, BYTE_ORDER_MARK) ? BYTE_ORDER_MARK.length : 0);
  const lines = splitBytes(text, (at) => Number(text[at] === LINE_FEED)).map((line) =>
    line.at(-1) === CARRIAGE_RETURN ? line.subarray(0, -1) : line,
  );
  if (lines[lines.length - 1].length === 0) lines.pop();
  if (lines.length === 1 && lines[0].includes(CARRIAGE_RETURN)) {
    throw invalidArgument("its lines end in CR alone, so it reads as one word. Save it with LF or CRLF line ends.");
  }
  return lines;
}

function fieldReader(index: number, dtype: DType, attrs: FileAttrs): (line: Uint8Array, number: number) => unknown {
  if (index === LINE_NUMBER) {
    if (dtype !== "int64") throw invalidArgument(`line numbers are int64, but the table takes ${dtype} there.`);
    return (_, number) => BigInt(number + attrs.offset);
  }
  if (dtype === "bool" || dtype === "variant" || (index === WHOLE_LINE && dtype !== "string" && !isInteger(dtype))) {
    throw invalidArgument(`cannot read ${dtype} from ${index === WHOLE_LINE ? "whole lines" : "a column"}.`);
  }
  const parse = elementParser(dtype);
  if (index === WHOLE_LINE) return parse;
  const [delimiter] = encodeText(attrs.delimiter);
  return (line) => {
    const columns = splitBytes(line, (at) => Number(line[at] === delimiter));
    if (index >= columns.length)
      throw invalidArgument(`${index + 1} columns are needed, but it has ${columns.length}.`);
    return parse(columns[index]);
  };
}

function readVocabulary(file: Uint8Array, type: TableType, attrs: FileAttrs): Entry[] {
  const lines = linesOf(file).slice(0, attrs.vocab_size < 0 ? undefined : attrs.vocab_size);
  if (lines.length < attrs.vocab_size) {
    throw invalidArgument(`vocab_size is ${attrs.vocab_size}, but the file has ${lines.length} lines.`);
  }
  if (lines.length === 0) throw outOfRange("there are no lines to read.");
  const readKey = fieldReader(attrs.key_index, type.keyDType, attrs);
  const readValue = fieldReader(attrs.value_index, type.valueDType, attrs);
  return lines.map((line, number) =>
    locating(`line ${number + 1}`, () => {
      if (line.length === 0) throw invalidArgument("it is empty.");
      return { key: [readKey(line, number)], value: [readValue(line, number)] };
    }),
  );
}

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
    locating(name, () => table.initialize(readVocabulary(file, table.type, attrs)));
    return [];
  },
  grad: null,
});
