// Ops that convert between encoded strings and code points.

import { flatMapItems, mapItems } from "../../core/arrays.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { append, claimItems } from "../../core/js-heap.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, type Shape, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { vector } from "../host-elements.ts";
import { raggedFromRows, readSplits, rowsOf } from "../ragged/splits.ts";
import { requireRank } from "../shape-support.ts";
import { newStrings, rewriteStrings, showBytes } from "./bytes.ts";
import {
  decoderFor,
  encodeCodePoints,
  isSurrogate,
  LAST_CODE_POINT,
  MALFORMED,
  OUTPUT_ENCODINGS,
  REPLACEMENT_CHARACTER,
} from "./encodings.ts";
import { scriptOf } from "./scripts.ts";

const ERROR_ATTRS = {
  errors: attr.choice(["strict", "replace", "ignore"], "replace"),
  replacement_char: attr.intAtLeast(0, REPLACEMENT_CHARACTER),
};
const DECODING_ATTRS = { input_encoding: attr.string(), ...ERROR_ATTRS, replace_control_characters: attr.bool(false) };
const Tsplits = attr.type(INDICES, "int64");
const LAST_CONTROL_CHARACTER = 0x1f;

function replacementOf({ replacement_char }: AttrValues<typeof ERROR_ATTRS>): number {
  if (replacement_char <= LAST_CODE_POINT) return replacement_char;
  throw invalidArgument(`replacement_char ${replacement_char} is beyond Unicode.`);
}

interface Characters {
  readonly codePoints: number[];
  readonly starts: number[];
}

function characterReader(attrs: AttrValues<typeof DECODING_ATTRS>): (bytes: Uint8Array) => Characters {
  const [decode, replacement] = [decoderFor(attrs.input_encoding), replacementOf(attrs)];
  const lastUnwanted = attrs.replace_control_characters ? LAST_CONTROL_CHARACTER : MALFORMED;
  return (bytes) => {
    const characters: Characters = { codePoints: [], starts: [] };
    decode(bytes, (codePoint, start) => {
      if (codePoint === MALFORMED && attrs.errors === "strict") {
        throw invalidArgument(`${showBytes(bytes)} is not valid ${attrs.input_encoding} at byte ${start}.`);
      }
      if (codePoint <= lastUnwanted && attrs.errors === "ignore") return;
      append(characters.codePoints, codePoint <= lastUnwanted ? replacement : codePoint);
      append(characters.starts, start);
    });
    return characters;
  };
}

const splitsShape = (input: Operand): Shape => [Number.isNaN(input.rank) ? UNKNOWN : elementCount(input.shape) + 1];

function decodeWithOffsets(input: HostTensor, attrs: AttrValues<typeof DECODING_ATTRS>): HostResult[] {
  const rows = mapItems(input.strings, characterReader(attrs));
  const [values, splits] = raggedFromRows(mapItems(rows, (row) => row.codePoints));
  return [splits, values, vector(flatMapItems(rows, (row) => row.starts))];
}

defineOp("UnicodeDecode", {
  inputs: { input: "string" },
  outputs: { row_splits: "Tsplits", char_values: "int32" },
  attrs: { ...DECODING_ATTRS, Tsplits },
  shape: ({ input }) => [splitsShape(input), [UNKNOWN]],
  host: ({ input }, attrs) => decodeWithOffsets(input, attrs).slice(0, 2),
});

defineOp("UnicodeDecodeWithOffsets", {
  inputs: { input: "string" },
  outputs: { row_splits: "Tsplits", char_values: "int32", char_to_byte_starts: "int64" },
  attrs: { ...DECODING_ATTRS, Tsplits },
  shape: ({ input }) => [splitsShape(input), [UNKNOWN], [UNKNOWN]],
  host: ({ input }, attrs) => decodeWithOffsets(input, attrs),
});

defineOp("UnicodeTranscode", {
  inputs: { input: "string" },
  outputs: { output: "string" },
  attrs: { ...DECODING_ATTRS, output_encoding: attr.choice(OUTPUT_ENCODINGS) },
  shape: ({ input }) => input.shape,
  host: ({ input }, attrs) => {
    const read = characterReader(attrs);
    return rewriteStrings(input, (bytes) => encodeCodePoints(read(bytes).codePoints, attrs.output_encoding));
  },
});

const isCodePoint = (value: number): boolean => value >= 0 && value <= LAST_CODE_POINT;

/** Surrogates are not characters, and neither are the 66 code points that Unicode sets aside for good. */
function isCharacter(value: number): boolean {
  const isSetAside = (value >= 0xfdd0 && value <= 0xfdef) || (value & 0xfffe) === 0xfffe;
  return isCodePoint(value) && !isSurrogate(value) && !isSetAside;
}

defineOp("UnicodeEncode", {
  inputs: { input_values: "int32", input_splits: "Tsplits" },
  outputs: { output: "string" },
  attrs: { ...ERROR_ATTRS, output_encoding: attr.choice(OUTPUT_ENCODINGS), Tsplits },
  shape: ({ input_values, input_splits }) => {
    requireRank("input_values", input_values, 1);
    return [Math.max(requireRank("input_splits", input_splits, 1)[0] - 1, 0)];
  },
  host: ({ input_values, input_splits }, attrs) => {
    const replacement = replacementOf(attrs);
    const repair = (value: number): number => {
      if (isCharacter(value) || attrs.errors === "ignore") return value;
      if (attrs.errors === "strict") throw invalidArgument(`${value} is not the code point of a character.`);
      return replacement;
    };
    const splits = readSplits("input_splits", input_splits, input_values.size);
    const rows = rowsOf(mapItems(input_values.data as Int32Array, repair), splits);
    const encodeRow = (row: number[]): Uint8Array => {
      claimItems(row.length);
      return encodeCodePoints(row.filter(isCodePoint), attrs.output_encoding);
    };
    return vector(newStrings(rows.length, (at) => encodeRow(rows[at])));
  },
});

defineOp("UnicodeScript", {
  inputs: { input: "int32" },
  outputs: { output: "int32" },
  shape: ({ input }) => input.shape,
  host: ({ input }) => ({
    shape: input.shape,
    data: (input.data as Int32Array).map((value) => (isCodePoint(value) ? scriptOf(value) : -1)),
  }),
});
