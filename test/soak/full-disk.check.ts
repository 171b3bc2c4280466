// A save that runs out of room says so, leaves the old one whole, and gives back the room that it took.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { scratchFolder } from "../io/support.ts";
import { STORES } from "./stores.ts";
import { figuresOf, LINUX_ONLY } from "./support.ts";

const PROGRAM = new URL("save-without-room.ts", import.meta.url);

/** Each launcher runs its further arguments. The mount exists only for that process, and goes with it. */
const onSmallDisk = (folder) => {
  const namespaces = process.getuid() === 0 ? ["--mount"] : ["--mount", "--map-root-user"];
  return ["unshare", ...namespaces, "sh", "-c", 'mount -t tmpfs -o size=2m small "$0" && exec "$@"', folder];
};
const WITH_SMALL_FILES = ["sh", "-c", 'ulimit -f 16 && exec "$@"', "sh"];

const works = ([command, ...args]) => spawnSync(command, [...args, "true"]).status === 0;

for (const store of Object.keys(STORES)) {
  test(`a ${store} on a full disk`, LINUX_ONLY, async (t) => {
    const folder = scratchFolder(t);
    const [limit, launcher, description] = works(onSmallDisk(folder))
      ? ["disk", onSmallDisk(folder), "on a tmpfs of 2 MB"]
      : ["file", WITH_SMALL_FILES, "under a limit on the size of files, since mounting is not permitted"];
    const { refusals } = await figuresOf(PROGRAM, [store, folder, limit], { launcher });
    t.diagnostic(`${refusals} saves were refused ${description}`);
    assert.ok(refusals > 0);
  });
}
