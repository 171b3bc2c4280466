// What `fit` calls as it goes. The run keeps each callback's state, and so can put it into checkpoints.

import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { scope } from "../../core/scope.ts";
import { UniqueNames } from "../../core/unique-names.ts";
import type { Variable } from "../../core/variable.ts";
import { besides } from "../../devices/placement.ts";
import { concealedVariables } from "../../formats/checkpoint/members.ts";
import { variableFrom } from "../../trace/variable.ts";
import type { Goal } from "../metrics/metric.ts";
import type { Module } from "../module.ts";
import type { Optimizer } from "../optimizers/optimizer.ts";
import type { EpochReport, Scores, StepReport } from "./reports.ts";

/** One callback's view of a call of `fit`. */
export interface FitRun<State = Record<string, unknown>> {
  readonly model: Module;
  readonly optimizer: Optimizer;
  /** The callback's own. It starts empty and must stay JSON data, since checkpoints hold it. */
  readonly state: Partial<State>;
  /** Makes `fit` return before it takes another step. */
  stop(): void;
  /** Keeps the present values of the model's variables, in place of those kept before. Checkpoints hold them. */
  keepWeights(): void;
  /** Gives the variables the values that were kept, if any were. */
  restoreWeights(): void;
  /** Which way a score is better, if its metric says. */
  goalOf(score: string): Goal | undefined;
}

/** For the option `callbacks` of `fit`. Training waits for a promise that a method returns. */
export interface FitCallback<Reported = Scores, State = Record<string, unknown>, Monitored = keyof Reported> {
  /** Under which checkpoints hold its state. Those that have the same name, or none, are told apart by their order. */
  readonly name?: string;
  /** A score that it needs. A run that lacks it is refused before the first step. */
  readonly monitor?: Monitored;
  /** Before the first step, and after any checkpoint has been restored. */
  onStart?(run: FitRun<State>): unknown;
  onStep?(report: StepReport<Reported>, run: FitRun<State>): unknown;
  /** After each epoch and its validation, and before its checkpoint. */
  onEpoch?(report: EpochReport<Reported>, run: FitRun<State>): unknown;
  /** After the last checkpoint, unless the run has failed. */
  onEnd?(run: FitRun<State>): unknown;
}

const CALLBACK = {
  name: is.name,
  monitor: is.name,
  onStart: is.callback,
  onStep: is.callback,
  onEpoch: is.callback,
  onEnd: is.callback,
};

const HOOKS = ["onStart", "onStep", "onEpoch", "onEnd"] as const;

/** What a run lets its callbacks see. */
export interface CallbackHost {
  readonly model: Module;
  readonly optimizer: Optimizer;
  readonly goals: ReadonlyMap<string, Goal | undefined>;
  /** Those of the model and any others that are trained, each under a name that another run would give it too. */
  weights(): Record<string, Variable>;
}

/** By the callbacks' names. */
export type SavedCallbacks = Readonly<Record<string, { readonly state: object; readonly kept: readonly string[] }>>;

function checkCallback(callback: FitCallback, { goals }: CallbackHost): void {
  if (!HOOKS.some((hook) => Object(callback)[hook] !== undefined)) {
    throw invalidArgument(
      `fit: a callback needs one of the methods ${HOOKS.join(", ")}, but is ${describe(callback)}.`,
    );
  }
  // Its other properties are its own, unless they are named like a method that would never be called.
  const names = [callback, Object.getPrototypeOf(callback) ?? {}].flatMap(Object.getOwnPropertyNames);
  const known = [...Object.keys(CALLBACK), ...names.filter((name) => /^on[A-Z]/.test(name))];
  const given = Object.fromEntries(known.map((name) => [name, Reflect.get(callback, name)]));
  const { monitor } = checkOptions("fit: a callback", given, CALLBACK);
  if (monitor === undefined || goals.has(monitor)) return;
  throw invalidArgument(
    `fit: a callback monitors "${monitor}", but the scores are ${[...goals.keys()].join(", ")}. Those of the ` +
      "validation data have the same names.",
  );
}

/** A callback within one run. */
class Participant implements FitRun {
  readonly model: Module;
  readonly optimizer: Optimizer;
  readonly state = {};
  readonly kept: Record<string, Variable> = {};
  hasStopped = false;

  constructor(
    readonly callback: FitCallback,
    private readonly host: CallbackHost,
  ) {
    checkCallback(callback, host);
    this.model = host.model;
    this.optimizer = host.optimizer;
  }

  readonly stop = (): void => {
    this.hasStopped = true;
  };

  readonly keepWeights = (): void => this.keep(Object.keys(this.host.weights()));

  readonly restoreWeights = (): void => {
    for (const [name, variable] of Object.entries(this.host.weights())) {
      if (Object.hasOwn(this.kept, name)) scope(() => void variable.assign(this.kept[name]));
    }
  };

  readonly goalOf = (score: string): Goal | undefined => this.host.goals.get(score);

  /** A copy shares its variable's memory until that changes, so a frozen layer costs none. */
  keep(names: readonly string[]): void {
    const weights = this.host.weights();
    for (const name of names.filter((one) => Object.hasOwn(weights, one))) {
      const original = weights[name];
      scope(() => {
        if (Object.hasOwn(this.kept, name)) this.kept[name].assign(original);
        else this.kept[name] = besides(original.handle, () => variableFrom(null, original, { name, trainable: false }));
      });
      // So that a save still replaces the run's earlier checkpoints, which lack it.
      concealedVariables.add(this.kept[name]);
    }
  }
}

/** The callbacks of one run. */
export class Callbacks {
  readonly #participants = new Map<string, Participant>();
  /** Whether any is called after each step. */
  readonly watchSteps: boolean;

  constructor(callbacks: readonly FitCallback[], host: CallbackHost) {
    const names = new UniqueNames();
    for (const callback of callbacks) {
      const participant = new Participant(callback, host);
      this.#participants.set(names.take(callback.name ?? "callback"), participant);
    }
    this.watchSteps = callbacks.some(({ onStep }) => onStep);
  }

  get haveStopped(): boolean {
    return [...this.#participants.values()].some(({ hasStopped }) => hasStopped);
  }

  async each(tell: (callback: FitCallback, run: FitRun) => unknown): Promise<void> {
    for (const participant of this.#participants.values()) await tell(participant.callback, participant);
  }

  /** For a checkpoint: the weights that they keep, and all else. */
  record(): { weights: object; saved: SavedCallbacks } {
    const entries = [...this.#participants];
    const keepers = entries.filter(([, { kept }]) => Object.keys(kept).length > 0);
    return {
      weights: Object.fromEntries(keepers.map(([name, { kept }]) => [name, kept])),
      saved: Object.fromEntries(entries.map(([name, { state, kept }]) => [name, { state, kept: Object.keys(kept) }])),
    };
  }

  /** Gives the variables into which the kept weights are to be restored. A callback that is new starts afresh. */
  resume(saved: SavedCallbacks): Record<string, Record<string, Variable>> {
    const weights: Record<string, Record<string, Variable>> = {};
    for (const [name, participant] of this.#participants) {
      if (!Object.hasOwn(saved, name)) continue;
      Object.assign(participant.state, saved[name].state);
      participant.keep(saved[name].kept);
      if (saved[name].kept.length > 0) weights[name] = participant.kept;
    }
    return weights;
  }
}
