// Reads a vocabulary file into a table. It goes line by line, and keeps no object for any.

import { type DType, isInteger } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { invalidArgument, locate, outOfRange } from "../../core/errors.ts";
import { attr } from "../../runtime/attr.ts";
import type { AttrValues } from "../../runtime/define-op.ts";
import { zeros } from "../host-elements.ts";
import { hasBytesAt } from "../strings/bytes.ts";
import { elementParser } from "../strings/numbers.ts";
import { itemsOf, type PackedRows } from "./columns.ts";
import type { StaticTable } from "./table.ts";

/** What `key_index` and `value_index` may be besides the number of a column. */
const WHOLE_LINE = -2;
const LINE_NUMBER = -1;

export const FILE_ATTRS = {
  key_index: attr.intAtLeast(WHOLE_LINE),
  value_index: attr.intAtLeast(WHOLE_LINE),
  vocab_size: attr.intAtLeast(-1, -1),
  delimiter: attr.string("\t"),
  offset: attr.int(0),
};
type FileAttrs = AttrValues<typeof FILE_ATTRS>;

const [LINE_FEED, CARRIAGE_RETURN] = [10, 13];
const BYTE_ORDER_MARK = Uint8Array.of(0xef, 0xbb, 0xbf);
const UTF16_MARKS = [Uint8Array.of(0xff, 0xfe), Uint8Array.of(0xfe, 0xff)];

/** The file without its byte-order mark. */
function textOf(file: Uint8Array): Uint8Array {
  if (UTF16_MARKS.some((mark) => hasBytesAt(file, 0, mark))) throw invalidArgument("it is UTF-16. Save it as UTF-8.");
  return file.subarray(hasBytesAt(file, 0, BYTE_ORDER_MARK) ? BYTE_ORDER_MARK.length : 0);
}

/** Where the piece that begins at `start` ends. */
function endOfPiece(bytes: Uint8Array, start: number, separator: number): number {
  let end = start;
  while (end < bytes.length && bytes[end] !== separator) end++;
  return end;
}

const withoutReturn = (line: Uint8Array): Uint8Array => (line.at(-1) === CARRIAGE_RETURN ? line.subarray(0, -1) : line);

/**
 * As in TensorFlow, a CR that does not end a line belongs to a word. Where there is one to every other line or more, they are the
 * file's line ends, and TensorFlow would make a table in which the words are not found.
 */
function countLines(text: Uint8Array): number {
  let [lines, strayReturns] = [0, 0];
  for (let start = 0; start < text.length; start = endOfPiece(text, start, LINE_FEED) + 1) lines++;
  for (let at = 0; at + 1 < text.length; at++) {
    if (text[at] === CARRIAGE_RETURN && text[at + 1] !== LINE_FEED) strayReturns++;
  }
  if (strayReturns > 0 && 2 * strayReturns >= lines) {
    throw invalidArgument("its lines end in CR alone, or in one CR too many. Save it with LF or CRLF line ends.");
  }
  return lines;
}

function columnOf(line: Uint8Array, index: number, delimiter: number): Uint8Array {
  let start = 0;
  for (let column = 1; column <= index; column++) {
    start = endOfPiece(line, start, delimiter) + 1;
    if (start > line.length) throw invalidArgument(`${index + 1} columns are needed, but it has ${column}.`);
  }
  return line.subarray(start, endOfPiece(line, start, delimiter));
}

type LineReader<T> = (line: Uint8Array, number: number) => T;

function fieldReader(index: number, dtype: DType, attrs: FileAttrs): LineReader<unknown> {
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
  return (line) => parse(columnOf(line, index, delimiter));
}

/** Gives the field as one row, which the next line overwrites. */
function rowReader(index: number, dtype: DType, attrs: FileAttrs): LineReader<PackedRows> {
  const read = fieldReader(index, dtype, attrs);
  const { data } = zeros(dtype, []);
  const items = itemsOf(data);
  return (line, number) => {
    data[0] = read(line, number);
    return items;
  };
}

export function readVocabulary(file: Uint8Array, table: StaticTable, attrs: FileAttrs): void {
  const text = textOf(file);
  const lines = countLines(text);
  if (lines < attrs.vocab_size) {
    throw invalidArgument(`vocab_size is ${attrs.vocab_size}, but the file has ${lines} lines.`);
  }
  const count = attrs.vocab_size < 0 ? lines : attrs.vocab_size;
  if (count === 0) throw outOfRange("there are no lines to read.");
  const readKey = rowReader(attrs.key_index, table.type.keyDType, attrs);
  const readValue = rowReader(attrs.value_index, table.type.valueDType, attrs);
  table.initialize(count, (entries) => {
    for (let number = 0, start = 0; number < count; number++) {
      const end = endOfPiece(text, start, LINE_FEED);
      const line = withoutReturn(text.subarray(start, end));
      start = end + 1;
      try {
        if (line.length === 0) throw invalidArgument("it is empty.");
        entries.putOnce(readKey(line, number), readValue(line, number), 0);
      } catch (error) {
        throw locate(error, `line ${number + 1}`);
      }
    }
  });
}
