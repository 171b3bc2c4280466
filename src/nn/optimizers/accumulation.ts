// Gradient accumulation. Whether a step updates is a branch on a counter, so one trace serves all steps.

import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { zerosLike } from "../../ops/gradient-support.ts";
import { cond } from "../../trace/control/flow.ts";
import type { TargetGradient } from "./update.ts";

/** The slot in which gradients accumulate. */
export const GRADIENT_SUM = "gradientSum";

interface Accumulation {
  readonly stepsPerUpdate: number;
  readonly accumulatedSteps: Variable;
  /** Of every variable that the optimizer knows. */
  readonly slots: ReadonlyMap<Variable, Readonly<Record<string, Variable>>>;
}

/** Adds the gradients to their sums. If that completes them, it updates by their means and starts again. */
export function accumulate(
  { stepsPerUpdate, accumulatedSteps, slots }: Accumulation,
  gradients: readonly TargetGradient[],
  update: (means: readonly TargetGradient[]) => void,
): void {
  const sums = new Map(Array.from(slots, ([target, own]) => [target, own[GRADIENT_SUM]]));
  const sumOf = (target: Variable): Variable => sums.get(target) as Variable;
  for (const { target, gradient, rows } of gradients) {
    if (rows) sumOf(target).scatterAdd(rows.ids, gradient);
    else sumOf(target).assignAdd(gradient);
  }
  const count = accumulatedSteps.add(1);
  const meanOf = (sum: Variable): Tensor => sum.div(count.cast(sum.dtype));
  const finish = (): Tensor => {
    update(gradients.map(({ target }) => ({ target, gradient: meanOf(sumOf(target)) })));
    for (const sum of sums.values()) sum.assign(zerosLike(sum.read()));
    return zerosLike(count);
  };
  accumulatedSteps.assign(cond(count.greaterEqual(stepsPerUpdate), finish, () => count));
}
