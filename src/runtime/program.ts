// Runs compiled primitives: it finds their memory, brings kept results up to date, and verifies the checks.

import type { Routine } from "../backends/backend.ts";
import { sameItems } from "../core/arrays.ts";
import { bringToHost, isAway } from "../core/fetch.ts";
import { currentBudget, type MemoryBudget, REFERENCE_BYTES, requireRoomForObjects } from "../core/limits.ts";
import { isInScope } from "../core/scope.ts";
import { Storage } from "../core/storage.ts";
import { type Running, type Step, type Task, waitForTurn } from "../core/task.ts";
import type { Turns } from "../core/turns.ts";
import { verifyOnAccelerator } from "./accelerated.ts";
import type { Kept } from "./kept.ts";
import {
  type Allocation,
  ARENA_SLOT,
  layOutProgram,
  NOTHING,
  type ProgramLayout,
  type ProgramSource,
  type Stage,
} from "./program-layout.ts";
import type { Workspace } from "./workspace.ts";

class RoutineStep implements Step {
  constructor(
    private readonly routine: Routine,
    private readonly slots: readonly Storage[],
    readonly turns: Turns,
  ) {}

  run(): void {
    this.routine.run(this.slots);
  }

  runAsync(): Promise<void> {
    return this.routine.runAsync(this.slots);
  }

  start(): Running | undefined {
    return this.routine.start?.(this.slots);
  }
}

const canBeOverwritten = ({ count, owner, fetch }: Storage): boolean => count === 1 && !owner?.isReadOnly && !fetch;

/** Most have fewer slots. Sites that coincide only share slabs. */
const SITES_PER_PROGRAM = 8;

let programCount = 0;

export class Program {
  private readonly number = programCount++;
  private readonly layout: ProgramLayout;
  private kept: Kept | undefined;
  private pendingRuns = 0;
  private isRetired = false;

  /** @param borrowedInputs The positions of the inputs on which each run takes a count of its own. */
  constructor(
    source: ProgramSource,
    private readonly workspace: Workspace,
    private readonly borrowedInputs: readonly number[] = [],
  ) {
    this.layout = layOutProgram(source, workspace.backend);
  }

  /** The caller holds the inputs until the task ends, and gets one count on each output. */
  run(inputs: readonly Storage[]): Task<Storage[]> {
    return this.runThen(inputs, (outputs) => outputs);
  }

  /** The same, for a task that gives what `deliver` makes of the outputs. */
  *runThen<T>(inputs: readonly Storage[], deliver: (outputs: Storage[]) => T): Task<T> {
    const held: Storage[] = [];
    const slots = this.slotsWith(inputs, held);
    this.pendingRuns++;
    try {
      if (inputs.some(isAway)) yield* this.bringInputsToHost(slots);
      const { turns } = this.workspace;
      const { routines } = this.layout.main;
      if (turns.isTaken && routines.length > 0) yield waitForTurn(turns);
      if (this.layout.prepare.routines.length > 0) yield* this.bringKeptUpToDate(slots, held);
      this.allocate(this.layout.main, slots, held);
      if (routines.length > 0) yield new RoutineStep(routines[0], slots, turns);
      if (this.layout.checks.length > 0) yield* this.verify(slots);
      if (routines.length > 1) yield new RoutineStep(routines[1], slots, turns);
      return deliver(this.outputsIn(slots));
    } finally {
      this.endRun(slots, held);
    }
  }

  /** Frees the code and memory, once no run is pending. */
  dispose(): void {
    this.isRetired = true;
    if (this.pendingRuns > 0) return;
    for (const routine of [...this.layout.prepare.routines, ...this.layout.main.routines]) routine.dispose();
    for (const storage of this.layout.blankSlots) if (storage !== NOTHING) storage.release();
    this.keep(undefined);
  }

  private slotsWith(inputs: readonly Storage[], held: Storage[]): Storage[] {
    for (const position of this.borrowedInputs) held.push(inputs[position].retain());
    const slots = this.layout.blankSlots.slice();
    for (let position = 0; position < inputs.length; position++) slots[position + 1] = inputs[position];
    return slots;
  }

  private bringInputsToHost(slots: readonly Storage[]): Task<void> {
    const read = this.layout.hostSlots.map((slot) => slots[slot]);
    return bringToHost(read, "this runs on the CPU");
  }

