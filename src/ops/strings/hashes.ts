// The 64-bit hashes that TensorFlow applies to strings. Models store weights by bucket, so every bit must agree.

import { dataViewOf, NO_BYTES } from "../../core/bytes.ts";
import { SeparateStrings, type StringList } from "../../core/flat-strings.ts";

const wrap = (x: bigint): bigint => BigInt.asUintN(64, x);
const multiply = (a: bigint, b: bigint): bigint => BigInt.asUintN(64, a * b);
const shiftMix = (x: bigint): bigint => x ^ (x >> 47n);

function rotateRight(value: bigint, bits: bigint): bigint {
  const x = wrap(value);
  return wrap((x >> bits) | (x << (64n - bits)));
}

const rotateLeft = (x: bigint, bits: bigint): bigint => rotateRight(x, 64n - bits);

/** The bytes after the last whole word, as a little-endian number. */
function lastPartialWord(bytes: Uint8Array): bigint {
  return bytes.subarray(bytes.length & ~7).reduceRight((word, byte) => (word << 8n) | BigInt(byte), 0n);
}

type WordReader = (at: number) => bigint;

function wordsOf(bytes: Uint8Array): WordReader {
  const view = dataViewOf(bytes);
  return (at) => view.getBigUint64(at, true);
}

// The constants of FarmHash, by Geoff Pike.
const K0 = 0xc3a5c85c97cb3127n;
const K1 = 0xb492b66fbe98f273n;
const K2 = 0x9ae16a3b2f90404fn;

// Most strings have up to 16 bytes. An engine keeps 64-bit integers in registers only within an expression that it sees wrapped,
// so the steps of their hash use no helpers, and pass words in memory.
const words = new BigUint64Array(3);
const halves = new Uint32Array(words.buffer);

function setWord(word: number, low: number, high: number): void {
  halves[2 * word] = low;
  halves[2 * word + 1] = high;
}

function scrambleEnds(): void {
  const head = BigInt.asUintN(64, words[0] + K2);
  const tail = words[1];
  words[0] = BigInt.asUintN(64, ((tail >> 37n) | (tail << 27n)) * words[2] + head);
  words[1] = BigInt.asUintN(64, (((head >> 25n) | (head << 39n)) + tail) * words[2]);
}

function mixWords(hashes: BigUint64Array, at: number): void {
  const first = BigInt.asUintN(64, (words[0] ^ words[1]) * words[2]);
  const second = BigInt.asUintN(64, (words[1] ^ first ^ (first >> 47n)) * words[2]);
  hashes[at] = BigInt.asUintN(64, (second ^ (second >> 47n)) * words[2]);
}

function mixPair(u: bigint, v: bigint, factor: bigint): bigint {
  [words[0], words[1], words[2]] = [u, v, factor];
  mixWords(words, 0);
  return words[0];
}

function mixTinyWords(hashes: BigUint64Array, at: number): void {
  const mixed = BigInt.asUintN(64, (words[0] * K2) ^ (words[1] * K0));
  hashes[at] = BigInt.asUintN(64, (mixed ^ (mixed >> 47n)) * K2);
}

const [K2_LOW, K2_HIGH] = new Uint32Array(BigUint64Array.of(K2).buffer);

function farmUpTo16(view: DataView, start: number, length: number, hashes: BigUint64Array, at: number): void {
  const end = start + length;
  setWord(2, K2_LOW + 2 * length, K2_HIGH);
  if (length === 0) hashes[at] = K2;
  else if (length < 4) {
    setWord(0, view.getUint8(start) + (view.getUint8(start + (length >> 1)) << 8), 0);
    setWord(1, length + (view.getUint8(end - 1) << 2), 0);
    mixTinyWords(hashes, at);
  } else if (length < 8) {
    const head = view.getUint32(start, true);
    setWord(0, (head << 3) | length, head >>> 29);
    setWord(1, view.getUint32(end - 4, true), 0);
    mixWords(hashes, at);
  } else {
    setWord(0, view.getUint32(start, true), view.getUint32(start + 4, true));
    setWord(1, view.getUint32(end - 8, true), view.getUint32(end - 4, true));
    scrambleEnds();
    mixWords(hashes, at);
  }
}

function farmUpTo64(word: WordReader, length: number, factor: bigint): bigint {
  const mixFour = (a: bigint, b: bigint, c: bigint, d: bigint, salt: bigint) => {
    const sum = rotateRight(a + b, 43n) + rotateRight(c, 30n) + d;
    return { sum, hash: mixPair(sum, a + rotateRight(b + salt, 18n) + c, factor) };
  };
  const head = word(0) * (length <= 32 ? K1 : K2);
  const { sum, hash } = mixFour(head, word(8), word(length - 8) * factor, word(length - 16) * K2, K2);
  if (length <= 32) return hash;
  const [third, fourth] = [(sum + word(length - 32)) * factor, (hash + word(length - 24)) * factor];
  return mixFour(word(16) * factor, word(24), third, fourth, head).hash;
}

/** Folds the 32 bytes from `at` and two seeds into two words. */
function foldHalfBlock(word: WordReader, at: number, firstSeed: bigint, secondSeed: bigint): bigint[] {
  const head = firstSeed + word(at);
  const sum = head + word(at + 8) + word(at + 16);
  const last = word(at + 24);
  return [wrap(sum + last), wrap(rotateRight(secondSeed + head + last, 21n) + rotateRight(sum, 44n) + head)];
}

