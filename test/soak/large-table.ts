// Fills a table with keys of a dtype, and prints its size and how many lookups went wrong.

import { setImmediate } from "node:timers/promises";
import * as tf from "millrace";

const [dtype, count] = [process.argv[2], Number(process.argv[3])];
const BATCH = 100_000;

const numbers = (start, end) => tf.range(start, end).cast("int64");
const keysOf = (ids) => (dtype === "string" ? tf.executeOp("AsString", [ids])[0] : ids.mul(2n ** 20n + 7n));

async function bytesInUse() {
  for (let round = 0; round < 3; round++) await setImmediate(globalThis.gc());
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

const [table] = tf.executeOp("AnonymousHashTable", [], { key_dtype: dtype, value_dtype: "int64" });
tf.scope(() => {
  const ids = numbers(0, count);
  tf.executeOp("LookupTableImportV2", [table, keysOf(ids), ids]);
});

let wrong = 0;
for (let start = 0; start <= count; start += BATCH) {
  wrong += tf.scope(() => {
    const ids = numbers(start, start + BATCH);
    const [found] = tf.executeOp("LookupTableFindV2", [table, keysOf(ids), -1n]);
    return found
      .notEqual(start < count ? ids : -1n)
      .cast("int32")
      .sum()
      .item();
  });
}

const withTable = await bytesInUse();
tf.executeOp("DestroyResourceOp", [table]);
console.log(JSON.stringify({ wrong, bytes: withTable - (await bytesInUse()) }));
