// A module owns the variables and the modules that its properties hold, and names each by the path that leads to it.

import { toTensor } from "../core/convert.ts";
import type { DType } from "../core/dtype.ts";
import { invalidArgument, locate } from "../core/errors.ts";
import { isPlainObject } from "../core/nest.ts";
import { checkOptions } from "../core/options.ts";
import { type Shape, shapesAgree, showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { Variable } from "../core/variable.ts";
import { type CheckpointView, viewForCheckpoint } from "../formats/checkpoint/inventory.ts";
import { variable } from "../functional/variable.ts";
import type { Initializer } from "./initializers.ts";

/** The variables and modules within `root`, each with the first path that reaches it. */
function membersOf(root: Module): Map<Variable | Module, readonly string[]> {
  const members = new Map<Variable | Module, readonly string[]>();
  const seen = new Set<unknown>();
  const visit = (value: unknown, path: readonly string[]): void => {
    if (typeof value !== "object" || value === null || seen.has(value)) return;
    seen.add(value);
    if (value instanceof Variable || value instanceof Module) members.set(value, path);
    const holdsMembers = value instanceof Module || Array.isArray(value) || isPlainObject(value);
    const entries = value instanceof Map ? value : holdsMembers ? Object.entries(value) : [];
    for (const [key, item] of entries) visit(item, [...path, String(key)]);
  };
  visit(root, []);
  return members;
}

/** The layer whose call encloses all others that are running. */
let outermost: Module | undefined;
/** Its members, kept for that call, since walking them for each new variable would take quadratic time. */
let outermostMembers: ReturnType<typeof membersOf> | undefined;

function pathFromOutermost(module: Module): readonly string[] {
  if (outermost && !outermostMembers?.has(module)) outermostMembers = membersOf(outermost);
  return outermostMembers?.get(module) ?? [];
}

/** Holds variables and other modules in public properties, alone or within arrays, maps and plain objects. */
export abstract class Module {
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
    return { properties: Object.fromEntries(Object.entries(this)) };
  }

  /**
   * Makes a variable, which the caller keeps in the property `name`. During a call, its own name becomes its path from
   * the outermost layer.
   */
  protected newVariable(
    name: string,
    shape: Shape,
    initializer: Initializer,
    options: NewVariableOptions = {},
  ): Variable {
    const { dtype = "float32", trainable } = checkOptions("newVariable", options, ["dtype", "trainable"]);
    const path = [...pathFromOutermost(this), name].join("/");
    const initialValue = (): Tensor => {
      const value = toTensor(initializer(shape, dtype), dtype);
      if (shapesAgree(value.dims, shape)) return value;
      throw invalidArgument(
        `"${path}" has shape ${showShape(shape)}, but its initializer gave ${showShape(value.dims)}.`,
      );
    };
    return variable(initialValue, { name: path, dtype, trainable });
  }
}

/** For `newVariable`. */
export interface NewVariableOptions {
  /** float32 by default. */
  dtype?: DType;
  /** Whether optimizers change it. By default, true for floats. */
  trainable?: boolean;
}

/** For `layer.call`. */
export interface CallOptions {
  /** Whether dropout drops, and batch normalisation uses and records the batch's statistics. False by default. */
  training?: boolean;
}

/** A module that computes. Subclasses write `forward`; everyone else uses `call`. */
export abstract class Layer<Input = Tensor, Output = Tensor> extends Module {
  /** Applies the layer. The first call makes its variables, in sizes that suit the input. */
  call(input: Input, options: CallOptions = {}): Output {
    const { training = false } = checkOptions(this.constructor.name, options, ["training"]);
    const outer = outermost;
    outermost ??= this;
    try {
      if (!this.forward) throw invalidArgument("a layer needs a method forward(input, options).");
      return this.forward(input, { training });
    } catch (error) {
      throw locate(error, pathFromOutermost(this).join("/") || this.constructor.name);
    } finally {
      outermost = outer;
      if (!outer) outermostMembers = undefined;
    }
  }

  /** Pass `options` on to the layers that this one calls. */
  protected abstract forward(input: Input, options: Required<CallOptions>): Output;
}
