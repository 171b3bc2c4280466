// A variable is a handle to a resource. Reading and assigning are ops on the handle, so every interpreter sees them.

import { type IntegersLike, type TensorLike, toIntegers, toTensor } from "./convert.ts";
import { describe } from "./describe.ts";
import { call, dispatch } from "./dispatch.ts";
import { type DType, isDifferentiable } from "./dtype.ts";
import type { TensorData } from "./elements.ts";
import { failedPrecondition, invalidArgument, locating } from "./errors.ts";
import { TensorMethods } from "./methods.ts";
import { checkNoSurplus, makeReadOnly } from "./options.ts";
import { Origin } from "./origin.ts";
import type { Shape } from "./shape.ts";
import { type SliceEntry, stridedSliceOf } from "./slicing.ts";
import type { Handle, Item, NestedItems, Tensor } from "./tensor.ts";
import { newAssignment, Trainability } from "./trainability.ts";

const firstVariables = new WeakMap<Handle, Variable>();

/** @internal The variable that a resource tensor refers to. Of several objects that stand for one, it is the first. */
export function variableBehind({ handle }: Tensor): Variable | undefined {
  return handle && firstVariables.get(handle);
}

/** Mutable state. It can stand wherever a tensor can, and is read at that moment. */
export class Variable extends TensorMethods {
  /** @internal Null if no layer may own it. */
  readonly origin: Origin | null;
  /** @internal */
  readonly trainability: Trainability;

  /** Not for use: `tf.variable` makes a variable. */
  constructor(useTfVariable: never);
  /** @internal */
  constructor(handle: Tensor, name: string, dtype: DType, trainable: boolean, origin?: Origin | null);
  constructor(
    /** @internal */
    readonly handle: Tensor,
    /** What errors and saved models call it. It need not be unique. */
    readonly name: string = "",
    /** The type of its elements. */
    readonly dtype: DType = "float32",
    trainable = false,
    origin?: Origin | null,
  ) {
    super();
    if (handle?.dtype !== "resource") {
      throw invalidArgument("Variable: make one with tf.variable(initial), not with new.");
    }
    makeReadOnly(this, "name", "dtype");
    const first = variableBehind(handle);
    this.trainability = first?.trainability ?? new Trainability(trainable, handle.handle);
    if (first || !handle.handle) {
      this.origin = first?.origin ?? null;
      return;
    }
    this.origin = origin === undefined ? Origin.ofNew(name, `${name} ${dtype} ${this.shape}`) : origin;
    this.origin?.takePlace(origin === undefined);
    firstVariables.set(handle.handle, this);
  }

  /** Whether gradient tapes watch it unasked, and so whether a module lists it for training. It can be assigned to. */
  get trainable(): boolean {
    return this.trainability.value;
  }

  set trainable(trainable: boolean) {
    const owner = `variable "${this.name}"`;
    const assignment = newAssignment(owner, trainable);
    if (!this.handle.handle) throw failedPrecondition(`${owner} is a Graph's or was disposed, so trainable is fixed.`);
    if (trainable && !isDifferentiable(this.dtype)) {
      throw invalidArgument(`${owner} is ${this.dtype}, which has no gradient, so it cannot be trainable.`);
    }
    this.trainability.choose(assignment);
  }

  /** The size of each axis. It never changes. */
  get shape(): Shape {
    return [...(this.handle.type.contents?.shape ?? [])];
  }

  /** The number of axes. */
  get rank(): number {
    return this.shape.length;
  }

  /** The full name of the device that holds it. */
  get device(): string {
    return this.handle.device;
  }

  /** The current value. Later assignments do not change it. */
  override read(): Tensor {
    return call("ReadVariableOp", [this.handle], { dtype: this.dtype });
  }

  /** Replaces the value with one of the same dtype and shape. */
  assign(value: TensorLike, ...surplus: []): this {
    checkNoSurplus("assign", surplus);
    return this.write("AssignVariableOp", value, { validate_shape: true });
  }

  /** Adds a value of the same dtype and shape. */
  assignAdd(delta: TensorLike, ...surplus: []): this {
    checkNoSurplus("assignAdd", surplus);
    return this.write("AssignAddVariableOp", delta);
  }

  /** Subtracts a value of the same dtype and shape. */
  assignSub(delta: TensorLike, ...surplus: []): this {
    checkNoSurplus("assignSub", surplus);
    return this.write("AssignSubVariableOp", delta);
  }

  /** Replaces the part that `slice(...entries)` reads. The value is broadcast to it. */
  assignSlice(entries: readonly SliceEntry[], value: TensorLike, ...surplus: []): this {
    checkNoSurplus("assignSlice", surplus);
    if (!Array.isArray(entries))
      throw invalidArgument(`assignSlice: the entries must be an array, but are ${describe(entries)}.`);
    const { operands, masks } = stridedSliceOf(entries);
    return this.write("ResourceStridedSliceAssign", value, masks, operands);
  }

