// The training loop. The forward pass, the gradients, the update and the metrics are compiled as one step.

import { openProgressBar } from "#progress-bar";
import { toTensor } from "../core/convert.ts";
import { call } from "../core/dispatch.ts";
import { invalidArgument } from "../core/errors.ts";
import { fromLiteral } from "../core/literal.ts";
import { isPlainObject } from "../core/nest.ts";
import { checkOptions, describe } from "../core/options.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Variable } from "../core/variable.ts";
import { traceFunction } from "../functional/function.ts";
import { GraphTracer } from "../graph/tracer.ts";
import { checkWorld, type World } from "../runtime/devices/world.ts";
import { chooseStream } from "../runtime/random-state.ts";
import { DEFAULT_BATCH_SIZE, drawSeed } from "./batches.ts";
import { checkFunctions, checkNumber, checkNumbers } from "./checks.ts";
import { copyState, openPortions, partSize } from "./data-parallel.ts";
import { type FitCheckpointOptions, FitCheckpoints, FitLogs, type Progress } from "./fit-records.ts";
import { Layer, type Module } from "./module.ts";
import { Optimizer } from "./optimizer.ts";
import {
  checkData,
  type Data,
  emptyTally,
  firstBatch,
  requireNotAborted,
  runPass,
  type Scores,
  type Step,
} from "./pass.ts";

/** A loss or a metric. If it does not give a scalar, its mean is taken. */
export type Score<Label = Tensor, Output = Tensor> = (labels: Label, predictions: Output) => Tensor;

export interface EvaluateOptions<Label = Tensor, Output = Tensor> {
  loss: Score<Label, Output>;
  /** Further scores to report, by name. */
  metrics?: Readonly<Record<string, Score<Label, Output>>>;
  /** 32 by default. A data function makes its own batches. */
  batchSize?: number;
  /** Stops between two steps, with the code CANCELLED. */
  signal?: AbortSignal;
  /**
   * Shares each batch among the ranks of a job, which must all make this call. Of `{ x, y }` each takes its part of every
   * `batchSize` examples, and a data function gives its own rank's part. Scores are those of the whole batches.
   */
  world?: World;
}

/** Where a run is. It is plain data; given to `fit` as `start`, it continues with the batches that would have come. */
export interface FitPosition {
  /** Decides the order of the examples in every epoch. */
  seed: number;
  /** The number of epochs that are complete. */
  epoch: number;
  /** The number of batches of the next epoch that are done. */
  batch: number;
}

export interface StepReport {
  /** The position after this step. */
  position: FitPosition;
  /** Of this batch, before the update. */
  scores: Scores;
}

export interface EpochReport {
  /** The position after this epoch, so `position.epoch` counts from 1. */
  position: FitPosition;
  /** The means over the examples, as each was trained on. */
  scores: Scores;
  validation?: Scores;
  /** Of wall time, with batching and any compiling, but without validation. */
  millisecondsPerStep: number;
}

export interface FitOptions<Input = Tensor, Label = Tensor, Output = Tensor> extends EvaluateOptions<Label, Output> {
  optimizer: Optimizer;
  /** The number of epochs at which to stop. 1 by default. */
  epochs?: number;
  /** Whether each epoch takes the examples in a new order. True by default. */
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
  onEpoch?: (report: EpochReport) => unknown;
}

const EVALUATE_OPTIONS = ["loss", "metrics", "batchSize", "signal", "world"] as const;
const FIT_OPTIONS = [
  ...EVALUATE_OPTIONS,
  ...(["optimizer", "epochs", "shuffle", "seed", "start", "validation", "variables", "progress"] as const),
  ...(["checkpoint", "logFolder", "onStep", "onEpoch"] as const),
];

const weighted = (scores: Tensor, share: Tensor): Tensor => scores.mul(share.cast(scores.dtype));

/** Compiles a model's steps, each of which returns the loss and the metrics as one vector. */
class Scorer<Input, Label, Output> {
  readonly scoreNames: readonly string[];
  /** Absent if this process is alone. */
  readonly world: World | undefined;
  readonly #metrics: readonly Score<Label, Output>[];
  readonly #validationStep: Step<Input, Label>;

