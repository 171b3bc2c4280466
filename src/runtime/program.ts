// Primitives compiled for a back end, with the memory that they run in.

import type { Place, Routine } from "../backends/backend.ts";
import { ownerOf, type Primitive } from "../compiler/ir/primitive.ts";
import { fuse } from "../compiler/schedule/fuse.ts";
import { type Kernel, sourcesOf, targetsOf } from "../compiler/schedule/kernel.ts";
import { bytesOf, OverwriteAnalysis, planArena } from "../compiler/schedule/memory-plan.ts";
import { sameItems } from "../core/arrays.ts";
import { bringToHost, isAway } from "../core/fetch.ts";
import { currentBudget, type MemoryBudget, REFERENCE_BYTES, requireRoomForObjects } from "../core/limits.ts";
import { isInScope } from "../core/scope.ts";
import { Storage } from "../core/storage.ts";
import type { Running, Step, Task } from "../core/task.ts";
import { lastUsersOf, verifyOnAccelerator, withOwnOutputs } from "./accelerated.ts";
import { type Kept, recipeOf } from "./kept.ts";
import { timeableRoutine } from "./timeline.ts";
import type { Workspace } from "./workspace.ts";

/** Results that say whether the data was valid. */
export interface Check {
  readonly results: readonly Primitive[];
  /** Throws if it was not. */
  verify(results: readonly Storage[]): void;
}

export interface ProgramSource {
  readonly inputs: readonly Primitive[];
  readonly outputs: readonly Primitive[];
  /** Inputs that rarely change: what depends only on them is kept between runs. If absent, nothing is. */
  readonly stableInputs?: ReadonlySet<Primitive>;
  /** Primitives that must not be computed inside the kernels that read them. */
  readonly unfused?: ReadonlySet<Primitive>;
  /** Outputs that replace an input, whose storage they may take if nothing else holds it. */
  readonly replaces?: ReadonlyMap<Primitive, Primitive>;
  readonly checks?: readonly Check[];
}

/** A result that gets storage of its own on each run. */
interface Allocation {
  readonly slot: number;
  readonly bytes: number;
  /** How many objects it holds instead of bytes. */
  readonly objects: number | undefined;
  readonly pinned: boolean;
  /** The slot of the input that it may overwrite. */
  readonly overwrites: number | undefined;
}

interface Stage {
  readonly arenaBytes: number;
  readonly allocations: readonly Allocation[];
  /** The intermediate results, on an accelerator, where there is no arena. */
  readonly temporaries: readonly Allocation[];
  /** The checks are verified after the first routine, before anything is overwritten. */
  readonly routines: readonly Routine[];
}

const ARENA_SLOT = 0;
const NOTHING = Storage.ofObjects([]);

