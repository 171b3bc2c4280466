// A back end runs kernels. It knows nothing of ops, graphs or tensors.

import type { Primitive } from "../compiler/ir/primitive.ts";
import type { Kernel } from "../compiler/schedule/kernel.ts";
import type { Target } from "../compiler/vector/target.ts";
import type { Storage } from "../core/storage.ts";
import type { Running } from "../core/task.ts";
import type { Crc32cStep, Memory } from "./machine.ts";

/** Where a result lies: in the storage that each run puts in a slot. */
export interface Place {
  readonly slot: number;
  readonly byteOffset: number;
}

export type Placement = (primitive: Primitive) => Place;

/** Compiled kernels that run one after the other. */
export interface Routine {
  run(slots: readonly Storage[]): void;
  /** Leaves the event loop free. */
  runAsync(slots: readonly Storage[]): Promise<void>;
  /** Starts a run in another thread, if there is one to spare and the work is worth it. */
  start?(slots: readonly Storage[]): Running | undefined;
  /** Frees the code. No run may be pending. */
  dispose(): void;
}

export interface Backend {
  readonly name: string;
  readonly threads: number;
  readonly memory: Memory;
  /** Given by a back end that wants contractions tiled for its vector registers. */
  readonly target?: Target;
  /** Given by a back end that does this faster than JavaScript. */
  readonly addToCrc32c?: Crc32cStep;
  compile(kernels: readonly Kernel[], placeOf: Placement, slotCount: number): Routine;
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
