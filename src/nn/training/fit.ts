// The training loop. The forward pass, the gradients, the update and the metrics are compiled as one step.

import { openProgressBar } from "#progress-bar";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Variable } from "../../core/variable.ts";
import { chooseStream } from "../../runtime/random-state.ts";
import { tracesOf } from "../../trace/function.ts";
import { type Layer, Module } from "../module.ts";
import { isAdaptable } from "../preprocessing/adapted.ts";
import { DEFAULT_BATCH_SIZE, drawSeed } from "./batches.ts";
import { Callbacks, type FitCallback } from "./callbacks.ts";
import { FitCheckpoints, type FitProgress } from "./checkpoints.ts";
import { ClassWeights } from "./class-weights.ts";
import {
  type AnyData,
  type AnyExamples,
  checkData,
  type Data,
  firstBatch,
  isStreamed,
  Portion,
  splitOff,
} from "./data.ts";
import { DataIdentity } from "./data-identity.ts";
import { copyState, openPortions, partSize, sumOverRanks } from "./data-parallel.ts";
import { requireFiniteLoss, type VariableCheck, watchVariables } from "./divergence.ts";
import { Scorer } from "./evaluate.ts";
import { type AnyFitOptions, FIT_OPTIONS, type FitOptions } from "./fit-options.ts";
import { FitLogs } from "./logs.ts";
import { argumentsOf, requireNotAborted, runPass, type ScoringStep } from "./pass.ts";
import { RateHistory } from "./rate-history.ts";
import type { EpochReport, FitPosition, ScoresOf } from "./reports.ts";
import { Tally } from "./tally.ts";

function startingPosition({ start, seed, shuffle }: Pick<FitOptions, "start" | "seed" | "shuffle">): FitPosition {
  const position = start ?? { seed: seed ?? (shuffle === false ? 0 : drawSeed()), epoch: 0, batch: 0 };
  return {
    seed: check("fit: seed", position.seed, is.integer()),
    epoch: check("fit: start.epoch", position.epoch, is.integer(0)),
    batch: check("fit: start.batch", position.batch, is.integer(0)),
  };
}

/** What is trained on, and what is scored after each epoch. */
function dataOfRun(given: AnyData, { shuffle, validation, validationSplit }: AnyFitOptions): [AnyData, AnyData?] {
  const data = checkData("fit", given);
  if (isStreamed(data) && shuffle) {
    throw invalidArgument(
      "fit: a data function's batches are taken as they come. Leave shuffle out, and shuffle in it.",
    );
  }
  if (!validationSplit) return [data, validation ? checkData("fit", validation) : undefined];
  if (validation) throw invalidArgument("fit: give only one of validation and validationSplit.");
  return splitOff(data, validationSplit);
}

function callbacksOf({ onStep, onEpoch, callbacks = [] }: AnyFitOptions): FitCallback[] {
  if (!onStep && !onEpoch) return [...callbacks];
  // These two take nothing but the report, so that one may be `console.log`.
  const own: FitCallback = {
    name: "options",
    onStep: onStep && ((report) => onStep(report)),
    onEpoch: onEpoch && ((report) => onEpoch(report)),
  };
  return [own, ...callbacks];
}

/** One call of `fit`. */
class Training {
  private readonly epochs: number;
  private readonly data: AnyData;
  private readonly validation: AnyData | undefined;
  /** Whether this process writes the logs and shows the progress. */
  private readonly isChief: boolean;
  private readonly step: ScoringStep;
  /** What a checkpoint holds. */
  private readonly state: object;
  private readonly callbacks: Callbacks;
  private readonly checkpoints: FitCheckpoints | undefined;
  private logs: FitLogs | undefined = undefined;
  /** From the first step on. */
  private requireFinite: VariableCheck | undefined = undefined;
  private isStopped = false;

  constructor(
    private readonly scorer: Scorer,
    private readonly model: Layer<unknown, unknown>,
    data: AnyData,
    private readonly options: AnyFitOptions,
  ) {
    const { epochs = 1, batchSize = DEFAULT_BATCH_SIZE, loss, classWeight, variables, checkpoint } = options;
    const optimizer = check("fit: optimizer", options.optimizer, FIT_OPTIONS.optimizer);
    const { layout, goals, world } = scorer;
    [this.data, this.validation] = dataOfRun(data, options);
    this.epochs = epochs;
    this.isChief = !world || world.rank === 0;
    this.step = scorer.trainingStep(optimizer, variables ?? model, classWeight && new ClassWeights(classWeight, loss));
    this.state = { model, optimizer, ...(variables && { variables }) };
    this.callbacks = new Callbacks(callbacksOf(options), { model, optimizer, goals, weights: () => this.weights() });
    if (checkpoint === undefined) return;
    const setup = { batchSize: isStreamed(data) ? null : batchSize, scoreNames: layout.names };
    const [identity, rates] = [new DataIdentity(this.data, world), new RateHistory(optimizer)];
    this.checkpoints = new FitCheckpoints(checkpoint, this.state, setup, identity, rates, this.callbacks, world);
  }

