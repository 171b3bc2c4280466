import type { Kernel } from "../../compiler/schedule/kernel.ts";
import type { Backend, Placement, Routine } from "../backend.ts";
import type { Memory } from "../cpu/machine.ts";
import { Heap } from "../heap.ts";
import { evaluatorOf } from "./evaluate.ts";

export function evaluatedRoutine(kernels: readonly Kernel[], placeOf: Placement, onUnportable?: () => void): Routine {
  const evaluators = kernels.map((kernel) => evaluatorOf(kernel, placeOf, onUnportable));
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

/** @param onUnportable Is called if another target might give other bits. */
export function referenceBackend(memory: Memory = new Heap(), onUnportable?: () => void): Backend {
  const compile: Backend["compile"] = (kernels, placeOf) => evaluatedRoutine(kernels, placeOf, onUnportable);
  return { name: "reference", threads: 1, memory, compile };
}
