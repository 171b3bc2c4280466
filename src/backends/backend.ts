// A back end runs kernels. It knows nothing of ops, graphs or tensors.

import type { BackendCapabilities } from "../compiler/capabilities.ts";
import type { LaunchRule } from "../compiler/kernels/generated.ts";
import type { ProcedureLaunch } from "../compiler/procedure/procedure.ts";
import type { Launch } from "../compiler/schedule/schedule.ts";
import type { DType } from "../core/dtype.ts";
import type { Sliced } from "../core/sliced.ts";
import type { Storage } from "../core/storage.ts";
import type { Running } from "../core/task.ts";
import type { Crc32cStep, KernelBinary, Memory } from "./cpu/machine.ts";

/** Where an accelerator's back end ran a kernel: there, on the host by choice, or on the host for lack of a dtype. */
export type KernelProcessor = "accelerator" | "host" | "fallback";

/** Loaded launches that run one after the other. */
export interface Routine {
  /** On an accelerator, where the last kernel last ran. */
  readonly lastProcessor?: KernelProcessor;
  run(slots: readonly Storage[]): void;
  /** Leaves the event loop free. */
  runAsync(slots: readonly Storage[]): Promise<void>;
  /** Starts a run in another thread, if there is one to spare and the work is worth it. */
  start?(slots: readonly Storage[]): Running | undefined;
  /** Frees the code. No run may be pending. */
  dispose(): void;
}

export interface AcceleratorInfo {
  /** What its driver calls it. A browser may say little. */
  readonly name: string;
  /** Whether it only imitates a GPU on the CPU, so that its speed says nothing of a real one's. */
  readonly isSoftware: boolean;
}

/** A processor with memory of its own, which works on after a routine has returned. */
export interface Accelerator {
  /** Whether kernels of this dtype fall back to the host. */
  lacks(dtype: DType): boolean;
  /** Storage for a kernel's result. It takes memory where and when the kernel runs. */
  reserve(byteLength: number): Storage;
  /** Has readers of results that are still on it, and of what is computed from them, wait for a verdict and share its failure. */
  withhold(storages: readonly Storage[], verdict: Promise<void>): void;
  /** Resolves once it has done all that it was given. */
  finished(): Promise<void>;
}

/** The code for all launches of one kernel's text. It is plain data. */
export interface GeneratedCode extends KernelBinary {
  readonly text: string;
  readonly rule: LaunchRule;
}

export interface Backend {
  readonly name: string;
  readonly threads: number;
  readonly memory: Memory;
  readonly capabilities: BackendCapabilities;
  /** Given by a back end that does this faster than JavaScript. */
  readonly addToCrc32c?: Crc32cStep;
  readonly accelerator?: Accelerator;
  /** Given by a back end that writes its own code. It keeps that for a while, so that `load` is quick. */
  generate?(launches: readonly Launch[]): Sliced<GeneratedCode[]>;
  /** Keeps what `generate` gave in an equal back end. */
  adopt?(code: GeneratedCode): void;
  /** The launches were compiled for its capabilities. */
  load(launches: readonly Launch[], slotCount: number): Routine;
  /** It runs on the host. The routine needs no disposing. */
  loadProcedure(launch: ProcedureLaunch): Routine;
}

export function inSequence(routines: readonly Routine[]): Routine {
  if (routines.length === 1) return routines[0];
  return {
    run(slots) {
      for (const routine of routines) routine.run(slots);
    },
    async runAsync(slots) {
      for (const routine of routines) await routine.runAsync(slots);
    },
    dispose() {
      for (const routine of routines) routine.dispose();
    },
  };
}
