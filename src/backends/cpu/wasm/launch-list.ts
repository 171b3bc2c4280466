// Runs a list of launches: on the calling thread with the pool's help, on the pool's driver, or in slices between turns
// of the event loop.
//
// JavaScript calls each tile. An engine starts a function in its baseline compiler and switches to optimised code
// only between calls, so one long call would run at a third of the speed.

import { total } from "../../../core/arrays.ts";
import type { Storage } from "../../../core/storage.ts";
import type { LaunchList, SlotUse, TiledLaunch } from "../machine.ts";
import { isWorthSharing } from "../work-sharing.ts";
import { BoundSlots } from "./bound-slots.ts";
import type { WasmKernel } from "./kernels.ts";
import { ARGUMENT_BYTES, ARGUMENTS_ADDRESS, SCRATCH_ADDRESS } from "./layout.ts";
import type { LinearMemory } from "./memory.ts";
import type { WasmPool } from "./pool.ts";
import type { TimeSlicer } from "./time-slicer.ts";

/** A shorter run takes no longer than the messages to the driver and back. */
const WORTH_DRIVING_NANOSECONDS = 200_000;

/** What the lists of one machine share. */
export interface Executors {
  readonly memory: LinearMemory;
  readonly slicer: TimeSlicer;
  /** Absent on one thread. */
  readonly pool: WasmPool | undefined;
}

const sharedNanosecondsOf = (launch: TiledLaunch): number => (isWorthSharing(launch) ? launch.nanoseconds : 0);

export class WasmLaunchList implements LaunchList {
  private readonly nanoseconds: number;
  private readonly sharedNanoseconds: number;

  constructor(
    private readonly executors: Executors,
    private readonly launches: readonly TiledLaunch[],
    private readonly uses: readonly SlotUse[],
  ) {
    this.nanoseconds = total(launches.map((launch) => launch.nanoseconds));
    this.sharedNanoseconds = total(launches.map(sharedNanosecondsOf));
  }

  run(slots: readonly Storage[]): void {
    const { memory, pool } = this.executors;
    const bound = new BoundSlots(memory);
    try {
      this.bind(slots, bound);
      pool?.expect(this.sharedNanoseconds, false);
      for (const launch of this.launches) {
        const kernel = this.prepare(launch, bound, ARGUMENTS_ADDRESS);
        if (pool?.hasHelpers && isWorthSharing(launch)) pool.share(kernel, launch.tiles, launch.nanoseconds);
        else for (let tile = 0; tile < launch.tiles; tile++) kernel.call(ARGUMENTS_ADDRESS, SCRATCH_ADDRESS, tile);
      }
      bound.copyResultsOut();
    } finally {
      bound.release();
    }
  }

  runAsync(slots: readonly Storage[]): Promise<void> {
    const ownSlots = [...slots];
    return this.executors.slicer.enqueue(async () => {
      const bound = new BoundSlots(this.executors.memory);
      try {
        this.bind(ownSlots, bound);
        await this.launchAsynchronously(bound);
        bound.copyResultsOut();
      } finally {
        bound.release();
      }
    });
  }

  /** The calling thread does the work until the driver has started, which it may never do. */
  private async launchAsynchronously(bound: BoundSlots): Promise<void> {
    const { launches } = this;
    const pool = this.nanoseconds >= WORTH_DRIVING_NANOSECONDS ? this.executors.pool : undefined;
    pool?.expect(this.nanoseconds, true);
    for (let next = 0; next < launches.length; next++) {
      if (pool?.canDrive) return this.drive(pool, launches.slice(next), bound);
      await this.runInSlices(launches[next], bound);
    }
  }

  private async runInSlices(launch: TiledLaunch, bound: BoundSlots): Promise<void> {
    const { slicer } = this.executors;
    for (let tile = 0; tile < launch.tiles; ) {
      if (slicer.isSliceOver) await slicer.waitForNextSlice();
      // A synchronous run may have replaced the arguments during the wait.
      const { call } = this.prepare(launch, bound, ARGUMENTS_ADDRESS);
      do call(ARGUMENTS_ADDRESS, SCRATCH_ADDRESS, tile++);
      while (tile < launch.tiles && !slicer.isSliceOver);
    }
  }

  private async drive(pool: WasmPool, launches: readonly TiledLaunch[], bound: BoundSlots): Promise<void> {
    const bytesOf = (launch: TiledLaunch): number => launch.arguments.length * ARGUMENT_BYTES;
    const region = this.executors.memory.reserve(total(launches.map(bytesOf)));
    try {
      let { address } = region;
      const driven = launches.map((launch) => {
        const words = [...this.prepare(launch, bound, address).publish(), address];
        address += bytesOf(launch);
        return { words, tiles: launch.tiles, sharedNanoseconds: sharedNanosecondsOf(launch) };
      });
      await pool.drive(driven);
    } finally {
      region.release();
    }
  }

  private bind(slots: readonly Storage[], bound: BoundSlots): void {
    for (let slot = 0; slot < this.uses.length; slot++) bound.add(slots[slot], this.uses[slot]);
    this.executors.memory.sweeper.sweepIfDue();
  }

  /** Writes the arguments of a launch at an address, and returns its kernel. */
  private prepare({ kernel, arguments: values }: TiledLaunch, { addresses }: BoundSlots, address: number): WasmKernel {
    const { doubles } = this.executors.memory;
    const first = address / ARGUMENT_BYTES;
    for (let position = 0; position < values.length; position++) {
      const value = values[position];
      doubles[first + position] = typeof value === "number" ? value : addresses[value.slot] + value.byteOffset;
    }
    return kernel as WasmKernel;
  }
}
