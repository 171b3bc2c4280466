// The back end that evaluates kernels in plain TypeScript.

import { PLAIN_CAPABILITIES } from "../../compiler/capabilities.ts";
import { bytesOf, type Primitive, type StoredElements } from "../../compiler/ir/primitive.ts";
import type { ProcedureLaunch } from "../../compiler/procedure/procedure.ts";
import { evaluatorOf } from "../../compiler/schedule/evaluate.ts";
import { parseKernel } from "../../compiler/schedule/parse.ts";
import type { Launch, SlotAddress } from "../../compiler/schedule/schedule.ts";
import { viewOf } from "../../core/elements.ts";
import type { Storage } from "../../core/storage.ts";
import type { Backend, Routine } from "../backend.ts";
import type { Memory } from "../cpu/machine.ts";
import { Heap } from "../heap.ts";
import { interpret, ONE_LANE } from "./interpret.ts";

function evaluatorOfLaunch(launch: Launch): (slots: readonly Storage[]) => void {
  const { kernel, buffers } = parseKernel(launch);
  const evaluate = evaluatorOf(kernel);
  const addresses = new Map(buffers.map(({ primitive }, at) => [primitive, launch.buffers[at]]));
  const elementsIn = (slots: readonly Storage[], primitive: Primitive): StoredElements => {
    const { slot, byteOffset } = addresses.get(primitive) as SlotAddress;
    if (primitive.type === "object") return slots[slot].objects as unknown[];
    return viewOf(slots[slot].part(byteOffset, bytesOf(primitive)), primitive.type);
  };
  return (slots) => evaluate((primitive) => elementsIn(slots, primitive));
}

function routineOf(evaluators: readonly ((slots: readonly Storage[]) => void)[]): Routine {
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

export const evaluatedRoutine = (launches: readonly Launch[]): Routine => routineOf(launches.map(evaluatorOfLaunch));

function loadProcedure(launch: ProcedureLaunch): Routine {
  const code = launch.procedure.generate(ONE_LANE);
  return routineOf([(slots) => interpret(code, launch, slots)]);
}

export function referenceBackend(memory: Memory = new Heap()): Backend {
  return {
    name: "reference",
    threads: 1,
    memory,
    capabilities: PLAIN_CAPABILITIES,
    load: evaluatedRoutine,
    loadProcedure,
  };
}
