// A launch list as data for the pool's driver, which runs the whole of it in one native call.

import { MAX_ARGUMENTS } from "../../../compiler/vector/code.ts";
import { total } from "../../../core/arrays.ts";
import { internal } from "../../../core/errors.ts";
import type { Storage } from "../../../core/storage.ts";
import type { Running } from "../../../core/task.ts";
import type { LaunchList, LoadedKernel, TiledLaunch } from "../machine.ts";
import { isWorthSharing, WORTH_WAKING_NANOSECONDS } from "../work-sharing.ts";
import { LAUNCH, LIST, NANOSECONDS_PER_HELPER, SHARE_BYTES, SPIN_NANOSECONDS } from "./layout.ts";
import type { NativePool } from "./pool.ts";

export interface NativeKernel extends LoadedKernel {
  readonly address: number;
}

interface Sharing {
  readonly helpers: number;
  readonly shares: number;
  readonly nanosecondsAhead: number;
}

const ALONE: Sharing = { helpers: 0, shares: 1, nanosecondsAhead: 0 };

/** A worker that wakes for one launch stays for those that follow closely, so they all count towards waking it. */
function planSharing(launches: readonly TiledLaunch[], threads: number): Sharing[] {
  const plans = launches.map(() => ALONE);
  let nanosecondsAhead = 0;
  let mostTiles = 0;
  let pause = 0;
  for (let i = launches.length - 1; i >= 0; i--) {
    const { tiles, nanoseconds } = launches[i];
    if (!isWorthSharing(launches[i])) {
      pause += nanoseconds;
      continue;
    }
    const isFollowed = pause < SPIN_NANOSECONDS;
    nanosecondsAhead = nanoseconds + (isFollowed ? nanosecondsAhead : 0);
    mostTiles = Math.max(tiles, isFollowed ? mostTiles : 0);
    pause = 0;
    const helpers = Math.min(threads - 1, mostTiles - 1, Math.ceil(nanosecondsAhead / NANOSECONDS_PER_HELPER));
    plans[i] = { helpers, shares: Math.min(tiles, threads), nanosecondsAhead };
  }
  return plans;
}

const launchLength = (launch: TiledLaunch): number => LAUNCH.arguments + 2 * launch.arguments.length;

function encodeLaunch(words: Float64Array, launch: TiledLaunch, sharing: Sharing, slotCount: number): void {
  if (!(launch.tiles >= 1) || launch.arguments.length > MAX_ARGUMENTS) {
    throw internal(`a launch cannot have ${launch.tiles} tiles and ${launch.arguments.length} arguments.`);
  }
  words[LAUNCH.kernel] = (launch.kernel as NativeKernel).address;
  words[LAUNCH.tiles] = launch.tiles;
  words[LAUNCH.helpers] = sharing.helpers;
  words[LAUNCH.nanoseconds] = launch.nanoseconds;
  words[LAUNCH.nanosecondsAhead] = sharing.nanosecondsAhead;
  words[LAUNCH.shareBytes] = sharing.shares * SHARE_BYTES;
  words[LAUNCH.tilesPerShare] = Math.floor(launch.tiles / sharing.shares);
  words[LAUNCH.spareTiles] = launch.tiles % sharing.shares;
  words[LAUNCH.argumentCount] = launch.arguments.length;
  launch.arguments.forEach((argument, position) => {
    const isInteger = typeof argument === "number";
    if (!isInteger && argument.slot >= slotCount) {
      throw internal(`a launch names slot ${argument.slot} of a list that has ${slotCount}.`);
    }
    words[LAUNCH.arguments + 2 * position] = isInteger ? LIST.noSlot : LIST.slots + argument.slot;
    words[LAUNCH.arguments + 2 * position + 1] = isInteger ? argument : argument.byteOffset;
  });
}

export class NativeLaunchList implements LaunchList {
  private readonly words: Float64Array<ArrayBuffer>;
  /** Bound to the list's address, which would otherwise be boxed afresh for each call. */
  private readonly call: () => void;
  private readonly nanoseconds: number;
  /** Without this, optimised code may drop a storage once it has the address, and a collection may then free it. */
  running: readonly Storage[] | undefined = undefined;

  constructor(
    private readonly pool: NativePool,
    launches: readonly TiledLaunch[],
    private readonly slotCount: number,
  ) {
    this.nanoseconds = total(launches.map(({ nanoseconds }) => nanoseconds));
    let next = LIST.slots + slotCount;
    this.words = new Float64Array(new ArrayBuffer(8 * (next + total(launches.map(launchLength)) + 1)));
    this.call = pool.run.bind(undefined, pool.system.addressOf(this.words.buffer));
    this.words[LIST.firstLaunch] = next;
    planSharing(launches, pool.threads).forEach((sharing, i) => {
      encodeLaunch(this.words.subarray(next), launches[i], sharing, slotCount);
      next += launchLength(launches[i]);
      if (sharing.helpers > 0) pool.startWorkers();
    });
  }

  run(slots: readonly Storage[]): void {
    this.running = slots;
    this.fillSlots(this.words, slots);
    this.call();
    this.running = undefined;
  }

  async runAsync(slots: readonly Storage[]): Promise<void> {
    const words = this.words.slice();
    this.fillSlots(words, slots);
    await this.pool.runAsync(words.buffer, [...slots]);
  }

  start(slots: readonly Storage[]): Running | undefined {
    if (this.nanoseconds < WORTH_WAKING_NANOSECONDS) return undefined;
    const words = this.words.slice();
    this.fillSlots(words, slots);
    return this.pool.start(words.buffer, [...slots]);
  }

  private fillSlots(words: Float64Array, slots: readonly Storage[]): void {
    for (let slot = 0; slot < this.slotCount; slot++) words[LIST.slots + slot] = slots[slot].address;
  }
}
