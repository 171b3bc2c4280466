// However a save ends, the folder still gives a whole checkpoint, and the next save works.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import * as tf from "millrace";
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
      await save(3);
      assert.equal(await restore(), 3);
    }
    // A save that fails while syncing the folder has already been committed.
    assert.deepEqual([...outcomes].sort(), ["OK 2", "UNAVAILABLE 1", "UNAVAILABLE 2"]);
  });
}

test("a process that is killed while saving loses nothing", { timeout: 120_000 }, async (t) => {
  const folder = scratchFolder(t);
  const script = fileURLToPath(new URL("checkpoint-child.ts", import.meta.url));
  for (const delay of [3, 20, 45]) {
    // Without the source condition, the child would need a build.
    const args = ["--conditions=millrace-source", "--import=tsx", script, folder];
    const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "inherit"], signal: t.signal });
    const closed = once(child, "close");
    let printed = "";
    child.stdout.on("data", (text) => {
      printed += text;
    });
    await Promise.race([once(child.stdout, "data"), closed]);
    await setTimeout(delay);
    child.kill("SIGKILL");
    assert.deepEqual(await closed, [null, "SIGKILL"]);

    const values = tf.variable(tf.tensor(new Float32Array(300_000)));
    const { metadata: count } = await tf.restoreCheckpoint(folder, { values });
    const confirmed = Number(printed.trim().split("\n").at(-1));
    assert.ok(count === confirmed || count === confirmed + 1, `restored ${count} after ${confirmed}`);
    assert.deepEqual(await values.data(), new Float32Array(300_000).fill(count as number));
  }
});
