// Turns the results into Markdown tables and a chart.

import { readFileSync, writeFileSync } from "node:fs";
import { product } from "../src/core/arrays.ts";
import { multiplyAddsOf, type PeerName } from "./cases.ts";
import type { CaseResult } from "./measure.ts";
import type { Finding } from "./studies/study.ts";

const RIVALS: Record<string, readonly PeerName[]> = {
  TensorFlow: ["tensorflow", "tensorflow-xla"],
  OpenVINO: ["openvino"],
  "onnxruntime-node": ["onnxruntime"],
  "TensorFlow.js": ["tfjs-wasm", "tfjs-cpu"],
};

export const significant = (value: number): string => String(Number(value.toPrecision(3)));
export const factor = (value: number | undefined): string => (value === undefined ? "" : `${value.toFixed(2)}x`);
const geometricMean = (values: readonly number[]): number => product(values) ** (1 / values.length);
const ourTime = (result: CaseResult): number => result.peers.millrace?.milliseconds ?? Number.NaN;

/** How many times as fast we are as the best of the peers. */
function speedUp(result: CaseResult, peers: readonly PeerName[]): number | undefined {
  const times = peers.flatMap((peer) => result.peers[peer]?.milliseconds ?? []);
  return times.length > 0 ? Math.min(...times) / ourTime(result) : undefined;
}

export function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  const lines = [headings, headings.map((_, at) => (at === 0 ? "---" : "--:")), ...rows];
  return rows.length === 0 ? "" : `${lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n")}\n\n`;
}

const atBatch = (results: readonly CaseResult[], batch: number): CaseResult[] =>
  results.filter(
    ({ case: { task } }) =>
      task.kind === "inference" && task.model !== "causal_attention" && task.input.shape[0] === batch,
  );

function speedTable(results: readonly CaseResult[]): string {
  const rivals = [Object.values(RIVALS).flat(), ...Object.values(RIVALS)];
  const rows = results.map((result) => [
    result.case.name,
    significant(ourTime(result)),
    ...rivals.map((peers) => factor(speedUp(result, peers))),
  ]);
  for (const batch of [1, 16]) {
    const group = atBatch(results, batch);
    const mean = (peers: readonly PeerName[]): number | undefined => {
      const ratios = group.flatMap((result) => speedUp(result, peers) ?? []);
      return ratios.length === group.length ? geometricMean(ratios) : undefined;
    };
    if (group.length > 1)
      rows.push([
        `**Geometric mean of ${group.length} models, batch ${batch}**`,
        "",
        ...rivals.map((peers) => factor(mean(peers))),
      ]);
  }
  return table(["Case", "Millrace, ms", ...["the best", ...Object.keys(RIVALS)].map((name) => `vs ${name}`)], rows);
}

function limitTable(results: readonly CaseResult[]): string {
  const rows = results.flatMap((result) => {
    const { name, task } = result.case;
    const limit = result.peers.machine?.milliseconds;
    if (limit === undefined) return [];
    const multiplyAdds = multiplyAddsOf(task);
    const bytes = (task.kind === "sum" ? 4 : 12) * product(task.input.shape);
    const [work, unit] = multiplyAdds ? [2 * multiplyAdds, "GFLOP/s"] : [bytes, "GB/s"];
    const rate = (milliseconds: number): string => `${significant(work / milliseconds / 1e6)} ${unit}`;
    return [[name, rate(ourTime(result)), rate(limit), `${Math.round((100 * limit) / ourTime(result))}%`]];
  });
  return table(["Case", "Millrace", "The machine's limit", "Share"], rows);
}

function processTable(results: readonly CaseResult[]): string {
  const rows = atBatch(results, 1).flatMap(({ case: { name }, peers, busyMilliseconds, storedStartMilliseconds }) => {
    const { millrace, tensorflow } = peers;
    if (!millrace || !tensorflow || !busyMilliseconds || !storedStartMilliseconds) return [];
    const start = [millrace.startMilliseconds, storedStartMilliseconds].flatMap((milliseconds) => [
      significant(milliseconds / 1000),
      factor(tensorflow.startMilliseconds / milliseconds),
    ]);
    const memory = [millrace, tensorflow].map(({ peakBytes }) => (peakBytes / 1e6).toFixed(0));
    return [[name, ...start, ...memory, factor(busyMilliseconds / millrace.milliseconds)]];
  });
  const starts = ["First answer, s", "vs TensorFlow", "With programs on disk, s", "vs TensorFlow"];
  return table(["Case", ...starts, "Peak MB", "TensorFlow's", "Slower beside a busy process"], rows);
}

