// TensorFlow.js on our backend against TensorFlow.js on its own.

import { execFileSync } from "node:child_process";
import { tfjsApplications } from "../../scripts/peers.ts";
import { nodeCommand } from "../set-up.ts";
import type { Study } from "./study.ts";

export const tfjsBackend: Study = {
  name: "tfjs-backend",
  async run(rounds) {
    const [program, ...args] = nodeCommand("tfjs-backend", "tfjs-backend");
    const request = JSON.stringify({ packages: tfjsApplications(), rounds });
    const lines = execFileSync(program, [...args, request], { encoding: "utf8" })
      .trim()
      .split("\n");
    return JSON.parse(lines[lines.length - 1]);
  },
};
