// A module owns the variables and the modules that its properties hold, and names each by the path that leads to it.
// It also owns the variables that it makes and that its calls use.

import { toTensor } from "../core/convert.ts";
import type { DType } from "../core/dtype.ts";
import { invalidArgument, locate } from "../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { check, is } from "../core/rules.ts";
import { type Shape, shapesAgree, showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import type { TensorInput } from "../core/tensor-input.ts";
import { newAssignment } from "../core/trainability.ts";
import { Variable } from "../core/variable.ts";
import {
  type CheckpointView,
  listUnlisted,
  type UnlistedVariable,
  viewForCheckpoint,
} from "../formats/checkpoint/members.ts";
import { variableFrom } from "../trace/variable.ts";
import type { Initializer } from "./initializers.ts";
import { membersOf } from "./members.ts";
import { callObserver } from "./observer.ts";
import { getOwnership, inheritedTraining, Ownership, pathFromOutermost, trainabilitiesIn } from "./ownership.ts";
import { addPenalty, type Regularizer, regularize, withPenalty } from "./penalties.ts";
import { DTYPE_POLICY, type DTypePolicy } from "./precision.ts";

/** A class field hides the accessor of the same name, so it is turned into an assignment. */
function absorbField(module: Module, name: string, type: "boolean" | "string"): void {
  if (!Object.hasOwn(module, name)) return;
  const value = Reflect.get(module, name);
  if (typeof value === type && Reflect.deleteProperty(module, name)) Reflect.set(module, name, value);
}

/** Holds variables and other modules in its properties, and owns the variables that it makes with `newVariable`. */
export abstract class Module {
  readonly #ownership: Ownership = new Ownership(this);

  /** Assigning false freezes all that is within it, now or later, and true thaws it. Traced functions follow. */
  get trainable(): boolean {
    return this.#ownership.trainability.value;
  }

  set trainable(trainable: boolean) {
    const assignment = newAssignment(this.constructor.name, trainable);
    for (const trainability of trainabilitiesIn(this)) trainability.follow(assignment);
  }

  /** Every variable once, under its path from this module, such as `layers/0/kernel`. */
  get namedVariables(): Record<string, Variable> {
    const members = [...membersOf(this)];
    return Object.fromEntries(
      members.flatMap(([member, path]) => (member instanceof Variable ? [[path.join("/"), member]] : [])),
    );
  }

  /** A layer has its variables only after its first call. */
  get variables(): Variable[] {
    return [...membersOf(this).keys()].filter((member) => member instanceof Variable);
  }

  /** Those of `variables` that optimizers change. */
  get trainableVariables(): Variable[] {
    return this.variables.filter(({ trainable }) => trainable);
  }

  /** @internal */
  [viewForCheckpoint](): CheckpointView {
    return {
      properties: Object.fromEntries(Object.entries(this)),
      isBlank: !(this instanceof Layer) && membersOf(this).size === 1,
      tables: this.#ownership.tables,
    };
  }

  /** @internal */
  [listUnlisted](): UnlistedVariable[] {
    return this[getOwnership]().unlisted();
  }

  /** @internal */
  [getOwnership](): Ownership {
    absorbField(this, "trainable", "boolean");
    if (this instanceof Layer) absorbField(this, "dtypePolicy", "string");
    return this.#ownership;
  }

  /**
   * Makes a variable, which belongs to this module wherever the caller keeps it. During a call, its own name becomes
   * its path from the outermost layer.
   */
  protected newVariable(
    name: string,
    shape: Shape,
    initializer: Initializer,
    options: NewVariableOptions = {},
  ): Variable {
    const { dtype = "float32", trainable, regularizer } = checkOptions("newVariable", options, NEW_VARIABLE_OPTIONS);
    const path = [...pathFromOutermost(this), name].join("/");
    const initialValue = (): Tensor => {
      const value = toTensor(initializer(shape, dtype), dtype);
      if (shapesAgree(value.dims, shape)) return value;
      throw invalidArgument(
        `"${path}" has shape ${showShape(shape)}, but its initializer gave ${showShape(value.dims)}.`,
      );
    };
    const made = variableFrom(this.#ownership.origin.ofOwn(name), initialValue, { name: path, dtype, trainable });
    this.#ownership.note(made);
    if (regularizer) regularize(made, regularizer);
    return made;
  }
}

/** For `newVariable`. */
export interface NewVariableOptions {
  /** float32 by default. */
  dtype?: DType;
  /** Whether optimizers change it. By default, true for floats. */
  trainable?: boolean;
  /** Its penalty on the variable counts in the loss while the variable is trainable. */
  regularizer?: Regularizer;
}

const NEW_VARIABLE_OPTIONS = { dtype: is.dtype, trainable: is.flag, regularizer: is.callback };

/** For `layer.call`. */
export interface CallOptions {
  /**
   * Whether dropout drops, and batch normalisation uses and records the batch's statistics. By default as in the call
   * around this one, and false if there is none.
   */
  training?: boolean;
}

const CALL_OPTIONS = { training: is.flag };

/** A module that computes. Subclasses write `forward`; everyone else uses `call`. */
export abstract class Layer<Input = Tensor, Output = Tensor> extends Module {
  /**
   * With "mixed_bfloat16", products and convolutions in its calls round their operands and results to bfloat16, while its
   * weights stay float32. By default it is that of the call around this one. Traced functions follow.
   */
  get dtypePolicy(): DTypePolicy | undefined {
    return this[getOwnership]().dtypePolicy.get();
  }

  set dtypePolicy(policy: DTypePolicy | undefined) {
    this[getOwnership]().dtypePolicy.set(check(`${this.constructor.name}: dtypePolicy`, policy, DTYPE_POLICY));
  }

  /** Applies the layer. The first call makes its variables, in sizes that suit the input. */
  call(input: TensorInput<Input>, options: CallOptions = {}, ...surplus: []): Output {
    const { name } = this.constructor;
    checkNoSurplus(name, surplus);
    const { training = inheritedTraining.get() } = checkOptions(name, options, CALL_OPTIONS);
    try {
      if (!this.forward) throw invalidArgument("a layer needs a method forward(input, options).");
      const output = this[getOwnership]().during(input, training, () => this.forward(input as Input, { training }));
      callObserver.get()?.(this, output);
      return output;
    } catch (error) {
      throw locate(error, pathFromOutermost(this).join("/") || name);
    }
  }

  /**
   * As `call`, and also gives what `fit` adds to the loss: the sum of the penalties on trainable variables, and of what
   * this call's layers gave to `addLoss`.
   */
  callWithPenalty(
    input: TensorInput<Input>,
    options: CallOptions = {},
    ...surplus: []
  ): { output: Output; penalty: Tensor } {
    checkNoSurplus("callWithPenalty", surplus);
    const { output, penalty } = withPenalty(this, () => this.call(input, options));
    return { output, penalty: penalty ?? toTensor(0) };
  }

  /** For `forward`. The sum of `loss` counts in the loss of `fit` and `evaluate`, and in `callWithPenalty`. */
  protected addLoss(loss: Tensor, ...surplus: []): void {
    checkNoSurplus("addLoss", surplus);
    addPenalty(toTensor(loss));
  }

  /** The layers that it calls inherit `options`, unless they are given others. */
  protected abstract forward(input: Input, options: Required<CallOptions>): Output;
}
