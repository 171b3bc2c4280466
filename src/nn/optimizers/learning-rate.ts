// An optimizer's learning rate, which may be assigned to after steps have been traced. A trace takes in a number as a
// constant, and is made again when another kind of rate is assigned. An assigned number is kept in variables, so that
// a rate which changes in every step costs one new trace in all.

import { isTensorSource, toTensor } from "../../core/convert.ts";
import { currentInterpreter } from "../../core/dispatch.ts";
import { failedPrecondition, invalidArgument, locating } from "../../core/errors.ts";
import { check, is } from "../../core/rules.ts";
import { scope } from "../../core/scope.ts";
import { Setting } from "../../core/setting.ts";
import { shapesAgree, showShape } from "../../core/shape.ts";
import { Tensor } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { besides } from "../../devices/placement.ts";
import { variableFrom } from "../../trace/variable.ts";
import type { Schedule } from "./schedules.ts";

export type Rate = number | Variable | Schedule;

const RATE = is.number({ least: 0 });

/** A number in both precisions that steps have, since a GPU has no float64 to round. */
class AssignedNumber {
  readonly #single: Variable;
  readonly #double: Variable;

  constructor(neighbour: Variable) {
    [this.#single, this.#double] = (["float32", "float64"] as const).map((dtype) =>
      besides(neighbour.handle, () => variableFrom(null, 0, { name: "learningRate", dtype, trainable: false })),
    );
  }

  readonly schedule: Schedule = (step) => (step.dtype === "float64" ? this.#double : this.#single).read();

  assign(rate: number): void {
    scope(() => {
      for (const variable of [this.#single, this.#double]) variable.assign(rate);
    });
  }
}

export class LearningRate {
  /** What a step computes the rate from. */
  readonly #source: Setting<Rate>;
  /** A trace that reads the number itself has to follow every change of it. */
  readonly #value: Setting<Rate>;
  #assigned: AssignedNumber | undefined;

  /**
   * @param given The constructor's. If it is a variable, checkpoints hold it whatever is assigned later.
   * @param neighbour A variable on the optimizer's device.
   */
  constructor(
    private readonly caller: string,
    readonly given: Rate,
    private readonly neighbour: Variable,
  ) {
    if (typeof given !== "function" && !isTensorSource(given)) this.#check(given);
    this.#source = new Setting(given);
    this.#value = new Setting(given);
  }

  get(): Rate {
    return this.#value.get();
  }

  set(rate: Rate | Tensor): void {
    const { caller, given } = this;
    if (rate instanceof Variable && rate !== given) {
      throw invalidArgument(`${caller}: a variable can be the learningRate only if the constructor is given it.`);
    }
    if (typeof rate === "function" || rate instanceof Variable) {
      this.#use(rate, rate);
    } else if (given instanceof Variable) {
      if (this.get() !== given) this.#use(given, given);
      locating(`${caller}: learningRate`, () => given.assign(rate instanceof Tensor ? rate : this.#check(rate)));
    } else {
      this.#requireUntraced();
      const number = this.#check(rate instanceof Tensor ? rate.item() : rate);
      this.#assigned ??= new AssignedNumber(this.neighbour);
      this.#assigned.assign(number);
      this.#use(number, this.#assigned.schedule);
    }
  }

  /** A scalar of the dtype of `step`. */
  at(step: Tensor): Tensor {
    const source = this.#source.get();
    const rate = toTensor(typeof source === "function" ? source(step) : source, step.dtype);
    if (shapesAgree(rate.dims, [])) return rate.cast(step.dtype);
    throw invalidArgument(`${this.caller}: the learning rate must be a scalar, but has shape ${showShape(rate.dims)}.`);
  }

  #check(rate: unknown): number {
    return check(`${this.caller}: learningRate`, rate as number, RATE);
  }

  #use(value: Rate, source: Rate): void {
    this.#requireUntraced();
    this.#value.set(value);
    this.#source.set(source);
  }

  #requireUntraced(): void {
    if (currentInterpreter().kind !== "tracing") return;
    throw failedPrecondition(
      `${this.caller}: learningRate would be assigned once, while the function is traced, and not in each call. ` +
        "Assign it outside, or construct the optimizer with a variable or a schedule as its rate.",
    );
  }
}
