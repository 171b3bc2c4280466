// Kernels and tools that the tests of native targets share.

import { nativeTargets, openNativeMachine } from "#native";
import { VectorBuilder } from "../../../../src/compiler/vector/builder.ts";
import type { KernelCode } from "../../../../src/compiler/vector/code.ts";
import { times } from "../../../../src/core/arrays.ts";
import { loadCode } from "../../../support/load-code.ts";

export const TARGET_NAMES = nativeTargets().names;

/** Test options for what needs a native target. */
export const NATIVE_ONLY = { skip: nativeTargets().reason ?? false };

/** For tests of what all native targets share. */
export const openAnyMachine = (threads?: number) => openNativeMachine(TARGET_NAMES.at(-1), threads);

/** Each tile counts to argument 1 in steps of 1, and adds the count to its own 32-bit cell of argument 0. */
export function countingCode(machine): KernelCode {
  const v = new VectorBuilder(machine.target.vectorBytes / 4);
  const cell = v.volatile(v.pointer(v.argument(0), [[v.tile(), 4]]));
  const count = v.accumulator(v.load("b32", cell, 1));
  v.loop(0, v.argument(1), 1, () => v.update(count, "i32.add", count, v.constant([1])));
  v.store("b32", cell, count, 1);
  return v.finish();
}

/** Returns a list of one counting launch, and its one slot. */
export function countingList(machine, tiles: number, steps: number) {
  const [kernel] = loadCode(machine, [countingCode(machine)]);
  const launch = { kernel, arguments: [{ slot: 0, byteOffset: 0 }, steps], tiles, nanoseconds: 1e6 };
  const cells = machine.memory.allocate(4 * tiles);
  cells.bytes().fill(0);
  return { list: machine.link([launch], [{ read: true, written: true }]), cells };
}

export const integersOf = (storage) => [...new Int32Array(storage.bytes().slice().buffer)];

/** A convolution's loop nest, with a register-filling tile and an epilogue that has many constants of its own. */
export function convolutionCode(lanes: number, rows: number, vectors: number): KernelCode {
  const v = new VectorBuilder(lanes);
  const [out, input, weights, bias, ...sizes] = times(14, (position) => v.argument(position));
  const vectorAt = (base, terms, column) => v.pointer(base, terms, 4 * lanes * column);
  v.loop(0, sizes[0], 1, (image) => {
    v.loop(0, sizes[1], 1, (y) => {
      v.loop(0, sizes[2], rows, (x) => {
        const pixel = v.sum([image, y, x].map((counter, axis) => [v.scalar("mul", counter, sizes[3 + axis]), 1]));
        const sums = times(rows, () => times(vectors, () => v.accumulator(v.constant([0]))));
        v.loop(0, sizes[6], 1, (tap) => {
          const start = v.scalar("add", pixel, v.scalar("mul", tap, sizes[7]));
          const starts = times(rows, (row) => v.scalar("min", v.scalar("add", start, row), sizes[8]));
          v.loop(0, sizes[9], 1, (k) => {
            const weightTerms = [tap, k].map((counter, axis) => [counter, 4 * lanes * vectors * (axis === 0 ? 64 : 1)]);
            const loaded = times(vectors, (column) => v.load("b32", vectorAt(weights, weightTerms, column)));
            sums.forEach((rowSums, row) => {
              const terms = [starts[row], k].map((scalar, axis) => [scalar, axis === 0 ? 256 : 4]);
              const factor = v.broadcast("b32", v.pointer(input, terms));
              for (const [column, sum] of rowSums.entries()) v.update(sum, "f32.fma", factor, loaded[column], sum);
            });
          });
        });
        sums.flat().forEach((sum, position) => {
          const biased = v.apply("f32.add", v.settle(sum), v.load("b32", vectorAt(bias, [], position % vectors)));
          const coefficients = times(20, (power) => v.constant([0x3f000000 + power]));
          const result = coefficients.reduce((partial, coefficient) =>
            v.apply("f32.fma", partial, biased, coefficient),
          );
          v.store("b32", vectorAt(out, [[pixel, 4]], position), result);
        });
      });
    });
  });
  return v.finish();
}

/** Keeps `count` vectors alive at once. */
export function hoard(v, cell, count) {
  let latest = v.load("b32", v.pointer(cell));
  const kept = times(count, () => {
    latest = v.apply("i32.add", v.shift("i32.shiftRight", latest, 1), v.constant([0x9e3779b9]));
    return latest;
  });
  const sum = kept.reduceRight((partial, vector) => v.apply("i32.sub", vector, partial));
  v.store("b32", v.pointer(cell), sum);
}
