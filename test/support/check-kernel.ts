// Runs one kernel on a machine and in the interpreter, and demands the same bytes in every buffer.

import assert from "node:assert/strict";
import type { Machine } from "../../src/backends/cpu/machine.ts";
import { type Scalar, VectorBuilder } from "../../src/compiler/vector/builder.ts";
import type { KernelCode } from "../../src/compiler/vector/code.ts";
import type { Storage } from "../../src/core/storage.ts";
import { interpretCode } from "./interpret-code.ts";
import { LANE_ARRAYS, type LaneType } from "./lane-ops.ts";
import { loadCode } from "./load-code.ts";

/** Whether a kernel has 64-bit lanes. */
export type Width = "narrow" | "wide";

export interface KernelCase {
  readonly label: string;
  readonly width: Width;
  /** An array is passed by address, and compared afterwards. */
  readonly arguments: readonly (ArrayBufferView | number)[];
  readonly tiles?: number;
  /** Compares as this type, so that any NaN equals any other. */
  readonly compareAs?: LaneType;
  readonly write: (v: VectorBuilder, ...values: Scalar[]) => void;
}

export const lanesOf = (machine: Machine, width: Width): number =>
  machine.target.vectorBytes / (width === "wide" ? 8 : 4);

/** Gives seeded integers in [0, limit). */
export function seededIntegers(seed: number): (limit: number) => number {
  let state = Math.imul(seed, 0x632be5ab);
  return (limit) => {
    state = (state + 0x9e3779b9) | 0;
    const mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    const remixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((remixed ^ (remixed >>> 16)) >>> 0) % limit;
  };
}

export function noise(byteLength: number, seed = 1): Uint8Array {
  const below = seededIntegers(seed);
  return Uint8Array.from({ length: Math.ceil(byteLength / 8) * 8 }, () => below(256));
}

const bytesOf = (view: ArrayBufferView) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

export function storageOf(machine: Machine, contents: ArrayBufferView): Storage {
  const storage = machine.memory.allocate(contents.byteLength);
  storage.bytes().set(bytesOf(contents));
  return storage;
}

function runOnMachine(machine: Machine, code: KernelCode, { arguments: values, tiles = 1 }: KernelCase) {
  const slots: Storage[] = [];
  const launchArguments = values.map((value) =>
    typeof value === "number" ? value : { slot: slots.push(storageOf(machine, value)) - 1, byteOffset: 0 },
  );
  const [kernel] = loadCode(machine, [code]);
  const uses = slots.map(() => ({ read: true, written: true }));
  machine.link([{ kernel, arguments: launchArguments, tiles, nanoseconds: 1e6 }], uses).run(slots);
  kernel.dispose();
  return slots.map((storage) => storage.bytes().slice());
}

function runInInterpreter(vectorBytes: number, code: KernelCode, kernelCase: KernelCase, fused: boolean) {
  const placed = [];
  let end = code.scratchBytes;
  const callArguments = kernelCase.arguments.map((value) => {
    if (typeof value === "number") return value;
    placed.push({ contents: bytesOf(value), start: end });
    end += value.byteLength;
    return end - value.byteLength;
  });
  const bytes = new Uint8Array(end);
  for (const { contents, start } of placed) bytes.set(contents, start);
  const memory = new DataView(bytes.buffer);
  for (let tile = 0; tile < (kernelCase.tiles ?? 1); tile++) {
    interpretCode(code, { vectorBytes, memory, arguments: callArguments, tile, scratch: 0, fused });
  }
  return placed.map(({ contents, start }) => bytes.slice(start, start + contents.length));
}

export function checkKernel(machine: Machine, kernelCase: KernelCase): void {
  const builder = new VectorBuilder(lanesOf(machine, kernelCase.width));
  kernelCase.write(builder, ...kernelCase.arguments.map((_, position) => builder.argument(position)));
  const code = builder.finish();
  const View = LANE_ARRAYS[kernelCase.compareAs ?? "i32"];
  const typed = (buffers) => buffers.map((bytes) => new View(bytes.buffer));
  const interpret = (fused) => typed(runInInterpreter(machine.target.vectorBytes, code, kernelCase, fused));
  const expected = interpret(false);
  let expectedIfFused: typeof expected | undefined;
  typed(runOnMachine(machine, code, kernelCase)).forEach((buffer, slot) => {
    buffer.forEach((actual, at) => {
      if (Object.is(actual, expected[slot][at])) return;
      expectedIfFused ??= interpret(true);
      const place = `${kernelCase.label} (${kernelCase.width}), buffer ${slot}, element ${at}`;
      assert.equal(actual, expectedIfFused[slot][at], `${place}: got ${actual}, expected ${expected[slot][at]}`);
    });
  });
}
