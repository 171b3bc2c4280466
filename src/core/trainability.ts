// Whether a variable or a module is trained. An assignment to a layer also holds for what the layer turns out to use
// later, unless that was itself assigned to since. So assignments are numbered, and the last one wins.

import { check, is } from "./rules.ts";
import { Setting } from "./setting.ts";

export interface Assignment {
  readonly trainable: boolean;
  readonly number: number;
}

let assignments = 0;

export function newAssignment(owner: string, trainable: boolean): Assignment {
  return { trainable: check(`${owner}: trainable`, trainable, is.flag), number: ++assignments };
}

export class Trainability {
  /** Absent until there has been one. */
  latest: Assignment | undefined = undefined;
  readonly #setting: Setting<boolean>;
  /** False for state such as a moving average, which stays out of training when its layer is thawed. */
  #isLearnt: boolean;

  /** @param handle Is kept up to date, for the code that has only a variable's handle. */
  constructor(
    trainable: boolean,
    private readonly handle?: { trainable?: boolean },
  ) {
    this.#setting = new Setting(trainable);
    this.#isLearnt = trainable;
  }

  get value(): boolean {
    return this.#setting.get();
  }

  /** Whether an assignment, rather than its construction, keeps it out of training. */
  get isFrozen(): boolean {
    return !this.value && this.#isLearnt;
  }

  /** For an assignment to this very variable. */
  choose(assignment: Assignment): void {
    this.#isLearnt ||= assignment.trainable;
    this.follow(assignment);
  }

  /** For an assignment that is being made to a module that holds it. */
  follow(assignment: Assignment): void {
    this.#setting.set(this.#accept(assignment));
  }

  /** For an earlier assignment to a layer that has come to use it. */
  catchUp(assignment: Assignment): void {
    if (this.isBehind(assignment)) this.#setting.setFromOutside(this.#accept(assignment));
  }

  isBehind({ number }: Assignment): boolean {
    return number > (this.latest?.number ?? 0);
  }

  #accept(assignment: Assignment): boolean {
    const trainable = assignment.trainable && this.#isLearnt;
    this.latest = assignment;
    if (this.handle) this.handle.trainable = trainable;
    return trainable;
  }
}
