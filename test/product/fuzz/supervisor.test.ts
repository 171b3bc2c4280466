import assert from "node:assert/strict";
import { test } from "node:test";
import { fuzz } from "./supervisor.ts";

test("each kind of failure is a finding, and the trials after it still run", async () => {
  const worker = new URL("faulty-worker.ts", import.meta.url);
  const tallies = await fuzz({ worker, targets: ["faulty"], seed: 1, rounds: 5, mostCpuSeconds: 1 });
  const { findings, result } = tallies.get("faulty");
  const expected = [
    /TypeError: bare/,
    /MillraceError: broken/,
    /endless loop\n.*it hangs/,
    /endless wait\nends the process/,
  ];
  assert.equal(findings.length, expected.length);
  for (const [at, pattern] of expected.entries()) assert.match(findings[at], pattern);
  assert.equal(result, 1);
});
