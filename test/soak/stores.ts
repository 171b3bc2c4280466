// The two ways to store a model, behind one face. What is stored tells which save it came from, in each of its files.

import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import * as tf from "millrace";

const valuesOf = (version, length) => new Int32Array(length).map((_, at) => version + at);

/** `extra` makes a save larger by as many words. `open` checks every value, and gives the version. */
export const STORES = {
  SavedModel: {
    save(path, version, length, extra = 0) {
      const values = tf.variable(valuesOf(version, length + extra));
      const read = tf.function(() => ({ values, version: tf.tensor(version) }), { inputSignature: [] });
      return tf.saveSavedModel(path, { signatures: { read } }, { overwrite: true }).finally(() => values.dispose());
    },
    async open(path) {
      const { values, version } = (await tf.loadSavedModel(path)).signatures.read();
      assert.deepEqual(await values.data(), valuesOf(version.item(), values.shape[0]));
      return version.item();
    },
  },
  checkpoint: {
    // A longer variable would make it another model's checkpoint.
    save(path, version, length, extra = 0) {
      const values = tf.variable(valuesOf(version, length));
      const options = { keep: 1, metadata: { version, length, padding: "word".repeat(extra) } };
      return tf.saveCheckpoint(path, { values }, options).finally(() => values.dispose());
    },
    async open(path) {
      const { version, length } = (await tf.restoreCheckpoint(path, {})).metadata;
      const values = tf.variable(new Int32Array(length));
      await tf.restoreCheckpoint(path, { values });
      assert.deepEqual(await values.read().data(), valuesOf(version, length));
      return version;
    },
  },
};

/** Either store has this many when nothing is left over. */
export const FILES_IN_A_SAVE = 3;

/** The sizes of the files in a folder and beneath it. */
export function fileSizesIn(folder) {
  const entries = readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, name)));
  return entries.filter((entry) => entry.isFile()).map(({ size }) => size);
}

/** Checks that `folder` holds one save, named "model", and nothing else. */
export function assertTidy(folder) {
  const listing = readdirSync(folder, { recursive: true }).join(" ");
  assert.deepEqual([readdirSync(folder), fileSizesIn(folder).length], [["model"], FILES_IN_A_SAVE], listing);
}
