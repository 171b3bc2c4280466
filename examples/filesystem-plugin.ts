// A filesystem for the scheme store://, which keeps files in a Map. What it leaves out has a default.

import assert from "node:assert/strict";
import * as tf from "millrace";
import { type Filesystem, loadPlugin } from "millrace/plugin";

const files = new Map<string, Uint8Array>();

function contentOf(name: string): Uint8Array {
  const content = files.get(name);
  if (!content) throw new tf.MillraceError("NOT_FOUND", "no such file");
  return content;
}

const store: Filesystem = {
  init() {},
  cleanup: () => files.clear(),
  async stat(name) {
    const isDirectory = name === "/";
    return { size: isDirectory ? 0 : contentOf(name).length, modifiedNs: 0n, isDirectory };
  },
  async openForReading(name) {
    const content = contentOf(name);
    const read = async (target: Uint8Array, offset: number): Promise<number> => {
      target.set(content.subarray(offset, offset + target.length));
      return target.length;
    };
    return { size: content.length, read, close: async () => {} };
  },
  async openForWriting(name) {
    const parts: Uint8Array[] = [];
    return {
      async write(bytes) {
        parts.push(bytes.slice());
        return bytes.length;
      },
      async close() {
        files.set(name, Buffer.concat(parts));
      },
    };
  },
};

await loadPlugin({
  name: "store",
  version: "0.0.1",
  initFilesystems: () => ({ abiVersion: 0, apiVersion: 0, filesystems: [{ scheme: "store", filesystem: store }] }),
});

await tf.saveNpy("store:///weights.npy", tf.tensor([1, 2, 3]));
const weights = await tf.loadNpy("store:///weights.npy");

console.log([...files.keys()], weights);
assert.deepEqual(weights.toArray(), [1, 2, 3]);
await assert.rejects(tf.loadNpy("store:///absent.npy"), { code: "NOT_FOUND" });
