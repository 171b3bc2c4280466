// Scoring a model on batches, in the compiled steps that `evaluate` and `fit` run.

import { checkWorld, type World } from "../../collectives/world.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { choose } from "../../ops/gradient-support.ts";
import { traceFunction } from "../../trace/function.ts";
import * as builtIn from "../metrics/index.ts";
import { GOAL, type Goal, goalOf, isCounted, METRIC, type Metric, type Score } from "../metrics/metric.ts";
import { Layer, type Module } from "../module.ts";
import type { Optimizer } from "../optimizers/optimizer.ts";
import { sumOfLosses, withPenalty } from "../penalties.ts";
import type { ClassWeights } from "./class-weights.ts";
import { type AnyData, checkData, type Data, isStreamed } from "./data.ts";
import { openPortions } from "./data-parallel.ts";
import { type ByOutput, LOSS, LOSS_WEIGHTS, Objective, type OutputLosses } from "./objective.ts";
import { runPass, type ScoringStep, type StepArguments } from "./pass.ts";
import type { Scores, ScoresOf } from "./reports.ts";
import { type Loss, metricValues } from "./score.ts";
import { type ScoreLayout, Tally } from "./tally.ts";

/** Metrics by the names under which they are reported. `Results` has what each gives. */
export type Metrics<Label = Tensor, Output = Tensor, Results = Record<string, unknown>> = {
  readonly [Name in keyof Results]: Score<Label, Output> | Metric<Label, Output, Results[Name]>;
};

/** For `evaluate` and `fit`. */
export interface EvaluateOptions<Label = Tensor, Output = Tensor, Results = Record<string, unknown>> {
  /** With the model's penalties, what is reported as `loss`, and what `fit` minimises. */
  loss: Loss<Label, Output> | OutputLosses<Label, Output>;
  /** By what each output's loss is multiplied in their sum. 1 by default. */
  lossWeights?: ByOutput<Output, number>;
  /** Further scores to report, by name. */
  metrics?: Metrics<Label, Output, Results>;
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

/** The same, for code that only passes labels and outputs on. */
export type AnyEvaluateOptions = Omit<EvaluateOptions<unknown, unknown>, "loss"> & { loss: object };

export const EVALUATE_OPTIONS = {
  loss: LOSS,
  lossWeights: LOSS_WEIGHTS,
  metrics: is.satisfying(
    'an object such as { accuracy }, without the name "loss"',
    (metrics) => isPlainObject(metrics) && !("loss" in metrics),
  ),
  batchSize: is.integer(1),
  signal: is.signal,
  world: is.checkedInUse,
};

export const MODEL = is.satisfying("a layer, such as new Sequential([f])", (value) => value instanceof Layer);

function checkMetric(name: string, metric: object): void {
  const goal = goalOf(check(name, metric, METRIC));
  if (goal !== undefined) check(`${name}: goal`, goal, GOAL);
  const maker = goal === undefined && Object.entries(builtIn).find(([, made]) => made === metric);
  if (maker) throw invalidArgument(`${name} is the function that makes a metric. Call it, as in ${maker[0]}().`);
}

/** A model's losses on a batch, and what they were computed from. */
interface Judged {
  readonly total: Tensor;
  readonly parts: readonly Tensor[];
  readonly labels: unknown;
  readonly predictions: unknown;
}

/**
 * The whole batch's mean is the sum of the ranks' means, each times its share. Counts are simply added, except those of a
 * rank whose examples only stand in.
 */
function ownPart([means, ...counts]: readonly Tensor[], share: Tensor): Tensor[] {
  return [means.mul(share.cast(means.dtype)), ...counts.map((own) => choose(share.greater(0), own, 0))];
}

/** Compiles a model's steps. Each returns the losses and the mean metrics as one vector, and then the others' counts. */
export class Scorer {
  readonly layout: ScoreLayout;
  /** Of every score. */
  readonly goals: Map<string, Goal | undefined>;
  /** Absent if this process is alone. */
  readonly world: World | undefined;
  readonly validationStep: ScoringStep;
  readonly #objective: Objective;
  readonly #metrics: readonly [name: string, metric: Metrics<unknown, unknown>[string]][];

