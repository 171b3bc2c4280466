// However a save ends, the folder still gives a whole checkpoint, and the next save works and leaves nothing else.

import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as tf from "millrace";
import * as io from "../../src/io/index.ts";
import { createRamFilesystem } from "../../src/io/ram.ts";
import { registerFilesystem, unregisterFilesystem } from "../../src/io/registry.ts";
import { scratchFolder, statusOf } from "../io/support.ts";

/** `target` with `shouldFail` asked before each operation, also those of open files. A failing write is torn. */
function faulty(target, shouldFail) {
  const isOperation = ([name, member]) => typeof member === "function" && !/^(init|cleanup|translateName)$/.test(name);
  const wrap =
    (name, operation) =>
    async (...args) => {
      if (shouldFail()) {
        if (name === "write") await operation(args[0].subarray(0, args[0].length >> 1));
        throw new tf.MillraceError("UNAVAILABLE", `${name} failed`);
      }
      const result = await operation(...args);
      return name.startsWith("open") ? faulty(result, shouldFail) : result;
    };
  const operations = Object.entries(target).filter(isOperation);
  return { ...target, ...Object.fromEntries(operations.map(([name, operation]) => [name, wrap(name, operation)])) };
}

const FAULTS = { "fails alone": (count, at) => count === at, "is the last to run": (count, at) => count >= at };

for (const [title, isFault] of Object.entries(FAULTS)) {
  test(`a save loses nothing, whichever operation ${title}`, async (t) => {
    let shouldFail = () => false;
    registerFilesystem(
      "faulty",
      faulty(createRamFilesystem(), () => shouldFail()),
    );
    t.after(() => unregisterFilesystem("faulty"));
    const outcomes = new Set();
    for (let at = 0, count = 1; at <= count; at++) {
      const folder = `faulty://run-${at}`;
      const save = (value) => tf.saveCheckpoint(folder, { value: tf.variable(value) }, { keep: 1, metadata: value });
      const restore = async () => {
        const value = tf.variable(0);
        assert.equal((await tf.restoreCheckpoint(folder, { value })).metadata, value.item());
        return value.item();
      };
      await save(1);
      count = 0;
      shouldFail = () => isFault(count++, at);
      const status = await statusOf(save(2));
      shouldFail = () => false;
      outcomes.add(`${status} ${await restore()}`);
      const name = io.basename(await save(3));
      assert.equal(await restore(), 3);
      assert.deepEqual(await io.listDirectory(folder), ["checkpoint", `${name}.data-00000-of-00001`, `${name}.index`]);
    }
    // A save that fails while syncing the folder has already been committed.
    assert.deepEqual([...outcomes].sort(), ["OK 2", "UNAVAILABLE 1", "UNAVAILABLE 2"]);
  });
}

test("a checkpoint that someone took off the list is not deleted", async (t) => {
  const folder = scratchFolder(t);
  const save = () => tf.saveCheckpoint(folder, { value: tf.variable(1) }, { keep: 2 });
  await save();
  await save();
  writeFileSync(join(folder, "checkpoint"), 'model_checkpoint_path: "ckpt-2"');
  await save();
  await save();
  const indexFiles = readdirSync(folder).filter((file) => file.endsWith(".index"));
  assert.deepEqual(indexFiles, ["ckpt-1.index", "ckpt-3.index", "ckpt-4.index"]);
});
