// Applies an optimizer's rule to one variable, or to some of its rows as if they were a variable.

import { range } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { TensorMethods } from "../../core/methods.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { choose } from "../../ops/gradient-support.ts";
import type { UsedRows } from "./rows.ts";

type Slots = Readonly<Record<string, Variable>>;

/** Updates the slots of one variable, and gives what is to be subtracted from it. */
export type UpdateRule = (gradient: Tensor, slots: Readonly<Record<string, Variable>>) => Tensor;

/** With `rows`, the gradient has a row for each of their ids, as their `sums` do. */
export interface TargetGradient {
  readonly target: Variable;
  readonly gradient: Tensor;
  readonly rows?: UsedRows;
}

interface Update {
  readonly rule: UpdateRule;
  /** The share by which the variable shrinks. */
  readonly decay: Tensor | undefined;
  readonly isLazy: boolean;
}

function changeOf({ rule, decay }: Update, target: Variable, slots: Slots, gradient: Tensor): Tensor {
  const change = rule(gradient, slots);
  return decay ? change.add(target.cast(gradient.dtype).mul(decay)) : change;
}

/** The gradient's values say which rows were touched, so the result is the same in whatever form that came. */
function lazyChangeOf(update: Update, target: Variable, slots: Slots, gradient: Tensor): Tensor {
  const isTouched = gradient.notEqual(0).any({ axis: range(0, target.rank).slice(1), keepDims: true });
  const before = Object.values(slots).map((slot) => ({ slot, value: slot.read() }));
  const change = changeOf(update, target, slots, gradient);
  for (const { slot, value } of before) slot.assign(choose(isTouched, slot.read(), value));
  return choose(isTouched, change, 0);
}

export function updateWhole(update: Update, target: Variable, slots: Slots, gradient: Tensor): void {
  const change = (update.isLazy ? lazyChangeOf : changeOf)(update, target, slots, gradient);
  target.assignSub(change.cast(target.dtype));
}

/** Some rows of a variable, as much of a variable as the built-in rules need. `commit` writes them back. */
class Excerpt extends TensorMethods {
  #value: Tensor;

  constructor(
    private readonly whole: Variable,
    private readonly ids: Tensor,
  ) {
    super();
    this.#value = call("ResourceGather", [whole.handle, ids], { dtype: whole.dtype });
  }

  get dtype(): DType {
    return this.whole.dtype;
  }

  get rank(): number {
    return this.whole.rank;
  }

  override read(): Tensor {
    return this.#value;
  }

  assign(value: Tensor): void {
    this.#value = value;
  }

  assignSub(change: Tensor): void {
    this.#value = this.#value.sub(change);
  }

  commit(): void {
    this.whole.scatterUpdate(this.ids, this.#value);
  }
}

/** `gradient` has a row for each id, and equal rows for equal ids. */
export function updateRows(update: Update, target: Variable, slots: Slots, gradient: Tensor, ids: Tensor): void {
  const weights = new Excerpt(target, ids);
  const excerpts = Object.fromEntries(Object.entries(slots).map(([name, slot]) => [name, new Excerpt(slot, ids)]));
  updateWhole(update, weights as unknown as Variable, excerpts as unknown as Slots, gradient);
  for (const excerpt of [weights, ...Object.values(excerpts)]) excerpt.commit();
}
