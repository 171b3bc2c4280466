// A process that saves is killed at random moments. Each new one goes on with whatever the last left on the disk.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import fc from "fast-check";
import { scratchFolder } from "../io/support.ts";
import { assertTidy, FILES_IN_A_SAVE, fileSizesIn, STORES } from "./stores.ts";
import { megabytes, nodeArguments, TIMEOUT_MS } from "./support.ts";

const PROGRAM = new URL("keep-saving.ts", import.meta.url);
const KILLS = 100;
const LENGTH = 250_000;

/** In hundredths of the time of a save. Most fall in the first, which has to cope with what the last kill left. */
const MOMENTS = fc.sample(fc.noBias(fc.nat(150)), { seed: 1, numRuns: KILLS });

/** Gives the versions whose saves had ended. */
async function saveAndKill(args, moment) {
  const options = { stdio: ["ignore", "pipe", "inherit"], timeout: TIMEOUT_MS };
  const child = spawn(process.execPath, nodeArguments(PROGRAM, ...args), options);
  const closed = once(child, "close");
  const printed = [];
  for await (const line of createInterface({ input: child.stdout })) {
    if (printed.push(Number(line)) === 1) setTimeout(() => child.kill("SIGKILL"), (printed[0] * moment) / 100);
  }
  assert.deepEqual(await closed, [null, "SIGKILL"]);
  return printed.slice(1);
}

for (const [name, store] of Object.entries(STORES)) {
  test(`a ${name} that is killed at ${KILLS} moments`, async (t) => {
    const [folder, practice] = [scratchFolder(t), scratchFolder(t)];
    const path = join(folder, "model");
    await store.save(path, 1, LENGTH);
    const figures = { old: 0, new: 0, untidy: 0, mostBytes: 0 };
    let version = 1;
    for (const moment of MOMENTS) {
      const saved = await saveAndKill([name, path, version + 1, LENGTH, join(practice, "model")], moment);
      const old = saved.at(-1) ?? version;
      version = await store.open(path);
      assert.ok(version === old || version === old + 1, `found version ${version} after ${old} was saved`);

      const sizes = fileSizesIn(folder);
      const bytes = sizes.reduce((sum, size) => sum + size);
      // At worst: the model, the one before it, and the one that was being written.
      assert.ok(sizes.length <= 3 * FILES_IN_A_SAVE, `${sizes.length} files have piled up`);
      figures[version === old ? "old" : "new"]++;
      if (sizes.length > FILES_IN_A_SAVE) figures.untidy++;
      figures.mostBytes = Math.max(figures.mostBytes, bytes);
    }
    await store.save(path, version + 1, LENGTH);
    assertTidy(folder);
    t.diagnostic(
      `the old one opened ${figures.old} times and the new one ${figures.new}; ${figures.untidy} kills left other ` +
        `files; at most ${megabytes(figures.mostBytes)} on disk for a model of ${megabytes(4 * LENGTH)}`,
    );
  });
}