  constructor(
    private readonly caller: string,
    private readonly model: Layer<unknown, unknown>,
    private readonly options: AnyEvaluateOptions,
  ) {
    check(`${caller}: the model`, model, MODEL);
    this.#objective = new Objective(caller, options.loss, options.lossWeights);
    this.#metrics = Object.entries(options.metrics ?? {});
    this.goals = new Map(["loss", ...this.#objective.partNames].map((name) => [name, "min"]));
    const counted = new Map<string, Metric<unknown, unknown, unknown>>();
    for (const [name, metric] of this.#metrics) {
      if (this.goals.has(name)) throw invalidArgument(`${caller}: a metric has the name of the loss "${name}".`);
      checkMetric(`${caller}: ${name}`, metric);
      this.goals.set(name, goalOf(metric));
      if (isCounted(metric)) counted.set(name, metric);
    }
    this.layout = { names: [...this.goals.keys()], counted };
    this.world = checkWorld(caller, options.world);
    const step = (...args: StepArguments): Tensor[] => {
      const [, , , share] = args;
      const results = this.#resultsOf(this.#judge(args, false));
      return this.world && share ? this.world.allReduce(ownPart(results, share)) : results;
    };
    this.validationStep = traceFunction(step, { name: caller });
  }

  trainingStep(
    optimizer: Optimizer,
    variables: Module | readonly Variable[],
    classWeights?: ClassWeights,
  ): ScoringStep {
    const step = (...args: StepArguments): Tensor[] => {
      const [, , , share] = args;
      let judged!: Judged;
      const computeLoss = (): Tensor => {
        judged = this.#judge(args, true, classWeights);
        return judged.total;
      };
      if (!this.world || !share) {
        optimizer.minimize(computeLoss, variables);
        return this.#resultsOf(judged);
      }
      const { gradients } = optimizer.differentiate(computeLoss, variables, share);
      const own = ownPart(this.#resultsOf(judged), share);
      const totals = this.world.allReduce([...own, ...gradients]);
      optimizer.applyGradients(totals.slice(own.length), variables);
      return totals.slice(0, own.length) as Tensor[];
    };
    return traceFunction(step, { name: this.caller });
  }

  /** @param claimedSize What a data function's first batch must have. */
  async evaluate(data: AnyData, epoch: number, claimedSize?: number): Promise<Scores> {
    const { caller, world } = this;
    const { batchSize, signal } = this.options;
    const stream = openPortions(caller, data, { batchSize, epoch, skip: 0, world });
    const tally = new Tally(this.layout);
    await runPass({ caller, stream, step: this.validationStep, tally, signal, claimedSize });
    return tally.scores();
  }

  #judge([x, labels, sampleWeight]: StepArguments, training: boolean, classWeights?: ClassWeights): Judged {
    const { output: predictions, penalty } = withPenalty(this.model, () => this.model.call(x, { training }));
    const weights = classWeights ? classWeights.apply(labels, predictions, sampleWeight) : sampleWeight;
    const { total, parts } = this.#objective.compute(labels, predictions, weights);
    return { total: penalty ? sumOfLosses([total, penalty]) : total, parts, labels, predictions };
  }

  #resultsOf({ total, parts, labels, predictions }: Judged): Tensor[] {
    const dtype = total.dtype === "float64" ? "float64" : "float32";
    const means = [total, ...parts].map((loss) => loss.cast(dtype));
    const counts: Tensor[] = [];
    for (const [name, metric] of this.#metrics) {
      const score: Score<unknown, unknown> = isCounted(metric) ? (...pair) => metric.count(...pair) : metric;
      const values = metricValues(name, score, labels, predictions);
      if (!isCounted(metric)) means.push(values.cast(dtype).mean());
      else counts.push(["int32", "float64"].includes(values.dtype) ? values : values.cast(dtype));
    }
    return [call("Pack", means), ...counts];
  }
}

/** The model's loss and metrics over all the examples. */
export async function evaluate<Input, Label, Output, Results = unknown>(
  model: Layer<Input, Output>,
  data: Data<NoInfer<Input>, Label>,
  options: EvaluateOptions<NoInfer<Label>, NoInfer<Output>, Results>,
  ...surplus: []
): Promise<ScoresOf<Results, Output>> {
  const scorer = new Scorer(
    "evaluate",
    model,
    checkOptions("evaluate", options, EVALUATE_OPTIONS) as AnyEvaluateOptions,
  );
  checkNoSurplus("evaluate", surplus);
  const scores = await scorer.evaluate(
    checkData("evaluate", data),
    0,
    isStreamed(data) ? options.batchSize : undefined,
  );
  return scores as ScoresOf<Results, Output>;
}