function farmLong(word: WordReader, length: number): bigint {
  const seed = 81n;
  let x = wrap(seed * K2 + word(0));
  let y = wrap(seed * K1 + 113n);
  let z = multiply(shiftMix(wrap(y * K2 + 113n)), K2);
  let v = [0n, 0n];
  let w = [0n, 0n];
  const absorbBlock = (at: number, factor: bigint, weight: bigint): void => {
    const nextZ = multiply(rotateRight(x + y + v[0] + word(at + 8), 37n), factor) ^ multiply(w[1], weight);
    y = wrap(rotateRight(y + v[1] + word(at + 48), 42n) * factor + v[0] * weight + word(at + 40));
    x = multiply(rotateRight(z + w[0], 33n), factor);
    z = nextZ;
    v = foldHalfBlock(word, at, v[1] * factor, z + w[0]);
    w = foldHalfBlock(word, at + 32, x + w[1], y + word(at + 16));
  };
  for (let at = 0; at + 64 < length; at += 64) absorbBlock(at, K1, 1n);

  const factor = K1 + ((z & 0xffn) << 1n);
  w[0] += BigInt((length - 1) % 64);
  v[0] += w[0];
  w[0] += v[0];
  absorbBlock(length - 64, factor, 9n);
  return mixPair(mixPair(v[0], w[0], factor) + shiftMix(y) * K0 + z, mixPair(v[1], w[1], factor) + x, factor);
}

/** FarmHash's Fingerprint64 of each. */
export function fingerprintAll(strings: StringList): BigUint64Array {
  const hashes = new BigUint64Array(strings.length);
  let holder: Uint8Array = NO_BYTES;
  let view = dataViewOf(holder);
  for (let at = 0; at < hashes.length; at++) {
    if (strings.holderOf(at) !== holder) {
      holder = strings.holderOf(at);
      view = dataViewOf(holder);
    }
    const start = strings.startOf(at);
    const length = strings.endOf(at) - start;
    if (length <= 16) farmUpTo16(view, start, length, hashes, at);
    else hashes[at] = farmLonger(wordsOf(holder.subarray(start)), length);
  }
  return hashes;
}

const farmLonger = (word: WordReader, length: number): bigint =>
  length > 64 ? farmLong(word, length) : farmUpTo64(word, length, K2 + BigInt(2 * length));

export const fingerprint64 = (bytes: Uint8Array): bigint => fingerprintAll(new SeparateStrings([bytes]))[0];

const MURMUR_FACTOR = 0xc6a4a7935bd1e995n;
const MURMUR_SEED = 0xdecafcaffen;

function murmurAbsorb(hash: bigint, word: bigint): bigint {
  return multiply(hash ^ multiply(shiftMix(multiply(word, MURMUR_FACTOR)), MURMUR_FACTOR), MURMUR_FACTOR);
}

const murmurFinish = (hash: bigint): bigint => shiftMix(multiply(shiftMix(hash), MURMUR_FACTOR));

/** Austin Appleby's MurmurHash64A, with TensorFlow's seed. */
export function murmur64(bytes: Uint8Array): bigint {
  const word = wordsOf(bytes);
  let hash = MURMUR_SEED ^ multiply(BigInt(bytes.length), MURMUR_FACTOR);
  for (let at = 0; at + 8 <= bytes.length; at += 8) hash = murmurAbsorb(hash, word(at));
  if (bytes.length % 8 !== 0) hash = multiply(hash ^ lastPartialWord(bytes), MURMUR_FACTOR);
  return murmurFinish(hash);
}

/** One fingerprint from two, as feature crosses chain them. */
export function combineFingerprints(first: bigint, second: bigint): bigint {
  return murmurFinish(murmurAbsorb(wrap(first) ^ MURMUR_FACTOR, second));
}

/** SipHash-2-4, by Aumasson and Bernstein. The key is two words. */
export function sipHash(bytes: Uint8Array, key: ArrayLike<bigint>): bigint {
  let v0 = wrap(key[0]) ^ 0x736f6d6570736575n;
  let v1 = wrap(key[1]) ^ 0x646f72616e646f6dn;
  let v2 = wrap(key[0]) ^ 0x6c7967656e657261n;
  let v3 = wrap(key[1]) ^ 0x7465646279746573n;
  const mix = (rounds: number): void => {
    for (let round = 0; round < rounds; round++) {
      v0 = wrap(v0 + v1);
      v2 = wrap(v2 + v3);
      v1 = rotateLeft(v1, 13n) ^ v0;
      v3 = rotateLeft(v3, 16n) ^ v2;
      v0 = wrap(rotateLeft(v0, 32n) + v3);
      v2 = wrap(v2 + v1);
      v1 = rotateLeft(v1, 17n) ^ v2;
      v3 = rotateLeft(v3, 21n) ^ v0;
      v2 = rotateLeft(v2, 32n);
    }
  };
  const absorb = (word: bigint): void => {
    v3 ^= word;
    mix(2);
    v0 ^= word;
  };
  const word = wordsOf(bytes);
  for (let at = 0; at + 8 <= bytes.length; at += 8) absorb(word(at));
  absorb(lastPartialWord(bytes) | (BigInt(bytes.length % 256) << 56n));
  v2 ^= 0xffn;
  mix(4);
  return v0 ^ v1 ^ v2 ^ v3;
}
