// Scoring a model on batches, in the compiled steps that `evaluate` and `fit` run.

import { checkWorld, type World } from "../../collectives/world.ts";
import { call } from "../../core/dispatch.ts";
import { isPlainObject } from "../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { traceFunction } from "../../trace/function.ts";
import { Layer, type Module } from "../module.ts";
import type { Optimizer } from "../optimizers/optimizer.ts";
import { openPortions } from "./data-parallel.ts";
import { type Data, runPass, type Scores, type ScoringStep, type StepArguments } from "./pass.ts";
import { type Loss, meanLoss, metricValues, type Score } from "./score.ts";

/** For `evaluate` and `fit`. */
export interface EvaluateOptions<Label = Tensor, Output = Tensor> {
  /** What is reported as `loss`, and what `fit` minimises. */
  loss: Loss<Label, Output>;
  /** Further scores to report, by name. */
  metrics?: Readonly<Record<string, Score<Label, Output>>>;
  /** 32 by default. A data function makes its own batches, and is refused if the first has another size than this. */
  batchSize?: number;
  /** Stops between two steps, with the code CANCELLED. */
  signal?: AbortSignal;
  /**
   * Shares each batch among the ranks of a job, which must all make this call. Of `{ x, y }` each takes its part of every
   * `batchSize` examples, and a data function gives its own rank's part. Scores are those of the whole batches.
   */
  world?: World;
}

export const EVALUATE_OPTIONS = {
  loss: is.callback,
  metrics: is.satisfying(
    'an object such as { accuracy }, without the name "loss"',
    (metrics) => isPlainObject(metrics) && !("loss" in metrics),
  ),
  batchSize: is.integer(1),
  signal: is.signal,
  world: is.checkedInUse,
};

const MODEL = is.satisfying("a layer, such as new Sequential([f])", (value) => value instanceof Layer);

const weighted = (scores: Tensor, share: Tensor): Tensor => scores.mul(share.cast(scores.dtype));

/** Compiles a model's steps, each of which returns the loss and the metrics as one vector. */
export class Scorer<Input, Label, Output> {
  readonly scoreNames: readonly string[];
  /** Absent if this process is alone. */
  readonly world: World | undefined;
  readonly #metrics: readonly [name: string, metric: Score<Label, Output>][];
  readonly validationStep: ScoringStep<Input, Label>;

  constructor(
    private readonly caller: string,
    private readonly model: Layer<Input, Output>,
    private readonly options: EvaluateOptions<Label, Output>,
  ) {
    const { loss, metrics = {} } = options;
    check(`${caller}: the model`, model, MODEL);
    for (const [name, score] of Object.entries({ loss, ...metrics })) check(`${caller}: ${name}`, score, is.callback);
    this.scoreNames = ["loss", ...Object.keys(metrics)];
    this.#metrics = Object.entries(metrics);
    this.world = checkWorld(caller, options.world);
    const step = (...[x, y, sampleWeight, share]: StepArguments<Input, Label>): Tensor => {
      const predictions = model.call(x);
      const scores = this.#pack(meanLoss(loss, y, predictions, sampleWeight), y, predictions);
      return this.world && share ? this.world.allReduce(weighted(scores, share)) : scores;
    };
    this.validationStep = traceFunction(step, { name: caller });
  }

  trainingStep(optimizer: Optimizer, variables: Module | readonly Variable[]): ScoringStep<Input, Label> {
    const step = (...[x, y, sampleWeight, share]: StepArguments<Input, Label>): Tensor => {
      let predictions: Output | undefined;
      const computeLoss = (): Tensor => {
        predictions = this.model.call(x, { training: true });
        return meanLoss(this.options.loss, y, predictions, sampleWeight);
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

  /** @param claimedSize What a data function's first batch must have. */
  async evaluate(data: Data<Input, Label>, epoch: number, claimedSize?: number): Promise<Scores> {
    const { caller, scoreNames, world } = this;
    const { batchSize, signal } = this.options;
    const stream = openPortions(caller, data, { batchSize, epoch, skip: 0, world });
    const { scores } = await runPass({ caller, stream, step: this.validationStep, scoreNames, signal, claimedSize });
    return scores;
  }

  #pack(loss: Tensor, labels: Label, predictions: Output): Tensor {
    const dtype = loss.dtype === "float64" ? "float64" : "float32";
    const means = this.#metrics.map(([name, metric]) =>
      metricValues(name, metric, labels, predictions).cast(dtype).mean(),
    );
    return call("Pack", [loss.cast(dtype), ...means]);
  }
}

/** The model's loss and metrics, as means over the examples. */
export async function evaluate<Input, Label, Output>(
  model: Layer<Input, Output>,
  data: Data<Input, Label>,
  options: EvaluateOptions<Label, Output>,
  ...surplus: []
): Promise<Scores> {
  const scorer = new Scorer("evaluate", model, checkOptions("evaluate", options, EVALUATE_OPTIONS));
  checkNoSurplus("evaluate", surplus);
  return scorer.evaluate(data, 0, typeof data === "function" ? options.batchSize : undefined);
}
