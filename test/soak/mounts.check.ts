// Saves over a model and an array file that lie on real mounts, which exist only for the process that saves.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as tf from "millrace";
import { scratchFolder } from "../io/support.ts";
import { STORES } from "./stores.ts";
import { figuresOf, LINUX_ONLY } from "./support.ts";

const PROGRAM = new URL("save-on-mount.ts", import.meta.url);
const NAMESPACES = process.getuid?.() === 0 ? ["--mount"] : ["--mount", "--map-root-user"];

/** Each runs in a folder that holds `original/model` and an empty `seen`, and makes that model appear as `seen/model`. */
const bindAll = "mount --bind original seen";
const bindInPlace = (name) => `mount --bind seen/model/${name} seen/model/${name}`;
const MOUNTS = {
  "a mount point": "mkdir -p seen/model && mount --bind original/model seen/model",
  "a mount point in a read-only folder":
    "mount -t tmpfs root seen && mkdir seen/model && mount -o remount,ro seen && mount --bind original/model seen/model",
  "an overlay's lower layer":
    "mkdir -p top && mount -t tmpfs top top && mkdir top/upper top/work && " +
    "mount -t overlay overlay -o lowerdir=original,upperdir=top/upper,workdir=top/work seen",
  "a folder whose variables are a mount": `${bindAll} && ${bindInPlace("variables")}`,
  "files that are mounts": [bindAll, ...["x.npy", "variables/variables.index"].map(bindInPlace)].join(" && "),
};

for (const [name, mounting] of Object.entries(MOUNTS)) {
  test(`overwriting on ${name}`, LINUX_ONLY, async (t) => {
    const root = scratchFolder(t);
    const original = join(root, "original/model");
    await STORES.SavedModel.save(original, 1, 100);
    await tf.saveNpy(join(original, "x.npy"), 1);
    for (const folder of [join(original, "assets"), join(root, "seen")]) mkdirSync(folder);
    writeFileSync(join(original, "assets/labels.txt"), "cat");

    const launcher = ["unshare", ...NAMESPACES, "sh", "-c", `(cd "$0" && ${mounting}) && exec "$@"`, root];
    const trial = spawnSync(launcher[0], [...launcher.slice(1), "true"], { encoding: "utf8" });
    if (trial.status !== 0) return t.skip(`this mount is not permitted: ${trial.error ?? trial.stderr}`);
    const { versions, names } = await figuresOf(PROGRAM, [join(root, "seen/model")], { launcher });
    assert.deepEqual(versions, [2, 2]);
    assert.deepEqual(names, [
      "assets",
      "assets/labels.txt",
      "saved_model.pb",
      "variables",
      "variables/variables.data-00000-of-00001",
      "variables/variables.index",
      "x.npy",
    ]);
    assert.equal(readFileSync(join(original, "assets/labels.txt"), "utf8"), "cat");
  });
}
