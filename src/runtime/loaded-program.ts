// A program on a device. It takes and gives tensors, and reads and assigns variables.

import type { Program } from "../compiler/program/program.ts";
import { type KernelSchedule, launchesIn } from "../compiler/schedule/schedule.ts";
import { total } from "../core/arrays.ts";
import type { Storage } from "../core/storage.ts";
import type { Task } from "../core/task.ts";
import { Tensor } from "../core/tensor.ts";
import { LoadedSchedule } from "./loaded-schedule.ts";
import { nextDraw } from "./random-state.ts";
import { variableOf } from "./resource.ts";
import type { Workspace } from "./workspace.ts";

/** What a program, one of its launches, and the code for each character of a kernel's text take, as measured on models. */
const BYTES_PER = { program: 6144, launch: 2048, boundLaunch: 1024, character: 8 };

const constantBytesOf = ({ constants }: KernelSchedule): number =>
  total(constants.map(({ elements }) => (Array.isArray(elements) ? 0 : elements.byteLength)));

/** About how much memory a program takes once it is loaded. Its kept results and its arena are shared, and do not count. */
export function loadedBytesOf({ schedule }: Program): number {
  const launches = launchesIn(schedule);
  const characters = total([...new Set(launches.map(({ kernel }) => kernel))].map((text) => text.length));
  const codeBytes = BYTES_PER.launch * launches.length + BYTES_PER.character * characters;
  return BYTES_PER.program + codeBytes + constantBytesOf(schedule);
}

/** The same for one that shares its kernels with the open program that it was bound from. */
export function boundBytesOf({ schedule }: Program): number {
  const launches = total(schedule.main.batches.map(({ length }) => length));
  return BYTES_PER.program + BYTES_PER.boundLaunch * launches + constantBytesOf(schedule);
}

export class LoadedProgram {
  private readonly schedule: LoadedSchedule;
  private readonly outputs: Program["outputs"];
  private readonly reads: Program["reads"];
  private readonly assignments: Program["assignments"];
  private readonly randomDraws: number;

  constructor(
    { schedule, inputs, outputs, reads, assignments, randomDraws }: Program,
    private readonly workspace: Workspace,
  ) {
    const assigned = new Set(assignments.map(({ position }) => position));
    // An asynchronous call may replace a variable while an executor is still reading it.
    const borrowed = reads.flatMap((position, at) => (assigned.has(position) ? [] : inputs.length + at));
    this.schedule = new LoadedSchedule(schedule, workspace, borrowed);
    this.outputs = outputs;
    this.reads = reads;
    this.assignments = assignments;
    this.randomDraws = randomDraws;
  }

  /** The task must be started at once. It is the schedule's own, since another generator would slow small ops by a tenth. */
  run(inputs: readonly Tensor[]): Task<Tensor[]> {
    const storages = inputs.map((input) => input.storage);
    for (const position of this.reads) storages.push(variableOf(inputs[position]).storage);
    for (const { position } of this.assignments) variableOf(inputs[position]).requireWritable();
    for (let draw = 0; draw < this.randomDraws; draw++) storages.push(this.storeDraw());
    return this.schedule.runThen(storages, (results) => {
      for (let draw = 0; draw < this.randomDraws; draw++) storages.pop()?.release();
      return this.deliver(results, inputs);
    });
  }

  /** Frees the code and memory, once no run is pending. */
  dispose(): void {
    this.schedule.dispose();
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
