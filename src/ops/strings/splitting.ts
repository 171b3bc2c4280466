// Ops that split strings. The tokens come back as a sparse matrix with one row for each string.

import type { StringList } from "../../core/flat-strings.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostResult } from "../../runtime/host.ts";
import { sparseFromLengths } from "../ragged/splits.ts";
import { requireRank, shapeOfRank } from "../shape-support.ts";
import { sparseResultShapes } from "../sparse/coordinates.ts";
import { hasBytesAt, isSpace } from "./bytes.ts";
import { bytesIn, StringsWriter } from "./strings-writer.ts";

const TOKENS = { indices: "int64", values: "string", shape: "int64" };
const TOKEN_SHAPES = sparseResultShapes(2);

/** Writes the tokens of the string that lies between two places in some bytes. */
type Splitter = (tokens: StringsWriter, bytes: Uint8Array, start: number, end: number) => void;

function splitAll(strings: StringList, split: Splitter): HostResult[] {
  const tokens = new StringsWriter(strings.length, bytesIn(strings));
  const lengths = new Int32Array(strings.length);
  for (let at = 0; at < strings.length; at++) {
    const before = tokens.count;
    split(tokens, strings.holderOf(at), strings.startOf(at), strings.endOf(at));
    lengths[at] = tokens.count - before;
  }
  return sparseFromLengths(lengths, tokens.finish());
}

function addToken(tokens: StringsWriter, bytes: Uint8Array, start: number, end: number): void {
  tokens.add(bytes, start, end);
  tokens.endString();
}

const intoBytes: Splitter = (tokens, bytes, start, end) => {
  for (let at = start; at < end; at++) addToken(tokens, bytes, at, at + 1);
};

/** An empty string has no tokens. */
function onAnyOf(delimiters: Uint8Array, skipsEmpty: boolean): Splitter {
  const isDelimiter = new Uint8Array(256);
  for (const byte of delimiters) isDelimiter[byte] = 1;
  return (tokens, bytes, start, end) => {
    for (let first = start, at = start; at <= end && start < end; at++) {
      if (at < end && !isDelimiter[bytes[at]]) continue;
      if (at > first || !skipsEmpty) addToken(tokens, bytes, first, at);
      first = at + 1;
    }
  };
}

/** What follows the last permitted word is a token even if it is empty. */
function onSpaces(mostCuts: number): Splitter {
  return (tokens, bytes, start, end) => {
    for (let at = start, cuts = 0; ; cuts++) {
      while (at < end && isSpace(bytes[at])) at++;
      if (cuts === mostCuts) addToken(tokens, bytes, at, end);
      if (cuts === mostCuts || at === end) return;
      const first = at;
      while (at < end && !isSpace(bytes[at])) at++;
      addToken(tokens, bytes, first, at);
    }
  };
}

/** After `mostCuts`, if it is not negative, the rest stays whole. */
function onSeparator(separator: Uint8Array, mostCuts: number): Splitter {
  if (separator.length === 0 && mostCuts !== 0) return onSpaces(mostCuts);
  return (tokens, bytes, start, end) => {
    let first = start;
    for (let at = start, cuts = 0; at + separator.length <= end && cuts !== mostCuts; at++) {
      if (!hasBytesAt(bytes, at, separator)) continue;
      addToken(tokens, bytes, first, at);
      first = at + separator.length;
      at = first - 1;
      cuts++;
    }
    addToken(tokens, bytes, first, end);
  };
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
  host: (
    {
      input,
      delimiter: {
        strings: [delimiters],
      },
    },
    { skip_empty },
  ) => splitAll(input.stringList, delimiters.length === 0 ? intoBytes : onAnyOf(delimiters, skip_empty)),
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
  host: ({ input, sep }, { maxsplit }) => splitAll(input.stringList, onSeparator(sep.strings[0], maxsplit)),
});