  constructor(
    private readonly caller: string,
    private readonly model: Layer<Input, Output>,
    private readonly options: EvaluateOptions<Label, Output>,
  ) {
    const { loss, metrics = {}, batchSize, signal } = options;
    if (!(model instanceof Layer)) throw invalidArgument(`${caller}: expected a layer, but got ${describe(model)}.`);
    if (!isPlainObject(metrics) || "loss" in metrics) {
      throw invalidArgument(`${caller}: metrics must be an object such as { accuracy }, without the name "loss".`);
    }
    if (signal !== undefined && !(signal instanceof AbortSignal)) {
      throw invalidArgument(`${caller}: signal must be an AbortSignal, but got ${describe(signal)}.`);
    }
    checkFunctions(caller, { loss, ...metrics });
    checkNumbers(caller, "a positive integer", { batchSize });
    this.scoreNames = ["loss", ...Object.keys(metrics)];
    this.#metrics = Object.values(metrics);
    this.world = checkWorld(caller, options.world);
    const step = (x: Input, y: Label, share?: Tensor): Tensor => {
      const predictions = model.call(x);
      const scores = this.#pack(this.#lossOf(y, predictions), y, predictions);
      return this.world && share ? this.world.allReduce(weighted(scores, share)) : scores;
    };
    this.#validationStep = traceFunction(step, { name: caller });
  }

  trainingStep(optimizer: Optimizer, variables: Module | readonly Variable[]): Step<Input, Label> {
    const step = (x: Input, y: Label, share?: Tensor): Tensor => {
      let predictions: Output | undefined;
      const computeLoss = (): Tensor => {
        predictions = this.model.call(x, { training: true });
        return this.#lossOf(y, predictions);
      };
      const scoresOf = (loss: Tensor): Tensor => this.#pack(loss, y, predictions as Output);
      if (!this.world || !share) return scoresOf(optimizer.minimize(computeLoss, variables));

      // The whole batch's mean is the sum of the ranks' means, each times its share. So is its gradient.
      const { value, gradients } = optimizer.differentiate(computeLoss, variables, share);
      const [scores, ...totals] = this.world.allReduce([weighted(scoresOf(value), share), ...gradients]);
      optimizer.applyGradients(totals, variables);
      return scores as Tensor;
    };
    return traceFunction(step, { name: this.caller });
  }

