// A learning rate that a callback of `fit` has assigned is in no variable that a checkpoint holds, so the checkpoint
// records it beside the rate with which the run began. A run that begins with that one again is the same program, and
// goes on with the assigned rate. One that begins with another, say a lower one after it has diverged, keeps its own.

import { toTensor } from "../../core/convert.ts";
import { failedPrecondition } from "../../core/errors.ts";
import { fromLiteral } from "../../core/literal.ts";
import type { Rate } from "../optimizers/learning-rate.ts";
import type { Optimizer } from "../optimizers/optimizer.ts";

/** A number, or words that tell one schedule from another. */
type RateMark = number | string;

export interface SavedRates {
  readonly first: RateMark;
  readonly last: RateMark;
}

const PROBED_STEPS = [0, 10, 1000, 100_000];

async function markOf(rate: Rate): Promise<RateMark> {
  if (typeof rate === "number") return rate;
  if (typeof rate !== "function") return "a variable";
  const probes = await Promise.all(PROBED_STEPS.map((step) => toTensor(rate(fromLiteral(step))).data()));
  return `a schedule of ${probes.map(([value]) => Number(value).toPrecision(4)).join(", ")}`;
}

export class RateHistory {
  readonly #atStart: Rate;
  /** Of the run that this one continues, if a callback had changed it. */
  #first: RateMark | undefined;

  constructor(private readonly optimizer: Optimizer) {
    this.#atStart = optimizer.learningRate;
  }

  /** Nothing, unless a callback has assigned a rate. */
  async record(): Promise<SavedRates | undefined> {
    const { learningRate } = this.optimizer;
    if (this.#first === undefined && learningRate === this.#atStart) return undefined;
    return { first: this.#first ?? (await markOf(this.#atStart)), last: await markOf(learningRate) };
  }

  /** @param trainsOn Whether there are steps left to take. */
  async resume({ first, last }: SavedRates, trainsOn: boolean): Promise<void> {
    const own = await markOf(this.#atStart);
    if (own !== first && own !== last) return;
    this.#first = first;
    if (own === last) return;
    if (typeof last === "number") {
      this.optimizer.learningRate = last;
    } else if (trainsOn) {
      throw failedPrecondition(
        `fit: a callback had assigned ${last} to optimizer.learningRate, and a checkpoint cannot hold that. ` +
          "Assign it again before this call, or make the whole course of the rate one schedule.",
      );
    }
  }
}