class RoutineStep implements Step {
  constructor(
    private readonly routine: Routine,
    private readonly slots: readonly Storage[],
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

/** The replacements that may be made in place. No kernel before `earliest` may make one. */
function safeOverwrites(
  kernels: readonly Kernel[],
  replaces: ProgramSource["replaces"],
  results: ReadonlySet<Primitive>,
  earliest: number,
): Map<Primitive, Primitive> {
  if (!replaces?.size) return new Map();
  const analysis = new OverwriteAnalysis(kernels);
  return new Map(
    [...replaces].filter(([output, input]) => !results.has(input) && analysis.allows(output, input, earliest)),
  );
}

export class Program {
  private readonly prepare: Stage;
  private readonly main: Stage;
  private readonly slotOf = new Map<Primitive, number>();
  /** Holds the literals; the other slots are filled on each run. */
  private readonly blankSlots: Storage[] = [NOTHING];
  private readonly outputSlots: readonly number[];
  private readonly checks: readonly { readonly slots: readonly number[]; readonly check: Check }[];
  /** The inputs that the prepare stage reads. */
  private readonly watchedSlots: readonly number[];
  /** The inputs that kernels on the CPU read. */
  private readonly hostSlots: readonly number[];
  private readonly recipe: string;
  private kept: Kept | undefined;
  private pendingRuns = 0;
  private isRetired = false;

  constructor(
    source: ProgramSource,
    private readonly workspace: Workspace,
  ) {
    const { inputs, checks = [], stableInputs, unfused } = source;
    const { target, accelerator } = workspace.backend;
    const owners = source.outputs.map(ownerOf);
    const outputs = accelerator && checks.length > 0 ? withOwnOutputs(owners) : owners;
    const checked = new Set(checks.flatMap((check) => check.results.map(ownerOf)));
    const results = new Set([...outputs, ...checked]);
    const { prepare, main } = fuse([...results], {
      target,
      stableInputs,
      unfused,
      isAccelerated: accelerator !== undefined,
    });

    for (const input of inputs) this.slot(input);
    const readByMain = new Set(main.flatMap(sourcesOf));
    const readByPrepare = new Set(prepare.flatMap(sourcesOf));
    for (const primitive of [...results, ...readByMain, ...readByPrepare]) {
      if (primitive.kind === "literal") this.slot(primitive);
    }
    const ownStorage = (kernels: readonly Kernel[], outlives: (primitive: Primitive) => boolean): Primitive[] =>
      [...new Set(kernels.flatMap(targetsOf))].filter((one) => outlives(one) || one.type === "object");
    const kept = ownStorage(prepare, (primitive) => readByMain.has(primitive));
    const fresh = new Set([...results, ...ownStorage(main, () => false)].filter((one) => !this.slotOf.has(one)));
    for (const primitive of [...kept, ...fresh]) this.slot(primitive);

    const checkedAfter = main.findLastIndex((kernel) => targetsOf(kernel).some((one) => checked.has(one))) + 1;
    const overwrites = safeOverwrites(main, accelerator ? undefined : source.replaces, results, checkedAfter);
    const cut = overwrites.size > 0 && checkedAfter > 0 ? checkedAfter : main.length;
    const keptAllocations = kept.map((primitive) => this.allocation(primitive, true));
    const freshAllocations = [...fresh].map((one) =>
      this.allocation(one, source.replaces?.has(one) ?? false, overwrites.get(one)),
    );
    this.prepare = this.compileStage([prepare], keptAllocations);
    this.main = this.compileStage([main.slice(0, cut), main.slice(cut)], freshAllocations);
    this.outputSlots = outputs.map((output) => this.slot(output));
    this.checks = checks.map((check) => ({ check, slots: check.results.map((result) => this.slot(ownerOf(result))) }));
    const watched = inputs.filter((input) => readByPrepare.has(input));
    this.watchedSlots = watched.map((input) => this.slot(input));
    const isRead = (input: Primitive): boolean => readByMain.has(input) || readByPrepare.has(input);
    this.hostSlots = accelerator ? [] : inputs.filter(isRead).map((input) => this.slot(input));
    this.recipe = recipeOf(prepare, watched, kept);
  }

  /** The caller holds the inputs until the task ends, and gets one count on each output. */
  *run(inputs: readonly Storage[]): Task<Storage[]> {
    const slots = this.blankSlots.slice();
    for (let position = 0; position < inputs.length; position++) slots[position + 1] = inputs[position];
    const held: Storage[] = [];
    this.pendingRuns++;
    try {
      if (inputs.some(isAway))
        yield* bringToHost(
          this.hostSlots.map((slot) => slots[slot]),
          "this runs on the CPU",
        );
      if (this.prepare.routines.length > 0) yield* this.bringKeptUpToDate(slots, held);
      const { routines, arenaBytes } = this.main;
      this.allocate(this.main, slots, held);
      if (arenaBytes > 0) slots[ARENA_SLOT] = this.workspace.arenas.lease(arenaBytes);
      if (routines.length > 0) yield new RoutineStep(routines[0], slots);
      if (this.checks.length > 0) yield* this.verify(slots);
      if (routines.length > 1) yield new RoutineStep(routines[1], slots);
      return this.outputSlots.map((slot) => slots[slot].retain());
    } finally {
      this.returnArena(slots);
      for (const storage of held) storage.release();
      if (--this.pendingRuns === 0 && this.isRetired) this.dispose();
    }
  }

  /** Frees the code and memory, once no run is pending. */
  dispose(): void {
    this.isRetired = true;
    if (this.pendingRuns > 0) return;
    for (const routine of [...this.prepare.routines, ...this.main.routines]) routine.dispose();
    for (const storage of this.blankSlots) if (storage !== NOTHING) storage.release();
    this.keep(undefined);
  }

  private *verify(slots: readonly Storage[]): Task<void> {
    const checks = this.checks.map(({ check, slots: checked }) => ({ check, results: checked.map((at) => slots[at]) }));
    const { accelerator } = this.workspace.backend;
    if (!accelerator) {
      for (const { check, results } of checks) check.verify(results);
      return;
    }
    const fresh = this.main.allocations.filter(({ slot }) => this.outputSlots.includes(slot));
    const outputs = fresh.map(({ slot }) => slots[slot]);
    yield* verifyOnAccelerator(accelerator, checks, outputs);
  }

  private slot(primitive: Primitive): number {
    const known = this.slotOf.get(primitive);
    if (known !== undefined) return known;
    if (primitive.kind === "literal" && primitive.type !== "object")
      this.workspace.backend.memory.pin(primitive.storage);
    this.slotOf.set(primitive, this.blankSlots.length);
    return this.blankSlots.push(primitive.kind === "literal" ? primitive.storage.retain() : NOTHING) - 1;
  }

  private allocation(primitive: Primitive, pinned: boolean, overwritten?: Primitive): Allocation {
    const objects = primitive.type === "object" ? primitive.size : undefined;
    const overwrites = overwritten && this.slot(overwritten);
    return { slot: this.slot(primitive), bytes: bytesOf(primitive), objects, pinned, overwrites };
  }

  private compileStage(groups: readonly (readonly Kernel[])[], allocations: readonly Allocation[]): Stage {
    const { backend } = this.workspace;
    const isTemporary = (primitive: Primitive): boolean => !this.slotOf.has(primitive);
    const lastUsers = lastUsersOf(backend.accelerator ? groups.flat() : [], isTemporary);
    const temporaries = [...lastUsers.keys()].map((primitive) => this.allocation(primitive, false));
    const arena = planArena(groups.flat(), isTemporary);
    const placeOf = (primitive: Primitive): Place => ({
      slot: this.slotOf.get(primitive) ?? ARENA_SLOT,
      byteOffset: arena.offsets.get(primitive) ?? 0,
      lastUser: lastUsers.get(primitive),
    });
    const routines = groups
      .filter((kernels) => kernels.length > 0)
      .map((group) =>
        timeableRoutine(
          group,
          (kernels) => backend.compile(kernels, placeOf, this.blankSlots.length),
          backend.accelerator,
        ),
      );
    return { arenaBytes: arena.bytes, allocations, temporaries, routines };
  }

  private allocate({ allocations, temporaries }: Stage, slots: Storage[], held: Storage[]): void {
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
  }

  private newStorage({ bytes, objects, pinned }: Allocation): Storage {
    const { memory, accelerator } = this.workspace.backend;
    if (objects !== undefined) {
      requireRoomForObjects(objects);
      return Storage.ofObjects(new Array(objects));
    }
    if (accelerator) return accelerator.reserve(bytes);
    return pinned || isInScope() ? memory.allocatePinned(bytes) : memory.allocate(bytes);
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
    const { allocations, arenaBytes, routines } = this.prepare;
    const { watchedSlots, workspace, recipe } = this;
    const stamps = watchedSlots.map((slot) => slots[slot].stamp);
    if (!this.kept?.results || !sameItems(stamps, this.kept.stamps)) this.keep(workspace.kept.find(recipe, stamps));
    if (this.kept?.results?.some((result) => result.mirror?.isSpoiled)) workspace.kept.drop(this.kept);
    const results = this.kept?.results;
    if (results) {
      allocations.forEach(({ slot }, at) => {
        slots[slot] = results[at].retain();
        held.push(slots[slot]);
      });
      return;
    }
    this.allocate(this.prepare, slots, held);
    if (arenaBytes > 0) slots[ARENA_SLOT] = workspace.arenas.lease(arenaBytes);
    yield new RoutineStep(routines[0], slots);
    this.returnArena(slots);
    this.keep(
      workspace.kept.add(
        recipe,
        watchedSlots.map((slot) => slots[slot]),
        stamps,
        allocations.map(({ slot }) => slots[slot].retain()),
      ),
    );
  }
}
