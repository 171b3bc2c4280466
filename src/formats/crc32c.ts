// CRC-32C (Castagnoli), which guards every block and tensor of a checkpoint. All of a model's weights pass through it
// on each load, so it takes sixteen bytes a step: by the back end, or else as four aligned words.

import { hostBackend } from "../devices/immediate.ts";

/** With its bits reversed. */
const POLYNOMIAL = 0x82f63b78;
const MASK_DELTA = 0xa282ead8;
const STEP_BYTES = 16;
/** Short calls let the engine switch to optimised code early in a long input. */
const WORDS_PER_CALL = 1 << 14;

/** Row n, of 256 items, has the remainder of each byte when n zero bytes follow it. */
const TABLE = new Int32Array(STEP_BYTES * 256);

for (let byte = 0; byte < 256; byte++) {
  let remainder = byte;
  for (let bit = 0; bit < 8; bit++) remainder = (remainder >>> 1) ^ (remainder & 1 ? POLYNOMIAL : 0);
  TABLE[byte] = remainder;
}
for (let at = 256; at < TABLE.length; at++) TABLE[at] = (TABLE[at - 256] >>> 8) ^ TABLE[TABLE[at - 256] & 255];

function addBytes(start: number, bytes: Uint8Array): number {
  let state = start;
  for (let at = 0; at < bytes.length; at++) state = (state >>> 8) ^ TABLE[(state ^ bytes[at]) & 255];
  return state;
}

function remainderOfWord(word: number, zerosAfter: number): number {
  const row = zerosAfter * 256;
  return (
    TABLE[row + 768 + (word & 255)] ^
    TABLE[row + 512 + ((word >>> 8) & 255)] ^
    TABLE[row + 256 + ((word >>> 16) & 255)] ^
    TABLE[row + (word >>> 24)]
  );
}

function addWords(start: number, words: Int32Array): number {
  let state = start;
  for (let at = 0; at < words.length; at += 4) {
    const rest =
      remainderOfWord(words[at + 1], 8) ^ remainderOfWord(words[at + 2], 4) ^ remainderOfWord(words[at + 3], 0);
    state = rest ^ remainderOfWord(words[at] ^ state, 12);
  }
  return state;
}

/** The bytes are whole steps, and are aligned to a word. */
function addSteps(start: number, bytes: Uint8Array): number {
  const words = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
  let state = start;
  for (let at = 0; at < words.length; at += WORDS_PER_CALL) {
    state = addWords(state, words.subarray(at, at + WORDS_PER_CALL));
  }
  return state;
}

/** @param previous The checksum of the bytes that come before these. */
export function crc32c(bytes: Uint8Array, previous = 0): number {
  const start = -bytes.byteOffset & 3;
  const end = start + Math.floor((bytes.length - start) / STEP_BYTES) * STEP_BYTES;
  if (end <= start) return ~addBytes(~previous, bytes) >>> 0;
  const { addToCrc32c = addSteps } = hostBackend();
  const state = addToCrc32c(addBytes(~previous, bytes.subarray(0, start)), bytes.subarray(start, end));
  return ~addBytes(state, bytes.subarray(end)) >>> 0;
}

/** Files store checksums in this form, because the checksum of bytes that hold their own checksum is weak. */
export function maskCrc(crc: number): number {
  return (((crc >>> 15) | (crc << 17)) + MASK_DELTA) >>> 0;
}
