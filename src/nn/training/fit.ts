// The training loop. The forward pass, the gradients, the update and the metrics are compiled as one step.

import { openProgressBar } from "#progress-bar";
import { invalidArgument } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { chooseStream } from "../../runtime/random-state.ts";
import { tracesOf } from "../../trace/function.ts";
import { type Layer, Module } from "../module.ts";
import { Optimizer } from "../optimizers/optimizer.ts";
import { DEFAULT_BATCH_SIZE, drawSeed } from "./batches.ts";
import { type FitCheckpointOptions, FitCheckpoints, type FitProgress } from "./checkpoints.ts";
import { DataIdentity } from "./data-identity.ts";
import { copyState, openPortions, partSize } from "./data-parallel.ts";
import { requireFiniteLoss, type VariableCheck, watchVariables } from "./divergence.ts";
import { EVALUATE_OPTIONS, type EvaluateOptions, Scorer } from "./evaluate.ts";
import { FitLogs } from "./logs.ts";
import {
  argumentsOf,
  type Data,
  type Examples,
  emptyTally,
  firstBatch,
  Portion,
  requireExamples,
  requireNotAborted,
  runPass,
  type Scores,
  type ScoringStep,
} from "./pass.ts";
import { RateHistory } from "./rate-history.ts";
import type { EpochReport, FitPosition, StepReport } from "./reports.ts";

/** For `fit`. */
export interface FitOptions<Input = Tensor, Label = Tensor, Output = Tensor> extends EvaluateOptions<Label, Output> {
  /** It keeps its state, so a later `fit` can go on with it. */
  optimizer: Optimizer;
  /** The number of epochs at which to stop. 1 by default. */
  epochs?: number;
  /** Whether each epoch takes the examples in a new order. True by default. A data function sets its own order. */
  shuffle?: boolean;
  /** Decides those orders. By default it is drawn from the sequence of `tf.random`. */
  seed?: number;
  /** Where to continue. Its seed takes the place of `seed`. */
  start?: FitPosition;
  /** Scored after each epoch. */
  validation?: Data<Input, Label>;
  /** What to train. By default all the model's trainable variables. */
  variables?: Module | readonly Variable[];
  /** Saves after each epoch. If the folder already has a checkpoint, the run goes on from it, in place of `start`. */
  checkpoint?: FitCheckpointOptions;
  /** Where to write TensorBoard logs of each step's and each epoch's scores. */
  logFolder?: string | URL;
  /** Whether a terminal shows a progress bar. True by default. */
  progress?: boolean;
  /** Training waits for a promise that either callback returns. */
  onStep?: (report: StepReport) => unknown;
  /** Called after each epoch and its validation. */
  onEpoch?: (report: EpochReport) => unknown;
}

const FIT_OPTIONS = {
  ...EVALUATE_OPTIONS,
  optimizer: is.satisfying("one such as new Adam()", (value) => value instanceof Optimizer),
  epochs: is.integer(0),
  shuffle: is.flag,
  seed: is.orNull(is.integer()),
  start: is.checkedInUse,
  validation: is.checkedInUse,
  variables: is.checkedInUse,
  progress: is.flag,
  checkpoint: is.checkedInUse,
  logFolder: is.checkedInUse,
  onStep: is.callback,
  onEpoch: is.callback,
};

function startingPosition({ start, seed, shuffle }: Pick<FitOptions, "start" | "seed" | "shuffle">): FitPosition {
  const position = start ?? { seed: seed ?? (shuffle === false ? 0 : drawSeed()), epoch: 0, batch: 0 };
  return {
    seed: check("fit: seed", position.seed, is.integer()),
    epoch: check("fit: start.epoch", position.epoch, is.integer(0)),
    batch: check("fit: start.batch", position.batch, is.integer(0)),
  };
}

function checkTraining<Input, Label, Output>(
  data: Data<Input, Label>,
  options: FitOptions<Input, Label, Output>,
): void {
  const { optimizer, shuffle, validation } = options;
  check("fit: optimizer", optimizer, FIT_OPTIONS.optimizer);
  for (const given of [data, validation ?? data]) if (typeof given !== "function") requireExamples("fit", given);
  if (typeof data === "function" && shuffle) {
    throw invalidArgument(
      "fit: a data function's batches are taken as they come. Leave shuffle out, and shuffle in it.",
    );
  }
}

