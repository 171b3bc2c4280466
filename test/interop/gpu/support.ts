// Runs primitives on the GPU back end, below the runtime's devices.

import assert from "node:assert/strict";
import { openGpu } from "../../../src/backends/webgpu/open.ts";
import { bytesOf } from "../../../src/compiler/schedule/memory-plan.ts";
import { readElements, writeElements } from "../../../src/core/elements.ts";
import { runTaskAsync } from "../../../src/core/task.ts";
import { Program } from "../../../src/runtime/program.ts";
import { Workspace } from "../../../src/runtime/workspace.ts";
import { backendNamed, generatedNames } from "../../support/backends.ts";
import { settings } from "./adapter.ts";

export const reference = backendNamed("reference");

/** It has the fewest bindings and the smallest buffers that WebGPU allows. */
export async function openMinimalGpu() {
  settings.minimalLimits = true;
  return openGpu(backendNamed(generatedNames[0]));
}

/** Leaves the bytes on the GPU alone, so that not even a small integer kernel stays on the host. */
export function moveToGpu(backend, storage) {
  if (storage.byteLength > 0 && !storage.fetch) backend.processors.residence.forWriting(storage, []);
}

/** Every other input counts as stable, and the program runs twice, so that kept results and recycled buffers are used. */
export async function elementsOn(backend, inputs, outputs, { startOnGpu = true, runs = 2 } = {}) {
  const primitives = inputs.map(({ value }) => value.primitive);
  const stableInputs = new Set(primitives.filter((_, at) => at % 2 === 1));
  const source = { inputs: primitives, outputs: outputs.map((output) => output.primitive), stableInputs };
  const program = new Program(source, new Workspace(backend));
  const storages = inputs.map(({ value, elements }) => {
    const storage = backend.memory.allocate(bytesOf(value.primitive));
    writeElements(storage, value.dtype, elements);
    if (backend.accelerator && startOnGpu) moveToGpu(backend, storage);
    return storage;
  });
  let results = [];
  for (let run = 0; run < runs; run++) {
    for (const result of results) result.release();
    results = await runTaskAsync(program.run(storages));
  }
  await Promise.all(results.map((result) => result.fetch?.()));
  const elements = outputs.map(({ dtype }, at) => readElements(results[at], dtype).slice());
  for (const storage of [...results, ...storages]) storage.release();
  program.dispose();
  return elements;
}

/** Zeros of either sign count as equal: which one a maximum gives is up to the target. */
export function assertSame(actual, expected, what) {
  expected.forEach((elements, output) => {
    const got = actual[output];
    assert.equal(got.length, elements.length, what);
    const at = elements.findIndex((element, place) => element !== got[place] && !Object.is(element, got[place]));
    assert.equal(at, -1, `${what}: element ${at} of output ${output} is ${got[at]}, not ${elements[at]}`);
  });
}
