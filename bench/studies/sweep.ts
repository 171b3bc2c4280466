// The sweep of everyday work against TensorFlow. Its two scripts are not part of this repository.

import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { info } from "millrace";
import { tensorflowPython } from "../../scripts/peers.ts";
import type { Finding, Study } from "./study.ts";

const SCRIPTS = "../shared/benchmarks";
const SLOWEST_SHOWN = 4;

function sweepAt(scale: number): Finding {
  const folder = mkdtempSync(join(tmpdir(), "millrace-sweep-"));
  try {
    const settings = [String(info().threads), String(scale)];
    execFileSync(tensorflowPython(), [`${SCRIPTS}/sweep_tensorflow.py`, folder, ...settings], { stdio: "ignore" });
    // It ends with 1 if a target is missed. A line for each case, slowest first, comes before its summary.
    const { stdout } = spawnSync(process.execPath, [`${SCRIPTS}/sweep.mjs`, folder], { encoding: "utf8" });
    console.error(stdout);
    const lines = stdout.trim().split("\n");
    const slowest = lines.slice(0, SLOWEST_SHOWN).map((line) => line.replace(/ +\S+ ms +/, " ").trim());
    return {
      measure: `The sweep of everyday work at scale ${scale}; the slowest are ${slowest.join(", ")}`,
      figure: lines[lines.length - 1].replace(/, worst [^;]*/, ""),
    };
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export const sweep: Study = {
  name: "sweep",
  async run() {
    if (existsSync(SCRIPTS)) return [1, 0.7].map(sweepAt);
    console.error(`The sweep is left out, since ${SCRIPTS} is not there.`);
    return [];
  },
};
