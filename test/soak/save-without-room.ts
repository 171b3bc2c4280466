// Saves over a small model with one that does not fit, and prints how many saves were refused. LIMIT is "disk" if
// FOLDER is a small disk of its own, or "file" if the process may write only small files.
// usage: save-without-room.ts STORE FOLDER LIMIT

import assert from "node:assert/strict";
import { mkdirSync, statfsSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { assertTidy, STORES } from "./stores.ts";

const [SMALL, LARGE] = [100, 20_000];

const [name, disk, limit] = process.argv.slice(2);
const store = STORES[name];
const folder = join(disk, "saves");
const path = join(folder, "model");

/** Gives whether the save fitted. */
async function saveLarge() {
  const error = await store.save(path, 2, SMALL, LARGE).then(
    () => undefined,
    (failure) => failure,
  );
  if (error) assert.equal(error.code, "RESOURCE_EXHAUSTED", error.stack);
  assert.equal(await store.open(path), error ? 1 : 2);
  return !error;
}

/** Fills the disk and frees it block by block, so that each file of the save is at some time the one that does not fit. */
async function refusalsOnFullDisk() {
  const ballast = join(disk, "ballast");
  const { bavail: blocks, bsize: blockBytes } = statfsSync(disk);
  writeFileSync(ballast, new Uint8Array(blocks * blockBytes));
  for (let free = 0; free < blocks; free++) {
    truncateSync(ballast, (blocks - free) * blockBytes);
    if (await saveLarge()) return free;
  }
  assert.fail("no save fitted");
}

async function refusalsOfLargeFile() {
  assert.equal(await saveLarge(), false);
  assertTidy(folder);
  await store.save(path, 3, SMALL);
  assert.equal(await store.open(path), 3);
  return 1;
}

mkdirSync(folder);
await store.save(path, 1, SMALL);
const refusals = await (limit === "disk" ? refusalsOnFullDisk() : refusalsOfLargeFile());
assertTidy(folder);
console.log(JSON.stringify({ refusals }));
