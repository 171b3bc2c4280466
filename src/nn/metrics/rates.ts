// Precision, recall and F1, which are three functions of the same counts.

import { times } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { checkNoSurplus, copyOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { averaged, CLASS_OPTIONS, type ClassOptions, columnsOf, requireOneChoice } from "./classes.ts";
import { type Metric, ratio } from "./metric.ts";

/** For `precision`, `recall` and `f1`. */
export interface RateOptions extends ClassOptions {
  /** The probability above which the model says yes. By default one half, and among classes the best is taken. */
  threshold?: number;
}

const RATE_OPTIONS = { ...CLASS_OPTIONS, threshold: is.number({ least: 0, most: 1 }) };

type Rate = (right: number, chosen: number, actual: number) => number;

function rateMetric(caller: string, given: RateOptions, surplus: [], rate: Rate): Metric {
  checkNoSurplus(caller, surplus);
  const options = copyOptions(caller, given, RATE_OPTIONS);
  requireOneChoice(caller, options);
  return {
    goal: "max",
    count(labels, logits) {
      const columns = columnsOf(caller, labels, logits, options);
      const [chosen, actual] = [columns.chosen(options.threshold), columns.truth].map((flags) => flags.cast("int32"));
      const sums = [chosen.mul(actual), chosen, actual].map((ones) => ones.sum({ axis: 0 }));
      return call("Pack", sums, { axis: 1 });
    },
    result(totals) {
      const columns = times(totals.length / 3, (column) => {
        const [right, chosen, actual] = times(3, (at) => totals[3 * column + at]);
        return { value: rate(right, chosen, actual), examples: actual };
      });
      return averaged(columns, options.average);
    },
  };
}

/** Of the examples to which the logits say yes, the share that the labels bear out. */
export function precision(options: RateOptions = {}, ...surplus: []): Metric {
  return rateMetric("precision", options, surplus, (right, chosen) => ratio(right, chosen));
}

/** Of the examples whose label is yes, the share that the logits find. */
export function recall(options: RateOptions = {}, ...surplus: []): Metric {
  return rateMetric("recall", options, surplus, (right, _, actual) => ratio(right, actual));
}

/** The harmonic mean of precision and recall. */
export function f1(options: RateOptions = {}, ...surplus: []): Metric {
  return rateMetric("f1", options, surplus, (right, chosen, actual) => ratio(2 * right, chosen + actual));
}
