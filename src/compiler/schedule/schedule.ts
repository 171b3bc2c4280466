// A schedule is the part of a program that knows nothing of tensors: kernels to launch, and the memory that they use.
// It is plain data. Memory is named by slots, each of which a run fills with one storage: the arena first, then the
// inputs in order, and then constants and results.

import { times } from "../../core/arrays.ts";
import type { BackendCapabilities } from "../capabilities.ts";
import type { StoredType } from "../ir/expr.ts";
import type { StoredElements } from "../ir/primitive.ts";
import type { Check } from "./check.ts";

export const ARENA_SLOT = 0;

export const slotOfInput = (position: number): number => position + 1;

/** A byte of the storage in a slot, such as the one where a result begins. */
export interface SlotAddress {
  readonly slot: number;
  readonly byteOffset: number;
}

/** What a launch passes for one of a kernel's buffers. */
export interface BufferArgument extends SlotAddress {
  readonly type: StoredType;
  readonly size: number;
  /** The element that the kernel's text counts from. */
  readonly start: number;
  /** Writing only part of a result needs the rest to be there, and so counts too. */
  readonly isRead: boolean;
  readonly isWritten: boolean;
}

export interface Launch {
  /** As `describeKernel` writes it. */
  readonly kernel: string;
  /** Whether it handles strings or handles, for which generated code has no instructions. */
  readonly movesObjects: boolean;
  /** The extent of the kernel's open loop, or 0 if it has none. */
  readonly length: number;
  /** What the open sizes in the kernel's text stand for. */
  readonly sizes: readonly number[];
  readonly buffers: readonly BufferArgument[];
  /** The temporaries that no later launch needs. */
  readonly spentSlots: readonly number[];
  /** On the first of some launches that run several times in turn: how many they are, and how often they run. */
  readonly repeats?: { readonly launches: number; readonly count: number };
  /** The nodes or ops that were fused into it. */
  readonly origins: readonly string[];
}

/** A result that gets storage of its own on each run. */
export interface Allocation {
  readonly slot: number;
  readonly bytes: number;
  /** How many objects it holds instead of bytes. */
  readonly objects: number | undefined;
  /** Whether later runs will read it: it is kept, or becomes a variable's value. */
  readonly isLasting: boolean;
  /** The slot of the input that it may overwrite. */
  readonly overwrites: number | undefined;
  /** Given if the kernels write only what changes. Where the input cannot be overwritten, this first copies it. */
  readonly copy?: Launch;
  /** If that is little of it: for each kernel that writes it, in order, the slots that get what it overwrote. */
  readonly undo?: readonly { readonly positions: number; readonly elements: number }[];
}

/** An intermediate result, and the numbers of the first and the last kernel that use it. */
export interface ArenaTenant {
  readonly bytes: number;
  readonly first: number;
  readonly last: number;
}

export interface Stage {
  readonly arenaBytes: number;
  /** Given until their sizes are known. A buffer's offset in the arena is meanwhile a position in this list. */
  readonly unplaced?: readonly ArenaTenant[];
  readonly allocations: readonly Allocation[];
  /** The intermediate results, where there can be no arena. */
  readonly temporaries: readonly Allocation[];
  /** At most two lists. The checks are read after the first, before anything is overwritten. */
  readonly batches: readonly (readonly Launch[])[];
}

/** It makes some of the results that are kept between runs, such as packed weights. */
export interface PrepareStage extends Stage {
  /** The inputs that it reads. Its results are good while these do not change. */
  readonly watchedSlots: readonly number[];
  /** Equal for stages that make the same results of the same inputs. */
  readonly recipe: string;
}

export interface KernelSchedule {
  readonly capabilities: BackendCapabilities;
  readonly slotCount: number;
  readonly constants: readonly { readonly slot: number; readonly elements: StoredElements }[];
  /** None depends on another. */
  readonly prepare: readonly PrepareStage[];
  readonly main: Stage;
  readonly checks: readonly Check<number>[];
  /** The inputs that any kernel reads. */
  readonly readSlots: readonly number[];
  readonly outputSlots: readonly number[];
}

export const launchesIn = ({ prepare, main }: KernelSchedule): Launch[] =>
  [...prepare, main].flatMap(({ batches }) => batches.flat());

/** In the order in which they run. */
export function withRepeats(launches: readonly Launch[]): readonly Launch[] {
  if (!launches.some(({ repeats }) => repeats)) return launches;
  // A repeated run is listed for all its turns but the last, which follows.
  return launches.flatMap((launch, at) => {
    const { launches: length = 0, count = 1 } = launch.repeats ?? {};
    return [...times(count - 1, () => launches.slice(at, at + length)).flat(), launch];
  });
}
