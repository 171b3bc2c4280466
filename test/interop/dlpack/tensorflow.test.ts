// Real TensorFlow and Millrace in one process. TensorFlow needs its own, newer C++ library, so the process is a child.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { tensorflowPython } from "../../../scripts/peers.ts";

test("tensors pass to TensorFlow and back at the same address", (t) => {
  const libraries = join(dirname(tensorflowPython()), "..", "lib");
  const { NODE_TEST_CONTEXT: _, ...inherited } = process.env;
  const env = { ...inherited, LD_PRELOAD: join(libraries, "libstdc++.so.6"), TF_CPP_MIN_LOG_LEVEL: "2" };
  const args = [...process.execArgv, "--test-reporter=tap", join(import.meta.dirname, "exchange.ts"), libraries];
  const { status, signal, stdout, stderr } = spawnSync(process.execPath, args, {
    env,
    encoding: "utf8",
    timeout: 600_000,
  });
  assert.deepEqual({ status, signal }, { status: 0, signal: null }, stdout + stderr);
  assert.match(stdout, /^# pass 5$/m);
  for (const [line] of stdout.matchAll(/^ok .*/gm)) t.diagnostic(line);
});
