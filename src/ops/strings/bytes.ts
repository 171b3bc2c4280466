// Strings are bytes, not text. Nobody changes them, so a result may be a view of an input.

import { mapItems, times } from "../../core/arrays.ts";
import { NO_BYTES } from "../../core/bytes.ts";
import { describe } from "../../core/describe.ts";
import { decodeText } from "../../core/elements.ts";
import { resourceExhausted } from "../../core/errors.ts";
import { claimItems, STRING_BYTES } from "../../core/js-heap.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";

/** Below the longest string of any JavaScript engine, since some results pass through one. */
const MOST_BYTES = 2 ** 28;

export function checkByteCount(count: number): number {
  if (count <= MOST_BYTES) return count;
  throw resourceExhausted(`cannot make ${count} bytes of strings: the limit is ${MOST_BYTES}.`);
}

export function joinBytes(pieces: readonly Uint8Array[], separator: Uint8Array = NO_BYTES): Uint8Array {
  if (pieces.length <= 1) return pieces[0] ?? NO_BYTES;
  const length = pieces.reduce((sum, piece) => sum + separator.length + piece.length, -separator.length);
  const joined = new Uint8Array(checkByteCount(length));
  let end = 0;
  pieces.forEach((piece, position) => {
    if (position > 0) {
      joined.set(separator, end);
      end += separator.length;
    }
    joined.set(piece, end);
    end += piece.length;
  });
  return joined;
}

export function hasBytesAt(bytes: Uint8Array, at: number, wanted: Uint8Array): boolean {
  for (let offset = 0; offset < wanted.length; offset++) if (bytes[at + offset] !== wanted[offset]) return false;
  return true;
}

/** A space, or one of the controls from tab to carriage return. */
export const isSpace = (byte: number): boolean => byte === 32 || (byte >= 9 && byte <= 13);

export function stripSpaces(bytes: Uint8Array): Uint8Array {
  const start = bytes.findIndex((byte) => !isSpace(byte));
  return start < 0 ? NO_BYTES : bytes.subarray(start, bytes.findLastIndex((byte) => !isSpace(byte)) + 1);
}

/** The start of a string, quoted for an error message. */
export const showBytes = (bytes: Uint8Array): string => describe(decodeText(bytes.subarray(0, 80)));

/** The bytes are not on the heap, and a small input that repeats one long string may ask for any number of them. */
export const MOST_BYTES_IN_ALL = 2 ** 32 - 1;

export function checkBytesInAll(count: number): number {
  if (count <= MOST_BYTES_IN_ALL) return count;
  throw resourceExhausted(`the strings of the result pass the limit of ${MOST_BYTES_IN_ALL} bytes in all.`);
}

/** For a result whose strings have bytes of their own. */
export function newStrings(count: number, make: (at: number) => Uint8Array): Uint8Array[] {
  let bytes = 0;
  return times(claimItems(count, STRING_BYTES), (at) => {
    const string = make(at);
    bytes = checkBytesInAll(bytes + string.length);
    return string;
  });
}

/** A result with one element for each string of `input`: a number, or a part of the string. */
export function mapStrings(input: HostTensor, transform: (bytes: Uint8Array) => unknown): HostResult {
  return { shape: input.shape, data: mapItems(input.strings, (bytes) => transform(bytes)) };
}

/** A result with a new string for each string of `input`. */
export function rewriteStrings({ shape, strings }: HostTensor, rewrite: (bytes: Uint8Array) => Uint8Array): HostResult {
  return { shape, data: newStrings(strings.length, (at) => rewrite(strings[at])) };
}
