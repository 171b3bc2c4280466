// Any call of any op gives a result or a MillraceError other than INTERNAL: never a crash, a hang or another error. A
// result is the same when the call is traced without sizes, and on the reference target.
//
// For a longer search, set MILLRACE_FUZZ_TRIALS (for each op) and MILLRACE_FUZZ_SEED. MILLRACE_TEST_OPS narrows it, and
// leaves each op's trials as they were.

import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { test } from "node:test";
import type { Report } from "./fuzz/worker.ts";

const SEED = process.env.MILLRACE_FUZZ_SEED ?? "1";
const TRIALS = process.env.MILLRACE_FUZZ_TRIALS ?? "8";
const PATIENCE_MS = 20_000;

interface Tally {
  readonly findings: string[];
  result: number;
  refusal: number;
}

/** Runs trials from `first` on. If one ends the worker, gives the number of the next. */
async function runWorker(first: number, folder: string, tally: Tally): Promise<number | undefined> {
  const worker = fork(new URL("fuzz/worker.ts", import.meta.url), [SEED, TRIALS, String(first)], {
    // Should an op ever write a file, it lands here.
    cwd: folder,
    execArgv: [...process.execArgv, "--max-old-space-size=1024"],
    stdio: ["ignore", "ignore", "pipe", "pipe", "ipc"],
  });
  const closed = once(worker, "close");
  const watchdog = setTimeout(() => worker.kill("SIGKILL"), PATIENCE_MS);
  let complaints = "";
  worker.stderr?.on("data", (chunk) => {
    complaints = (complaints + chunk).slice(-2000);
  });

  let running: (Report & { kind: "starting" }) | undefined;
  for await (const line of createInterface({ input: worker.stdio[3] as Readable })) {
    watchdog.refresh();
    const report: Report = JSON.parse(line);
    if (report.kind === "finding") tally.findings.push(`${running?.call}\n${report.problem}`);
    else if (report.kind !== "starting") tally[report.kind]++;
    running = report.kind === "starting" ? report : undefined;
  }
  const [status, signal] = await closed;
  clearTimeout(watchdog);
  if (status === 0) return undefined;
  assert.ok(running, `the worker ended between trials (${signal ?? status}):\n${complaints}`);
  tally.findings.push(`${running.call}\n${worker.killed ? "hangs" : `crashes (${signal ?? status})`}`);
  return running.trial + 1;
}

test(`${TRIALS} arbitrary calls of each op, with seed ${SEED}`, async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "millrace-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const tally: Tally = { findings: [], result: 0, refusal: 0 };
  for (let next: number | undefined = 0; next !== undefined; ) next = await runWorker(next, folder, tally);

  t.diagnostic(`${tally.result} results and ${tally.refusal} refusals`);
  if (tally.findings.length > 0) assert.fail(`${tally.findings.length} findings:\n\n${tally.findings.join("\n\n")}`);
  assert.ok(tally.result > 0, "every call was refused");
});
