// The `schedules` namespace: learning rates that change with the step. They are made of ops, so that they are compiled
// into the training step and a new rate needs no new trace.

import { toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call } from "../../core/dispatch.ts";
import { isInteger } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { scalarLike } from "../../ops/gradient-support.ts";

/** Maps the number of steps taken so far, as a float scalar, to a learning rate. */
export type Schedule = (step: Tensor) => Tensor;

const RATE = is.number({ least: 0 });
const POSITIVE = is.number({ above: 0 });

/** Lets people ask for the rate at a plain number or at an optimizer's `iterations`. */
function schedule(rateAt: Schedule): Schedule {
  return (given) => {
    const step = toTensor(given);
    return rateAt(isInteger(step.dtype) ? step.cast("float32") : step);
  };
}

/** For `cosineDecay` and `linearDecay`. */
export interface DecayOptions {
  /** The rate from the last step on. 0 by default. */
  finalRate?: number;
}

/** `remaining` maps the share of the steps that is done to the share of the fall that is left. */
function decay(
  caller: string,
  initialRate: number,
  steps: number,
  options: DecayOptions,
  remaining: (done: Tensor) => Tensor,
): Schedule {
  const { finalRate = 0 } = checkOptions(caller, options, { finalRate: RATE });
  check(`${caller}: initialRate`, initialRate, RATE);
  check(`${caller}: steps`, steps, POSITIVE);
  return schedule((step) =>
    remaining(step.minimum(steps).div(steps))
      .mul(initialRate - finalRate)
      .add(finalRate),
  );
}

/** Falls along half a cosine wave over `steps` steps. */
export function cosineDecay(initialRate: number, steps: number, options: DecayOptions = {}, ...surplus: []): Schedule {
  checkNoSurplus("cosineDecay", surplus);
  return decay("cosineDecay", initialRate, steps, options, (done) => done.mul(Math.PI).cos().add(1).mul(0.5));
}

/** Falls along a straight line over `steps` steps. */
export function linearDecay(initialRate: number, steps: number, options: DecayOptions = {}, ...surplus: []): Schedule {
  checkNoSurplus("linearDecay", surplus);
  return decay("linearDecay", initialRate, steps, options, (done) => done.neg().add(1));
}

/** Shrinks by `factor` every `steps` steps: smoothly, or with `staircase` all at once. */
export function exponentialDecay(
  initialRate: number,
  steps: number,
  factor: number,
  options: { staircase?: boolean } = {},
  ...surplus: []
): Schedule {
  const caller = "exponentialDecay";
  checkNoSurplus(caller, surplus);
  const { staircase = false } = checkOptions(caller, options, { staircase: is.flag });
  check(`${caller}: initialRate`, initialRate, RATE);
  check(`${caller}: steps`, steps, POSITIVE);
  check(`${caller}: factor`, factor, POSITIVE);
  return schedule((step) => {
    const periods = step.div(steps);
    return scalarLike(factor, step)
      .pow(staircase ? call("Floor", [periods]) : periods)
      .mul(initialRate);
  });
}

/** `rates[i]` up to and including step `boundaries[i]`, and the last rate from then on. */
export function piecewiseConstant(boundaries: readonly number[], rates: readonly number[], ...surplus: []): Schedule {
  const caller = "piecewiseConstant";
  checkNoSurplus(caller, surplus);
  const isRising = Array.isArray(boundaries) && boundaries.every((step, at) => step > (boundaries[at - 1] ?? -1));
  if (!isRising || !Array.isArray(rates) || rates.length !== boundaries.length + 1) {
    throw invalidArgument(
      `${caller}: expected rising boundaries and one rate more, but got ${describe(boundaries)} and ${describe(rates)}.`,
    );
  }
  const [first, ...later] = rates.map((rate) => check(`${caller}: each rate`, rate, RATE));
  const changes = later.map((rate, at) => ({ rate, boundary: boundaries[at] }));
  return schedule((step) =>
    changes.reduce(
      (earlier, { rate, boundary }) => call("SelectV2", [step.greater(boundary), scalarLike(rate, step), earlier]),
      scalarLike(first, step),
    ),
  );
}

/** Rises along a straight line from 0 for `steps` steps, and then starts the rate or schedule that follows. */
export function warmup(steps: number, then: number | Schedule, ...surplus: []): Schedule {
  checkNoSurplus("warmup", surplus);
  check("warmup: steps", steps, POSITIVE);
  if (typeof then === "number") check("warmup: the rate", then, RATE);
  else check("warmup: the schedule", then, is.callback);
  return schedule((step) => {
    const rate = typeof then === "number" ? then : then(step.sub(steps).maximum(0));
    return toTensor(rate, step.dtype).mul(step.minimum(steps).div(steps));
  });
}
