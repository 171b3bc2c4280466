// How many threads a machine uses unless told otherwise.

import { availableParallelism } from "node:os";
import { isMainThread } from "node:worker_threads";
import { MAX_THREADS } from "./layout.ts";

export function defaultThreadCount(): number {
  // A program that starts workers already spreads over the cores, and a pool in each would only compete.
  if (!isMainThread) return 1;
  return Math.min(availableParallelism(), Math.ceil(cpuQuota(readIfPermitted)), MAX_THREADS);
}

/** How many cores' worth of time this process's control groups allow. Node 20 does not take that into account. */
export function cpuQuota(read: (path: string) => string): number {
  let cores = Number.POSITIVE_INFINITY;
  for (const line of read("/proc/self/cgroup").split("\n")) {
    const [, controllers, group] = line.match(/^\d+:([^:]*):(.*)$/) ?? [];
    const isVersion2 = controllers === "";
    if (!isVersion2 && !controllers?.split(",").includes("cpu")) continue;
    // Any ancestor may set a limit. A container often sees its own group at the root, under its full name.
    const names = group.split("/").filter((name) => name !== "");
    for (let depth = 0; depth <= names.length; depth++) {
      const folder = [isVersion2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu", ...names.slice(0, depth)].join("/");
      const [quota, period] = isVersion2
        ? read(`${folder}/cpu.max`).split(" ")
        : [read(`${folder}/cpu.cfs_quota_us`), read(`${folder}/cpu.cfs_period_us`)];
      // No limit is written "max" or "-1".
      const limit = Number(quota) / Number(period);
      if (limit > 0) cores = Math.min(cores, limit);
    }
  }
  return cores;
}

function readIfPermitted(path: string): string {
  try {
    // Importing the module would have Node load its streams too.
    return process.getBuiltinModule("node:fs").readFileSync(path, "latin1");
  } catch {
    return "";
  }
}
