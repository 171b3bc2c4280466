// Adds up what the steps of a pass give, in float64, and makes scores of it.

import { invalidArgument, locating } from "../../core/errors.ts";
import type { Metric } from "../metrics/metric.ts";
import type { Scores } from "./reports.ts";

/** What gives a step's numbers their meaning. */
export interface ScoreLayout {
  /** Of all scores, in the order in which they are reported. */
  readonly names: readonly string[];
  /** Those that are made from counts. The others are means. */
  readonly counted: ReadonlyMap<string, Metric<never, never, unknown>>;
}

/** Numbers are text, because JSON has no NaN or infinity. */
export interface SavedTally {
  readonly sums: readonly string[];
  readonly examples: number;
  /** Not in the checkpoints of version 0.1.0. */
  readonly counts?: Readonly<Record<string, readonly string[]>>;
}

export class Tally {
  examples = 0;
  /** Of each mean, times the examples that it was over. */
  #sums: number[];
  readonly #counts = new Map<string, Float64Array>();

  constructor(private readonly layout: ScoreLayout) {
    this.#sums = new Array(layout.names.length - layout.counted.size).fill(0);
  }

  /** @param results The batch's means, and then the counts of each metric that has them. */
  add([means, ...counts]: readonly ArrayLike<number>[], examples: number): this {
    this.#sums = this.#sums.map((sum, at) => sum + means[at] * examples);
    this.examples += examples;
    for (const [at, name] of [...this.layout.counted.keys()].entries()) this.#addCounts(name, counts[at]);
    return this;
  }

  scores(): Scores {
    const { names, counted } = this.layout;
    let next = 0;
    const scoreOf = (name: string): unknown => {
      const metric = counted.get(name);
      if (!metric) return this.#sums[next++] / this.examples;
      return locating(name, () => metric.result(this.#counts.get(name)?.slice() ?? []));
    };
    return Object.fromEntries(names.map((name) => [name, scoreOf(name)])) as Scores;
  }

  save(): SavedTally {
    const counts = Array.from(this.#counts, ([name, totals]) => [name, Array.from(totals, String)]);
    return { sums: this.#sums.map(String), examples: this.examples, counts: Object.fromEntries(counts) };
  }

  /** It stays empty if a score that was a mean is now counted, or the other way round. */
  resume({ sums, examples, counts = {} }: SavedTally): this {
    const names = [...this.layout.counted.keys()];
    if (sums.length !== this.#sums.length || !names.every((name) => Object.hasOwn(counts, name))) return this;
    this.#sums = sums.map(Number);
    this.examples = examples;
    for (const name of names) this.#addCounts(name, counts[name].map(Number));
    return this;
  }

  #addCounts(name: string, counts: ArrayLike<number>): void {
    const totals = this.#counts.get(name) ?? new Float64Array(counts.length);
    if (totals.length !== counts.length) {
      throw invalidArgument(
        `${name}: it gave ${totals.length} counts for earlier batches, and ${counts.length} for this one. They must ` +
          "be sums over the batch.",
      );
    }
    for (let at = 0; at < totals.length; at++) totals[at] += counts[at];
    this.#counts.set(name, totals);
  }
}

/** Those that a chart or a line of text can show. */
export const numericScores = (scores: Scores): [name: string, value: number][] =>
  Object.entries(scores).filter(([, value]) => typeof value === "number");
