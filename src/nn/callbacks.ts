// The `callbacks` namespace. Each keeps what it knows in the run's state, so it resumes, and can serve several runs.

import { invalidArgument } from "../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { GOAL, type Goal } from "./metrics/metric.ts";
import type { FitCallback, FitRun } from "./training/callbacks.ts";
import type { EpochReport } from "./training/reports.ts";

/** For the callbacks that watch a score. */
export interface MonitorOptions<Name extends string = string> {
  /** The score's name, "loss" by default. It is that of the validation data, if the run has any. */
  monitor?: Name;
  /** Which way is better. Losses and the built-in metrics say so themselves. */
  mode?: Goal;
  /** By how much a score must beat the best so far. 0 by default, and 0.0001 for `reduceRateOnPlateau`. */
  minDelta?: number;
  /** How many epochs may pass without that. 0 by default, and 10 for `reduceRateOnPlateau`. */
  patience?: number;
}

const MONITOR_OPTIONS = { monitor: is.name, mode: GOAL, minDelta: is.number({ least: 0 }), patience: is.integer(0) };

interface Progress {
  best: number;
  /** The epochs since then. */
  waited: number;
}

class Monitor {
  constructor(
    private readonly caller: string,
    readonly name: string,
    private readonly mode: Goal | undefined,
    private readonly minDelta: number,
  ) {}

  goalIn(run: FitRun<object>): Goal {
    const goal = this.mode ?? run.goalOf(this.name);
    if (goal) return goal;
    throw invalidArgument(`${this.caller}: give mode, "min" or "max", to say which way "${this.name}" is better.`);
  }

  read(report: EpochReport<{ loss: number }>): number {
    const value = Reflect.get(report.validation ?? report.scores, this.name);
    if (typeof value === "number") return value;
    throw invalidArgument(`${this.caller}: "${this.name}" is not a number, so it cannot be watched.`);
  }

  /** A score that is not finite beats nothing. */
  beats(run: FitRun<object>, value: number, best: number | undefined): boolean {
    if (!Number.isFinite(value) || best === undefined) return Number.isFinite(value);
    return this.goalIn(run) === "min" ? value + this.minDelta < best : value - this.minDelta > best;
  }
}

/** For `earlyStopping`. */
export interface EarlyStoppingOptions<Name extends string = string> extends MonitorOptions<Name> {
  /** Whether the model gets back the weights of its best epoch when `fit` returns, stopped or not. */
  restoreBestWeights?: boolean;
  /** Until the score beats this, a better epoch does not renew the patience. */
  baseline?: number;
  /** How many epochs are not watched, at the start. 0 by default. */
  startFromEpoch?: number;
}

const EARLY_STOPPING_OPTIONS = {
  ...MONITOR_OPTIONS,
  restoreBestWeights: is.flag,
  baseline: is.number(),
  startFromEpoch: is.integer(0),
};

/** Ends the run when a score has stopped getting better. `fit` then returns the epochs so far. */
export function earlyStopping<const Name extends string = "loss">(
  options: EarlyStoppingOptions<Name> = {},
  ...surplus: []
): FitCallback<{ loss: number }, object, NoInfer<Name>> {
  const caller = "earlyStopping";
  checkNoSurplus(caller, surplus);
  checkOptions(caller, options, EARLY_STOPPING_OPTIONS);
  const { monitor = "loss" as Name, mode, minDelta = 0, patience = 0 } = options;
  const { restoreBestWeights = false, baseline, startFromEpoch = 0 } = options;
  const score = new Monitor(caller, monitor, mode, minDelta);
  type Run = FitRun<Progress & { isStalled: boolean }>;
  const stopIfDue = (run: Run): void => {
    if (run.state.isStalled && (run.state.waited ?? 0) >= patience) run.stop();
  };
  return {
    name: `${caller} of ${monitor}`,
    monitor,
    onStart(run: Run): void {
      score.goalIn(run);
      stopIfDue(run);
    },
    onEpoch(report, run: Run): void {
      const { state } = run;
      const { epoch } = report.position;
      if (epoch <= startFromEpoch) return;
      const value = score.read(report);
      const isBest = score.beats(run, value, state.best);
      if (isBest) state.best = value;
      if (isBest && restoreBestWeights) run.keepWeights();
      state.waited = isBest && score.beats(run, value, baseline) ? 0 : (state.waited ?? 0) + 1;
      state.isStalled = !isBest && epoch > 1;
      stopIfDue(run);
    },
    onEnd(run: Run): void {
      if (restoreBestWeights) run.restoreWeights();
    },
  };
}

/** For `reduceRateOnPlateau`. */
export interface PlateauOptions<Name extends string = string> extends MonitorOptions<Name> {
  /** What the rate is multiplied by. 0.1 by default. */
  factor?: number;
  /** How many epochs pass after that before patience is counted again. 0 by default. */
  cooldown?: number;
  /** The rate goes no lower. 0 by default. */
  minLearningRate?: number;
}

const PLATEAU_OPTIONS = {
  ...MONITOR_OPTIONS,
  factor: is.number({ above: 0, below: 1 }),
  cooldown: is.integer(0),
  minLearningRate: is.number({ least: 0 }),
};

async function rateOf({ optimizer: { learningRate } }: FitRun<object>): Promise<number> {
  if (typeof learningRate === "function") {
    throw invalidArgument("reduceRateOnPlateau: the learning rate is a schedule. Give the optimizer a number.");
  }
  return typeof learningRate === "number" ? learningRate : Number((await learningRate.data())[0]);
}

/** Lowers the learning rate each time that a score has stopped getting better. */
export function reduceRateOnPlateau<const Name extends string = "loss">(
  options: PlateauOptions<Name> = {},
  ...surplus: []
): FitCallback<{ loss: number }, object, NoInfer<Name>> {
  const caller = "reduceRateOnPlateau";
  checkNoSurplus(caller, surplus);
  checkOptions(caller, options, PLATEAU_OPTIONS);
  const { monitor = "loss" as Name, mode, minDelta = 1e-4, patience = 10 } = options;
  const { factor = 0.1, cooldown = 0, minLearningRate = 0 } = options;
  const score = new Monitor(caller, monitor, mode, minDelta);
  return {
    name: `${caller} of ${monitor}`,
    monitor,
    async onStart(run): Promise<void> {
      score.goalIn(run);
      await rateOf(run);
    },
    async onEpoch(report, run: FitRun<Progress & { resting: number }>): Promise<void> {
      const { state } = run;
      const value = score.read(report);
      state.resting = Math.max((state.resting ?? 0) - 1, 0);
      if (score.beats(run, value, state.best)) {
        Object.assign(state, { best: value, waited: 0 });
        return;
      }
      if (state.resting > 0) return;
      state.waited = (state.waited ?? 0) + 1;
      const rate = await rateOf(run);
      if (state.waited < patience || rate <= minLearningRate) return;
      run.optimizer.learningRate = Math.max(rate * factor, minLearningRate);
      Object.assign(state, { resting: cooldown, waited: 0 });
    },
  };
}
