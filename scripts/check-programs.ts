// Has TensorFlow answer a seeded slice of random programs, and checks them on every target that this machine has.
// usage: check-programs.ts [FOLDER], where FOLDER holds the generator and its checker.

import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { generatedTargets, materialFolder, onEachCore, report, runChecker } from "./outside-checks.ts";
import { tensorflowPython } from "./peers.ts";

/** A few programs in a thousand differ by rounding alone. These have none, so that any difference is a fault. */
const SLICES = [
  ["--seed", "7101", "--models", "4"],
  ["--seed", "7102", "--models", "2", "--big"],
];

const material = materialFolder("../shared/programs");
if (process.arch !== "x64") {
  console.log("Left out, since TensorFlow rounds otherwise on this processor.");
  process.exit();
}

const python = tensorflowPython();
const scratch = mkdtempSync(join(tmpdir(), "millrace-programs-"));
try {
  // So that every x86-64 processor gives the same answers.
  const env = { ...process.env, ONEDNN_MAX_CPU_ISA: "AVX2" };
  await onEachCore(SLICES, async (slice) => {
    await promisify(execFile)(python, [join(material, "generate.py"), scratch, ...slice], { env });
  });
  const folders = readdirSync(scratch).map((name) => join(scratch, name));
  await onEachCore(generatedTargets(), async (target) => {
    report("programs", await runChecker([join(material, "check.mjs"), ...folders], target));
  });
} finally {
  rmSync(scratch, { recursive: true });
}
