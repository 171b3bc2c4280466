// The JavaScript side of the thread pool. Forking, working and joining all happen inside one native call, so however
// a JavaScript thread ends, no worker is left running on its buffers.

import type { Storage } from "../../core/storage.ts";
import type { ThreadAttributes } from "../thread-options.ts";
import type { Architecture, Routine, StartThread, System } from "./architecture.ts";
import { CodeMemory, installCode } from "./code-memory.ts";
import { areaOffset, CONTROL, CONTROL_OFFSET, FIRST_WORKER_AREA, frameOffset, KERNEL_CODE_BYTES } from "./layout.ts";

interface AsyncRun {
  readonly list: ArrayBuffer;
  /** Held only so that their bytes outlive the call. */
  readonly storages: readonly Storage[];
}

/** A native call does not keep its memory alive, and neither does a promise that nobody holds. */
const runsInFlight = new Set<AsyncRun>();

export class Pool {
  readonly code: CodeMemory;
  /** Runs the launch list at an address. While an asynchronous run has the workers, it works alone. */
  readonly run: (list: number) => void;
  private readonly asyncRoutine: Routine;
  private readonly base: number;
  private readonly workerRoutine: number;
  private readonly startThread: StartThread;
  private hasStartedWorkers = false;
  private lastAsyncRun: Promise<unknown> = Promise.resolve();

  constructor(
    readonly system: System,
    architecture: Architecture,
    readonly threads: number,
    attributes: ThreadAttributes,
  ) {
    this.startThread = system.threadStarter(attributes);
    const kernelsOffset = areaOffset(FIRST_WORKER_AREA + threads - 1);
    const rangeBytes = kernelsOffset + KERNEL_CODE_BYTES;
    const routines = architecture.assemblePool(system, rangeBytes);
    const base = system.reserve(rangeBytes);
    try {
      installCode(system, base, routines.bytes);
      system.protect(base + CONTROL_OFFSET, kernelsOffset - CONTROL_OFFSET, "writable");
      system.onThreadEnd(base + routines.close);
    } catch (error) {
      system.unreserve(base, rangeBytes);
      throw error;
    }
    this.base = base;
    this.code = new CodeMemory(system, base + kernelsOffset, KERNEL_CODE_BYTES);
    this.run = system.routine(base + routines.run);
    this.asyncRoutine = system.routine(base + routines.runAsync);
    this.workerRoutine = base + routines.worker;
  }

  /** No launch depends on a worker, so the pool makes do with as many as the system grants. */
  startWorkers(): void {
    if (this.hasStartedWorkers) return;
    this.hasStartedWorkers = true;
    for (let worker = 0; worker < this.threads - 1; worker++) {
      const handle = this.startThread(this.workerRoutine, this.base + frameOffset(FIRST_WORKER_AREA + worker));
      if (handle === undefined) return;
      this.system.write(this.base + CONTROL.workers + 8 * worker, BigUint64Array.of(handle));
    }
  }

  /** Runs take turns: several at once would fill the threads that the host needs for its files. */
  runAsync(list: ArrayBuffer, storages: readonly Storage[]): Promise<void> {
    const start = (): Promise<void> => this.issue({ list, storages });
    const finished = this.lastAsyncRun.then(start, start);
    this.lastAsyncRun = finished;
    return finished;
  }

  private issue(run: AsyncRun): Promise<void> {
    return new Promise((resolve, reject) => {
      const address = this.system.addressOf(run.list);
      this.system.write(this.base + CONTROL.asyncQueued, Uint8Array.of(1));
      this.asyncRoutine.async(address, (error) => {
        runsInFlight.delete(run);
        if (error) reject(error);
        else resolve();
      });
      runsInFlight.add(run);
    });
  }
}
