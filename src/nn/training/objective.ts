// What a run minimises: one loss, or a weighted sum with a loss for each of several outputs.

import { describe } from "../../core/describe.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { isArrayOrPlainObject } from "../../core/nest.ts";
import { check, is } from "../../core/rules.ts";
import { Tensor } from "../../core/tensor.ts";
import { isCounted, memberOf } from "../metrics/metric.ts";
import { sumOfLosses } from "../penalties.ts";
import { type Loss, meanLoss } from "./score.ts";

/** A value for some of a model's outputs, by their names or positions. */
export type ByOutput<Output, Value> = Output extends Tensor ? never : { readonly [Name in keyof Output]?: Value };

/** A loss for some of a model's outputs, by their names or positions. Each gets the labels that have the same. */
export type OutputLosses<Label, Output> = Output extends Tensor
  ? never
  : { readonly [Name in keyof Output]?: Loss<Name extends keyof Label ? Label[Name] : Tensor, Output[Name]> };

const givenIn = (nest: object): [string, unknown][] => Object.entries(nest).filter(([, value]) => value !== undefined);

export const LOSS = is.satisfying(
  "a function, or an object or array with one for each output",
  (loss) => typeof loss === "function" || (isArrayOrPlainObject(loss) && !isCounted(loss) && givenIn(loss).length > 0),
);

export const LOSS_WEIGHTS = is.satisfying("an object or array of numbers", isArrayOrPlainObject);

interface Part {
  readonly output: string;
  readonly loss: Loss<unknown, unknown>;
  readonly weight: number;
}

export class Objective {
  /** Those of the outputs' losses, as Keras has them. */
  readonly partNames: readonly string[];
  /** Empty if there is one loss for all. */
  readonly #parts: readonly Part[];

  constructor(
    caller: string,
    private readonly loss: object,
    weights: object | undefined,
  ) {
    check(`${caller}: loss`, loss, LOSS);
    const weightOf = new Map(givenIn(weights ?? {}));
    this.#parts = (isArrayOrPlainObject(loss) ? givenIn(loss) : []).map(([output, own]) => ({
      output,
      loss: check(`${caller}: loss.${output}`, own as Part["loss"], is.callback),
      weight: check(`${caller}: lossWeights.${output}`, (weightOf.get(output) ?? 1) as number, is.number()),
    }));
    this.#requireLossesFor(`${caller}: lossWeights`, [...weightOf.keys()]);
    this.partNames = this.#parts.map(({ output }) => `${output}_loss`);
  }

  /** The parts are without their `lossWeights`. */
  compute(labels: unknown, outputs: unknown, sampleWeight: unknown): { total: Tensor; parts: Tensor[] } {
    const byOutput = isArrayOrPlainObject(sampleWeight) ? new Map(givenIn(sampleWeight)) : undefined;
    this.#requireLossesFor("sampleWeight", [...(byOutput?.keys() ?? [])]);
    const weightsFor = (output: string): Tensor | undefined => {
      const weights = byOutput ? byOutput.get(output) : sampleWeight;
      if (weights === undefined || weights instanceof Tensor) return weights;
      throw invalidArgument(`sampleWeight must be a tensor, or one for each output, but has ${describe(weights)}.`);
    };
    if (this.#parts.length === 0) {
      return { total: meanLoss(this.loss as Part["loss"], labels, outputs, weightsFor("")), parts: [] };
    }
    const parts = this.#parts.map(({ output, loss }) =>
      locating(`loss.${output}`, () =>
        meanLoss(loss, memberOf("labels", labels, output), memberOf("outputs", outputs, output), weightsFor(output)),
      ),
    );
    return { total: sumOfLosses(parts.map((part, at) => part.mul(this.#parts[at].weight))), parts };
  }

  #requireLossesFor(what: string, outputs: readonly string[]): void {
    const stray = outputs.find((name) => !this.#parts.some(({ output }) => output === name));
    if (stray !== undefined) throw invalidArgument(`${what} has "${stray}", but loss has no function of that name.`);
  }
}