/** One call of `fit`. */
class Training<Input, Label, Output> {
  private readonly epochs: number;
  /** Whether this process writes the logs and shows the progress. */
  private readonly isChief: boolean;
  private readonly step: ScoringStep<Input, Label>;
  /** What a checkpoint holds. */
  private readonly state: object;
  private readonly checkpoints: FitCheckpoints | undefined;
  private logs: FitLogs | undefined = undefined;
  /** From the first step on. */
  private requireFinite: VariableCheck | undefined = undefined;

  constructor(
    private readonly scorer: Scorer<Input, Label, Output>,
    private readonly model: Layer<Input, Output>,
    private readonly data: Data<Input, Label>,
    private readonly options: FitOptions<Input, Label, Output>,
  ) {
    const { optimizer, epochs = 1, batchSize = DEFAULT_BATCH_SIZE, variables, checkpoint } = options;
    const { scoreNames, world } = scorer;
    const setup = { batchSize: typeof data === "function" ? null : batchSize, scoreNames };
    this.epochs = epochs;
    this.isChief = !world || world.rank === 0;
    this.step = scorer.trainingStep(optimizer, variables ?? model);
    this.state = { model, optimizer, ...(variables && { variables }) };
    if (checkpoint === undefined) return;
    const [identity, rates] = [new DataIdentity(data, world), new RateHistory(optimizer)];
    this.checkpoints = new FitCheckpoints(checkpoint, this.state, setup, identity, rates, world);
  }

  async run(): Promise<EpochReport[]> {
    const { optimizer, logFolder, validation, onEpoch } = this.options;
    const progress = await this.start();
    if (logFolder !== undefined && this.isChief) {
      const [stepsTaken] = await optimizer.iterations.data();
      this.logs = await FitLogs.open(logFolder, !!validation, Number(stepsTaken));
    }
    const history: EpochReport[] = [];
    try {
      while (progress.position.epoch < this.epochs) {
        const report = await this.runEpoch(progress);
        if (!report) continue;
        history.push(report);
        this.logs?.addEpoch(report);
        await onEpoch?.(report);
        if (this.checkpoints) await this.save(progress);
      }
      if (!this.checkpoints) await this.requireFinite?.(progress.position);
    } finally {
      await this.logs?.flush();
    }
    return history;
  }

  /** Resumes from a checkpoint if there is one, and gives all ranks the same state. */
  private async start(): Promise<FitProgress> {
    const { scoreNames, world } = this.scorer;
    const resumed = await this.resume();
    const position = startingPosition({ ...this.options, start: resumed?.position ?? this.options.start });
    if (world) {
      if (!resumed) {
        this.makeVariables(await this.firstBatch());
        world.splitRandomSequence();
      }
      Object.assign(position, world.copyValue(position));
      copyState(world, this.state);
    }
    return { position, tally: resumed?.tally ?? emptyTally(scoreNames) };
  }

  private async resume(): Promise<FitProgress | undefined> {
    const { checkpoints } = this;
    const found = await checkpoints?.findLatest();
    if (!checkpoints || !found) return undefined;
    const first = await this.firstBatch();
    await checkpoints.requireContinuation(found, first);
    this.makeVariables(first);
    // The saved model also has the variables that only its calls for validation use.
    const wasValidated = this.options.validation && found.saved?.position.epoch;
    if (wasValidated) this.makeVariables(first, this.scorer.validationStep);
    return checkpoints.restore(found, this.epochs);
  }

  private async firstBatch(): Promise<Examples<Input, Label>> {
    const { world } = this.scorer;
    const { batchSize } = this.options;
    const batch = await firstBatch("fit", this.data, world ? partSize(batchSize, world) : batchSize);
    if (!batch) throw invalidArgument("fit: the data has no examples.");
    return world ? new Portion(batch, 1, 1) : batch;
  }

  /** Traces a step without running it, so that the layers make their variables. */
  private makeVariables(batch: Examples<Input, Label>, step = this.step): void {
    tracesOf(step)?.exampleFor(argumentsOf(batch));
  }

