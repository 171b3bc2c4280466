// Runs the built package against a corpus of TensorFlow's answers, on every target that this machine has. It passes
// only if the cases that fail are exactly those in which the corpus records a fault of TensorFlow. The corpus
// also has published models, and small programs that are easy to get wrong, all of which must pass.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { generatedTargets, materialFolder, onEachCore, report, runChecker } from "./outside-checks.ts";

/** docs/testing.md gives the evidence for each. */
const TENSORFLOW_FAULTS = {
  ops: [
    ...["06e48a370e", "1f743565f0", "52f99954ab", "9903cff9f2", "9fd629bfbe"].map((id) => `Round ${id}`),
    ...["27ec16b162", "5e93c70fdc"].map((id) => `RFFT ${id}`),
  ],
  models: ["module-detection-nms"],
};

interface Run {
  readonly target: string;
  readonly kind: "ops" | "models";
  readonly flags: readonly string[];
}

const corpus = materialFolder("../shared/conformance");
const checker = join(corpus, "check.mjs");
// The checker lists every failure only for ops that are named.
const allOps = readdirSync(join(corpus, "ops")).flatMap((file) => file.match(/^\w+(?=\.jsonl\.gz$)/) ?? []);
const coreOps = readFileSync(join(corpus, "core-ops.txt"), "utf8").split("\n");

async function check({ target, kind, flags }: Run): Promise<void> {
  const args = [checker, kind, ...flags, "--min", "0", ...(kind === "ops" ? allOps : [])];
  const { passed, lines } = await runChecker(args, target);
  const failures = lines.slice(0, -1);
  report([target, ...flags].join(" "), { passed, lines: lines.slice(-1) });

  const caseOf = (line: string): string => line.split(":")[0].trim();
  const expected = TENSORFLOW_FAULTS[kind].filter(
    (name) => !flags.includes("--core") || coreOps.includes(name.split(" ")[0]),
  );
  const surprises = [
    ...failures.filter((line) => !expected.includes(caseOf(line))),
    ...expected
      .filter((name) => !failures.map(caseOf).includes(name))
      .map((name) => `${name}: passes, though listed as a fault`),
  ];
  for (const line of surprises) console.log(`  ${line}`);
  if (surprises.length > 0) process.exitCode = 1;
}

const runs: Run[] = [
  { target: "reference", kind: "ops", flags: ["--core"] },
  { target: "reference", kind: "ops", flags: ["--core", "--traced"] },
];
const targets = generatedTargets();
for (const target of targets) {
  runs.push(
    { target, kind: "ops", flags: [] },
    { target, kind: "ops", flags: ["--traced"] },
    { target, kind: "models", flags: [] },
  );
}
await onEachCore(runs, check);

await onEachCore(targets, async (target) => {
  report(`${target} published`, await runChecker([checker, "models", "--dir", join(corpus, "published")], target));
});
// One of these races calls against a timer, so nothing else runs beside them.
for (const group of ["wrong-or-lost", "shapes"]) report(group, await runChecker([join(corpus, "faults.mjs"), group]));
