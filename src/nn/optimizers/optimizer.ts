// What all optimizers share: counting steps, clipping, weight decay and slots. Updates are ordinary ops and assignments,
// which a compiled step fuses into one kernel for each variable.

import { GradientTape } from "../../autodiff/tape.ts";
import { getOrCreate } from "../../core/arrays.ts";
import { type TensorLike, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, isFloat, widenedHalf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { scope } from "../../core/scope.ts";
import { shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { UniqueNames } from "../../core/unique-names.ts";
import { Variable } from "../../core/variable.ts";
import { besides } from "../../devices/placement.ts";
import { type CheckpointView, viewForCheckpoint } from "../../formats/checkpoint/members.ts";
import { variableFrom } from "../../trace/variable.ts";
import { zeros } from "../initializers.ts";
import { Module } from "../module.ts";
import { defineProperty } from "../properties.ts";
import { LearningRate } from "./learning-rate.ts";
import type { Schedule } from "./schedules.ts";

/** For every optimizer. */
export interface OptimizerOptions {
  /** A number, a schedule, or a scalar variable, which checkpoints hold and a compiled step may assign to. */
  learningRate?: number | Variable | Schedule;
  /** Each step first shrinks the variables by this share of the learning rate. */
  weightDecay?: number;
  /** Which variables `weightDecay` shrinks. By default all. */
  decays?: (variable: Variable) => boolean;
  /** Limits each element of a gradient to [-clipValue, clipValue]. */
  clipValue?: number;
  /** Limits the Euclidean norm of each gradient. */
  clipNorm?: number;
  /** Limits the Euclidean norm of all gradients together. */
  globalClipNorm?: number;
}

/** @internal */
export const OPTIMIZER_OPTIONS = {
  learningRate: is.checkedInUse,
  weightDecay: is.number({ least: 0 }),
  decays: is.callback,
  clipValue: is.number({ above: 0 }),
  clipNorm: is.number({ above: 0 }),
  globalClipNorm: is.number({ above: 0 }),
};

/** Updates the slots of one variable, and gives what is to be subtracted from it. */
export type UpdateRule = (gradient: Tensor, slots: Readonly<Record<string, Variable>>) => Tensor;

function clipTogether(gradients: readonly Tensor[], limit: number): Tensor[] {
  const dtype = gradients.some((gradient) => gradient.dtype === "float64") ? "float64" : "float32";
  const squares = gradients.map((gradient) => gradient.cast(dtype).square().sum());
  const excess = call("AddN", squares).sqrt().div(limit).maximum(1);
  return gradients.map((gradient) => gradient.div(excess.cast(gradient.dtype)));
}

function clip(gradients: Tensor[], { clipValue, clipNorm, globalClipNorm }: OptimizerOptions): Tensor[] {
  if (clipValue) return gradients.map((gradient) => gradient.minimum(clipValue).maximum(-clipValue));
  if (clipNorm) return gradients.flatMap((gradient) => clipTogether([gradient], clipNorm));
  return globalClipNorm ? clipTogether(gradients, globalClipNorm) : gradients;
}

/** @internal Refuses an assignment that would change one of these, since no step would see it. */
export function fixSettings(optimizer: Optimizer, settings: Readonly<Record<string, unknown>>): void {
  for (const [name, value] of Object.entries(settings)) {
    const refuseChange = (assigned: unknown): unknown => {
      if (assigned === value) return value;
      throw invalidArgument(`${optimizer.constructor.name}: ${name} cannot be assigned to. Only learningRate can.`);
    };
    defineProperty(optimizer, name, value, refuseChange, Object.keys(optimizer).includes(name));
  }
}

/** Changes variables by their gradients. Its own state is in `namedVariables`, as any module's is. */
export abstract class Optimizer extends Module {
  /** The number of steps taken. */
  readonly iterations: Variable = variableFrom(null, 0, { name: "iterations", dtype: "int32" });
  /** What it remembers of each variable, under that variable's name. Equal names are numbered in order of first use. */
  readonly slots: Record<string, Readonly<Record<string, Variable>>> = Object.create(null);
  readonly #slotsOf = new Map<Variable, Readonly<Record<string, Variable>>>();
  readonly #keys = new UniqueNames();
  readonly #slotNames: readonly string[];
  readonly #options: OptimizerOptions;
  readonly #name: string;
  readonly #rate: LearningRate;

  /** @param slotNames The slots of each variable. They have its shape and start as zeros. */
  constructor(
    slotNames: readonly string[],
    options: OptimizerOptions & Required<Pick<OptimizerOptions, "learningRate">>,
  ) {
    super();
    const name = new.target.name;
    if (!new.target.prototype.rule)
      throw invalidArgument(`${name}: an optimizer needs a method rule(learningRate, step).`);
    if (!Array.isArray(slotNames) || !isPlainObject(options)) {
      throw invalidArgument(`${name}: an optimizer must call super(slotNames, { learningRate }).`);
    }
    const { learningRate, weightDecay, decays, clipValue, clipNorm, globalClipNorm } = options;
    this.#rate = new LearningRate(name, learningRate, this.iterations);
    // The other options are the subclass's.
    const settings = { weightDecay, decays, clipValue, clipNorm, globalClipNorm };
    this.#options = checkOptions(name, settings, OPTIMIZER_OPTIONS);
    if ([clipValue, clipNorm, globalClipNorm].filter(Boolean).length > 1) {
      throw invalidArgument(`${name}: give only one of clipValue, clipNorm and globalClipNorm.`);
    }
    this.#name = name;
    this.#slotNames = slotNames;
    fixSettings(this, { iterations: this.iterations, slots: this.slots, ...settings });
  }

  /** Assigning a number or a schedule changes every later step, traced ones included. */
  get learningRate(): number | Variable | Schedule {
    return this.#rate.get();
  }

  set learningRate(rate: number | Tensor | Variable | Schedule) {
    this.#rate.set(rate);
  }

  /**
   * The rule for one step. It is asked for once, not for each variable, so scalar factors belong out here.
   * @param step The number of earlier steps. It and `learningRate` are scalars of the gradients' dtype.
   */
  protected abstract rule(learningRate: Tensor, step: Tensor): UpdateRule;

  /** Makes the slots now rather than in the first step, so that saved values can be assigned to them. */
  build(variables: Module | readonly Variable[], ...surplus: []): void {
    checkNoSurplus("build", surplus);
    for (const target of this.#listOf(variables)) this.#slotsFor(target);
  }

  /** Takes one step against the gradient of what `loss` returns, and returns that. */
  minimize(loss: () => Tensor, variables: Module | readonly Variable[], ...surplus: []): Tensor {
    checkNoSurplus("minimize", surplus);
    const { value, gradients } = this.differentiate(loss, variables);
    try {
      this.applyGradients(gradients, variables);
    } finally {
      for (const gradient of gradients) gradient?.dispose();
    }
    return value;
  }

  /** @internal The first half of `minimize`. The gradients are multiplied by `factor`, a scalar. */
  differentiate(
    loss: () => Tensor,
    variables: Module | readonly Variable[],
    factor?: Tensor,
  ): { value: Tensor; gradients: (Tensor | null)[] } {
    check(`${this.#name}: loss`, loss, is.callback);
    const tape = new GradientTape();
    // A module is listed only afterwards, since its first call makes its variables.
    if (!(variables instanceof Module)) tape.watch(this.#listOf(variables));
    const value = tape.record(loss);
    const options = factor && { outputGradients: factor.cast(value.dtype) };
    return { value, gradients: scope(() => tape.gradient(value, this.#listOf(variables), options)) };
  }

  /** Takes one step. A variable whose gradient is null, or that was frozen, stays as it is. */
  applyGradients(
    gradients: readonly (TensorLike | null)[],
    variables: Module | readonly Variable[],
    ...surplus: []
  ): void {
    checkNoSurplus("applyGradients", surplus);
    scope(() => {
      const pairs = this.#pair(gradients, this.#listOf(variables));
      const clipped = clip(
        pairs.map(({ gradient }) => gradient),
        this.#options,
      );
      const { weightDecay = 0, decays } = this.#options;
      const steps = new Map<DType, { decay: Tensor; update: UpdateRule }>();
      pairs.forEach(({ target }, at) => {
        const { dtype } = clipped[at];
        const { decay, update } = getOrCreate(steps, dtype, () => {
          const step = this.iterations.cast(dtype);
          const rate = this.#rate.at(step);
          return { decay: rate.mul(weightDecay), update: this.rule(rate, step) };
        });
        const change = update(clipped[at], this.#slotsFor(target));
        const isDecayed = weightDecay > 0 && (decays?.(target) ?? true);
        target.assignSub((isDecayed ? change.add(target.cast(dtype).mul(decay)) : change).cast(target.dtype));
      });
      this.iterations.assignAdd(1);
    });
  }

  /** @internal A checkpoint ties slots to the paths of their variables, since names and the order of use may change. */
  override [viewForCheckpoint](): CheckpointView {
    const { properties } = super[viewForCheckpoint]();
    return {
      properties: { learningRate: this.#rate.given, ...properties, slots: undefined },
      slots: {
        names: this.#slotNames,
        existing: this.#slotsOf,
        dtypeFor: widenedHalf,
        slotsFor: (target) => this.#slotsFor(target),
      },
    };
  }

  #listOf(variables: Module | readonly Variable[]): readonly Variable[] {
    const list = variables instanceof Module ? variables.trainableVariables : variables;
    if (!Array.isArray(list) || !list.every((item) => item instanceof Variable)) {
      throw invalidArgument(`${this.#name}: expected a module or an array of variables, but got ${describe(list)}.`);
    }
    const seen = new Set<Variable>();
    for (const target of list) {
      if (!isFloat(target.dtype))
        throw invalidArgument(`${this.#name}: "${target.name}" is ${target.dtype}, not floats.`);
      if (seen.has(target)) throw invalidArgument(`${this.#name}: "${target.name}" is listed twice.`);
      seen.add(target);
    }
    return list;
  }

  /** Checks every gradient before any variable changes. */
  #pair(
    gradients: readonly (TensorLike | null)[],
    targets: readonly Variable[],
  ): { target: Variable; gradient: Tensor }[] {
    if (!Array.isArray(gradients) || gradients.length !== targets.length) {
      throw invalidArgument(
        `${this.#name}: expected a gradient for each of ${targets.length} variables, but got ${describe(gradients)}.`,
      );
    }
    const pairs = targets.flatMap((target, at) => {
      if (gradients[at] === null || target.trainability.isFrozen) return [];
      const gradient = toTensor(gradients[at], target.dtype);
      if (gradient.dtype !== target.dtype || !shapesAgree(gradient.dims, target.shape)) {
        throw invalidArgument(
          `${this.#name}: "${target.name}" is ${target.dtype} ${showShape(target.shape)}, but its gradient is ` +
            `${gradient.dtype} ${showShape(gradient.dims)}.`,
        );
      }
      return [{ target, gradient: gradient.cast(widenedHalf(target.dtype)) }];
    });
    if (pairs.length > 0) return pairs;
    throw invalidArgument(
      `${this.#name}: none of the ${targets.length} variables has a gradient. Does the loss use them, or are they frozen?`,
    );
  }

  #slotsFor(target: Variable): Readonly<Record<string, Variable>> {
    return getOrCreate(this.#slotsOf, target, () => {
      const key = this.#keys.take(target.name);
      const options = { dtype: widenedHalf(target.dtype), trainable: false };
      const initial = (): Tensor => zeros()(target.shape, options.dtype);
      const slots = this.#slotNames.map((slot) => [
        slot,
        besides(target.handle, () => variableFrom(null, initial, { ...options, name: `slots/${key}/${slot}` })),
      ]);
      this.slots[key] = Object.fromEntries(slots);
      return this.slots[key];
    });
  }
}
