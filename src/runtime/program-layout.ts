// Compiles primitives for a back end, and says where each result lives. What comes out holds none of the primitives or
// kernels, which are many times its size and would otherwise stay for as long as the program is cached.

import type { Backend, Place, Routine } from "../backends/backend.ts";
import { ownerOf, type Primitive } from "../compiler/ir/primitive.ts";
import { fuse } from "../compiler/schedule/fuse.ts";
import { type Kernel, sourcesOf, targetsOf } from "../compiler/schedule/kernel.ts";
import { bytesOf, OverwriteAnalysis, planArena, planBlocks } from "../compiler/schedule/memory-plan.ts";
import { Storage } from "../core/storage.ts";
import { lastUsersOf, withOwnOutputs } from "./accelerated.ts";
import { recipeOf } from "./kept.ts";
import { timeableRoutine } from "./timeline.ts";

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
export interface Allocation {
  readonly slot: number;
  readonly bytes: number;
  /** How many objects it holds instead of bytes. */
  readonly objects: number | undefined;
  readonly pinned: boolean;
  /** The slot of the input that it may overwrite. */
  readonly overwrites: number | undefined;
}

export interface Stage {
  readonly arenaBytes: number;
  readonly allocations: readonly Allocation[];
  /** The intermediate results, on an accelerator, where there is no arena. */
  readonly temporaries: readonly Allocation[];
  /** The checks are verified after the first routine, before anything is overwritten. */
  readonly routines: readonly Routine[];
}

/** Each input, literal and result with storage of its own has a slot. The inputs follow the arena, in order. */
export interface ProgramLayout {
  readonly prepare: Stage;
  readonly main: Stage;
  /** Holds the literals; the other slots are filled on each run. */
  readonly blankSlots: readonly Storage[];
  readonly outputSlots: readonly number[];
  readonly checks: readonly { readonly slots: readonly number[]; readonly verify: Check["verify"] }[];
  /** The inputs that the prepare stage reads. */
  readonly watchedSlots: readonly number[];
  /** The inputs that kernels on the CPU read. */
  readonly hostSlots: readonly number[];
  readonly recipe: string;
}

/** A larger one would not be recycled. */
const MOST_KEPT_BLOCK_BYTES = 128 * 2 ** 20;

export const ARENA_SLOT = 0;
export const NOTHING = Storage.ofObjects([]);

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

class StageBuilder {
  readonly blankSlots: Storage[] = [NOTHING];
  private readonly slotOf = new Map<Primitive, number>();
  private readonly offsetInSlot = new Map<Primitive, number>();

  constructor(private readonly backend: Backend) {}

  has(primitive: Primitive): boolean {
    return this.slotOf.has(primitive);
  }

  slot(primitive: Primitive): number {
    const known = this.slotOf.get(primitive);
    if (known !== undefined) return known;
    if (primitive.kind === "literal" && primitive.type !== "object") this.backend.memory.pin(primitive.storage);
    this.slotOf.set(primitive, this.blankSlots.length);
    return this.blankSlots.push(primitive.kind === "literal" ? primitive.storage.retain() : NOTHING) - 1;
  }

  allocation(primitive: Primitive, pinned: boolean, overwritten?: Primitive): Allocation {
    const objects = primitive.type === "object" ? primitive.size : undefined;
    const overwrites = overwritten && this.slot(overwritten);
    return { slot: this.slot(primitive), bytes: bytesOf(primitive), objects, pinned, overwrites };
  }

  /** On a CPU they share a few blocks: for each large buffer past its limit, V8 stops to mark some of its heap. */
  keptAllocations(kept: readonly Primitive[]): Allocation[] {
    const isAlone = ({ type }: Primitive): boolean => type === "object" || this.backend.accelerator !== undefined;
    const sharing = kept.filter((primitive) => !isAlone(primitive));
    const blocks = planBlocks(sharing, MOST_KEPT_BLOCK_BYTES).map(({ bytes, offsets }): Allocation => {
      const slot = this.blankSlots.push(NOTHING) - 1;
      for (const [primitive, offset] of offsets) {
        this.slotOf.set(primitive, slot);
        this.offsetInSlot.set(primitive, offset);
      }
      return { slot, bytes, objects: undefined, pinned: true, overwrites: undefined };
    });
    return [...blocks, ...kept.filter(isAlone).map((primitive) => this.allocation(primitive, true))];
  }

  compileStage(groups: readonly (readonly Kernel[])[], allocations: readonly Allocation[]): Stage {
    const { backend } = this;
    const isTemporary = (primitive: Primitive): boolean => !this.slotOf.has(primitive);
    const lastUsers = lastUsersOf(backend.accelerator ? groups.flat() : [], isTemporary);
    const temporaries = [...lastUsers.keys()].map((primitive) => this.allocation(primitive, false));
    const arena = planArena(groups.flat(), isTemporary);
    const placeOf = (primitive: Primitive): Place => ({
      slot: this.slotOf.get(primitive) ?? ARENA_SLOT,
      byteOffset: arena.offsets.get(primitive) ?? this.offsetInSlot.get(primitive) ?? 0,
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
}

export function layOutProgram(source: ProgramSource, backend: Backend): ProgramLayout {
  const { inputs, checks = [], stableInputs, unfused } = source;
  const { target, accelerator } = backend;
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

  const builder = new StageBuilder(backend);
  for (const input of inputs) builder.slot(input);
  const readByMain = new Set(main.flatMap(sourcesOf));
  const readByPrepare = new Set(prepare.flatMap(sourcesOf));
  for (const primitive of [...results, ...readByMain, ...readByPrepare]) {
    if (primitive.kind === "literal") builder.slot(primitive);
  }
  const ownStorage = (kernels: readonly Kernel[], outlives: (primitive: Primitive) => boolean): Primitive[] =>
    [...new Set(kernels.flatMap(targetsOf))].filter((one) => outlives(one) || one.type === "object");
  const kept = ownStorage(prepare, (primitive) => readByMain.has(primitive));
  const fresh = new Set([...results, ...ownStorage(main, () => false)].filter((one) => !builder.has(one)));
  const keptAllocations = builder.keptAllocations(kept);
  for (const primitive of fresh) builder.slot(primitive);

  const checkedAfter = main.findLastIndex((kernel) => targetsOf(kernel).some((one) => checked.has(one))) + 1;
  const overwrites = safeOverwrites(main, accelerator ? undefined : source.replaces, results, checkedAfter);
  const cut = overwrites.size > 0 && checkedAfter > 0 ? checkedAfter : main.length;
  const freshAllocations = [...fresh].map((one) =>
    builder.allocation(one, source.replaces?.has(one) ?? false, overwrites.get(one)),
  );
  const watched = inputs.filter((input) => readByPrepare.has(input));
  const isRead = (input: Primitive): boolean => readByMain.has(input) || readByPrepare.has(input);
  const slotsOf = (primitives: readonly Primitive[]): number[] => primitives.map((one) => builder.slot(ownerOf(one)));
  return {
    prepare: builder.compileStage([prepare], keptAllocations),
    main: builder.compileStage([main.slice(0, cut), main.slice(cut)], freshAllocations),
    blankSlots: builder.blankSlots,
    outputSlots: slotsOf(outputs),
    checks: checks.map(({ results: found, verify }) => ({ slots: slotsOf(found), verify })),
    watchedSlots: slotsOf(watched),
    hostSlots: accelerator ? [] : slotsOf(inputs.filter(isRead)),
    recipe: recipeOf(prepare, watched, kept),
  };
}
