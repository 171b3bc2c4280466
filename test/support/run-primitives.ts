// Runs primitives on a back end, as the runtime does or with every result in storage of its own.

import { ownerOf } from "../../src/compiler/ir/primitive.ts";
import { fuse } from "../../src/compiler/schedule/fuse.ts";
import { sourcesOf, targetsOf } from "../../src/compiler/schedule/kernel.ts";
import { bytesOf } from "../../src/compiler/schedule/memory-plan.ts";
import { readElements, writeElements } from "../../src/core/elements.ts";
import { runTask } from "../../src/core/task.ts";
import { Program } from "../../src/runtime/program.ts";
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
  return new Program(source, new Workspace(backend));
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
  const results = outputs.map((output) => ownerOf(output.primitive));
  const { main } = fuse(results, { target: backend.target });
  const given = inputs.map(({ value }) => value.primitive);
  const primitives = [...new Set([...given, ...results, ...main.flatMap(targetsOf), ...main.flatMap(sourcesOf)])];
  const slots = primitives.map((primitive) => allocate(bytesOf(primitive)));
  inputs.forEach(({ value, elements }, slot) => {
    writeElements(slots[slot], value.dtype, elements);
  });
  const routine = backend.compile(
    main,
    (primitive) => ({ slot: primitives.indexOf(primitive), byteOffset: 0 }),
    slots.length,
  );
  routine.run(slots);
  routine.dispose();
  const numbers = outputs.map((output, at) => numbersOf(slots[primitives.indexOf(results[at])], output));
  for (const slot of slots) slot.release();
  return numbers;
}
