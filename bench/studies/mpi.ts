// What a second MPI rank adds, when each has one thread and the batch of each stays the same.

import { buildProgram, outputOf } from "../../scripts/mpi.ts";
import type { Timings, Turn } from "./mpi-rank.ts";
import { median, type Study } from "./study.ts";

const RANKS = 2;

export const mpiRanks: Study = {
  name: "mpi ranks",
  async run(rounds) {
    const command = [buildProgram("bench/studies/mpi-rank.ts"), String(rounds)];
    const output = await outputOf({ mpi: "Open MPI", ranks: RANKS, command, env: { MILLRACE_THREADS: "1" } });
    const { turns, gradientBytes }: Timings = JSON.parse(output);
    const speedUp = (way: keyof Turn): string =>
      `${median(turns.map((turn) => (RANKS * turn.alone) / turn[way])).toFixed(2)}x`;
    const step = (way: keyof Turn): string => `${median(turns.map((turn) => turn[way])).toFixed(1)} ms`;
    return [
      {
        measure: "Two single-threaded Open MPI ranks against one, training the MNIST network at batch 64 a rank",
        figure: speedUp("together"),
      },
      { measure: "The same with no collectives, which is the most that this machine allows", figure: speedUp("apart") },
      {
        measure: `A step of one rank and of two, with ${(gradientBytes / 1e6).toFixed(2)} MB of gradients`,
        figure: `${step("alone")}, ${step("together")}`,
      },
    ];
  },
};
