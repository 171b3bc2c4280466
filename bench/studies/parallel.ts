// Whether the components of a parallel device really run at once.

import * as tf from "millrace";
import { median, type Study } from "./study.ts";

const SIZE = 1024;
const CALLS_PER_TURN = 8;

export const parallelDevice: Study = {
  name: "parallel device",
  async run(rounds) {
    using context = new tf.Context({ cpuDevices: 2, threads: 1 });
    const timers = [["CPU:0"], ["CPU:0", "CPU:1"]].map((components) => {
      const device = context.run(() => new tf.ParallelDevice(components));
      const x = device.run(() => tf.random.uniform([SIZE, SIZE]));
      return (): number => {
        const start = performance.now();
        for (let call = 0; call < CALLS_PER_TURN; call++) device.run(() => tf.matMul(x, x).dispose());
        return (performance.now() - start) / device.size;
      };
    });
    for (const warmUp of timers) warmUp();
    const ratios = Array.from({ length: rounds }, () => timers[0]() / timers[1]());
    const measure = `Two single-threaded components of a parallel device against one, matMul ${SIZE}x${SIZE}`;
    return [{ measure, figure: `${median(ratios).toFixed(2)}x` }];
  },
};
