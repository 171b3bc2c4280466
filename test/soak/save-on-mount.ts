// Overwrites the model at FOLDER, and the file x.npy in it, and prints what is then there.
// usage: save-on-mount.ts FOLDER

import { readdirSync } from "node:fs";
import { join } from "node:path";
import * as tf from "millrace";
import { STORES } from "./stores.ts";

const [folder] = process.argv.slice(2);
const array = join(folder, "x.npy");
await STORES.SavedModel.save(folder, 2, 200);
await tf.saveNpy(array, 2);
const versions = [await STORES.SavedModel.open(folder), (await tf.loadNpy(array)).item()];
console.log(JSON.stringify({ versions, names: readdirSync(folder, { recursive: true }).sort() }));
