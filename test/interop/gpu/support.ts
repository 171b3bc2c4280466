// Runs primitives on the GPU back end, below the runtime's devices.

import assert from "node:assert/strict";
import { openGpu } from "../../../src/backends/gpu/open.ts";
import { readElements } from "../../../src/core/elements.ts";
import { runTaskAsync } from "../../../src/core/task.ts";
import { backendNamed, generatedNames } from "../../support/backends.ts";
import { programOf, storeInput } from "../../support/run-primitives.ts";
import { settings } from "./adapter.ts";

export const reference = backendNamed("reference");

/** It has the fewest bindings and the smallest buffers that WebGPU allows. */
export async function openMinimalGpu() {
  settings.minimalLimits = true;
  return openGpu(backendNamed(generatedNames[0]));
}

/** Leaves the bytes on the GPU alone, so that not even a small integer kernel stays on the host. */
export function moveToGpu(backend, storage) {
  if (storage.byteLength > 0 && !storage.fetch) backend.resources.residence.forWriting(storage, []);
}

/** The program runs twice, so that kept results and recycled buffers are used. */
export async function elementsOn(backend, inputs, outputs, { startOnGpu = true, runs = 2 } = {}) {
  const program = programOf(backend, inputs, outputs);
  const storages = inputs.map((input) => storeInput(backend, input));
  if (backend.accelerator && startOnGpu) for (const storage of storages) moveToGpu(backend, storage);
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
