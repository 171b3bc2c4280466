// The two things that a native machine is made from: an operating system's services, and a processor's code.

import type { KernelCode } from "../../../compiler/vector/code.ts";
import type { Target } from "../../../compiler/vector/target.ts";
import type { KernelBinary } from "../machine.ts";
import type { ThreadAttributes } from "../thread-options.ts";
import type { RoutineWriter } from "./routine-writer.ts";

/** Generated code that takes one address. */
export interface NativeRoutine {
  (argument: number): void;
  async(argument: number, done: (error: Error | null) => void): void;
}

/** Returns the thread's handle, or nothing if the system refuses another thread. */
export type StartThread = (routine: number, argument: number) => bigint | undefined;

/** Failures are thrown as RESOURCE_EXHAUSTED. */
export interface System {
  readonly pageBytes: number;
  /** The features of the processor that the system reports: on Linux, AT_HWCAP. */
  capabilities(): number;
  addressOf(buffer: ArrayBuffer): number;
  /** Clearing 4 MB takes as long as 3% of the matrix product that fills it. */
  newUnclearedBuffer(byteLength: number): ArrayBuffer;
  /** A hint about memory that is about to be filled. */
  preferHugePages(address: number, byteLength: number): void;
  /** Takes back the whole pages within a range whose contents nobody needs. It stays writable. */
  freePages(address: number, byteLength: number): void;
  /** The address of a function of the C library. */
  symbol(name: string): number;
  /** Addresses that cannot be read or written yet. */
  reserve(byteLength: number): number;
  unreserve(address: number, byteLength: number): void;
  protect(address: number, byteLength: number, access: "writable" | "executable"): void;
  /** Gives the pages back, and keeps their addresses reserved. */
  discard(address: number, byteLength: number): void;
  write(address: number, bytes: ArrayBufferView): void;
  read(address: number, into: ArrayBufferView): void;
  routine(address: number): NativeRoutine;
  /** Throws INVALID_ARGUMENT if this machine has no such NUMA node. */
  threadStarter(attributes: ThreadAttributes): StartThread;
  joinThread(handle: bigint): void;
  joinThreadAsync(handle: bigint): Promise<void>;
  /** Lets another thread have the core. */
  yieldCore(): void;
  /** Has `routine` called when this JavaScript thread ends, even by `terminate()`. */
  onThreadEnd(routine: number): void;
}

export interface Architecture {
  /** The targets that this processor can run, best first. */
  detectTargets(system: System): Target[];
  assembleKernel(code: KernelCode, target: Target): KernelBinary;
  newRoutineWriter(system: System): RoutineWriter;
}
