// `npm run test:neon-emulated -- FILE...` runs tests on an ARM64 Node under qemu-user: the files that are named, or
// those that cover the `neon` target. The emulator is some twenty times slower, so by default random tests are fewer.

import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { availableParallelism } from "node:os";
import { createWorkspace } from "./workspace.ts";

interface Run {
  readonly file: string;
  readonly env?: Record<string, string>;
}

const TIMEOUT_MILLISECONDS = 60 * 60_000;

const DEFAULTS = { QEMU_CPU: "neoverse-n1", MILLRACE_RANDOM_KERNELS: "10", MILLRACE_RANDOM_PROGRAMS: "0.1" };

/** All the ops would take too long. These cover products, expansions, gathers and windows. */
const SAMPLE_OPS = ["Conv2D", "Exp", "GatherV2", "MaxPool"];

/** It lacks Armv8.1's atomics. */
const OLD_PROCESSOR = { QEMU_CPU: "cortex-a72" };
/** Node itself does not start under this emulator with pages of 64 KB. */
const LARGE_PAGES = { QEMU_PAGESIZE: "16384" };

/** The slowest go first. */
const STANDARD_RUNS: Run[] = [
  { file: "test/compiler/targets.test.ts" },
  { file: "test/ops/suite/recorded.test.ts", env: { MILLRACE_TEST_OPS: SAMPLE_OPS.join() } },
  { file: "test/backends/cpu/native/lifetime.test.ts" },
  { file: "test/backends/cpu/native/machine.test.ts" },
  { file: "test/backends/cpu/native/shortcuts.test.ts" },
  { file: "test/backends/cpu/native/guard.test.ts", env: LARGE_PAGES },
  { file: "test/backends/cpu/native/pool.test.ts" },
  { file: "test/backends/cpu/native/pool.test.ts", env: OLD_PROCESSOR },
];

function runTests(workspace: string, { file, env = {} }: Run): Promise<void> {
  const options = {
    cwd: workspace,
    env: { ...DEFAULTS, ...process.env, ...env, MILLRACE_EMULATE_NEON: "1", MILLRACE_TARGET: "neon" },
    maxBuffer: 2 ** 28,
    timeout: TIMEOUT_MILLISECONDS,
    killSignal: "SIGKILL" as const,
  };
  const title = [file, ...Object.entries(env).map((setting) => setting.join("="))].join(" ");
  const start = performance.now();
  return new Promise((resolve) => {
    const args = ["--conditions=millrace-source", "--import=tsx", "--test-reporter=tap", file];
    execFile("./node", args, options, (error, stdout, stderr) => {
      const [passed, skipped] = ["pass", "skipped"].map((name) => stdout.match(RegExp(`^# ${name} (\\d+)`, "m"))?.[1]);
      // If the target could not be opened, every test would be skipped.
      if (error || !(Number(passed) > 0)) {
        console.log(`${stdout}${stderr}${title}: FAILED (${error?.signal ?? error?.code ?? "no test ran"})`);
        process.exitCode = 1;
      } else {
        const seconds = Math.round((performance.now() - start) / 1000);
        console.log(`${title}: ${passed} passed and ${skipped} skipped in ${seconds} s`);
      }
      resolve();
    });
  });
}

const named = process.argv.slice(2).map((file) => ({ file }));
const queue = (named.length > 0 ? named : STANDARD_RUNS).values();
const workspace = createWorkspace();
try {
  await Promise.all(
    Array.from({ length: availableParallelism() }, async () => {
      for (const run of queue) await runTests(workspace, run);
    }),
  );
} finally {
  rmSync(workspace, { recursive: true });
}