  async evaluate(data: Data<Input, Label>, epoch: number): Promise<Scores> {
    const { caller, scoreNames, world } = this;
    const { batchSize, signal } = this.options;
    const source = openPortions(caller, data, { batchSize, epoch, skip: 0, world });
    const { scores } = await runPass({ caller, source, step: this.#validationStep, scoreNames, signal });
    return scores;
  }

  #lossOf(labels: Label, predictions: Output): Tensor {
    const loss = toTensor(this.options.loss(labels, predictions));
    return loss.rank === 0 ? loss : loss.mean();
  }

  #pack(loss: Tensor, labels: Label, predictions: Output): Tensor {
    const scores = [loss, ...this.#metrics.map((metric) => toTensor(metric(labels, predictions)))];
    const means = scores.map((score) => score.cast(loss.dtype === "float64" ? "float64" : "float32").mean());
    return call("Pack", means);
  }
}

/** The model's loss and metrics, as means over the examples. */
export async function evaluate<Input, Label, Output>(
  model: Layer<Input, Output>,
  data: Data<Input, Label>,
  options: EvaluateOptions<Label, Output>,
): Promise<Scores> {
  return new Scorer("evaluate", model, checkOptions("evaluate", options, EVALUATE_OPTIONS)).evaluate(data, 0);
}

function startingPosition({ start, seed, shuffle }: Pick<FitOptions, "start" | "seed" | "shuffle">): FitPosition {
  const position = start ?? { seed: seed ?? (shuffle === false ? 0 : drawSeed()), epoch: 0, batch: 0 };
  return {
    seed: checkNumber("fit", "an integer", "seed", position.seed),
    epoch: checkNumber("fit", "an integer from 0 up", "start.epoch", position.epoch),
    batch: checkNumber("fit", "an integer from 0 up", "start.batch", position.batch),
  };
}

/** Traces a step on the first batch without running it, so that the layers make their variables. */
async function makeVariables<Input, Label>(
  step: Step<Input, Label>,
  data: Data<Input, Label>,
  batchSize: number | undefined,
  world: World | undefined,
): Promise<void> {
  const batch = await firstBatch("fit", data, world ? partSize(batchSize, world) : batchSize);
  if (!batch) throw invalidArgument("fit: the data has no examples.");
  const { x, y } = batch;
  new GraphTracer("fit").trace(() => [world ? step(x, y, fromLiteral(1, "float64")) : step(x, y)]);
}

/** Trains the model, and gives a report for each epoch. The event loop keeps running meanwhile. */
export async function fit<Input, Label, Output>(
  model: Layer<Input, Output>,
  data: Data<Input, Label>,
  options: FitOptions<Input, Label, Output>,
): Promise<EpochReport[]> {
  const scorer = new Scorer("fit", model, checkOptions("fit", options, FIT_OPTIONS));
  const outerStream = scorer.world && chooseStream(scorer.world.rank);
  try {
    return await train(scorer, model, data, options);
  } finally {
    if (outerStream !== undefined) chooseStream(outerStream);
  }
}

async function train<Input, Label, Output>(
  scorer: Scorer<Input, Label, Output>,
  model: Layer<Input, Output>,
  data: Data<Input, Label>,
  options: FitOptions<Input, Label, Output>,
): Promise<EpochReport[]> {
  const { optimizer, epochs = 1, batchSize, shuffle = true, validation, signal, onStep, onEpoch } = options;
  if (!(optimizer instanceof Optimizer)) {
    throw invalidArgument(`fit: optimizer must be one such as new Adam(), but got ${describe(optimizer)}.`);
  }
  checkNumbers("fit", "an integer from 0 up", { epochs });
  checkFunctions("fit", { ...(onStep && { onStep }), ...(onEpoch && { onEpoch }) });
  for (const given of [data, validation ?? data]) checkData("fit", given);
  const { scoreNames, world } = scorer;
  const isChief = !world || world.rank === 0;
  const { variables, checkpoint, logFolder } = options;
  const step = scorer.trainingStep(optimizer, variables ?? model);

  const state = { model, optimizer, ...(variables && { variables }) };
  const setup = { batchSize: typeof data === "function" ? null : (batchSize ?? DEFAULT_BATCH_SIZE), scoreNames };
  const checkpoints = checkpoint === undefined ? undefined : new FitCheckpoints(checkpoint, state, setup, world);
  const build = (): Promise<void> => makeVariables(step, data, batchSize, world);
  const resumed = await checkpoints?.resume(build);
  const position = startingPosition({ ...options, start: resumed?.position ?? options.start });
  if (world) {
    if (!resumed) {
      await build();
      world.splitRandomSequence();
    }
    Object.assign(position, world.copyValue(position));
    copyState(world, state);
  }
  const progress: Progress = { position, tally: resumed?.tally ?? emptyTally(scoreNames) };
  const logs =
    logFolder === undefined || !isChief
      ? undefined
      : await FitLogs.open(logFolder, !!validation, Number((await optimizer.iterations.data())[0]));
  // Logs go first, so that they have no gap before the point at which a run resumes.
  const save = async (): Promise<void> => {
    await logs?.flush();
    await checkpoints?.save(progress);
  };

  const trainEpoch = async (): Promise<{ scores: Scores; steps: number }> => {
    const { seed, epoch, batch: skipped } = position;
    const source = openPortions("fit", data, { batchSize, shuffle, seed, epoch, skip: skipped, world });
    const bar =
      options.progress === false || !isChief
        ? undefined
        : openProgressBar(`epoch ${epoch + 1}/${epochs}`, source.total, skipped);
    const afterStep = async (scores: Scores): Promise<void> => {
      position.batch++;
      logs?.addStep(scores);
      await onStep?.({ position: { ...position }, scores });
      if (checkpoints?.isDue(position)) await save();
    };
    const { tally } = progress;
    try {
      return await runPass({ caller: "fit", source, step, scoreNames, signal, skipped, tally, bar, afterStep });
    } finally {
      bar?.stop();
    }
  };

  const history: EpochReport[] = [];
  try {
    while (position.epoch < epochs) {
      requireNotAborted("fit", signal);
      const began = performance.now();
      const { scores, steps } = await trainEpoch();
      const { examples } = progress.tally;
      position.epoch++;
      position.batch = 0;
      progress.tally = emptyTally(scoreNames);
      // `start` may lie right after the last step of an epoch, which leaves nothing to report.
      if (examples === 0) continue;
      const millisecondsPerStep = steps === 0 ? 0 : (performance.now() - began) / steps;
      // Each rank has kept moving statistics of its own parts.
      world?.copyVariables(model.variables.filter(({ trainable }) => !trainable));
      const validated = validation && { validation: await scorer.evaluate(validation, position.epoch - 1) };
      const report = { position: { ...position }, scores, ...validated, millisecondsPerStep };
      history.push(report);
      logs?.addEpoch(report);
      await onEpoch?.(report);
      if (checkpoints) await save();
    }
  } finally {
    await logs?.flush();
  }
  return history;
}
