// Saves ever higher versions at a path until it is killed. It first prints how many milliseconds a save takes, and then
// each version once it is saved.
// usage: keep-saving.ts STORE PATH FIRST-VERSION LENGTH PRACTICE-PATH

import { writeSync } from "node:fs";
import { STORES } from "./stores.ts";

const [store, path, first, length, practicePath] = process.argv.slice(2);
const save = (where, version) => STORES[store].save(where, version, Number(length));

// The first save of a process is mostly loading code, and a kill there would show nothing.
await save(practicePath, 0);
const start = performance.now();
await save(practicePath, 0);
writeSync(1, `${performance.now() - start}\n`);

for (let version = Number(first); ; version++) {
  await save(path, version);
  writeSync(1, `${version}\n`);
}
