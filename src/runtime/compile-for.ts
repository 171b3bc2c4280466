// Where tensors meet the compiler: what a program assumes of them, as its input types and as a key for caches.

import type { Backend } from "../backends/backend.ts";
import { referenceBackend } from "../backends/reference/backend.ts";
import type { Primitive, StoredElements } from "../compiler/ir/primitive.ts";
import { compile } from "../compiler/program/compile.ts";
import type { Segment } from "../compiler/program/plan.ts";
import type { CompileOptions, InputType, Program } from "../compiler/program/program.ts";
import { layOut } from "../compiler/schedule/lay-out.ts";
import { withAmbient } from "../core/ambient.ts";
import { getOrCreate } from "../core/arrays.ts";
import { holdsObjects } from "../core/dtype.ts";
import { byteKey, copyOfStored, viewOf } from "../core/elements.ts";
import type { Key } from "../core/keyed-cache.ts";
import { finish, type Sliced } from "../core/sliced.ts";
import { runTask } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import { LoadedSchedule } from "./loaded-schedule.ts";
import { isPassOn } from "./optimizers.ts";
import { resourceOf, VariableResource } from "./resource.ts";
import { NOT_RECORDING } from "./timeline.ts";
import { Workspace } from "./workspace.ts";

export function inputTypesOf(inputs: readonly Tensor[], hostPositions: readonly number[]): InputType[] {
  const firstPositions = new Map<VariableResource, number>();
  return inputs.map((input, position) => {
    const { dtype, sizes: shape, type } = input;
    const elements = hostPositions.includes(position) ? copyOfStored(input.storage, dtype) : undefined;
    const resource = resourceOf(input);
    const variable =
      resource instanceof VariableResource
        ? { dtype: resource.dtype, first: getOrCreate(firstPositions, resource, () => position) }
        : undefined;
    return { dtype, shape, contents: type.contents, elements, resourceName: resource?.name, variable };
  });
}

/** The same for the hot path of a call, where it makes no object for each input. */
export function addInputsToKey(key: Key, inputs: readonly Tensor[], hostPositions: readonly number[]): void {
  let firstPositions: Map<VariableResource, number> | undefined;
  for (let position = 0; position < inputs.length; position++) {
    const input = inputs[position];
    key.add(input.dtype);
    key.addNumbers(input.sizes);
    const resource = resourceOf(input);
    if (!(resource instanceof VariableResource)) continue;
    firstPositions ??= new Map();
    if (!firstPositions.has(resource)) firstPositions.set(resource, position);
    key.add(firstPositions.get(resource));
    key.add(resource.dtype);
    if (resource.contents) key.addNumbers(resource.contents.shape);
    else key.add(undefined);
  }
  for (const position of hostPositions) {
    const input = inputs.at(position);
    if (!input) continue;
    if (input.dtype === "string")
      for (const bytes of input.storage.objects ?? []) key.add(byteKey(bytes as Uint8Array));
    else if (!holdsObjects(input.dtype)) {
      for (const element of viewOf(input.storage, input.dtype)) {
        key.add(element);
        if (typeof element === "bigint") key.addNumber(Number(element));
      }
    }
  }
}

function computeOn(backend: Backend, result: Primitive): StoredElements {
  // Compiling cannot wait for an accelerator.
  const host = backend.accelerator ? referenceBackend(backend.memory) : backend;
  const schedule = finish(layOut({ inputs: [], outputs: [result] }, host.capabilities));
  // What the back end generates depends on the code that it has already, and must not shift the program's numbers.
  const loaded = withAmbient({ compilation: undefined }, () => new LoadedSchedule(schedule, new Workspace(host)));
  try {
    const [storage] = withAmbient({ recording: NOT_RECORDING }, () => runTask(loaded.run([])));
    const elements = copyOfStored(storage, result.type === "object" ? "string" : result.type);
    storage.release();
    return elements;
  } finally {
    loaded.dispose();
  }
}

export function optionsFor({ capabilities }: Backend, deviceType: string): CompileOptions {
  return {
    capabilities,
    foldsConstants: isPassOn(deviceType, "constantFolding"),
    fusesOps: isPassOn(deviceType, "remapping"),
  };
}

export function compileFor(
  backend: Backend,
  deviceType: string,
  segment: Segment,
  inputs: readonly InputType[],
): Sliced<Program> {
  return compile(segment, inputs, optionsFor(backend, deviceType), (result) => computeOn(backend, result));
}
