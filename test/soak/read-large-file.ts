// Reads a made-up file of any length through a pipeline, and prints the memory in use early on and at the end.
// usage: read-large-file.ts FORMAT MEGABYTES

import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import * as data from "millrace/data";
import { registerFilesystem } from "../../src/io/registry.ts";
import { count, recordFile } from "../data/support.ts";

const [format, megabytes] = process.argv.slice(2);
const PATH = "endless:///file";
const ELEMENTS_PER_BLOCK = 500;
const TEXT = "a long cell, ".repeat(40);

const lines = count(ELEMENTS_PER_BLOCK).map((at) => `${at};"${TEXT}";${at},5\r\n`);
const records = recordFile(count(ELEMENTS_PER_BLOCK).map(() => Buffer.from(TEXT)));
const columns = { id: "bigint", text: "string", size: "number" };

/** The file is `block` over and over. A CSV file's header may repeat, and so may the members of a gzip file. */
const { block, source } = {
  csv: { block: Buffer.from(`id;text;size\r\n${lines.join("")}`), source: data.csv(PATH, { columns }) },
  tfrecord: { block: records, source: data.tfRecords(PATH) },
  gzip: { block: gzipSync(records), source: data.tfRecords(PATH, { compression: "gzip" }) },
}[format];
const blocks = Math.ceil((Number(megabytes) * 1e6) / records.length);

async function read(target, offset) {
  for (let done = 0; done < target.length; ) done += block.copy(target, done, (offset + done) % block.length);
  return target.length;
}

const openForReading = async () => ({ size: blocks * block.length, read, async close() {} });
registerFilesystem("endless", { init() {}, cleanup() {}, openForReading });

async function bytesInUse() {
  // The pause shows a stage that runs ahead without a limit.
  await sleep(500);
  for (const _ of count(2)) globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

const readings = [];
let seen = 0;
for await (const _ of source.shuffle(1000).batch(ELEMENTS_PER_BLOCK).prefetch(2)) {
  seen++;
  if (seen === Math.floor(blocks / 10) || seen === blocks - 20) readings.push(await bytesInUse());
}
console.log(JSON.stringify({ missing: blocks - seen, readings }));
