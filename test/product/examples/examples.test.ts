// Each program in examples/ checks its own results, so it only has to end well. It runs on the built package.

import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const folder = new URL("../../../examples/", import.meta.url);

for (const name of readdirSync(folder).filter((file) => file.endsWith(".ts"))) {
  test(name, async () => {
    const program = fileURLToPath(new URL(name, folder));
    await promisify(execFile)(process.execPath, ["--import", "tsx", program], { timeout: 120_000 });
  });
}
