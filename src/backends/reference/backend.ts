import type { Kernel } from "../../compiler/schedule/kernel.ts";
import type { Backend, Placement, Routine } from "../backend.ts";
import { Heap } from "../heap.ts";
import type { Memory } from "../machine.ts";
import { evaluatorOf } from "./evaluate.ts";

export function evaluatedRoutine(kernels: readonly Kernel[], placeOf: Placement): Routine {
  const evaluators = kernels.map((kernel) => evaluatorOf(kernel, placeOf));
  return {
    run(slots) {
      for (const evaluate of evaluators) evaluate(slots);
    },
    async runAsync(slots) {
      for (const evaluate of evaluators) {
        await new Promise((resume) => setTimeout(resume));
        evaluate(slots);
      }
    },
    dispose() {},
  };
}

export function referenceBackend(memory: Memory = new Heap()): Backend {
  return { name: "reference", threads: 1, memory, compile: evaluatedRoutine };
}
