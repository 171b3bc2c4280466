// A segment is a run of nodes that compiles to one program once the shapes of its inputs are known.

import { ownerOf, type Primitive } from "../compiler/ir/primitive.ts";
import { Value } from "../compiler/ir/value.ts";
import { type DType, holdsObjects } from "../core/dtype.ts";
import { byteKey, viewOf } from "../core/elements.ts";
import type { Edge, OpNode } from "../core/graph.ts";
import type { Key } from "../core/keyed-cache.ts";
import type { Shape } from "../core/shape.ts";
import type { Storage } from "../core/storage.ts";
import type { Task } from "../core/task.ts";
import { Tensor } from "../core/tensor.ts";
import { Lowering, literalOf } from "./lowering.ts";
import { isPassOn } from "./optimizers.ts";
import { Program } from "./program.ts";
import { nextDraw } from "./random-state.ts";
import { resourceOf, VariableResource, variableOf } from "./resource.ts";
import type { Workspace } from "./workspace.ts";

export interface Segment {
  readonly nodes: readonly OpNode[];
  readonly inputs: readonly Edge[];
  readonly outputs: readonly Edge[];
  /** The inputs whose values are needed to compile it. */
  readonly hostPositions: readonly number[];
  /** The inputs that rarely change. If absent, nothing is kept between runs. */
  readonly stablePositions?: readonly number[];
}

/** Adds all that a compiled segment assumes of its inputs. */
export function addInputsToKey(key: Key, inputs: readonly Tensor[], hostPositions: readonly number[]): void {
  let firstPositions: Map<VariableResource, number> | undefined;
  for (let position = 0; position < inputs.length; position++) {
    const input = inputs[position];
    key.add(input.dtype);
    key.addNumbers(input.sizes);
    const resource = resourceOf(input);
    if (!(resource instanceof VariableResource)) continue;
    firstPositions ??= new Map();
    // Two handles to one variable must see each other's assignments.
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

interface Layout {
  readonly dtype: DType;
  readonly shape: Shape;
}

const layoutOf = ({ dtype, shape }: Value): Layout => ({ dtype, shape });

export class CompiledSegment {
  readonly program: Program;
  private readonly outputs: readonly Layout[];
  /** The positions of the handles of variables whose values are inputs of the program. */
  private readonly readVariables: readonly number[];
  private readonly assignments: readonly { readonly position: number; readonly shape: Shape }[];
  private readonly randomDraws: number;

  constructor(
    segment: Segment,
    tensors: readonly Tensor[],
    private readonly workspace: Workspace,
    deviceType: string,
  ) {
    const foldsConstants = isPassOn(deviceType, "constantFolding");
    const lowering = new Lowering(workspace.backend, foldsConstants);
    const inputs = tensors.map((tensor) => Value.input(tensor.dtype, tensor.sizes, tensor.type.contents));
    tensors.forEach((tensor, position) => {
      const value = segment.hostPositions.includes(position) ? literalOf(tensor) : inputs[position];
      lowering.bind(segment.inputs[position], value, tensor, position);
    });
    for (const node of segment.nodes) lowering.lower(node);
    for (const position of segment.stablePositions ?? []) workspace.backend.memory.pin(tensors[position].storage);

    const outputs = segment.outputs.map((edge) => lowering.valueFor(edge));
    const uses = [...lowering.variables.values()];
    const reads = uses.flatMap(({ position, initial, current }) => (initial ? [{ position, initial, current }] : []));
    const writes = uses.flatMap(({ position, initial, current }) =>
      current && current !== initial ? [{ position, initial, current }] : [],
    );
    const unchanged = reads.filter(({ initial, current }) => current === initial).map(({ initial }) => initial);
    const stable = segment.stablePositions && [...unchanged, ...segment.stablePositions.map((at) => inputs[at])];
    const primitivesOf = (values: readonly Value[]): Primitive[] => values.map((value) => value.primitive);

    const source = {
      inputs: primitivesOf([...inputs, ...reads.map(({ initial }) => initial), ...lowering.randomDraws]),
      outputs: primitivesOf([...outputs, ...writes.map(({ current }) => current)]),
      stableInputs: stable && foldsConstants ? new Set(primitivesOf(stable)) : undefined,
      unfused: isPassOn(deviceType, "remapping") ? undefined : lowering.results(),
      replaces: new Map(
        writes.flatMap(({ initial, current }) =>
          initial ? [[ownerOf(current.primitive), initial.primitive] as const] : [],
        ),
      ),
      checks: lowering.checks,
    };
    // An asynchronous call may replace a variable while an executor is still reading it.
    const borrowed = reads.flatMap(({ initial, current }, at) => (current === initial ? inputs.length + at : []));
    this.program = new Program(source, workspace, borrowed);
    this.outputs = outputs.map(layoutOf);
    this.readVariables = reads.map(({ position }) => position);
    this.assignments = writes.map(({ position, current }) => ({ position, shape: current.shape }));
    this.randomDraws = lowering.randomDraws.length;
  }

  /** The task must be started at once. It is the program's own, since another generator would slow small ops by a tenth. */
  run(inputs: readonly Tensor[]): Task<Tensor[]> {
    const storages = inputs.map((input) => input.storage);
    for (const position of this.readVariables) storages.push(variableOf(inputs[position]).storage);
    for (const { position } of this.assignments) variableOf(inputs[position]).requireWritable();
    for (let draw = 0; draw < this.randomDraws; draw++) storages.push(this.storeDraw());
    return this.program.runThen(storages, (results) => {
      for (let draw = 0; draw < this.randomDraws; draw++) storages.pop()?.release();
      return this.deliver(results, inputs);
    });
  }

  private deliver(results: readonly Storage[], inputs: readonly Tensor[]): Tensor[] {
    const { memory } = this.workspace.backend;
    let next = this.outputs.length;
    for (const { position, shape } of this.assignments)
      variableOf(inputs[position]).assign(results[next++], shape, memory);
    return this.outputs.map(({ dtype, shape }, at) => new Tensor(dtype, shape, results[at]));
  }

  private storeDraw(): Storage {
    const draw = nextDraw();
    const storage = this.workspace.backend.memory.allocate(draw.byteLength);
    storage.bytes().set(new Uint8Array(draw.buffer));
    return storage;
  }
}
