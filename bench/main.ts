// npm run bench: times Millrace beside its peers in one interleaved run. docs/performance.md has the method.

import { mkdirSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { Command } from "commander";
import { info } from "millrace";
import { allCases, gpuCases, MODELS } from "./cases.ts";
import { benchmarkGpu } from "./gpu.ts";
import { type CaseResult, measure } from "./measure.ts";
import { chartOf, replaceResults, tablesOf } from "./report.ts";
import { exportModels, exportMoreModels, gpuModelsFolder, modelsFolder } from "./set-up.ts";
import { STUDIES } from "./studies/all.ts";
import type { Finding } from "./studies/study.ts";

const OUTPUT = ".cache/bench";
const PAGE = "docs/performance.md";

const program = new Command("npm run bench --")
  .description("Times Millrace beside its peers. MILLRACE_TARGET and MILLRACE_THREADS apply to the peers too.")
  .argument("[words...]", "run only the cases whose names contain one of these; gpu first times WebGPU")
  .option("--rounds <count>", "turns that each peer gets", Number, 9)
  .option("--publish", `put the tables and the chart in ${PAGE}`)
  .parse();
const { rounds, publish } = program.opts<{ rounds: number; publish?: boolean }>();
const isGpu = program.args[0] === "gpu";
const words = program.args.slice(isGpu ? 1 : 0);
const isChosen = ({ name }: { name: string }): boolean =>
  words.length === 0 || words.some((word) => name.includes(word));
const offered = isGpu ? gpuCases(gpuModelsFolder) : allCases(modelsFolder);
const cases = offered.filter(isChosen);
const studies = isGpu ? [] : STUDIES.filter(isChosen);
if (cases.length + studies.length === 0) {
  const names = [...offered, ...(isGpu ? [] : STUDIES)].map(({ name }) => name);
  program.error(`The cases are:\n${names.join("\n")}`);
}
if (cases.some(({ task }) => "model" in task)) exportModels(isGpu ? gpuModelsFolder : modelsFolder);
if (cases.some(({ task }) => "model" in task && !(task.model in MODELS))) exportMoreModels();
if (isGpu) {
  await benchmarkGpu(cases, rounds, publish ?? false);
  process.exit();
}

const { target, threads } = info();
const heldToAvx2 = target === "avx2" ? { ONEDNN_MAX_CPU_ISA: "AVX2", XLA_FLAGS: "--xla_cpu_max_isa=AVX2" } : {};
const environment = { ...process.env, ...heldToAvx2, MILLRACE_THREADS: String(threads), TF_CPP_MIN_LOG_LEVEL: "2" };

const results: CaseResult[] = [];
for (const benchmark of cases) {
  const result = await measure(benchmark, { threads, rounds, environment });
  const times = Object.entries(result.peers).map(
    ([peer, { milliseconds }]) => `${peer} ${milliseconds.toPrecision(3)}`,
  );
  console.error(`${benchmark.name} (ms): ${times.join(", ")}`);
  results.push(result);
}

const findings: Finding[] = [];
for (const study of studies) findings.push(...(await study.run(rounds)));

const report = `${cpus()[0].model.trim()}, target \`${target}\`, ${threads} threads, Node ${process.versions.node}.\n\n${tablesOf(results, findings)}`;
console.log(`\n${report}`);
mkdirSync(OUTPUT, { recursive: true });
writeFileSync(`${OUTPUT}/results.md`, report);
writeFileSync(`${OUTPUT}/results.svg`, chartOf(results));
if (publish) {
  replaceResults(PAGE, report);
  writeFileSync("docs/performance.svg", chartOf(results));
}
