// The gradient of each example's loss by a model's weights, against PyTorch's `torch.func.vmap(grad(...))`.

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as tf from "millrace";
import { times } from "../../src/core/arrays.ts";
import { torchPython } from "../set-up.ts";
import { contestOf, SUBJECTS, type Subject } from "./per-example-models.ts";
import { type Finding, median, runCommand, type Study } from "./study.ts";

/** PyTorch's turn is a new process, which takes seconds. */
const MOST_ROUNDS = 3;
const [WARM_UP_CALLS, TIMED_CALLS] = [30, 21];
/** As a share of the largest gradient. */
const MOST_DIFFERENCE = 1e-4;

interface TorchReading {
  readonly milliseconds: number;
  readonly difference: number;
}

/** Each call's results are freed before the next, as PyTorch's are. */
function millisecondsOf(call: () => unknown): number {
  const laps = times(WARM_UP_CALLS + TIMED_CALLS, () => {
    const start = performance.now();
    tf.scope(() => void call());
    return performance.now() - start;
  });
  return median(laps.slice(WARM_UP_CALLS));
}

export async function compareWithTorch(subject: Subject, rounds: number, folder: string): Promise<Finding> {
  const { model, x, y, gradients } = contestOf(subject);
  const traced = tf.function(gradients);
  const numbered = (prefix: string, tensors: readonly tf.Tensor[]): Record<string, tf.Tensor> =>
    Object.fromEntries(tensors.map((tensor, at) => [`${prefix}${at}`, tensor]));
  const answers = numbered("gradient", traced(x, y));
  const weights = model.variables.map((variable) => variable.read());
  const path = join(folder, `${subject.kind}.npz`);
  await tf.saveNpz(path, { x, y, ...numbered("weight", weights), ...answers });

  const request = { kind: subject.kind, path, threads: tf.info().threads, calls: [WARM_UP_CALLS, TIMED_CALLS] };
  const readings: number[][] = [];
  for (let round = 0; round < rounds; round++) {
    const ours = [traced, gradients].map((f) => millisecondsOf(() => f(x, y)));
    const command = [torchPython(), "bench/peers/torch_per_example.py", JSON.stringify(request)];
    const { milliseconds, difference } = await runCommand<TorchReading>(command);
    if (!(difference <= MOST_DIFFERENCE)) throw new Error(`${subject.what}: the gradients differ by ${difference}.`);
    readings.push([...ours, milliseconds]);
  }
  const [compiled, eager, theirs] = times(3, (at) => median(readings.map((reading) => reading[at])));
  const ratios = [compiled, eager].map((time) => `${(time / theirs).toFixed(2)}x`).join(", ");
  return {
    measure: `Per-example gradients of ${subject.what}, traced and eager, as multiples of PyTorch's time`,
    figure: `${ratios} (${compiled.toFixed(1)}, ${eager.toFixed(1)} and ${theirs.toFixed(1)} ms)`,
  };
}

export const perExampleGradients: Study = {
  name: "per-example gradients",
  async run(rounds) {
    const folder = await mkdtemp(join(tmpdir(), "millrace-per-example-"));
    try {
      const findings: Finding[] = [];
      for (const subject of SUBJECTS) {
        findings.push(await compareWithTorch(subject, Math.min(rounds, MOST_ROUNDS), folder));
      }
      return findings;
    } finally {
      await rm(folder, { recursive: true });
    }
  },
};
