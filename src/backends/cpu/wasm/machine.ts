// The portable target: kernels become WebAssembly SIMD functions over one linear memory, which worker threads share
// where the host allows it.

import { availableThreads } from "#wasm-workers";
import type { Target } from "../../../compiler/vector/target.ts";
import type { Machine } from "../machine.ts";
import { assemble } from "./assembler.ts";
import { examineEngine, requireSimd } from "./engine.ts";
import { loadKernels } from "./kernels.ts";
import { type Executors, WasmLaunchList } from "./launch-list.ts";
import { LinearMemory } from "./memory.ts";
import { WasmPool } from "./pool.ts";
import { TimeSlicer } from "./time-slicer.ts";
import { vectorEmitters } from "./vector-ops.ts";
import { VECTOR_BYTES } from "./writer.ts";

/** Each worker is a JavaScript engine of its own, so a large computer gets more only if it asks. */
const MOST_DEFAULT_THREADS = 8;
const TILE_SHARE_OF_REGISTERS = 0.8;

let commonMemory: LinearMemory | undefined;

/** All the machines of a JavaScript thread use one memory, so that storage which one has pinned works in another. */
function memoryOfThisThread(): LinearMemory {
  requireSimd();
  commonMemory ??= new LinearMemory();
  return commonMemory;
}

/**
 * Its workers, once started, last as long as the JavaScript thread that opens it.
 * @param memory Given by tests that need one of their own.
 */
export function openWasmMachine(wantedThreads?: number, memory = memoryOfThisThread()): Machine {
  const threads = memory.isShared ? (wantedThreads ?? Math.min(availableThreads(), MOST_DEFAULT_THREADS)) : 1;
  const pool = threads > 1 ? new WasmPool(memory, threads) : undefined;
  const executors: Executors = { memory, pool, slicer: new TimeSlicer() };
  const engine = examineEngine(memory);
  const emitters = vectorEmitters(engine.hasRelaxedSimd);
  const target: Target = {
    name: "wasm",
    vectorBytes: VECTOR_BYTES,
    // An engine loads a step's operands ahead. On x86-64, tiles of 4 x 2 sums reached 32 GFLOP/s on Node 20 and 45 on
    // Node 26, and larger ones spilled or gained nothing.
    vectorRegisters: Math.floor(TILE_SHARE_OF_REGISTERS * engine.registers),
    hasFusedMultiplyAdd: engine.hasRelaxedSimd,
    level1CacheBytes: 32 * 1024,
    level2CacheBytes: 256 * 1024,
  };
  return {
    target,
    threads,
    memory,
    assemble: (code) => ({ bytes: Uint8Array.from(assemble(code, engine, emitters)), entry: 0 }),
    load: (binaries) => loadKernels(binaries, memory),
    link: (launches, slots) => new WasmLaunchList(executors, launches, slots),
  };
}
