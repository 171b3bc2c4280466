// The area under a curve through evenly spaced thresholds, as Keras approximates it. Each probability is counted in the
// bin between two thresholds, so a batch costs its size and not that times the thresholds.

import { times } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { checkNoSurplus, copyOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { countTo, dimsOf } from "../../ops/gradient-support.ts";
import {
  averaged,
  CLASS_OPTIONS,
  type ClassOptions,
  type ColumnValue,
  columnsOf,
  histogram,
  requireOneChoice,
} from "./classes.ts";
import { type Metric, ratio } from "./metric.ts";

/** For `auc`. */
export interface AucOptions extends ClassOptions {
  /** "ROC" by default, or "PR" for precision against recall. */
  curve?: "ROC" | "PR";
  /** At how many probabilities the curve is taken. 200 by default. */
  thresholds?: number;
}

const AUC_OPTIONS = { ...CLASS_OPTIONS, curve: is.oneOf(["ROC", "PR"]), thresholds: is.integer(2, 1_000_000) };

/** Numbers of examples by their label. */
interface Counts {
  readonly yes: number;
  readonly no: number;
}

interface Curve {
  /** What a bin adds to the area, in units of examples. `above` are those with higher probabilities. */
  strip(bin: Counts, above: Counts): number;
  whole(all: Counts): number;
}

const CURVES: Readonly<Record<NonNullable<AucOptions["curve"]>, Curve>> = {
  ROC: {
    strip: (bin, above) => bin.no * (above.yes + bin.yes / 2),
    whole: (all) => all.yes * all.no,
  },
  // Between two thresholds the counts are linear, but precision is not (Davis and Goadrich, 2006).
  PR: {
    strip(bin, above) {
      const [added, earlier] = [bin.yes + bin.no, above.yes + above.no];
      const slope = ratio(bin.yes, added);
      return slope * (bin.yes + (above.yes - slope * earlier) * Math.log1p(ratio(added, earlier)));
    },
    whole: (all) => all.yes,
  },
};

function areaOf(curve: Curve, bins: number, countsAt: (bin: number) => Counts): ColumnValue {
  let above = { yes: 0, no: 0 };
  let area = 0;
  for (let at = bins - 1; at >= 0; at--) {
    const bin = countsAt(at);
    area += curve.strip(bin, above);
    above = { yes: above.yes + bin.yes, no: above.no + bin.no };
  }
  return { value: ratio(area, curve.whole(above)), examples: above.yes };
}

/** The area under the curve of true against false positives, from logits. */
export function auc(options: AucOptions = {}, ...surplus: []): Metric {
  checkNoSurplus("auc", surplus);
  const { curve = "ROC", thresholds = 200, ...choice } = copyOptions("auc", options, AUC_OPTIONS);
  requireOneChoice("auc", choice);
  const bins = thresholds - 1;
  return {
    goal: "max",
    count(labels, logits) {
      const { truth, probabilities } = columnsOf("auc", labels, logits, choice);
      const [, columns] = dimsOf(truth);
      const upperEdge = call("Ceil", [probabilities().mul(bins)]).cast("int32");
      const bin = upperEdge.maximum(1).minimum(bins).sub(1);
      const place = countTo(columns).mul(bins).add(bin);
      return histogram(place.mul(2).add(truth.cast("int32")), columns * bins * 2);
    },
    result(totals) {
      const countsAt = (place: number): Counts => ({ no: totals[2 * place], yes: totals[2 * place + 1] });
      const areas = times(totals.length / (2 * bins), (column) =>
        areaOf(CURVES[curve], bins, (bin) => countsAt(column * bins + bin)),
      );
      return averaged(areas, choice.average);
    },
  };
}
