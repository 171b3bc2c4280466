// The workers of one machine. The caller offers the tiles of a launch on a board and claims them like any helper, so
// a helper that is asleep, has not started yet or never will is not missed.

import { startWorker } from "#wasm-workers";
import { MAX_SCRATCH_BYTES } from "../../../compiler/vector/code.ts";
import { internal } from "../../../core/errors.ts";
import { WORTH_WAKING_NANOSECONDS } from "../work-sharing.ts";
import type { WasmKernel } from "./kernels.ts";
import {
  ARGUMENTS_ADDRESS,
  BOARD,
  CONTROL,
  SCRATCH_ADDRESS,
  SPIN_MILLISECONDS,
  SPINS_PER_CLOCK_READING,
} from "./layout.ts";
import type { LinearMemory, MemoryRegion } from "./memory.ts";
import { type DrivenLaunch, type DriverReport, WORKER_SOURCE, type WorkerSetUp } from "./worker-source.ts";
import type { WorkerEvents, WorkerThread } from "./workers.ts";

/** A worker takes about 30 ms and 10 MB to start, so none does until the machine has been given this much work. */
const WORTH_STARTING_NANOSECONDS = 10_000_000;

const IGNORED: WorkerEvents = { onMessage() {}, onLoss() {} };

const workerFailure = (): Error => internal("a WebAssembly kernel failed on a worker thread.");

/** The main thread of a page may not. */
function maySleep(words: Int32Array): boolean {
  try {
    Atomics.wait(words, 0, 0, 0);
    return true;
  } catch {
    return false;
  }
}

export class WasmPool {
  private readonly control = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT * CONTROL.length));
  private readonly board = this.control.subarray(CONTROL.callerBoard);
  private readonly maySleep = maySleep(this.control);
  /** Held so that a browser does not collect them. */
  private helpers: (WorkerThread | undefined)[] | undefined = undefined;
  private driver: WorkerThread | undefined = undefined;
  private driverState: "unstarted" | "starting" | "ready" | "lost" = "unstarted";
  private onReport: ((report: DriverReport) => void) | undefined = undefined;
  private expectedNanoseconds = 0;
  private missedNanoseconds = 0;

  constructor(
    private readonly memory: LinearMemory,
    private readonly threads: number,
  ) {}

  get hasHelpers(): boolean {
    return this.helpers !== undefined;
  }

  get canDrive(): boolean {
    return this.driverState === "ready";
  }

  /** Starts the workers that a run could use, if that has become worth while. */
  expect(nanoseconds: number, isAsynchronous: boolean): void {
    this.expectedNanoseconds += nanoseconds;
    if (this.expectedNanoseconds < WORTH_STARTING_NANOSECONDS) return;
    if (isAsynchronous && this.driverState === "unstarted") this.startDriver();
    this.helpers ??= Array.from({ length: this.threads - 1 }, () => this.start("helper", IGNORED));
  }

  /** Runs a launch whose arguments are at the fixed address. */
  share(kernel: WasmKernel, tiles: number, nanoseconds: number): void {
    const { board } = this;
    const { call } = kernel;
    const words = kernel.publish();
    this.control[CONTROL.pages] = this.memory.pages;
    for (let at = 0; at < words.length; at++) board[BOARD.module + at] = words[at];
    board[BOARD.arguments] = ARGUMENTS_ADDRESS;
    board[BOARD.top] = tiles;
    board[BOARD.unfinished] = tiles;
    board[BOARD.failed] = 0;
    Atomics.store(board, BOARD.unclaimed, tiles);
    let claimed = 0;
    try {
      this.wake(tiles - 1, nanoseconds);
      while (Atomics.sub(board, BOARD.unclaimed, 1) > 0) call(ARGUMENTS_ADDRESS, SCRATCH_ADDRESS, claimed++);
    } catch (error) {
      claimed += Math.max(Atomics.exchange(board, BOARD.unclaimed, 0), 0);
      throw error;
    } finally {
      // Even after a failure, no helper may be left working on memory that is about to be released.
      if (Atomics.sub(board, BOARD.unfinished, claimed) > claimed) this.awaitHelpers();
    }
    if (board[BOARD.failed]) throw workerFailure();
  }

  /** Has the driver run the launches. It takes one list at a time. */
  async drive(launches: readonly DrivenLaunch[]): Promise<void> {
    const { driver } = this;
    this.control[CONTROL.pages] = this.memory.pages;
    driver?.setAwaited(true);
    const { failed } = await new Promise<DriverReport>((resolve) => {
      this.onReport = resolve;
      driver?.send(launches);
    });
    driver?.setAwaited(false);
    if (failed) throw workerFailure();
  }

  private wake(helpers: number, nanoseconds: number): void {
    const { control } = this;
    if (Atomics.load(control, CONTROL.sleepers) === 0) return;
    this.missedNanoseconds += nanoseconds;
    if (this.missedNanoseconds < WORTH_WAKING_NANOSECONDS) return;
    this.missedNanoseconds = 0;
    Atomics.add(control, CONTROL.alarm, 1);
    Atomics.notify(control, CONTROL.alarm, helpers);
  }

  private awaitHelpers(): void {
    const { board } = this;
    const end = this.maySleep ? performance.now() + SPIN_MILLISECONDS : Number.POSITIVE_INFINITY;
    for (let spins = 1; spins % SPINS_PER_CLOCK_READING > 0 || performance.now() < end; spins++) {
      if (Atomics.load(board, BOARD.unfinished) === 0) return;
    }
    Atomics.store(board, BOARD.ownerAsleep, 1);
    for (let left = Atomics.load(board, BOARD.unfinished); left > 0; left = Atomics.load(board, BOARD.unfinished)) {
      Atomics.wait(board, BOARD.unfinished, left);
    }
    Atomics.store(board, BOARD.ownerAsleep, 0);
  }

  private startDriver(): void {
    this.driverState = "starting";
    this.driver = this.start("driver", {
      onMessage: (report) => {
        this.driverState = "ready";
        this.onReport?.(report as DriverReport);
      },
      onLoss: () => {
        this.driverState = "lost";
        this.onReport?.({ failed: true });
      },
    });
  }

  /** Gives nothing if memory is short or the host refuses, as a Content-Security-Policy or Node's permission model may. */
  private start(role: WorkerSetUp["role"], events: WorkerEvents): WorkerThread | undefined {
    const { memory, control } = this;
    let scratch: MemoryRegion | undefined;
    try {
      scratch = memory.reserve(MAX_SCRATCH_BYTES);
      const worker = startWorker(WORKER_SOURCE, events);
      worker.send({ role, memory: memory.block, control, scratch: scratch.address } satisfies WorkerSetUp);
      return worker;
    } catch {
      scratch?.release();
      return undefined;
    }
  }
}
