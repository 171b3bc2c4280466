// A list of tensors. Each change gives a new list that shares the elements, and nearly all of the structure, with the
// old one. An element that was never set reads as zeros, so the gradient of reading one element costs one element.

import { range } from "../../core/arrays.ts";
import { type DType, holdsObjects } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isFullyKnown, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Runner } from "../../runtime/implementation.ts";
import { type Contents, contentsWith } from "./contents.ts";
import { checkLength, narrowShape } from "./elements.ts";
import { SparseArray } from "./sparse-array.ts";
import { newZeros, sumOf, Variant, variantIn, zeroed } from "./variant.ts";

interface Declaration {
  readonly dtype: DType;
  readonly shape: Shape | null;
  /** The most elements that may be pushed, or -1. */
  readonly capacity: number;
}

export class TensorList extends Variant {
  constructor(
    readonly declared: Declaration,
    readonly length: number,
    readonly contents: Contents = { dtype: declared.dtype, shape: declared.shape, isBlank: true },
    private readonly items = new SparseArray<Tensor>(),
    /** Where there is no item, the list holds zeros like these. */
    private readonly models = new SparseArray<Tensor>(),
  ) {
    super();
    checkLength("the length of a list", length);
  }

  static blank(dtype: DType, shape: Shape | null, length = 0, capacity = -1): TensorList {
    return new TensorList({ dtype, shape, capacity }, length);
  }

  static in(handle: Tensor, dtype?: DType): TensorList {
    return variantIn(handle, TensorList, "a list").holding(dtype);
  }

  holding(dtype = this.declared.dtype): this {
    if (dtype === this.declared.dtype) return this;
    throw invalidArgument(`the list holds ${this.declared.dtype}, not ${dtype}.`);
  }

  /** The list's own element, or new zeros. `shape` helps to tell theirs. */
  get(index: number, shape: Shape | null): Tensor {
    this.checkIndex(index);
    return this.items.get(index) ?? this.zerosAt(index, shape);
  }

  /** Takes over the count on `item`. */
  with(index: number, item: Tensor): TensorList {
    return this.withAll([item], [index]);
  }

  withAll(items: readonly Tensor[], indices: readonly number[] = range(0, items.length)): TensorList {
    const { declared, length } = this;
    let contents: Contents | undefined = this.contents;
    let admitted: Shape | undefined;
    items.forEach((item, at) => {
      this.checkIndex(indices[at]);
      this.holding(item.dtype);
      // Rows that were cut together have the very same shape.
      if (item.sizes === admitted && !holdsObjects(item.dtype)) return;
      admitted = item.sizes;
      if (!shapesAgree(declared.shape, admitted)) {
        const [wanted, given] = [declared.shape, admitted].map(showShape);
        throw invalidArgument(`the list holds elements of shape ${wanted}, but the new one has shape ${given}.`);
      }
      contents = contentsWith(contents, item.type);
    });
    return new TensorList(declared, length, contents, this.items.with(indices, items), this.models);
  }

  /** With nothing at the indices, not even a shape. */
  without(indices: readonly number[]): TensorList {
    const [items, models] = [this.items, this.models].map((array) => array.with(indices, []));
    return new TensorList(this.declared, this.length, this.contents, items, models);
  }

  pushed(item: Tensor): TensorList {
    const { capacity } = this.declared;
    if (capacity !== -1 && this.length >= capacity) throw invalidArgument(`the list is full, at ${capacity} elements.`);
    return this.resized(this.length + 1).with(this.length, item);
  }

  resized(length: number): TensorList {
    const { declared, contents, items, models } = this;
    if (length >= this.length) return new TensorList(declared, length, contents, items, models);
    return new TensorList(declared, checkLength("size", length), contents, items.take(length), models.take(length));
  }

  /** Long enough for each of the indices. */
  reaching(indices: readonly number[]): TensorList {
    return this.resized(indices.reduce((length, index) => Math.max(length, index + 1), this.length));
  }

  followedBy(other: TensorList): TensorList {
    narrowShape(this.declared.shape, other.holding(this.declared.dtype).declared.shape);
    let joined = this.resized(this.length + other.length);
    for (let index = 0; index < other.length; index++) {
      if (other.items.get(index) ?? other.models.get(index)) {
        joined = joined.with(this.length + index, other.get(index, null));
      }
    }
    return joined;
  }

  zeroed(): TensorList {
    return new TensorList(this.declared, this.length, this.contents, undefined, this.items.union(this.models));
  }

  *plus(other: Variant, runner: Runner): Task<TensorList> {
    if (!(other instanceof TensorList)) throw invalidArgument("a list can be added only to a list.");
    if (other.length !== this.length) {
      throw invalidArgument(`lists of ${this.length} and ${other.length} elements cannot be added.`);
    }
    const shape = narrowShape(this.declared.shape, other.holding(this.declared.dtype).declared.shape);
    const shared: number[] = [];
    let items = this.items.union(other.items, (index) => shared.push(index));
    for (const index of shared) {
      items = items.with([index], [yield* sumOf(this.get(index, null), other.get(index, null), runner)]);
    }
    const contents = other.contents.isBlank ? this.contents : contentsWith(this.contents, other.contents);
    const models = this.models.union(other.models);
    return new TensorList({ ...this.declared, shape }, this.length, contents, items, models);
  }

  private checkIndex(index: number): void {
    if (index < 0 || index >= this.length) {
      throw invalidArgument(`index ${index} is outside the list, which has ${this.length} elements.`);
    }
  }

  private zerosAt(index: number, given: Shape | null): Tensor {
    const model = this.models.get(index);
    if (model) return zeroed(model);
    const declared = narrowShape(this.declared.shape, given);
    const shape = isFullyKnown(declared) ? declared : narrowShape(declared, this.contents.shape);
    if (isFullyKnown(shape)) return newZeros(this.declared.dtype, shape);
    throw invalidArgument(`element ${index} was never set, and its shape ${showShape(shape)} is not fully known.`);
  }
}
