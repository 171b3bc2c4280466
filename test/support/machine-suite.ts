// The tests that every Machine must pass: its code agrees with the interpreter, and its lists and memory keep the
// promises of the interface.

import assert from "node:assert/strict";
import { before, describe, test } from "node:test";
import type { Machine } from "../../src/backends/cpu/machine.ts";
import { VectorBuilder } from "../../src/compiler/vector/builder.ts";
import { checkKernel, lanesOf, storageOf } from "./check-kernel.ts";
import { INSTRUCTION_CASES, longScalarCase } from "./instruction-cases.ts";
import { loadCode } from "./load-code.ts";
import { opCases } from "./op-cases.ts";
import { randomKernel } from "./random-kernel.ts";

const RANDOM_KERNELS = Number(process.env.MILLRACE_RANDOM_KERNELS ?? 40);
const TILE_LENGTH = 64;
const TILES = 20;
const LENGTH = TILES * TILE_LENGTH;

const READ = { read: true, written: false };
const WRITTEN = { read: false, written: true };
const UPDATED = { read: true, written: true };

const integers = (compute) => Int32Array.from({ length: LENGTH }, (_, at) => compute(at));
const contentsOf = (storage) => new Int32Array(storage.bytes().slice().buffer);
const slotAt = (slot, byteOffset = 0) => ({ slot, byteOffset });

/** `out[i] = a[i] op (b[i] + offset)`, with the arguments in that order. */
function elementwiseCode(machine: Machine, op) {
  const v = new VectorBuilder(lanesOf(machine, "narrow"));
  v.loop(0, TILE_LENGTH, v.lanes, (at) => {
    const terms = [
      [v.tile(), 4 * TILE_LENGTH],
      [at, 4],
    ];
    const [out, a, b] = [0, 1, 2].map((position) => v.pointer(v.argument(position), terms));
    v.store("b32", out, v.apply(op, v.load("b32", a), v.apply("i32.add", v.load("b32", b), v.splat(v.argument(3)))));
  });
  return v.finish();
}

const launchOf = (kernel, values, tiles = TILES) => ({ kernel, arguments: values, tiles, nanoseconds: 1e6 });

function additionList(machine: Machine, uses = [WRITTEN, READ, READ]) {
  const [add] = loadCode(machine, [elementwiseCode(machine, "i32.add")]);
  return machine.link([launchOf(add, [slotAt(0), slotAt(1), slotAt(2), 0])], uses);
}

const LIST_TESTS: Record<string, (machine: Machine, filled) => void | Promise<void>> = {
  "launches run in order, from several groups, at byte offsets"(machine, filled) {
    const [add, multiply] = loadCode(
      machine,
      ["i32.add", "i32.mul"].map((op) => elementwiseCode(machine, op)),
    );
    const [subtract] = loadCode(machine, [elementwiseCode(machine, "i32.sub")]);
    const secondHalf = slotAt(1, 4 * LENGTH);
    const launches = [
      launchOf(add, [slotAt(1), slotAt(2), slotAt(2), 1]),
      { ...launchOf(multiply, [secondHalf, slotAt(1), slotAt(2), -2]), nanoseconds: 10 },
      launchOf(subtract, [slotAt(0), secondHalf, slotAt(1), 0]),
    ];
    const list = machine.link(launches, [WRITTEN, WRITTEN, READ]);
    for (const factor of [1, 3]) {
      const slots = [filled(() => 0), machine.memory.allocatePinned(8 * LENGTH), filled((at) => factor * at)];
      list.run(slots);
      const expected = integers((at) => (2 * factor * at + 1) * (factor * at - 3));
      assert.deepEqual(contentsOf(slots[0]), expected);
      slots[1].release();
    }
  },

  "each tile runs exactly once"(machine, filled) {
    const [add] = loadCode(machine, [elementwiseCode(machine, "i32.add")]);
    const launches = [1, 2, 7, TILES].map((tiles) => launchOf(add, [slotAt(0), slotAt(0), slotAt(1), 1], tiles));
    const counts = filled(() => 0);
    machine.link(launches, [UPDATED, READ]).run([counts, filled(() => 0)]);
    const expected = integers((at) => launches.filter(({ tiles }) => at < tiles * TILE_LENGTH).length);
    assert.deepEqual(contentsOf(counts), expected);
  },

  "one storage may fill several slots"(machine, filled) {
    const [add] = loadCode(machine, [elementwiseCode(machine, "i32.add")]);
    const launch = launchOf(add, [slotAt(0), slotAt(1), slotAt(2), 0]);
    const shared = filled((at) => at);
    machine.link([launch, launch], [WRITTEN, READ, READ]).run([shared, shared, shared]);
    const expected = integers((at) => 4 * at);
    assert.deepEqual(contentsOf(shared), expected);
  },

  async "lists and slots may be empty"(machine) {
    const empty = machine.memory.allocate(0);
    const list = machine.link([], [UPDATED]);
    list.run([empty]);
    await list.runAsync([empty]);
    assert.equal(empty.bytes().length, 0);
  },

  "pinning and unpinning keep the contents"(machine, filled) {
    const list = additionList(machine, [UPDATED, READ, READ]);
    const [total, step] = [filled(() => 0), filled((at) => at)];
    for (const move of ["pin", "pin", "unpin", "unpin", "pin"]) {
      machine.memory[move](total);
      list.run([total, total, step]);
      machine.memory[move](step);
    }
    const expected = integers((at) => 5 * at);
    assert.deepEqual(contentsOf(total), expected);
  },

  "a kernel outlives the others of its group"(machine, filled) {
    const [add, multiply] = loadCode(
      machine,
      ["i32.add", "i32.mul"].map((op) => elementwiseCode(machine, op)),
    );
    add.dispose();
    const slots = [filled(() => 0), filled((at) => at)];
    machine.link([launchOf(multiply, [slotAt(0), slotAt(1), slotAt(1), 0])], [WRITTEN, READ]).run(slots);
    const expected = integers((at) => at * at);
    assert.deepEqual(contentsOf(slots[0]), expected);
  },

  async "many asynchronous runs of one list may be pending, with synchronous ones between"(machine, filled) {
    const list = additionList(machine);
    const ramp = filled((at) => at);
    const runs = Array.from({ length: 300 }, async (_, run) => {
      const slots = [filled(() => 0), ramp, filled(() => run)];
      if (run % 10 === 9) list.run(slots);
      else await list.runAsync(slots);
      const expected = integers((at) => at + run);
      assert.deepEqual(contentsOf(slots[0]), expected);
    });
    await Promise.all(runs);
  },
};

/** Registers the suite. `open` is called once, when the first test runs. */
export function testMachine(name: string, open: () => Machine): void {
  describe(`${name} machine`, () => {
    let machine: Machine;
    before(() => {
      machine = open();
    });

    const randomKernels = (width) => Array.from({ length: RANDOM_KERNELS }, (_, seed) => randomKernel(seed, width));
    const groups = { "vector ops": opCases, ...INSTRUCTION_CASES, "random kernels": randomKernels };
    for (const [group, casesFor] of Object.entries(groups)) {
      for (const width of ["narrow", "wide"] as const) {
        test(`${group}, ${width}`, () => {
          for (const kernelCase of casesFor(width, lanesOf(machine, width))) checkKernel(machine, kernelCase);
        });
      }
    }

    test("scalars have 64 bits", () => checkKernel(machine, longScalarCase()));

    for (const [title, body] of Object.entries(LIST_TESTS)) {
      test(title, () => body(machine, (compute) => storageOf(machine, integers(compute))));
    }
  });
}
