// `millrace bench`: the latency of a signature, and then, in calls of their own, the time of each kernel.

import { hasCode, locate } from "../core/errors.ts";
import { info } from "../devices/info.ts";
import * as io from "../io/index.ts";
import { profile } from "../runtime/profile.ts";
import { readInputs } from "./inputs.ts";
import { makeUpInputs, type ShapeOptions } from "./made-up.ts";
import { chooseSignature, openModel, type SignatureOptions, showSpec } from "./model.ts";
import { counted, printJson, printLines, table } from "./text.ts";

interface BenchOptions extends SignatureOptions, ShapeOptions {
  readonly runs?: number;
  readonly trace?: string;
  readonly plan?: boolean;
}

const WARM_UP_MS = 200;
const TIMING_MS = 2000;
const FEWEST_RUNS = 5;
/** Enough to steady the table, and few enough for a trace that is quick to open. */
const MOST_PROFILED_RUNS = 10;

/** The milliseconds of each call. */
function timeUntil(call: () => void, isEnough: (runs: number, elapsed: number) => boolean): number[] {
  const durations: number[] = [];
  const start = performance.now();
  do {
    const before = performance.now();
    call();
    durations.push(performance.now() - before);
  } while (!isEnough(durations.length, performance.now() - start));
  return durations;
}

function measureLatency(call: () => void, runs: number | undefined) {
  const [firstCall] = timeUntil(call, () => true);
  timeUntil(call, (_, elapsed) => elapsed >= WARM_UP_MS);
  const durations = timeUntil(call, (done, elapsed) =>
    runs === undefined ? done >= FEWEST_RUNS && elapsed >= TIMING_MS : done >= runs,
  ).sort((a, b) => a - b);
  const quantile = (share: number): number => durations[Math.ceil(share * durations.length) - 1];
  return { runs: durations.length, firstCall, min: durations[0], median: quantile(0.5), p90: quantile(0.9) };
}

const showTime = (milliseconds: number): string => `${Number(milliseconds.toPrecision(3))} ms`;

export async function bench(path: string, options: BenchOptions): Promise<void> {
  const start = performance.now();
  const model = await openModel(path, options);
  const load = performance.now() - start;
  const signature = chooseSignature(model, options.signature);
  const given = await readInputs(options.input ?? [], signature.inputs);
  const madeUp = makeUpInputs(signature.inputs, given, options);
  const tensors = [...given, ...madeUp];
  const feeds = Object.fromEntries(tensors);
  const call = (): void => {
    try {
      for (const output of Object.values(signature(feeds))) output.dispose();
    } catch (error) {
      const blamesInputs = madeUp.size > 0 && hasCode(error, "INVALID_ARGUMENT");
      throw blamesInputs ? locate(error, "with made-up inputs (give real ones with --input)") : error;
    }
  };

  const { runs, ...latency } = measureLatency(call, options.runs);
  const kernels = profile(call, { runs: Math.min(runs, MOST_PROFILED_RUNS) });
  if (options.trace !== undefined) await io.replaceFile(await io.withoutLinks(options.trace), kernels.trace());

  const { target, threads } = info();
  const inputs = tensors.map(([name, { dtype, shape }]) => [name, { dtype, shape, madeUp: !given.has(name) }] as const);
  if (options.json) {
    return printJson({
      signature: signature.name,
      target,
      threads,
      inputs: Object.fromEntries(inputs),
      runs,
      milliseconds: { load, ...latency },
      kernels: kernels.entries.map(({ source, ...entry }) => (options.plan ? { ...entry, source } : entry)),
    });
  }
  const spread = `min ${showTime(latency.min)}, p90 ${showTime(latency.p90)}, ${counted(runs, "run")}`;
  printLines([
    `Signature ${signature.name}, on ${target} with ${counted(threads, "thread")}`,
    ...table(inputs.map(([name, input]) => [name, showSpec(input), input.madeUp ? "(made up)" : ""])),
    "",
    `Load        ${showTime(load)}`,
    `First call  ${showTime(latency.firstCall)}, with compiling`,
    `Latency     ${showTime(latency.median)} median (${spread})`,
    "",
    ...String(kernels).split("\n"),
    ...(options.plan ? ["", "Plan", ...kernels.plan().split("\n")] : []),
    ...(options.trace ? ["", `Saved a trace to ${io.displayPath(options.trace)}. Open it at ui.perfetto.dev.`] : []),
  ]);
}
