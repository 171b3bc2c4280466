// test/interop/tensorflow/data.test.ts reads files that TensorFlow writes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { deflateSync, gzipSync } from "node:zlib";
import * as tf from "millrace";
import * as data from "millrace/data";
import { writeFile } from "../../src/io/index.ts";
import { registerFilesystem } from "../../src/io/registry.ts";
import { sendRange, serve } from "../io/http-server.ts";
import { pattern } from "../io/support.ts";
import { example, plain, recordFile, recordHeader } from "./support.ts";

const PATH = "ram://records";
const RECORDS = [3, 0, 2 ** 20 + 5, 9].map((length) => new Uint8Array(pattern(length)));
const FILE = recordFile(RECORDS);

async function read(content, options) {
  await writeFile(PATH, content);
  return data.tfRecords(PATH, options).toArray();
}

test("records come back whole, from plain and compressed files", async () => {
  assert.deepEqual(await read(FILE), RECORDS);
  assert.deepEqual(await read(deflateSync(FILE), { compression: "zlib" }), RECORDS);
  const members = [FILE.subarray(0, 10), FILE.subarray(10)].map((part) => gzipSync(part));
  assert.deepEqual(await read(Buffer.concat(members), { compression: "gzip" }), RECORDS);
  assert.deepEqual(await read(new Uint8Array(0)), []);
});

test("damage is DATA_LOSS, with the path and the offset", async () => {
  const small = recordFile([RECORDS[0], RECORDS[3]]);
  const flipped = (at) => small.with(at, small[at] ^ 1);
  const gzip = { compression: "gzip" };
  const cases = [
    [flipped(19), /offset 19 has a length whose checksum is wrong/],
    [flipped(33), /offset 19 has data whose checksum is wrong/],
    [small.subarray(0, 25), /offset 19 is cut short/],
    [small.subarray(0, -1), /offset 19 is cut short: it claims 9 bytes/],
    [recordHeader(2n ** 63n), /offset 0 is cut short: it claims 9223372036854775808 bytes/],
    [gzipSync(recordHeader(2n ** 40n)), /offset 0 of the inflated data claims 1099511627776 bytes/, gzip],
    [gzipSync(recordHeader(2 ** 31 - 1)), /offset 0 of the inflated data is cut short/, gzip],
    [gzipSync(small), /give compression: "gzip"/],
    [deflateSync(small), /give compression: "zlib"/],
    [small, /cannot be read as gzip/, gzip],
    [gzipSync(small).subarray(0, 25), /cannot be read as gzip/, gzip],
  ];
  for (const [content, cause, options] of cases) {
    await assert.rejects(read(content, options), {
      code: "DATA_LOSS",
      message: new RegExp(`^${PATH}: .*${cause.source}`),
    });
  }
});

test("a file is read from a server in ranges", async (t) => {
  const { origin, requests } = await serve(t, (request, response) => sendRange(request, response, FILE));
  assert.deepEqual(await data.tfRecords(`${origin}/records`).toArray(), RECORDS);
  const ranges = requests.map(({ headers }) => headers.range);
  assert.deepEqual(ranges, ["bytes=0-0", `bytes=0-${2 ** 20 - 1}`, `bytes=${2 ** 20}-${FILE.length - 1}`]);
});

test("a file is closed when the loop is left, and when it fails", async () => {
  let open = 0;
  const read = async (target, offset) => FILE.copy(target, 0, offset);
  async function openForReading(name) {
    open++;
    return { size: name.includes("short") ? 30 : FILE.length, read, close: async () => void open-- };
  }
  registerFilesystem("counted", { init() {}, cleanup() {}, openForReading });
  for await (const _ of data.tfRecords("counted:///whole")) {
    assert.equal(open, 1);
    break;
  }
  assert.equal(open, 0);
  await assert.rejects(data.tfRecords("counted:///short").prefetch(2).toArray(), { code: "DATA_LOSS" });
  assert.equal(open, 0);
});

test("parseExample reads one record or several, also in a traced function", () => {
  const records = [
    example({ box: [1, 2], ids: [7n], name: [Buffer.from("a")] }),
    example({ box: [3, 4], ids: [8n, 9n] }),
  ];
  const features = {
    name: { dtype: "string", default: "none" },
    ids: { dtype: "int64", shape: [null] },
    box: { dtype: "float32", shape: [1, 2] },
  };
  assert.deepEqual(plain(data.parseExample(records[0], features)), { name: "a", ids: [7n], box: [[1, 2]] });
  const both = {
    name: ["a", "none"],
    ids: [
      [7n, 0n],
      [8n, 9n],
    ],
    box: [[[1, 2]], [[3, 4]]],
  };
  assert.deepEqual(plain(data.parseExample(records, features)), both);
  const traced = tf.function((batch) => data.parseExample(batch, features), {
    inputSignature: [{ dtype: "string", shape: [null] }],
  });
  assert.deepEqual(plain(traced(tf.tensor(records, { dtype: "string" }))), both);
  assert.throws(() => data.parseExample(records, { name: { dtype: "string" } }), /"name" is required, but example 1/);
  assert.throws(() => data.parseExample(records, { ids: { dtype: "int32" } }), /feature "ids": .*dtype must be one of/);
});
