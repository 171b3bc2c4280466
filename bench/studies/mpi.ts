// What a second MPI rank adds, when each has one thread and the batch of each stays the same.

import { buildProgram, outputOf } from "../../scripts/mpi.ts";
import type { Timings } from "./mpi-rank.ts";
import { median, type Study } from "./study.ts";

const RANKS = 2;

export const mpiRanks: Study = {
  name: "mpi ranks",
  async run(rounds) {
    const command = [buildProgram("bench/studies/mpi-rank.ts"), String(rounds)];
    const output = await outputOf({ mpi: "Open MPI", ranks: RANKS, command, env: { MILLRACE_THREADS: "1" } });
    const { alone, together, gradientBytes }: Timings = JSON.parse(output);
    const speedUp = median(alone.map((milliseconds, turn) => (RANKS * milliseconds) / together[turn]));
    return [
      {
        measure: "Two single-threaded Open MPI ranks against one, examples a second, MNIST network at 64 a rank",
        figure: `${speedUp.toFixed(2)}x`,
      },
      {
        measure: `A step of one rank and of two, with ${(gradientBytes / 1e6).toFixed(2)} MB of gradients`,
        figure: `${median(alone).toFixed(1)} ms, ${median(together).toFixed(1)} ms`,
      },
    ];
  },
};
