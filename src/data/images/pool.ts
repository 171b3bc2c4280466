// The workers that decode images, which all data sets share. They start as there is work for them, and end after a while
// without any.

import { startImageWorker } from "#image-workers";
import { info } from "../../devices/info.ts";
import type { ImageJob } from "./pixels.ts";
import type { ImageWorker } from "./workers.ts";

/** Each loads the package. So many give several thousand photos a second. */
const MOST_WORKERS = 8;
const IDLE_MILLISECONDS = 30_000;

const pool = new Set<PoolMember>();
let canHaveWorkers = true;

/** The collector does not count shared memory, so what is dropped may stay for long. */
let spareMemory: Uint8Array[] = [];

export function takeSharedMemory(length: number): Uint8Array {
  const place = spareMemory.findLastIndex((memory) => memory.length === length);
  return place < 0 ? new Uint8Array(new SharedArrayBuffer(length)) : spareMemory.splice(place, 1)[0];
}

export function giveBackSharedMemory(memory: Uint8Array): void {
  if (pool.size > 0) spareMemory.push(memory);
}

class PoolMember {
  /** Who waits for each of its jobs, in order. */
  readonly waiting: ((done: number) => void)[] = [];
  private readonly worker: ImageWorker | undefined;
  private idleTimer: ReturnType<typeof setTimeout> | undefined = undefined;
  private hasAnswered = false;

  constructor() {
    this.worker = startImageWorker({ onMessage: (done) => this.receive(done as number), onLoss: () => this.end() });
    if (this.worker) pool.add(this);
    else this.end();
  }

  /** Gives how many of the files were done, which is none if the worker is lost. */
  run(job: ImageJob): Promise<number> {
    clearTimeout(this.idleTimer);
    this.worker?.setAwaited(true);
    this.worker?.send(job);
    return new Promise((resolve) => this.waiting.push(resolve));
  }

  private receive(done: number): void {
    this.hasAnswered = true;
    this.waiting.shift()?.(done);
    if (this.waiting.length > 0) return;
    this.worker?.setAwaited(false);
    this.idleTimer = setTimeout(() => this.end(), IDLE_MILLISECONDS).unref();
  }

  private end(): void {
    pool.delete(this);
    this.worker?.stop();
    if (pool.size === 0) spareMemory = [];
    if (!this.hasAnswered) canHaveWorkers = false;
    for (const resolve of this.waiting.splice(0)) resolve(0);
  }
}

/** Undefined where there can be no workers. Give it its job at once. */
export function leastBusyWorker(): Pick<PoolMember, "run"> | undefined {
  const areAllBusy = [...pool].every(({ waiting }) => waiting.length > 0);
  if (canHaveWorkers && areAllBusy && pool.size < Math.min(info().threads, MOST_WORKERS)) new PoolMember();
  return [...pool].sort((a, b) => a.waiting.length - b.waiting.length)[0];
}
