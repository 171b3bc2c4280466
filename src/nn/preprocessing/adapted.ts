// What a layer has learnt from data. It is kept in variables of open shape, so checkpoints hold it and can fill a layer
// that has none yet. Calls use what is derived from their values, such as a table, and a trace is good while those stay.

import { ambient } from "../../core/ambient.ts";
import { rootInterpreter, withInterpreter } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { failedPrecondition } from "../../core/errors.ts";
import { fromElements } from "../../core/literal.ts";
import { untracked } from "../../core/scope.ts";
import { AmbientSetting } from "../../core/setting.ts";
import type { Tensor } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { unplaced } from "../../devices/choices.ts";
import { haveSameElements, readToSave, requireRestorable, restoreValue } from "../../devices/variables.ts";
import { VariableResource, variableOf } from "../../runtime/resource.ts";
import type { Module } from "../module.ts";
import { getOwnership } from "../ownership.ts";
import { fixProperties } from "../properties.ts";

/** Runs ops at once and on the host, for results that outlast any trace, tape or scope around the caller. */
export function lasting<T>(run: () => T): T {
  return untracked(() => unplaced(() => withInterpreter(rootInterpreter(), "adapt", run)));
}

const adaptable = new WeakSet<Variable>();

/** Whether it holds a vocabulary or statistics, on which the sizes of later layers may depend. */
export const isAdaptable = (variable: Variable): boolean => adaptable.has(variable);

function emptyVariable(layer: Module, name: string, dtype: DType): Variable {
  const handle = new VariableResource(name, dtype, false, { dtype, shape: null }).newHandle();
  restoreValue(handle, fromElements(dtype, [0], []));
  return new Variable(handle, name, dtype, false, layer[getOwnership]().origin.ofOwn(name));
}

export class Adapted<Derived> {
  readonly #variables: readonly Variable[];
  /** While these share their storage, any write moves a variable to another. */
  #values: readonly Tensor[];
  #derived: Derived | undefined = undefined;
  readonly #setting: AmbientSetting<Derived | undefined>;

  /**
   * @param dtypes By the names of the properties that the layer gets. The first variable is empty until it is adapted.
   * @param derive Takes the variables' values in that order, and refuses those that the layer cannot use.
   */
  constructor(
    layer: Module,
    dtypes: Readonly<Record<string, DType>>,
    private readonly derive: (...values: Tensor[]) => Derived,
  ) {
    this.#variables = lasting(() => Object.entries(dtypes).map(([name, dtype]) => emptyVariable(layer, name, dtype)));
    for (const variable of this.#variables) adaptable.add(variable);
    this.#values = this.#read();
    this.#setting = new AmbientSetting(() => this.#current());
    fixProperties(layer, Object.fromEntries(this.#variables.map((variable) => [variable.name, variable])));
  }

  get(): Derived {
    const derived = this.#setting.get();
    if (derived !== undefined) return derived;
    throw failedPrecondition(
      `the layer has no ${this.#variables[0].name} yet. Await its adapt(data), give one to its constructor, or ` +
        "restore a checkpoint, with allowUnused: true if other layers are still to make their variables.",
    );
  }

  /** Changes nothing if the values are refused. */
  set(values: readonly Tensor[]): void {
    for (const { handle } of this.#variables) requireRestorable(handle);
    this.#adopt(values);
    for (const [at, { handle }] of this.#variables.entries()) restoreValue(handle, values[at]);
  }

  #read(): Tensor[] {
    return lasting(() => this.#variables.map(({ handle }) => readToSave(handle)));
  }

  #adopt(values: readonly Tensor[]): void {
    const isSame = values.every((value, at) => haveSameElements(value, this.#values[at]));
    if (!isSame) this.#derived = values[0].sizes.includes(0) ? undefined : lasting(() => this.derive(...values));
    this.#values = values;
  }

  #current(): Derived | undefined {
    const variables = this.#variables;
    // No op takes their handles, so the layers around this one would not learn of them.
    for (const variable of variables) ambient().layerCall?.note(variable);
    const isAssigned = variables.some(({ handle }, at) => variableOf(handle).storage !== this.#values[at].storage);
    if (isAssigned) this.#adopt(this.#read());
    return this.#derived;
  }
}