  async run(): Promise<EpochReport[]> {
    const { optimizer, logFolder } = this.options;
    const progress = await this.start();
    await this.callbacks.each((callback, run) => callback.onStart?.(run));
    this.noteStop();
    if (logFolder !== undefined && this.isChief) {
      const [stepsTaken] = await optimizer.stepsTaken().data();
      this.logs = await FitLogs.open(logFolder, !!this.validation, Number(stepsTaken));
    }
    const history: EpochReport[] = [];
    try {
      while (progress.position.epoch < this.epochs && !this.isStopped) {
        const report = await this.runEpoch(progress);
        if (!report) continue;
        history.push(report);
        this.logs?.addEpoch(report);
        await this.callbacks.each((callback, run) => callback.onEpoch?.(report, run));
        this.noteStop();
        if (this.checkpoints) await this.save(progress);
      }
      if (!this.checkpoints) await this.requireFinite?.(progress.position);
    } finally {
      await this.logs?.flush();
    }
    await this.callbacks.each((callback, run) => callback.onEnd?.(run));
    return history;
  }

  /** If a callback has stopped the run on one rank, it stops on all. */
  private noteStop(): void {
    const { world } = this.scorer;
    const { haveStopped } = this.callbacks;
    this.isStopped = world ? sumOverRanks(world, Number(haveStopped)) > 0 : haveStopped;
  }

  /** Resumes from a checkpoint if there is one, and gives all ranks the same state. */
  private async start(): Promise<FitProgress> {
    const { layout, world } = this.scorer;
    const tally = new Tally(layout);
    const resumed = await this.resume(tally);
    const position = startingPosition({ ...this.options, start: resumed ?? this.options.start });
    if (world) {
      if (!resumed) {
        this.makeVariables(await this.firstBatch());
        world.splitRandomSequence();
      }
      Object.assign(position, world.copyValue(position));
      copyState(world, this.state);
    }
    return { position, tally };
  }

  private async resume(tally: Tally): Promise<FitPosition | undefined> {
    const { checkpoints } = this;
    const found = await checkpoints?.findLatest();
    if (!checkpoints || !found) return undefined;
    if (found.saved?.seeds) checkpoints.data.takeSeeds(found.saved.seeds);
    const first = await this.firstBatch();
    await checkpoints.requireContinuation(found, first);
    if (this.model.variables.some(isAdaptable)) await checkpoints.restoreBeforeFirstCall(this.model);
    this.makeVariables(first);
    // The saved model also has the variables that only its calls for validation use.
    const wasValidated = this.validation && found.saved?.position.epoch;
    if (wasValidated) this.makeVariables(first, this.scorer.validationStep);
    return checkpoints.restore(found, this.epochs, tally);
  }

  private async firstBatch(): Promise<AnyExamples> {
    const { world } = this.scorer;
    const { batchSize } = this.options;
    const batch = await firstBatch("fit", this.data, world ? partSize(batchSize, world) : batchSize);
    if (!batch) throw invalidArgument("fit: the data has no examples.");
    return world ? new Portion(batch, 1, 1) : batch;
  }

  /** Traces a step without running it, so that the layers make their variables. */
  private makeVariables(batch: AnyExamples, step = this.step): void {
    tracesOf(step)?.exampleFor(argumentsOf(batch));
  }

  private weights(): Record<string, Variable> {
    const variables = this.options.variables ?? [];
    const weights = this.model.namedVariables;
    const own = new Set(Object.values(weights));
    for (const [name, variable] of Object.entries(variables instanceof Module ? variables.namedVariables : variables)) {
      if (!own.has(variable)) weights[`_variables/${name}`] = variable;
    }
    return weights;
  }

  /** Takes note of how things stand before this call's first step. */
  private async begin(batch: AnyExamples, position: FitPosition): Promise<void> {
    this.makeVariables(batch);
    const allVariables = (): Variable[] => [...Object.values(this.weights()), ...this.options.optimizer.variables];
    this.requireFinite = await watchVariables(allVariables, this.scorer.world);
    await this.checkpoints?.data.note(position.epoch === 0 && position.batch === 0 ? batch : undefined);
  }