  /** Replaces the rows at `indices`. `updates` has a row for each, or is a scalar. Of repeated ones, the last wins. */
  scatterUpdate(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterUpdate", surplus);
    return this.scatter("ResourceScatterUpdate", indices, updates);
  }

  /** Adds to the rows at `indices`, once for each time that a row is named. */
  scatterAdd(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterAdd", surplus);
    return this.scatter("ResourceScatterAdd", indices, updates);
  }

  /** Subtracts from the rows at `indices`, once for each time that a row is named. */
  scatterSub(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterSub", surplus);
    return this.scatter("ResourceScatterSub", indices, updates);
  }

  /** Multiplies the rows at `indices`, once for each time that a row is named. */
  scatterMul(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterMul", surplus);
    return this.scatter("ResourceScatterMul", indices, updates);
  }

  /** Divides the rows at `indices`, once for each time that a row is named. */
  scatterDiv(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterDiv", surplus);
    return this.scatter("ResourceScatterDiv", indices, updates);
  }

  /** Lowers the rows at `indices` to `updates`. */
  scatterMin(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterMin", surplus);
    return this.scatter("ResourceScatterMin", indices, updates);
  }

  /** Raises the rows at `indices` to `updates`. */
  scatterMax(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterMax", surplus);
    return this.scatter("ResourceScatterMax", indices, updates);
  }

  /** As `tf.tensorScatterNdUpdate`, in place. */
  scatterNdUpdate(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterNdUpdate", surplus);
    return this.scatter("ResourceScatterNdUpdate", indices, updates);
  }

  /** As `tf.tensorScatterNdAdd`, in place. */
  scatterNdAdd(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterNdAdd", surplus);
    return this.scatter("ResourceScatterNdAdd", indices, updates);
  }

  /** As `tf.tensorScatterNdSub`, in place. */
  scatterNdSub(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterNdSub", surplus);
    return this.scatter("ResourceScatterNdSub", indices, updates);
  }

  /** As `tf.tensorScatterNdMin`, in place. */
  scatterNdMin(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterNdMin", surplus);
    return this.scatter("ResourceScatterNdMin", indices, updates);
  }

  /** As `tf.tensorScatterNdMax`, in place. */
  scatterNdMax(indices: IntegersLike, updates: TensorLike, ...surplus: []): this {
    checkNoSurplus("scatterNdMax", surplus);
    return this.scatter("ResourceScatterNdMax", indices, updates);
  }

  /** As for a tensor, of the current value. */
  override slice(...entries: SliceEntry[]): Tensor {
    return this.withValue((value) => value.slice(...entries));
  }

  /** As for a tensor, of the current value. */
  async data<T extends TensorData = TensorData>(...surplus: []): Promise<T> {
    checkNoSurplus("data", surplus);
    return this.withValue((value) => value.data<T>());
  }

  /** As for a tensor, of the current value. */
  async bytes(...surplus: []): Promise<Uint8Array> {
    checkNoSurplus("bytes", surplus);
    return this.withValue((value) => value.bytes());
  }

  /** As for a tensor, of the current value. */
  toArray<T extends NestedItems = NestedItems>(...surplus: []): T {
    checkNoSurplus("toArray", surplus);
    return this.withValue((value) => value.toArray<T>());
  }

  /** As for a tensor, of the current value. */
  item<T extends Item = number>(...surplus: []): T {
    checkNoSurplus("item", surplus);
    return this.withValue((value) => value.item<T>());
  }

  /** Frees the memory now rather than at garbage collection. Using the variable afterwards throws. */
  dispose(): void {
    dispatch("DestroyResourceOp", [this.handle]);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  override toString(): string {
    const heading = `Variable ${JSON.stringify(this.name)}`;
    if (!this.handle.type.contents) return `${heading} (disposed)`;
    return this.withValue((value) => heading + value.toString().slice("Tensor".length));
  }

  private write(op: string, value: TensorLike, attrs?: Record<string, unknown>, where: readonly Tensor[] = []): this {
    locating(op, () => dispatch(op, [this.handle, ...where, toTensor(value, this.dtype)], attrs));
    return this;
  }

  private scatter(op: string, indices: IntegersLike, updates: TensorLike): this {
    return this.write(op, updates, undefined, [locating(op, () => toIntegers(indices))]);
  }

  /** @internal Lets go of the value at once, so that the next assignment can overwrite it in place. */
  withValue<T>(use: (value: Tensor) => T): T {
    const value = this.read();
    try {
      return use(value);
    } finally {
      value.dispose();
    }
  }
}
