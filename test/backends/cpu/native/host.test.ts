import assert from "node:assert/strict";
import { test } from "node:test";
import { openNativeMachine } from "#native";
import { cpuQuota } from "../../../../src/backends/cpu/native/thread-count.node.ts";
import { NATIVE_ONLY } from "./kernels.ts";

test("the CPU quota is the tightest of the control group and its ancestors", () => {
  const quota = (files) => cpuQuota((path) => files[path.replace("/sys/fs/cgroup", "")] ?? "");
  const nested = { "/proc/self/cgroup": "0::/a/b\n", "/a/b/cpu.max": "max 100000\n" };
  assert.equal(quota(nested), Number.POSITIVE_INFINITY);
  assert.equal(quota({ ...nested, "/cpu.max": "400000 100000\n", "/a/cpu.max": "150000 100000\n" }), 1.5);
  const version1 = { "/proc/self/cgroup": "3:cpuset:/\n2:cpu,cpuacct:/pod\n", "/cpu/cpu.cfs_period_us": "50000\n" };
  assert.equal(quota({ ...version1, "/cpu/cpu.cfs_quota_us": "150000\n" }), 3);
  assert.equal(quota({ ...version1, "/cpu/cpu.cfs_quota_us": "-1\n" }), Number.POSITIVE_INFINITY);
  assert.equal(quota({}), Number.POSITIVE_INFINITY);
});

test("an unknown target and a bad thread count are refused", NATIVE_ONLY, () => {
  const [own, foreign] = process.arch === "x64" ? ["avx2", "neon"] : ["neon", "avx2"];
  assert.throws(() => openNativeMachine(foreign), {
    code: "FAILED_PRECONDITION",
    message: RegExp(`"${foreign}".*${own}`),
  });
  for (const threads of [0, 1.5, Number.NaN, 5000]) {
    assert.throws(() => openNativeMachine(own, threads), { code: "INVALID_ARGUMENT", message: RegExp(threads) });
  }
});
