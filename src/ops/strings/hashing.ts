// Ops that hash strings into buckets or fingerprints.

import { ALL_DTYPES, holdsObjects } from "../../core/dtype.ts";
import { decodeText, viewOf } from "../../core/elements.ts";
import { invalidArgument } from "../../core/errors.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { requireRank } from "../shape-support.ts";
import { mapStrings, showBytes } from "./bytes.ts";
import { fingerprint64, murmur64, sipHash } from "./hashes.ts";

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
  host: ({ input }, { num_buckets }) => mapStrings(input, (bytes) => fingerprint64(bytes) % num_buckets),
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

function fingerprintsOf(count: number, stringAt: (at: number) => Uint8Array): Uint8Array {
  const words = new BigUint64Array(count);
  for (let at = 0; at < count; at++) words[at] = fingerprint64(stringAt(at));
  return new Uint8Array(words.buffer);
}

/** Strings are replaced by their fingerprints before the rows that hold several are hashed. */
function fingerprintRows(data: HostTensor): Uint8Array {
  const [rows] = data.shape;
  const isText = data.dtype === "string";
  const bytes = isText ? fingerprintsOf(data.size, (at) => data.strings[at]) : viewOf(data.tensor.storage, "uint8");
  if (isText && data.size === rows) return bytes as Uint8Array;
  const width = bytes.length / rows;
  return fingerprintsOf(rows, (row) => bytes.subarray(row * width, (row + 1) * width) as Uint8Array);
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