/** Each of our settings, and the peer that has as many threads. */
const WASM_PAIRS = [
  ["millrace-wasm", "onnxruntime-web"],
  ["millrace-wasm-alone", "tfjs-wasm"],
] as const;

function wasmTable(results: readonly CaseResult[]): string {
  const columns = WASM_PAIRS.flatMap(([ours, theirs]) => {
    const timesOf = (peer: PeerName): number[] => results.map(({ peers }) => peers[peer]?.milliseconds ?? Number.NaN);
    const times = timesOf(ours);
    const ratios = timesOf(theirs).map((time, at) => time / times[at]);
    return [[...times.map(significant), ""], [...ratios, geometricMean(ratios)].map(factor)];
  });
  const names = results.map((result) => result.case.name);
  if (names.length > 1) names.push(`**Geometric mean of ${names.length} models**`);
  return table(
    ["Batch 1", "Millrace, ms", "vs onnxruntime-web", "On one thread, ms", "vs TensorFlow.js"],
    names.map((name, at) => [name, ...columns.map((column) => column[at])]),
  );
}

function findingsTable(findings: readonly Finding[]): string {
  return table(
    ["Measure", "Figure"],
    findings.map(({ measure, figure }) => [measure, figure]),
  );
}

const onDefaultTarget = (results: readonly CaseResult[]): CaseResult[] => results.filter((one) => !one.case.isWasm);

export function tablesOf(all: readonly CaseResult[], findings: readonly Finding[]): string {
  const results = onDefaultTarget(all);
  const wasm = all.filter((one) => one.case.isWasm);
  return speedTable(results) + limitTable(results) + processTable(results) + wasmTable(wasm) + findingsTable(findings);
}

const COLOURS = ["#e8831a", "#8a4fc0", "#3273dc", "#7a9a3a"];
const CHART = { width: 760, labels: 230, top: 56, bar: 11, gap: 8, pixelsPerDoubling: 62, evenAt: 320 };

/** Bars on a logarithmic scale, to the right of the line where we are faster. */
export function chartOf(results: readonly CaseResult[]): string {
  const shapes = Object.keys(RIVALS).map(
    (name, at) => `<text x="${CHART.labels + 130 * at}" y="40" fill="${COLOURS[at]}">■ ${name}</text>`,
  );
  let y = CHART.top;
  for (const result of onDefaultTarget(results)) {
    shapes.push(`<text x="${CHART.labels}" y="${y + CHART.bar - 1}" text-anchor="end">${result.case.name}</text>`);
    Object.values(RIVALS).forEach((peers, at) => {
      const ratio = speedUp(result, peers);
      if (ratio === undefined) return;
      const end = Math.round(CHART.evenAt + CHART.pixelsPerDoubling * Math.log2(ratio));
      const [left, right] = [Math.min(end, CHART.evenAt), Math.max(end, CHART.evenAt)];
      shapes.push(`<rect x="${left}" y="${y}" width="${right - left}" height="${CHART.bar}" fill="${COLOURS[at]}"/>`);
      shapes.push(`<text x="${right + 4}" y="${y + CHART.bar - 1}" font-size="11">${factor(ratio)}</text>`);
      y += CHART.bar + 1;
    });
    y += CHART.gap;
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${CHART.width}" height="${y}" font-family="sans-serif" font-size="12">`,
    "<title>Benchmark results</title>",
    `<rect width="${CHART.width}" height="${y}" fill="white"/>`,
    `<text x="${CHART.labels}" y="20" font-weight="bold">How many times as fast Millrace is (logarithmic scale)</text>`,
    `<line x1="${CHART.evenAt}" x2="${CHART.evenAt}" y1="${CHART.top - 4}" y2="${y}" stroke="black"/>`,
    ...shapes,
    "</svg>\n",
  ].join("\n");
}

/** Puts a report between the two comments that mark its place in a page. */
export function replaceResults(page: string, report: string): void {
  const text = readFileSync(page, "utf8");
  writeFileSync(
    page,
    text.replace(/(?<=<!-- results -->\n).*(?=<!-- end of results -->)/s, () => report),
  );
}
