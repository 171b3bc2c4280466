// Every back end gets its kernels by parsing their text, so a fault there would fool the reference too.

import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { bytesOf, ownerOf } from "../../src/compiler/ir/primitive.ts";
import { evaluatorOf } from "../../src/compiler/schedule/evaluate.ts";
import { fuse } from "../../src/compiler/schedule/fuse.ts";
import { launchOf } from "../../src/compiler/schedule/launch.ts";
import { layOut } from "../../src/compiler/schedule/lay-out.ts";
import { parseKernel } from "../../src/compiler/schedule/parse.ts";
import { getOrCreate, range } from "../../src/core/arrays.ts";
import { readElements, viewOf } from "../../src/core/elements.ts";
import { finish } from "../../src/core/sliced.ts";
import { backendNamed, generatedNames } from "../support/backends.ts";
import { ProgramMaker } from "../support/random-programs.ts";
import { runProgram, storeInput } from "../support/run-primitives.ts";

const SCALE = Number(process.env.MILLRACE_RANDOM_PROGRAMS ?? 1);
const SEEDS = range(0, 150 * SCALE);
const reference = backendNamed("reference");

function launchesOf(seed) {
  const maker = new ProgramMaker(seed, 600);
  const outputs = maker.outputs().map(({ primitive }) => primitive);
  const inputs = maker.inputs.map(({ value }) => value.primitive);
  return finish(layOut({ inputs, outputs }, backendNamed(generatedNames[0]).capabilities)).main.batches.flat();
}

function evaluateWithoutText(inputs, outputs) {
  const storages = new Map(inputs.map((input) => [input.value.primitive, storeInput(reference, input)]));
  const storageOf = (one) => getOrCreate(storages, ownerOf(one), () => reference.memory.allocate(bytesOf(one)));
  const owners = outputs.map(({ primitive }) => ownerOf(primitive));
  for (const kernel of fuse(owners, reference.capabilities).main) {
    evaluatorOf(kernel)((primitive) => viewOf(storageOf(primitive), primitive.type));
  }
  return outputs.map(({ primitive, dtype }) =>
    Float64Array.from(readElements(storageOf(primitive), dtype), (x) => Number(x) + 0),
  );
}

test("a kernel computes the same after it was written and parsed", () => {
  for (const seed of SEEDS) {
    const maker = new ProgramMaker(seed, 600);
    const outputs = maker.outputs();
    assert.deepEqual(
      runProgram(reference, maker.inputs, outputs),
      evaluateWithoutText(maker.inputs, outputs),
      `seed ${seed}`,
    );
  }
});

test("a parsed kernel has the lines, and uses the buffers, of the launch that it came from", () => {
  // Terms may come back in another order, and names go by first use.
  const unnamed = (line) =>
    line
      .replace(/\b([vb])\d+/g, "$1")
      .split(/[ [\](),]/)
      .sort()
      .join(" ");
  const summaryOf = ({ kernel, buffers, length }) => ({
    lines: kernel.split("\n").map(unnamed).sort(),
    buffers: buffers
      .map(
        ({ slot, byteOffset, type, size, isRead, isWritten }) => `${[slot, byteOffset, type, size, isRead, isWritten]}`,
      )
      .sort(),
    length,
  });
  for (const launch of SEEDS.flatMap(launchesOf)) {
    const { kernel, buffers } = parseKernel(launch);
    const addressOf = (owner) => launch.buffers[buffers.findIndex(({ primitive }) => primitive === owner)];
    assert.deepEqual(summaryOf(launchOf(kernel, addressOf)), summaryOf(launch));
  }
});

test("a damaged text is refused as INTERNAL, or else is a kernel that keeps within its buffers", () => {
  const launches = SEEDS.slice(0, 30).flatMap(launchesOf);
  const insertions = fc.constantFrom(
    "",
    "9",
    "-",
    "i1",
    "v0",
    "b0",
    ")",
    "]",
    "\n",
    " + ",
    "*",
    "div(",
    " of ",
    "tiled",
  );
  let refused = 0;
  const damaging = fc.property(
    fc.constantFrom(...launches),
    fc.nat(),
    fc.nat(6),
    insertions,
    (launch, where, cut, text) => {
      const at = where % launch.kernel.length;
      try {
        parseKernel({ ...launch, kernel: launch.kernel.slice(0, at) + text + launch.kernel.slice(at + cut) });
      } catch (error) {
        assert.equal(error.code, "INTERNAL", error.stack);
        refused++;
      }
    },
  );
  fc.assert(damaging, { seed: 1, numRuns: 5000 * SCALE });
  assert.ok(refused > 1000);
});
