// A process that overwrites the model at FOLDER with version 2, and kills itself just before its COUNT-th rename.
// usage: save-killed.ts FOLDER COUNT

import * as tf from "millrace";
import { localFilesystem } from "../../src/io/local.node.ts";
import { registerFilesystem, unregisterFilesystem } from "../../src/io/registry.ts";
import { intercepted, versioned } from "./save-faults.ts";

const [folder, count] = process.argv.slice(2);
let renames = 0;
const dieInTime = (operation) => {
  if (operation === "rename" && ++renames === Number(count)) process.kill(process.pid, "SIGKILL");
};
await unregisterFilesystem("");
registerFilesystem("", intercepted(localFilesystem, dieInTime));
await tf.saveSavedModel(folder, versioned(2), { overwrite: true });
