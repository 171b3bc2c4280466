// A setting is a JavaScript value that decides which ops are called, such as whether a layer is trainable. A trace
// takes in the values that it read, so it is good only while they hold.

import { ambient } from "./ambient.ts";
import { type Sliced, slicedWith } from "./sliced.ts";

/** @internal */
declare module "./ambient.ts" {
  interface Ambient {
    /** The settings that the running trace has met, and whether it read each before assigning to it. */
    readonly settingsMet?: Map<Setting<unknown>, boolean>;
  }
}

export class Setting<T> {
  #value: T;

  constructor(value: T) {
    this.#value = value;
  }

  get(): T {
    const met = ambient().settingsMet;
    if (met && !met.has(this)) met.set(this, true);
    return this.#value;
  }

  set(value: T): void {
    const met = ambient().settingsMet;
    if (met && !met.has(this)) met.set(this, false);
    this.#value = value;
  }

  /** Changes it on behalf of code outside the running trace, which therefore still depends on it. */
  setFromOutside(value: T): void {
    this.#value = value;
  }
}

/** One whose value the callbacks around the running code decide. */
export class AmbientSetting<T> extends Setting<T> {
  constructor(private readonly read: () => T) {
    super(read());
  }

  override get(): T {
    // So that the running trace notes it.
    super.get();
    return this.read();
  }
}

/** What one trace assumes. */
export class Conditions {
  private constructor(private readonly assumed: readonly (readonly [Setting<unknown>, unknown])[]) {}

  /** The values that count are those at the end, when layers have made their variables. */
  static *of<T>(trace: Sliced<T>): Sliced<[T, Conditions]> {
    const own = new Map<Setting<unknown>, boolean>();
    const result = yield* slicedWith({ settingsMet: own }, trace);
    const read = [...own.keys()].filter((setting) => own.get(setting));
    return [result, new Conditions(read.map((setting) => [setting, setting.get()]))];
  }

  /** A trace that asks comes to depend on the same settings. */
  hold(): boolean {
    return this.assumed.every(([setting, value]) => setting.get() === value);
  }
}
