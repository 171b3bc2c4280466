// Runs primitives on a back end, as the runtime does or with every result in storage of its own.

import assert from "node:assert/strict";
import { bytesOf } from "../../src/compiler/ir/primitive.ts";
import { layOut } from "../../src/compiler/schedule/lay-out.ts";
import { slotOfInput } from "../../src/compiler/schedule/schedule.ts";
import { readElements, writeElements } from "../../src/core/elements.ts";
import { finish } from "../../src/core/sliced.ts";
import { runTask } from "../../src/core/task.ts";
import { LoadedSchedule } from "../../src/runtime/loaded-schedule.ts";
import { Workspace } from "../../src/runtime/workspace.ts";

/** Adding 0 turns -0 into 0: which zero a maximum gives is up to the target. */
function numbersOf(storage, { dtype }) {
  const elements = readElements(storage, dtype);
  const numbers = new Float64Array(elements.length);
  for (let at = 0; at < numbers.length; at++) numbers[at] = Number(elements[at]) + 0;
  return numbers;
}

/** Every other input counts as stable, so that a second run uses kept results. */
export function programOf(backend, inputs, outputs) {
  const primitives = inputs.map(({ value }) => value.primitive);
  const stableInputs = new Set(primitives.filter((_, at) => at % 2 === 1));
  const source = { inputs: primitives, outputs: outputs.map((output) => output.primitive), stableInputs };
  return new LoadedSchedule(structuredClone(finish(layOut(source, backend.capabilities))), new Workspace(backend));
}

export function storeInput(backend, { value, elements }) {
  const storage = backend.memory.allocate(bytesOf(value.primitive));
  writeElements(storage, value.dtype, elements);
  return storage;
}

/** Gives the results of a second run. */
export function runProgram(backend, inputs, outputs) {
  const program = programOf(backend, inputs, outputs);
  const storages = inputs.map((input) => storeInput(backend, input));
  runTask(program.run(storages));
  const results = runTask(program.run(storages));
  program.dispose();
  return outputs.map((output, at) => numbersOf(results[at], output));
}

export function runInOwnStorage(backend, inputs, outputs, allocate) {
  const [given, wanted] = [inputs.map(({ value }) => value.primitive), outputs.map(({ primitive }) => primitive)];
  const capabilities = { ...backend.capabilities, sharesStorage: false };
  const { main, constants, outputSlots, slotCount } = finish(layOut({ inputs: given, outputs: wanted }, capabilities));
  assert.deepEqual(constants, []);
  const slots = [backend.memory.allocate(0), ...given.map((primitive) => allocate(bytesOf(primitive)))];
  for (const { slot, bytes } of [...main.allocations, ...main.temporaries]) slots[slot] = allocate(bytes);
  inputs.forEach(({ value, elements }, position) => {
    writeElements(slots[slotOfInput(position)], value.dtype, elements);
  });
  const routine = backend.load(main.batches.flat(), slotCount);
  routine.run(slots);
  routine.dispose();
  const numbers = outputs.map((output, at) => numbersOf(slots[outputSlots[at]], output));
  for (const slot of slots) slot.release();
  return numbers;
}
