// Runs the built package against a corpus of TensorFlow's answers, on every target that this machine has. It passes
// only if the cases that fail are exactly those in which the corpus records a fault of TensorFlow.

import { execFile, execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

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

const corpus = process.argv[2] ?? "../shared/conformance";
// The checker lists every failure only for ops that are named.
const allOps = readdirSync(join(corpus, "ops")).flatMap((file) => file.match(/^\w+(?=\.jsonl\.gz$)/) ?? []);
const coreOps = readFileSync(join(corpus, "core-ops.txt"), "utf8").split("\n");

function isAvailable(target: string): boolean {
  const probe = 'import { info } from "millrace"; try { info(); } catch (error) { console.log(error.code); }';
  const env = { ...process.env, MILLRACE_TARGET: target };
  return (
    execFileSync(process.execPath, ["--input-type=module", "-e", probe], { env, encoding: "utf8" }).trim() !==
    "FAILED_PRECONDITION"
  );
}

async function check({ target, kind, flags }: Run): Promise<void> {
  const args = [join(corpus, "check.mjs"), kind, ...flags, "--min", "0", ...(kind === "ops" ? allOps : [])];
  const env = { ...process.env, MILLRACE_TARGET: target };
  const { stdout } = await promisify(execFile)(process.execPath, args, { env, maxBuffer: 2 ** 26 });
  const failures = stdout.trim().split("\n");
  console.log(`${[target, ...flags].join(" ")}: ${failures.pop()}`);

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
for (const target of ["avx512", "avx2", "neon", "wasm"]) {
  if (!isAvailable(target)) console.log(`${target}: left out, since this CPU lacks it`);
  else
    runs.push(
      { target, kind: "ops", flags: [] },
      { target, kind: "ops", flags: ["--traced"] },
      { target, kind: "models", flags: [] },
    );
}

const queue = runs.values();
await Promise.all(
  Array.from({ length: availableParallelism() }, async () => {
    for (const run of queue) await check(run);
  }),
);
