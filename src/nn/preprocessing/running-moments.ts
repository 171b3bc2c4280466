// The mean and the variance of each feature over many batches. A batch's squares are taken about its own mean and then
// merged, by the formula of Chan, Golub and LeVeque, so a large mean cancels no digits.

import { invalidArgument } from "../../core/errors.ts";

export class RunningMoments {
  private readonly counts: Float64Array;
  readonly means: Float64Array;
  /** Of the distances from the mean. */
  private readonly squares: Float64Array;

  constructor(private readonly features: number) {
    this.counts = new Float64Array(features);
    this.means = new Float64Array(features);
    this.squares = new Float64Array(features);
  }

  /** Takes rows of all features, one after another. NaN is a missing value, and does not count. */
  add(values: ArrayLike<number>): void {
    const { features } = this;
    const [counts, sums, squares] = [0, 1, 2].map(() => new Float64Array(features));
    for (let row = 0; row < values.length; row += features) {
      for (let feature = 0; feature < features; feature++) {
        const value = values[row + feature];
        if (Number.isNaN(value)) continue;
        counts[feature]++;
        sums[feature] += value;
      }
    }
    const means = sums.map((sum, feature) => sum / counts[feature]);
    for (let row = 0; row < values.length; row += features) {
      for (let feature = 0; feature < features; feature++) {
        const value = values[row + feature];
        if (!Number.isNaN(value)) squares[feature] += (value - means[feature]) ** 2;
      }
    }
    for (const [feature, count] of counts.entries()) {
      if (count > 0) this.merge(feature, count, means[feature], squares[feature]);
    }
  }

  /** Of the population, as in Keras. */
  variances(): Float64Array {
    const missing = this.counts.indexOf(0);
    if (missing >= 0) throw invalidArgument(`feature ${missing} has no values, or only NaN.`);
    return this.squares.map((squares, feature) => squares / this.counts[feature]);
  }

  private merge(feature: number, count: number, mean: number, squares: number): void {
    if (!Number.isFinite(mean)) throw invalidArgument(`feature ${feature} has an infinite value.`);
    const earlier = this.counts[feature];
    const share = count / (earlier + count);
    const distance = mean - this.means[feature];
    this.counts[feature] += count;
    this.means[feature] += distance * share;
    this.squares[feature] += squares + distance * distance * earlier * share;
  }
}
