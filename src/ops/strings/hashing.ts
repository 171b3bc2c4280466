// Ops that hash strings into buckets or fingerprints.

import { ALL_DTYPES, holdsObjects } from "../../core/dtype.ts";
import { decodeText, viewOf } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { requireRank } from "../shape-support.ts";
import { mapStrings, showBytes } from "./bytes.ts";
import { fingerprintAll, murmur64, sipHash } from "./hashes.ts";

/** The product of two remainders is then exact in float64, and so is the floor of a quotient. */
const MOST_WORD_BUCKETS = 2n ** 26n;

/** Overwrites the hashes. A division of bigints takes longer than a hash, so few buckets are found from 32-bit words. */
function intoBuckets(hashes: BigUint64Array, buckets: bigint): BigUint64Array {
  if (buckets > MOST_WORD_BUCKETS) return hashes.map((hash) => hash % buckets);
  const [words, count] = [new Uint32Array(hashes.buffer), Number(buckets)];
  const rest = (whole: number): number => whole - Math.floor(whole / count) * count;
  const ofHighWord = rest(2 ** 32);
  for (let at = 0; at < words.length; at += 2) {
    words[at] = rest(rest(words[at + 1]) * ofHighWord + words[at]);
    words[at + 1] = 0;
  }
  return hashes;
}

defineOp("StringToHashBucket", {
  inputs: { string_tensor: "string" },
  outputs: { output: "int64" },
  attrs: { num_buckets: attr.exactInt(1) },
  shape: ({ string_tensor }) => string_tensor.shape,
  host: ({ string_tensor }, { num_buckets }) => mapStrings(string_tensor, (bytes) => murmur64(bytes) % num_buckets),
  grad: null,
});

defineOp("StringToHashBucketFast", {
  inputs: { input: "string" },
  outputs: { output: "int64" },
  attrs: { num_buckets: attr.exactInt(1) },
  shape: ({ input }) => input.shape,
  host: ({ input }, { num_buckets }) => ({
    shape: input.shape,
    data: intoBuckets(fingerprintAll(input.stringList), num_buckets),
  }),
  grad: null,
});

defineOp("StringToHashBucketStrong", {
  inputs: { input: "string" },
  outputs: { output: "int64" },
  attrs: { num_buckets: attr.exactInt(1), key: attr.exactInts() },
  shape: ({ input }, { key }) => {
    if (key.length !== 2) throw invalidArgument(`key must have 2 numbers, but has ${key.length}.`);
    return input.shape;
  },
  host: ({ input }, { num_buckets, key }) => mapStrings(input, (bytes) => sipHash(bytes, key) % num_buckets),
  grad: null,
});

/** Strings are replaced by their fingerprints before the rows that hold several are hashed. */
function fingerprintRows(data: HostTensor): Uint8Array {
  const [rows] = data.shape;
  const isText = data.dtype === "string";
  const bytes = isText ? new Uint8Array(fingerprintAll(data.stringList).buffer) : viewOf(data.tensor.storage, "uint8");
  if (isText && data.size === rows) return bytes as Uint8Array;
  const width = bytes.length / rows;
  const holder = bytes as Uint8Array;
  const hashes = fingerprintAll({
    length: rows,
    holderOf: () => holder,
    startOf: (row) => row * width,
    endOf: (row) => (row + 1) * width,
  });
  return new Uint8Array(hashes.buffer);
}

defineOp("Fingerprint", {
  inputs: { data: "T", method: "string" },
  outputs: { fingerprint: "uint8" },
  attrs: { T: attr.type(ALL_DTYPES.filter((dtype) => dtype === "string" || !holdsObjects(dtype))) },
  shape: ({ data, method }) => {
    requireRank("method", method, 0);
    return [requireRank("data", data, 1, Number.POSITIVE_INFINITY)[0], 8];
  },
  host: ({ data, method }, _, { shapes: [shape] }) => {
    const [name] = method.strings;
    if (decodeText(name) !== "farmhash64")
      throw invalidArgument(`method must be "farmhash64", not ${showBytes(name)}.`);
    return { shape, data: fingerprintRows(data) };
  },
});
