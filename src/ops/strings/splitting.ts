// Ops that split strings. The tokens come back as a sparse matrix with one row for each string.

import { mapItems, times } from "../../core/arrays.ts";
import { NO_BYTES } from "../../core/bytes.ts";
import { append, claimItems, VIEW_BYTES } from "../../core/js-heap.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { sparseFromRows } from "../ragged/splits.ts";
import { requireRank, shapeOfRank } from "../shape-support.ts";
import { sparseResultShapes } from "../sparse/coordinates.ts";
import { hasBytesAt, isSpace } from "./bytes.ts";

const TOKENS = { indices: "int64", values: "string", shape: "int64" };
const TOKEN_SHAPES = sparseResultShapes(2);

/** Cuts wherever `separatorAt` gives a length other than 0. After `mostCuts`, if it is not negative, the rest stays whole. */
function splitBytes(bytes: Uint8Array, separatorAt: (at: number) => number, mostCuts = -1): Uint8Array[] {
  const tokens: Uint8Array[] = [];
  let start = 0;
  for (let at = 0; at < bytes.length && tokens.length !== mostCuts; ) {
    const length = separatorAt(at);
    if (length > 0) {
      append(tokens, bytes.subarray(start, at), VIEW_BYTES);
      start = at + length;
    }
    at += Math.max(length, 1);
  }
  tokens.push(bytes.subarray(start));
  return tokens;
}

function splitOnAny(bytes: Uint8Array, delimiters: Uint8Array, skipsEmpty: boolean): Uint8Array[] {
  if (delimiters.length === 0 || bytes.length === 0)
    return times(claimItems(bytes.length, VIEW_BYTES), (at) => bytes.subarray(at, at + 1));
  const tokens = splitBytes(bytes, (at) => Number(delimiters.includes(bytes[at])));
  return skipsEmpty ? tokens.filter((token) => token.length > 0) : tokens;
}

function splitOnSpaces(bytes: Uint8Array, mostCuts: number): Uint8Array[] {
  const start = bytes.findIndex((byte) => !isSpace(byte));
  if (start < 0) return [];
  const text = bytes.subarray(start);
  const spacesAt = (at: number): number => {
    let end = at;
    while (end < text.length && isSpace(text[end])) end++;
    return end - at;
  };
  const words = splitBytes(text, spacesAt, mostCuts).filter((word) => word.length > 0);
  // What follows the last permitted word is a token even if it is empty.
  return words.length === mostCuts ? [...words, NO_BYTES] : words;
}

function splitOnSeparator(bytes: Uint8Array, separator: Uint8Array, mostCuts: number): Uint8Array[] {
  if (mostCuts === 0) return [bytes];
  if (separator.length === 0) return splitOnSpaces(bytes, mostCuts);
  const separatorAt = (at: number) =>
    bytes[at] === separator[0] && hasBytesAt(bytes, at, separator) ? separator.length : 0;
  return splitBytes(bytes, separatorAt, mostCuts);
}

defineOp("StringSplit", {
  inputs: { input: "string", delimiter: "string" },
  outputs: TOKENS,
  attrs: { skip_empty: attr.bool(true) },
  shape: ({ input, delimiter }) => {
    shapeOfRank("input", input, 1);
    requireRank("delimiter", delimiter, 0);
    return TOKEN_SHAPES;
  },
  host: ({ input, delimiter }, { skip_empty }) =>
    sparseFromRows(mapItems(input.strings, (bytes) => splitOnAny(bytes, delimiter.strings[0], skip_empty))),
  grad: null,
});

defineOp("StringSplitV2", {
  inputs: { input: "string", sep: "string" },
  outputs: TOKENS,
  attrs: { maxsplit: attr.int(-1) },
  shape: ({ input, sep }) => {
    shapeOfRank("input", input, 1);
    requireRank("sep", sep, 0);
    return TOKEN_SHAPES;
  },
  host: ({ input, sep }, { maxsplit }) =>
    sparseFromRows(mapItems(input.strings, (bytes) => splitOnSeparator(bytes, sep.strings[0], maxsplit))),
});
