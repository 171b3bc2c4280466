// Where a variable or a module came from. It gives a name in checkpoints to what no property leads to.
//
// The order of use will not do for that, since it differs between branches, and between training and inference. The
// order in which a program constructs things does not. So what is constructed outside any call is known by its distance
// from its owner in that order, and what a module makes is known by that module and a label.

import { ambient } from "./ambient.ts";
import { getOrCreate } from "./arrays.ts";
import type { CostlyOpPolicy } from "./dispatch.ts";
import type { Variable } from "./variable.ts";

/** A layer's call that has not returned yet. */
export interface RunningCall {
  readonly costlyOpPolicy: CostlyOpPolicy | undefined;
  readonly origin: Origin;
  readonly mode: "training" | "inference";
  readonly isTraced: boolean;
  /** Tells it, and the calls around it, of a variable that is made or used. */
  note(variable: Variable): void;
}

/** @internal */
declare module "./ambient.ts" {
  interface Ambient {
    /** The innermost. It and those around it come to own the variables that are made or used. */
    readonly layerCall?: RunningCall;
  }
}

/** When a module made something: in which of its calls, or 0 for outside them. */
interface Occasion {
  readonly maker: Origin;
  readonly call: number;
  readonly mode: string;
  readonly isTraced: boolean;
}

/** All that a module makes under one label, in calls of one mode. */
interface Series {
  readonly name: string;
  latest?: Batch;
  /** Whether several calls added to it. Which of those comes first may differ from run to run. */
  isAmbiguous: boolean;
}

/** The part of a series that one call made. */
interface Batch {
  readonly series: Series;
  readonly call: number;
  size: number;
  /** Whether it has outlived its call. A trace keeps what it made. */
  isKept: boolean;
}

/** How many of the last things to be constructed are searched for twins. */
const MOST_REMEMBERED = 4096;

const remembered: Origin[] = [];
let constructed = 0;

export class Origin {
  /** The number of the module's call that is running, or 0. */
  call = 0;
  /** Its place among what was constructed outside calls, or else that of its maker. */
  readonly serial: number;
  #isUsed = false;
  #place: { readonly batch: Batch; readonly index: number } | undefined;
  #offsets: WeakMap<Origin, string> | undefined;
  /** By label, and then by mode. */
  #made: Map<string, Map<string, Series>> | undefined;

  /** @param kind Equal for things that could be taken for each other. */
  private constructor(
    private readonly label: string,
    private readonly kind: unknown,
    private readonly occasion: Occasion | undefined,
  ) {
    this.serial = occasion?.maker.serial ?? ++constructed;
    if (!occasion) remembered[this.serial % MOST_REMEMBERED] = this;
  }

  /** For what is being constructed now. */
  static ofNew(label: string, kind: unknown): Origin {
    const { layerCall } = ambient();
    return new Origin(label, kind, layerCall ? layerCall.origin.#now() : undefined);
  }

  /** For a variable that this module makes. */
  ofOwn(label: string): Origin {
    return new Origin(label, undefined, this.#now());
  }

  /** The outermost of its makers, or itself. */
  get root(): Origin {
    return this.occasion?.maker.root ?? this;
  }

  /** Whether a call that is still running constructed it. */
  get isFresh(): boolean {
    const { occasion } = this;
    return occasion !== undefined && occasion.call !== 0 && occasion.call === occasion.maker.call;
  }

  /** Whether a later call has made another in its place, and it was never used again. */
  get isReplaced(): boolean {
    if (!this.#place || !this.occasion) return false;
    const { batch } = this.#place;
    return (batch.series.latest !== batch && !batch.isKept) || this.occasion.maker.isReplaced;
  }

  /** A module takes its place with its first variable, so those that have none, such as dropout, shift no names. */
  takePlace(isScratch: boolean): void {
    if (this.#place || !this.occasion) return;
    const { maker, call, mode, isTraced } = this.occasion;
    maker.takePlace(false);
    maker.#made ??= new Map();
    const byMode = getOrCreate(maker.#made, this.label, () => new Map<string, Series>());
    const name = byMode.size === 0 ? this.label : `${this.label}_for_${mode}`;
    const series: Series = getOrCreate(byMode, mode, () => ({ name, isAmbiguous: false }));
    if (series.latest?.call !== call) {
      if (series.latest && (series.latest.isKept || !isScratch)) series.isAmbiguous = true;
      series.latest = { series, call, size: 0, isKept: isTraced || call === 0 };
    }
    this.#place = { batch: series.latest, index: series.latest.size++ };
  }

  noteUse(): void {
    this.#isUsed = true;
    if (!this.#place || !this.occasion) return;
    const { batch } = this.#place;
    if (batch.call !== this.occasion.maker.call) {
      batch.isKept = true;
      if (batch.series.latest !== batch) batch.series.isAmbiguous = true;
    }
    this.occasion.maker.noteUse();
  }

  /** The way to it from a module. Without an `offset`, that module made it. */
  addressFrom(owner: Origin): OriginAddress {
    if (this === owner) return { label: "", offset: undefined, names: [], isAmbiguous: false };
    if (!this.#place || !this.occasion) {
      return { label: this.label, offset: this.#offsetFrom(owner), names: [], isAmbiguous: false };
    }
    const outer = this.occasion.maker.addressFrom(owner);
    const { batch, index } = this.#place;
    // With the count in the name, a call that made other things does not match.
    const name = batch.size === 1 ? batch.series.name : `${batch.series.name}_${index + 1}_of_${batch.size}`;
    return { ...outer, names: [...outer.names, name], isAmbiguous: outer.isAmbiguous || batch.series.isAmbiguous };
  }

  /** Whether something of its kind, within `distance` of `owner`, could be waiting on a branch that no call has taken. */
  hasUnusedTwin(owner: Origin, distance: number): boolean {
    const isNear = ({ serial }: Origin): boolean =>
      serial !== owner.serial && Math.abs(serial - owner.serial) <= distance;
    return remembered.some((other) => other.kind === this.kind && !other.#isUsed && isNear(other));
  }

  #offsetFrom(owner: Origin): string {
    this.#offsets ??= new WeakMap();
    return getOrCreate(this.#offsets, owner, () => {
      const [first, last] = [Math.min(this.serial, owner.serial), Math.max(this.serial, owner.serial)];
      const twins = remembered.filter(({ kind, serial }) => kind === this.kind && serial > first && serial < last);
      return `${this.serial - owner.serial}${twins.length > 0 ? `_${twins.length}` : ""}`;
    });
  }

  #now(): Occasion {
    const { call } = this;
    const during = call === 0 ? undefined : ambient().layerCall;
    return { maker: this, call, mode: during?.mode ?? "construction", isTraced: during?.isTraced ?? false };
  }
}

export interface OriginAddress {
  /** That of the root. */
  readonly label: string;
  /**
   * How much later than the owner the root was constructed, and then how many of its kind lie between, as in "-3_1".
   * So where a program constructs something else in between, a twin does not slip into its place.
   */
  readonly offset: string | undefined;
  /** From the root, or else from the owner. */
  readonly names: readonly string[];
  readonly isAmbiguous: boolean;
}
