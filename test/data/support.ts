import { create, toBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { mapLeaves } from "../../src/core/nest.ts";
import { crc32c, maskCrc } from "../../src/formats/crc32c.ts";
import { ExampleSchema } from "../../src/proto/example_pb.ts";

export const count = (length) => Array.from({ length }, (_, at) => at);

export async function all(elements) {
  const list = [];
  for await (const element of elements) list.push(element);
  return list;
}

/** A nest with arrays in place of its tensors. */
export const plain = (nest) => mapLeaves(nest, (leaf) => (leaf instanceof tf.Tensor ? leaf.toArray() : leaf));

function checked(bytes) {
  const checksum = Buffer.alloc(4);
  checksum.writeUInt32LE(maskCrc(crc32c(bytes)));
  return Buffer.concat([bytes, checksum]);
}

export const recordHeader = (length) => checked(new Uint8Array(BigUint64Array.of(BigInt(length)).buffer));

export const recordFile = (records) =>
  Buffer.concat(records.flatMap((record) => [recordHeader(record.length), checked(record)]));

/** A tf.train.Example, with each list of the kind of its first value. */
export function example(lists) {
  const kinds = { number: "floatList", bigint: "int64List", object: "bytesList" };
  const entries = Object.entries(lists).map(([name, value]) => [
    name,
    { kind: { case: kinds[typeof value[0]], value: { value } } },
  ]);
  return toBinary(ExampleSchema, create(ExampleSchema, { features: { feature: Object.fromEntries(entries) } }));
}
