// Ops that measure, trim, recase or cut each string by itself.

import { times } from "../../core/arrays.ts";
import { INDICES } from "../../core/dtype.ts";
import { decodeText, encodeText } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { FlatStrings, StringList } from "../../core/flat-strings.ts";
import { broadcastShapes, elementCount, mergeShapes } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { broadcastPosition, checkListLength } from "../host-elements.ts";
import { mapStrings, rewriteStrings, showBytes, stripSpaces } from "./bytes.ts";
import { bytesIn, StringsWriter } from "./strings-writer.ts";

const UNIT = attr.choice(["BYTE", "UTF8_CHAR"], "BYTE");

const startsCharacter = (byte: number): boolean => (byte & 0xc0) !== 0x80;

function characterCount(bytes: Uint8Array): number {
  return bytes.reduce((count, byte) => count + Number(startsCharacter(byte)), 0);
}

defineOp("StringLength", {
  inputs: { input: "string" },
  outputs: { output: "int32" },
  attrs: { unit: UNIT },
  shape: ({ input }) => input.shape,
  host: ({ input }, { unit }) => mapStrings(input, unit === "BYTE" ? (bytes) => bytes.length : characterCount),
  grad: null,
});

defineOp("StringStrip", {
  inputs: { input: "string" },
  outputs: { output: "string" },
  shape: ({ input }) => input.shape,
  host: ({ input }) => mapStrings(input, stripSpaces),
});

/** With an encoding, TensorFlow reads each element as a C string. */
const textBeforeNul = (bytes: Uint8Array): string => decodeText(bytes).split("\0", 1)[0];

function withLettersChanged(strings: StringList, first: number): FlatStrings {
  const writer = new StringsWriter(strings.length, bytesIn(strings));
  for (let at = 0; at < strings.length; at++) {
    writer.addString(strings, at);
    writer.endString();
  }
  const { bytes } = writer;
  for (let at = 0; at < bytes.length; at++) {
    // The sign bit of either difference is set outside the letters. A branch would be mispredicted.
    const place = bytes[at] - first;
    bytes[at] ^= ~((place | (25 - place)) >> 31) & 32;
  }
  return writer.finish();
}

/** Without an encoding, only the 26 ASCII letters from `firstLetter` change. */
function defineCaseChange(name: string, firstLetter: string, changeText: (text: string) => string): void {
  defineOp(name, {
    inputs: { input: "string" },
    outputs: { output: "string" },
    attrs: { encoding: attr.choice(["", "utf-8"], "") },
    shape: ({ input }) => input.shape,
    host: ({ input }, { encoding }) =>
      encoding
        ? rewriteStrings(input, (bytes) => encodeText(changeText(textBeforeNul(bytes))))
        : { shape: input.shape, data: withLettersChanged(input.stringList, firstLetter.charCodeAt(0)) },
  });
}

defineCaseChange("StringLower", "A", (text) => text.toLowerCase());
defineCaseChange("StringUpper", "a", (text) => text.toUpperCase());

function firstUnit(bytes: Uint8Array, position: number, units: number): number {
  if (Math.abs(position) <= units) return position < 0 ? position + units : position;
  throw invalidArgument(`pos ${position} is outside ${showBytes(bytes)}, whose length is ${units}.`);
}

function cutBytes(bytes: Uint8Array, position: number, length: number): Uint8Array {
  const start = firstUnit(bytes, position, bytes.length);
  return bytes.subarray(start, length < 0 ? undefined : start + length);
}

function cutCharacters(bytes: Uint8Array, position: number, length: number): Uint8Array {
  if (position < 0 && length < 0) throw invalidArgument(`pos ${position} and len ${length} cannot both be negative.`);
  const skip = (from: number, characters: number): number => {
    let at = from;
    for (let left = characters; left > 0 && at < bytes.length; left--) {
      do at++;
      while (at < bytes.length && !startsCharacter(bytes[at]));
    }
    return at;
  };
  const strayStart = Number(bytes.length > 0 && !startsCharacter(bytes[0]));
  const start = skip(0, firstUnit(bytes, position, characterCount(bytes) + strayStart));
  return bytes.subarray(start, skip(start, length));
}

defineOp("Substr", {
  inputs: { input: "string", pos: "T", len: "T" },
  outputs: { output: "string" },
  attrs: { T: attr.type(INDICES), unit: UNIT },
  shape: ({ input, pos, len }) => broadcastShapes(input.shape, mergeShapes(pos.shape, len.shape, "pos and len")),
  host: ({ input, pos, len }, { unit }, { shapes: [shape] }) => {
    const cut = unit === "BYTE" ? cutBytes : cutCharacters;
    if (pos.rank === 0) return mapStrings(input, (bytes) => cut(bytes, pos.values[0], len.values[0]));
    const [stringAt, rangeAt] = [input, pos].map((operand) => broadcastPosition(operand.shape, shape));
    const data = times(checkListLength(elementCount(shape)), (at) =>
      cut(input.strings[stringAt(at)], pos.values[rangeAt(at)], len.values[rangeAt(at)]),
    );
    return { shape, data };
  },
});