  private allVariables(): Variable[] {
    const { optimizer, variables } = this.options;
    const listed = variables instanceof Module ? variables.variables : (variables ?? []);
    return [...this.model.variables, ...listed, ...optimizer.variables];
  }

  /** Takes note of how things stand before this call's first step. */
  private async begin(batch: Examples<Input, Label>, position: FitPosition): Promise<void> {
    this.makeVariables(batch);
    this.requireFinite = await watchVariables(() => this.allVariables(), this.scorer.world);
    await this.checkpoints?.data.note(position.epoch === 0 && position.batch === 0 ? batch : undefined);
  }

  /** Gives no report if `start` lies right after the epoch's last step. */
  private async runEpoch(progress: FitProgress): Promise<EpochReport | undefined> {
    const { scorer, model } = this;
    const { validation, signal } = this.options;
    const { position, tally } = progress;
    requireNotAborted("fit", signal);
    const began = performance.now();
    const { scores, steps } = await this.runSteps(progress);
    position.epoch++;
    position.batch = 0;
    progress.tally = emptyTally(scorer.scoreNames);
    if (tally.examples === 0) return undefined;
    const millisecondsPerStep = steps === 0 ? 0 : (performance.now() - began) / steps;
    // Each rank has kept moving statistics of its own parts.
    scorer.world?.copyVariables(model.variables.filter(({ trainable }) => !trainable));
    const validated = validation && { validation: await scorer.evaluate(validation, position.epoch - 1) };
    if (validated) requireFiniteLoss("validation loss", validated.validation.loss, position);
    return { position: { ...position }, scores, ...validated, millisecondsPerStep };
  }

  private async runSteps(progress: FitProgress): Promise<{ scores: Scores; steps: number }> {
    const { batchSize, shuffle = true, validation, signal, onStep } = this.options;
    const { scoreNames, world } = this.scorer;
    const { position, tally } = progress;
    const { seed, epoch, batch: skipped } = position;
    const stream = openPortions("fit", this.data, { batchSize, shuffle, seed, epoch, skip: skipped, world });
    if (skipped > (stream.total ?? Infinity)) {
      throw invalidArgument(`fit: start.batch is ${skipped}, but an epoch has only ${stream.total} batches.`);
    }
    const cutsTensors = [this.data, validation].some(isPlainObject);
    const showsBar = this.isChief && this.options.progress !== false;
    const bar = showsBar ? openProgressBar(`epoch ${epoch + 1}/${this.epochs}`, stream.total, skipped) : undefined;
    const afterStep = async (scores: Scores): Promise<void> => {
      position.batch++;
      this.logs?.addStep(scores);
      requireFiniteLoss("loss", scores.loss, position);
      await onStep?.({ position: { ...position }, scores });
      if (this.checkpoints?.isDue(position)) await this.save(progress);
    };
    try {
      return await runPass({
        caller: "fit",
        stream,
        step: this.step,
        scoreNames,
        signal,
        claimedSize: cutsTensors ? undefined : batchSize,
        skipped,
        tally,
        bar,
        beforeFirstStep: this.requireFinite ? undefined : (batch) => this.begin(batch, position),
        afterStep,
      });
    } finally {
      bar?.stop();
    }
  }

  /** Logs go first, so that they have no gap before the point at which a run resumes. */
  private async save(progress: FitProgress): Promise<void> {
    await this.requireFinite?.(progress.position);
    await this.logs?.flush();
    await this.checkpoints?.save(progress);
  }
}

/** Trains the model, and gives a report for each epoch. The event loop keeps running meanwhile. */
export async function fit<Input, Label, Output>(
  model: Layer<Input, Output>,
  data: Data<Input, Label>,
  options: FitOptions<Input, Label, Output>,
  ...surplus: []
): Promise<EpochReport[]> {
  const scorer = new Scorer("fit", model, checkOptions("fit", options, FIT_OPTIONS));
  checkNoSurplus("fit", surplus);
  checkTraining(data, options);
  const outerStream = scorer.world && chooseStream(scorer.world.rank);
  try {
    return await new Training(scorer, model, data, options).run();
  } finally {
    if (outerStream !== undefined) chooseStream(outerStream);
  }
}
