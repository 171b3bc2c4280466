// npm run bench -- gpu: Millrace beside TensorFlow.js, both on WebGPU, and beside PyTorch if the machine has it for CUDA.
// Each timed call includes reading the result back. Millrace's peer also fails unless it gives the CPU's answer.

import { spawnSync } from "node:child_process";
import type { RuntimeInfo } from "millrace";
import { softwareGpuEnvironment, webGpuEnvironment } from "../scripts/peers.ts";
import type { Case } from "./cases.ts";
import { measure } from "./measure.ts";
import { factor, replaceResults, significant, table } from "./report.ts";

const PAGE = "docs/gpu.md";

type Adapter = NonNullable<RuntimeInfo["gpu"]>;

function adapterIn(environment: NodeJS.ProcessEnv): Adapter | undefined {
  const script = 'import * as tf from "millrace"; await tf.initGpu(); console.log(JSON.stringify(tf.info().gpu));';
  const { status, stdout } = spawnSync(process.execPath, ["--input-type=module", "-e", script], { env: environment });
  return status === 0 ? JSON.parse(String(stdout)) : undefined;
}

/** The machine's own adapter, or else a software one, with which the benchmark is only a check. */
function findAdapter(): { adapter: Adapter; environment: NodeJS.ProcessEnv } {
  for (const variables of [webGpuEnvironment, softwareGpuEnvironment]) {
    const environment = { ...process.env, ...variables() };
    const adapter = adapterIn(environment);
    if (adapter) return { adapter, environment };
  }
  throw new Error("WebGPU found no adapter, not even a software one.");
}

function hasPyTorchOnCuda(): boolean {
  return spawnSync("python3", ["-c", "import torch; assert torch.cuda.is_available()"]).status === 0;
}

export async function benchmarkGpu(cases: readonly Case[], rounds: number, publish: boolean): Promise<void> {
  const { adapter, environment } = findAdapter();
  const heading = adapter.isSoftware
    ? `SOFTWARE ADAPTER (${adapter.name}). It runs on the CPU, so these times say nothing about any GPU.`
    : `${adapter.name}, Node ${process.versions.node}.`;
  if (publish && adapter.isSoftware) throw new Error(`${heading} They are never published.`);
  console.error(heading);

  const absent = hasPyTorchOnCuda() ? [] : ["pytorch-cuda"];
  const settings = { threads: 1, rounds: adapter.isSoftware ? 1 : rounds, environment };
  const rows: string[][] = [];
  for (const benchmark of cases) {
    const { peers } = await measure(
      { ...benchmark, peers: benchmark.peers.filter((peer) => !absent.includes(peer)) },
      settings,
    );
    const [ours = Number.NaN, ...theirs] = benchmark.peers.map((peer) => peers[peer]?.milliseconds);
    rows.push([benchmark.name, significant(ours), ...theirs.map((time) => factor(time && time / ours))]);
    console.error(rows[rows.length - 1].join(", "));
  }
  const report = `${heading}\n\n${table(["Case", "Millrace, ms", "vs TensorFlow.js", "vs PyTorch"], rows)}`;
  console.log(`\n${report}`);
  if (publish) replaceResults(PAGE, report);
}