  private outputsIn(slots: readonly Storage[]): Storage[] {
    return this.layout.outputSlots.map((slot) => slots[slot].retain());
  }

  private endRun(slots: Storage[], held: readonly Storage[]): void {
    this.returnArena(slots);
    for (const storage of held) storage.release();
    if (--this.pendingRuns === 0 && this.isRetired) this.dispose();
  }

  private *verify(slots: readonly Storage[]): Task<void> {
    const checks = this.layout.checks.map(({ verify, slots: checked }) => ({
      verify,
      results: checked.map((at) => slots[at]),
    }));
    const { accelerator } = this.workspace.backend;
    if (!accelerator) {
      for (const { verify, results } of checks) verify(results);
      return;
    }
    const fresh = this.layout.main.allocations.filter(({ slot }) => this.layout.outputSlots.includes(slot));
    const outputs = fresh.map(({ slot }) => slots[slot]);
    yield* verifyOnAccelerator(accelerator, checks, outputs);
  }

  private allocate({ allocations, temporaries, arenaBytes }: Stage, slots: Storage[], held: Storage[]): void {
    const budget = currentBudget();
    const all = temporaries.length > 0 ? [...allocations, ...temporaries] : allocations;
    for (const allocation of all) {
      const { slot, overwrites } = allocation;
      if (overwrites !== undefined && canBeOverwritten(slots[overwrites])) {
        slots[slot] = slots[overwrites].retain();
        slots[slot].markOverwritten();
      } else slots[slot] = budget ? this.chargedStorage(allocation, budget) : this.newStorage(allocation);
      held.push(slots[slot]);
    }
    if (arenaBytes > 0) slots[ARENA_SLOT] = this.workspace.arenas.lease(arenaBytes);
  }

  private newStorage({ slot, bytes, objects, pinned }: Allocation): Storage {
    const { memory, accelerator } = this.workspace.backend;
    if (objects !== undefined) {
      requireRoomForObjects(objects);
      return Storage.ofObjects(new Array(objects));
    }
    if (accelerator) return accelerator.reserve(bytes);
    const site = SITES_PER_PROGRAM * this.number + slot;
    return pinned || isInScope() ? memory.allocatePinned(bytes, site) : memory.allocate(bytes, site);
  }

  private chargedStorage(allocation: Allocation, budget: MemoryBudget): Storage {
    const { bytes, objects } = allocation;
    return budget.allocate(objects === undefined ? bytes : objects * REFERENCE_BYTES, () =>
      this.newStorage(allocation),
    );
  }

  private returnArena(slots: Storage[]): void {
    if (slots[ARENA_SLOT] !== NOTHING) this.workspace.arenas.giveBack(slots[ARENA_SLOT]);
    slots[ARENA_SLOT] = NOTHING;
  }

  private keep(kept: Kept | undefined): void {
    if (this.kept) this.workspace.kept.leave(this.kept);
    this.kept = kept;
  }

  private *bringKeptUpToDate(slots: Storage[], held: Storage[]): Task<void> {
    const { allocations, routines } = this.layout.prepare;
    const { watchedSlots, recipe } = this.layout;
    const { workspace } = this;
    const stamps = watchedSlots.map((slot) => slots[slot].stamp);
    const hasSameInputs = this.kept !== undefined && sameItems(stamps, this.kept.stamps);
    if (!this.kept?.results || !hasSameInputs) this.keep(workspace.kept.find(recipe, stamps));
    if (this.kept?.results?.some((result) => result.mirror?.isSpoiled)) workspace.kept.drop(this.kept);
    if (this.kept?.results) {
      const { results } = this.kept;
      this.kept.wasUsed = true;
      allocations.forEach(({ slot }, at) => {
        slots[slot] = results[at].retain();
        held.push(slots[slot]);
      });
      return;
    }
    this.allocate(this.layout.prepare, slots, held);
    yield new RoutineStep(routines[0], slots, workspace.turns);
    this.returnArena(slots);
    const inputs = watchedSlots.map((slot) => slots[slot]);
    const results = allocations.map(({ slot }) => slots[slot]);
    // A synchronous call may have made the same results meanwhile.
    this.keep(
      workspace.kept.find(recipe, stamps) ?? workspace.kept.add({ recipe, inputs, stamps, results }, hasSameInputs),
    );
  }
}
