// Whether the time to trace, load and compile a graph grows no faster than the graph.

import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { Study } from "./study.ts";

export const growth: Study = {
  name: "growth",
  async run() {
    // A process of its own runs the built package, and takes its large heap with it.
    const script = fileURLToPath(new URL("growth-child.ts", import.meta.url));
    const { stdout } = await promisify(execFile)(process.execPath, ["--import", "tsx", script]);
    return JSON.parse(stdout);
  },
};
