// A launch whose tiles record that they ran, and on which thread.

import assert from "node:assert/strict";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Machine } from "../../../../src/backends/cpu/machine.ts";
import { SCRATCH_ADDRESS } from "../../../../src/backends/cpu/wasm/layout.ts";
import { VectorBuilder } from "../../../../src/compiler/vector/builder.ts";
import { loadCode } from "../../../support/load-code.ts";

const TILES = 200;
const PASSES = 50_000;
/** A tile's count, then the address of its thread's scratch. */
const RECORD_BYTES = 8;

/** Workers start when they will, so a test repeats its run until they show. */
export async function untilTrue(attempt: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = performance.now() + 120_000;
  while (!(await attempt())) {
    assert.ok(performance.now() < deadline, "the workers took no part");
    await nextTurn();
  }
}

export class Probe {
  readonly kernel;

  /** @param step What each pass adds, so that probes can have different code. */
  constructor(
    private readonly machine: Machine,
    private readonly step = 1,
  ) {
    const v = new VectorBuilder(4);
    const field = (offset) => v.pointer(v.argument(0), [[v.tile(), RECORD_BYTES]], offset);
    const count = v.accumulator(v.load("b32", field(0), 1));
    v.loop(0, v.argument(1), 1, () => v.update(count, "i32.add", count, v.constant([step])));
    v.store("b32", field(0), count, 1);
    v.store("b32", field(4), v.splat(v.scratch(4)), 1);
    [this.kernel] = loadCode(machine, [v.finish()]);
  }

  /** Checks that each tile ran once, and gives the threads that took part. */
  run(storage = this.newRecords(), byteOffset = 0) {
    this.listFor(storage, byteOffset).run([storage]);
    return this.threadsIn(storage, byteOffset);
  }

  async runAsync(storage = this.newRecords(), byteOffset = 0) {
    await this.listFor(storage, byteOffset).runAsync([storage]);
    return this.threadsIn(storage, byteOffset);
  }

  private newRecords() {
    return this.machine.memory.allocate(TILES * RECORD_BYTES);
  }

  private listFor(storage, byteOffset) {
    storage.bytes(byteOffset, TILES * RECORD_BYTES).fill(0);
    const launch = {
      kernel: this.kernel,
      arguments: [{ slot: 0, byteOffset }, PASSES],
      tiles: TILES,
      nanoseconds: 1e7,
    };
    return this.machine.link([launch], [{ read: true, written: true }]);
  }

  private threadsIn(storage, byteOffset): Set<number | "caller"> {
    const words = new Uint32Array(storage.bytes(byteOffset, TILES * RECORD_BYTES).slice().buffer);
    const [counts, scratches] = [0, 1].map((field) => [...words.filter((_, at) => at % 2 === field)]);
    assert.deepEqual(new Set(counts), new Set([PASSES * this.step]));
    return new Set(scratches.map((address) => (address === SCRATCH_ADDRESS ? "caller" : address)));
  }
}
