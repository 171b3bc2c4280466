// What a CPU target provides: memory that its code can reach, an assembler, and a way to run lists of launches.

import type { SlotAddress } from "../../compiler/schedule/schedule.ts";
import type { KernelCode } from "../../compiler/vector/code.ts";
import type { Target } from "../../compiler/vector/target.ts";
import type { Storage } from "../../core/storage.ts";
import type { Running } from "../../core/task.ts";

export interface Memory {
  /**
   * Garbage-collected bytes of unspecified content, aligned to 16 or better. Throws RESOURCE_EXHAUSTED.
   * @param site Numbers what asks for them. Small storage of one site is likely to live equally long, and lies together.
   */
  allocate(byteLength: number, site?: number): Storage;
  /** The same, already pinned, for a holder that is likely to release it: an arena, a variable, a scope. */
  allocatePinned(byteLength: number, site?: number): Storage;
  /** Pinned storage of each size, for holders that are likely to release them at about the same time. */
  allocateTogether(byteLengths: readonly number[]): Storage[];
  /**
   * Has the bytes lie where kernels use them without a copy, if there is such a place. Any run may still move them, so
   * that they are collected if nobody releases them. Pinning twice is the same as once.
   */
  pin(storage: Storage): void;
  /** Moves pinned bytes back to garbage-collected memory, because the holders that remain may never let go. */
  unpin(storage: Storage): void;
  /** What the callback releases is not kept for reuse. If it can, it goes back to the system before this returns. */
  returning(release: () => void): void;
}

/** One kernel's code, which needs no other and may lie anywhere. It is plain data. */
export interface KernelBinary {
  readonly bytes: Uint8Array;
  /** Its constants come before this. */
  readonly entry: number;
}

export interface LoadedKernel {
  /** Frees the code. No list that launches it is running or will run. */
  dispose(): void;
}

export interface TiledLaunch {
  readonly kernel: LoadedKernel;
  /** Integers, and addresses within the storage that a run puts in its slots. */
  readonly arguments: readonly (number | SlotAddress)[];
  /** The kernel is called once for each tile, in any order and on any thread. There is at least one. */
  readonly tiles: number;
  /** A guess at the time that all the tiles take on one core, to judge whether other threads are worth waking. */
  readonly nanoseconds: number;
}

/** Whether the launches need a slot's contents, and whether they change them. A written slot is written whole. */
export interface SlotUse {
  readonly read: boolean;
  readonly written: boolean;
}

/** Launches that run one after the other. It is garbage-collected. One storage may fill several slots. */
export interface LaunchList {
  run(slots: readonly Storage[]): void;
  /** Leaves the event loop free. Any number of runs may be pending, and `run` may be called meanwhile. */
  runAsync(slots: readonly Storage[]): Promise<void>;
  /** Starts a run in another thread, if there is one to spare and the work is worth it. */
  start?(slots: readonly Storage[]): Running | undefined;
}

/** Adds bytes to the state of a CRC-32C. Their count is a multiple of 8. */
export type Crc32cStep = (state: number, bytes: Uint8Array) => number;

export interface Machine {
  readonly target: Target;
  /** How many threads share a launch, the caller included. */
  readonly threads: number;
  readonly memory: Memory;
  /** Given if the processor has an instruction for it. */
  readonly addToCrc32c?: Crc32cStep;
  assemble(code: KernelCode): KernelBinary;
  /** Kernels come in groups so that they can share pages or a module. */
  load(binaries: readonly KernelBinary[]): LoadedKernel[];
  link(launches: readonly TiledLaunch[], slots: readonly SlotUse[]): LaunchList;
}
