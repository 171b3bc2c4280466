// Inputs whose sizes change from call to call: against peers, and a size that is new against one that has been seen.

import { join } from "node:path";
import { info } from "millrace";
import { range, times, total } from "../../src/core/arrays.ts";
import { fillPattern, type InputSpec, MODELS } from "../cases.ts";
import type { DecodeReading, DecodeRequest } from "../peers/decode.ts";
import type { LapsReading, LapsRequest } from "../peers/laps.ts";
import {
  exportModels,
  exportOpenModels,
  exportTwins,
  modelsFolder,
  nodeCommand,
  packagesOf,
  torchPython,
} from "../set-up.ts";
import { type Finding, inTurns, median, megabytes, runCommand, type Study } from "./study.ts";

const CONTEXTS = [16, 512];
const TOKENS = 48;

function shuffled<T>(items: readonly T[]): T[] {
  const ranks = fillPattern({ shape: [items.length], low: 0, high: 1 });
  return range(0, items.length)
    .sort((a, b) => ranks[a] - ranks[b])
    .map((at) => items[at]);
}

const sentences = shuffled(range(1, 201)).map((length) => ({ ...MODELS.bert_encoder, shape: [1, length] }));

function photos(least: number, most: number, step = 1): InputSpec[] {
  const sides = fillPattern({ shape: [2, 60], low: least / step, high: most / step, integers: true });
  return times(60, (at) => ({ shape: [1, step * sides[2 * at], step * sides[2 * at + 1], 3], low: -1, high: 1 }));
}

const batches = (most: number, ...shape: number[]): InputSpec[] =>
  shuffled(range(1, most + 1)).map((batch) => ({ shape: [batch, ...shape], low: -1, high: 1 }));

const STREAMS: readonly { what: string; model?: string; inputs: readonly InputSpec[] }[] = [
  { what: "lengths 1-200 of the transformer", model: "transformer", inputs: sentences },
  { what: "lengths 1-200 of a bidirectional LSTM", model: "tagger", inputs: sentences },
  { what: "sides 160-400 of MobileNetV2", model: "mobilenet_v2_features", inputs: photos(160, 400) },
  { what: "sides 160-400 of ResNet-50", model: "resnet50_features", inputs: photos(160, 400) },
  { what: "sides 160-400 of a U-Net", model: "unet", inputs: photos(160, 400, 8) },
  { what: "batches 1-40 of mobilenet_v2", model: "mobilenet_v2", inputs: batches(40, 224, 224, 3) },
  { what: "1-1000 rows of 256 through six eager ops", inputs: batches(1000, 256) },
];

function lapsOf(
  peer: LapsRequest["peer"],
  model: string | undefined,
  inputs: readonly InputSpec[],
  threads = info().threads,
): Promise<LapsReading> {
  const packages = packagesOf(peer);
  const request: LapsRequest = {
    peer,
    model: model && join(modelsFolder, model),
    inputs,
    threads,
    packages,
  };
  return runCommand([...nodeCommand("laps", "laps"), JSON.stringify(request)]);
}

const peaksOf = (contenders: readonly (readonly { peakBytes: number }[])[]): string =>
  megabytes(contenders.map((readings) => median(readings.map(({ peakBytes }) => peakBytes))));

export const changingLengths: Study = {
  name: "any shape: lengths",
  async run(rounds) {
    exportOpenModels();
    exportTwins();
    const peers = ["millrace", "onnxruntime"] as const;
    const contenders = [info().threads, 1].flatMap((threads) =>
      peers.map((peer) => () => lapsOf(peer, "transformer", sentences, threads)),
    );
    const all = await inTurns(rounds, contenders);
    const [readings, alone] = [all.slice(0, 2), all.slice(2)];
    const compare = (pair: LapsReading[][], timeOf: (reading: LapsReading) => number): string => {
      const [ours, theirs] = pair.map((own) => median(own.map(timeOf)) / 1000);
      return `${(ours / theirs).toFixed(2)}x (${ours.toFixed(2)} and ${theirs.toFixed(2)} s)`;
    };
    const firstLap = ({ loading, laps }: LapsReading): number => loading + total(laps[0]);
    const secondLap = ({ laps }: LapsReading): number => total(laps[1]);
    return [
      {
        measure:
          "A transformer over lengths 1-200 in random order, with loading and compiling, as a multiple of onnxruntime-node's time",
        figure: compare(readings, firstLap),
      },
      { measure: "The same lengths again", figure: compare(readings, secondLap) },
      { measure: "The first lap on one thread", figure: compare(alone, firstLap) },
      { measure: "The second lap on one thread", figure: compare(alone, secondLap) },
      { measure: "The peak memory of Millrace and of onnxruntime-node after both laps", figure: peaksOf(readings) },
    ];
  },
};

export const unseenSizes: Study = {
  name: "any shape: unseen sizes",
  async run(rounds) {
    exportModels();
    exportOpenModels();
    const findings: Finding[] = [];
    for (const { what, model, inputs } of STREAMS) {
      const [readings] = await inTurns(rounds, [() => lapsOf("millrace", model, inputs)]);
      const laps = readings.map((reading) => reading.laps.map((lap) => lap.slice(lap.length / 5)));
      const usual = median(laps.map(([unseen, seen]) => median(unseen.map((time, at) => time / seen[at]))));
      const overall = median(laps.map(([unseen, seen]) => total(unseen) / total(seen)));
      findings.push({
        measure: `A new size against a seen one, over ${what}: the median call, and all calls`,
        figure: `${usual.toFixed(2)}x, ${overall.toFixed(2)}x`,
      });
    }
    return findings;
  },
};

export const decoding: Study = {
  name: "any shape: decoding",
  async run(rounds) {
    const request: DecodeRequest = { contexts: CONTEXTS, tokens: TOKENS, threads: info().threads };
    const commands = [
      [...nodeCommand("decode", "decode"), JSON.stringify({ ...request, isTraced: true })],
      [...nodeCommand("decode", "decode"), JSON.stringify(request)],
      [torchPython(), "bench/peers/torch_decode.py", JSON.stringify(request)],
    ];
    const readings = await inTurns(
      rounds,
      commands.map((command) => () => runCommand<DecodeReading>(command)),
    );
    const ratesOf = (lap: number, context: number): string =>
      readings.map((own) => median(own.map(({ rates }) => rates[lap][context])).toFixed(1)).join(", ");
    const findings = CONTEXTS.flatMap((context, at) => [
      {
        measure: `GPT-2 small's tokens in a second after a context of ${context}: traced, eager, and in PyTorch`,
        figure: ratesOf(1, at),
      },
      { measure: `The same for the first ${TOKENS} tokens, with compiling`, figure: ratesOf(0, at) },
    ]);
    return [...findings, { measure: "Their peak memory", figure: peaksOf(readings) }];
  },
};