  /** Gives no report if `start` lies right after the epoch's last step, or if a callback stops the run within it. */
  private async runEpoch(progress: FitProgress): Promise<EpochReport | undefined> {
    const { scorer, model, validation } = this;
    const { position, tally } = progress;
    requireNotAborted("fit", this.options.signal);
    const began = performance.now();
    const steps = await this.runSteps(progress);
    if (this.isStopped) return undefined;
    position.epoch++;
    position.batch = 0;
    progress.tally = new Tally(scorer.layout);
    if (tally.examples === 0) return undefined;
    const millisecondsPerStep = steps === 0 ? 0 : (performance.now() - began) / steps;
    // Each rank has kept moving statistics of its own parts.
    scorer.world?.copyVariables(model.variables.filter(({ trainable }) => !trainable));
    const validated = validation && { validation: await scorer.evaluate(validation, position.epoch - 1) };
    if (validated) requireFiniteLoss("validation loss", validated.validation.loss, position);
    return { position: { ...position }, scores: tally.scores(), ...validated, millisecondsPerStep };
  }

  private async runSteps(progress: FitProgress): Promise<number> {
    const { batchSize, shuffle = true, signal } = this.options;
    const { position, tally } = progress;
    const { seed, epoch, batch: skipped } = position;
    const { world } = this.scorer;
    const stream = openPortions("fit", this.data, { batchSize, shuffle, seed, epoch, skip: skipped, world });
    if (skipped > (stream.total ?? Infinity)) {
      throw invalidArgument(`fit: start.batch is ${skipped}, but an epoch has only ${stream.total} batches.`);
    }
    const cutsTensors = [this.data, this.validation].some((data) => data && !isStreamed(data));
    const showsBar = this.isChief && this.options.progress !== false;
    const bar = showsBar ? openProgressBar(`epoch ${epoch + 1}/${this.epochs}`, stream.total, skipped) : undefined;
    try {
      return await runPass({
        caller: "fit",
        stream,
        step: this.step,
        tally,
        signal,
        claimedSize: cutsTensors ? undefined : batchSize,
        skipped,
        bar,
        beforeFirstStep: this.requireFinite ? undefined : (batch) => this.begin(batch, position),
        afterStep: (results, examples) => this.afterStep(progress, results, examples),
      });
    } finally {
      bar?.stop();
    }
  }

  /** Says whether the run stops here. */
  private async afterStep(
    progress: FitProgress,
    results: readonly ArrayLike<number>[],
    size: number,
  ): Promise<boolean> {
    const { position } = progress;
    const { logs, callbacks, checkpoints } = this;
    position.batch++;
    const scores = (logs || callbacks.watchSteps) && new Tally(this.scorer.layout).add(results, size).scores();
    if (scores) logs?.addStep(scores);
    requireFiniteLoss("loss", results[0][0], position);
    if (scores) {
      const report = { position: { ...position }, scores };
      await callbacks.each((callback, run) => callback.onStep?.(report, run));
    }
    // Ranks pay for each such look, and the option `onStep` cannot stop a run.
    if (!this.scorer.world || this.options.callbacks?.some(({ onStep }) => onStep)) this.noteStop();
    if (checkpoints && (this.isStopped || checkpoints.isDue(position))) await this.save(progress);
    return this.isStopped;
  }

  /** Logs go first, so that they have no gap before the point at which a run resumes. */
  private async save(progress: FitProgress): Promise<void> {
    await this.requireFinite?.(progress.position);
    await this.logs?.flush();
    await this.checkpoints?.save(progress);
  }
}

/** Trains the model, and gives a report for each epoch. The event loop keeps running meanwhile. */
export async function fit<Input, Label, Output, Results = unknown>(
  model: Layer<Input, Output>,
  data: Data<NoInfer<Input>, Label>,
  options: FitOptions<NoInfer<Input>, NoInfer<Label>, NoInfer<Output>, Results>,
  ...surplus: []
): Promise<EpochReport<ScoresOf<Results, Output>>[]> {
  const checked = checkOptions("fit", options, FIT_OPTIONS) as unknown as AnyFitOptions;
  const scorer = new Scorer("fit", model, checked);
  checkNoSurplus("fit", surplus);
  const outerStream = scorer.world && chooseStream(scorer.world.rank);
  try {
    return (await new Training(scorer, model, data, checked).run()) as EpochReport<ScoresOf<Results, Output>>[];
  } finally {
    if (outerStream !== undefined) chooseStream(outerStream);
  }
}
