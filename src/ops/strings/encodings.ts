// Character encodings, read one character at a time so that callers know offsets and can treat malformed bytes as
// they like.

import { flatMapItems } from "../../core/arrays.ts";
import { dataViewOf } from "../../core/bytes.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";

export const MALFORMED = -1;
export const LAST_CODE_POINT = 0x10ffff;
export const REPLACEMENT_CHARACTER = 0xfffd;

/** Is given each code point, or MALFORMED, and the offset of its first byte. */
type Visitor = (codePoint: number, start: number) => void;
type Decoder = (bytes: Uint8Array, visit: Visitor) => void;

export const isSurrogate = (unit: number): boolean => unit >= 0xd800 && unit <= 0xdfff;

/** These first bytes narrow the second, to rule out overlong forms, surrogates and numbers beyond Unicode. */
const LOWEST_SECOND_BYTE: Record<number, number> = { 224: 0xa0, 240: 0x90 };
const HIGHEST_SECOND_BYTE: Record<number, number> = { 237: 0x9f, 244: 0x8f };

/** The longest start of a valid sequence counts as one malformed character, as Unicode recommends. */
export const decodeUtf8: Decoder = (bytes, visit) => {
  for (let at = 0; at < bytes.length; ) {
    const start = at;
    const first = bytes[at++];
    if (first < 0xc2 || first > 0xf4) {
      visit(first < 0x80 ? first : MALFORMED, start);
      continue;
    }
    const length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    let codePoint = first & (0x7f >> length);
    let [lowest, highest] = [LOWEST_SECOND_BYTE[first] ?? 0x80, HIGHEST_SECOND_BYTE[first] ?? 0xbf];
    while (at < start + length && bytes[at] >= lowest && bytes[at] <= highest) {
      codePoint = (codePoint << 6) | (bytes[at++] & 0x3f);
      [lowest, highest] = [0x80, 0xbf];
    }
    visit(at === start + length ? codePoint : MALFORMED, start);
  }
};

/** UTF-16 or UTF-32. If the byte order is not given, a mark at the start decides, and otherwise it is big-endian. */
function wideDecoder(unitBytes: 2 | 4, isLittleEndian?: boolean): Decoder {
  return (bytes, visit) => {
    const view = dataViewOf(bytes);
    const unitAt = (at: number, little: boolean): number => {
      if (at + unitBytes > bytes.length) return MALFORMED;
      return unitBytes === 2 ? view.getUint16(at, little) : view.getUint32(at, little);
    };
    const little = isLittleEndian ?? unitAt(0, true) === 0xfeff;
    let at = isLittleEndian === undefined && unitAt(0, little) === 0xfeff ? unitBytes : 0;
    for (let start = 0; at < bytes.length; start = at) {
      const [unit, next] = [unitAt(at, little), unitAt(at + unitBytes, little)];
      const isPair = unitBytes === 2 && unit >> 10 === 0xd800 >> 10 && next >> 10 === 0xdc00 >> 10;
      if (isPair) visit(0x10000 + ((unit & 0x3ff) << 10) + (next & 0x3ff), start);
      else visit(isSurrogate(unit) || unit > LAST_CODE_POINT ? MALFORMED : unit, start);
      at += isPair ? 4 : unitBytes;
    }
  };
}

function singleByteDecoder(highest: number): Decoder {
  return (bytes, visit) => {
    for (let at = 0; at < bytes.length; at++) visit(bytes[at] <= highest ? bytes[at] : MALFORMED, at);
  };
}

/** Older encodings such as Shift_JIS come from the platform, which is fed byte by byte to learn the offsets. */
function platformDecoder(name: string): Decoder {
  let decoder: TextDecoder;
  try {
    decoder = new TextDecoder(name, { ignoreBOM: true });
  } catch (cause) {
    throw invalidArgument(`${describe(name)} is not a known encoding.`, { cause });
  }
  return (bytes, visit) => {
    for (let at = 0, start = 0; at < bytes.length; at++) {
      for (const character of decoder.decode(bytes.subarray(at, at + 1), { stream: at + 1 < bytes.length })) {
        const codePoint = character.codePointAt(0) as number;
        visit(codePoint === REPLACEMENT_CHARACTER ? MALFORMED : codePoint, Math.min(start, at));
        start = at + 1;
      }
    }
  };
}

const DECODERS = new Map<string, Decoder>([
  ["utf8", decodeUtf8],
  ["utf16", wideDecoder(2)],
  ["utf16be", wideDecoder(2, false)],
  ["utf16le", wideDecoder(2, true)],
  ["utf32", wideDecoder(4)],
  ["utf32be", wideDecoder(4, false)],
  ["utf32le", wideDecoder(4, true)],
  ["ascii", singleByteDecoder(0x7f)],
  ["usascii", singleByteDecoder(0x7f)],
  ["latin1", singleByteDecoder(0xff)],
  ["iso88591", singleByteDecoder(0xff)],
]);

/** Case and punctuation in the name do not matter. */
export function decoderFor(name: string): Decoder {
  return DECODERS.get(name.toLowerCase().replace(/[^a-z\d]/g, "")) ?? platformDecoder(name);
}

function utf8Bytes(codePoint: number): number[] {
  if (codePoint < 0x80) return [codePoint];
  const trailing = codePoint < 0x800 ? 1 : codePoint < 0x10000 ? 2 : 3;
  const bytes = [(0xff80 >> trailing) | (codePoint >> (6 * trailing))];
  for (let left = trailing - 1; left >= 0; left--) bytes.push(0x80 | ((codePoint >> (6 * left)) & 0x3f));
  return bytes;
}

function utf16Bytes(codePoint: number): number[] {
  if (codePoint < 0x10000) return [codePoint >> 8, codePoint];
  return [0xd800 + ((codePoint - 0x10000) >> 10), 0xdc00 + (codePoint & 0x3ff)].flatMap(utf16Bytes);
}

const orReplacement = (codePoint: number): number => (isSurrogate(codePoint) ? REPLACEMENT_CHARACTER : codePoint);

/** Each gives numbers whose low 8 bits are the bytes of a code point. */
const ENCODERS = {
  "UTF-8": (codePoint: number) => utf8Bytes(orReplacement(codePoint)),
  "UTF-16-BE": utf16Bytes,
  "UTF-32-BE": (codePoint: number) => [24, 16, 8, 0].map((shift) => orReplacement(codePoint) >> shift),
};

type OutputEncoding = keyof typeof ENCODERS;
export const OUTPUT_ENCODINGS = Object.keys(ENCODERS) as OutputEncoding[];

export function encodeCodePoints(codePoints: readonly number[], encoding: OutputEncoding): Uint8Array {
  return new Uint8Array(flatMapItems(codePoints, ENCODERS[encoding]));
}
