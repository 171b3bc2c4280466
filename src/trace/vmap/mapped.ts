// Inside `vmap`, a tensor stands for one example's value. It wraps a tensor of the interpreter beneath, which holds the
// values of all examples.

import { invalidArgument } from "../../core/errors.ts";
import type { TensorType } from "../../core/op.ts";
import { showShape } from "../../core/shape.ts";
import type { Storage } from "../../core/storage.ts";
import { Tensor } from "../../core/tensor.ts";

/**
 * How a tensor holds the examples' values: as one value that they share, or as its rows. An array is for one list or
 * optional that serves them all, and says the same of the list's elements, or of each of the optional's components.
 */
export type Packing = "shared" | "rows" | readonly Packing[];

/** The values of all examples, as the interpreter beneath sees them. */
export interface ExampleValues {
  readonly tensor: Tensor;
  readonly packing: Packing;
}

export const shared = (tensor: Tensor): ExampleValues => ({ tensor, packing: "shared" });
export const asRows = (tensor: Tensor): ExampleValues => ({ tensor, packing: "rows" });
export const isMapped = ({ packing }: ExampleValues): boolean => packing !== "shared";

/** Tells the tensors of one call of a mapped function from those of the calls around it. */
export interface MappedAxis {
  /** How many callbacks are running under it. A custom gradient comes back to it after the call. */
  depth: number;
}

export class MappedTensor extends Tensor {
  /** It takes over the count on the examples' tensor. */
  constructor(
    readonly axis: MappedAxis,
    readonly examples: ExampleValues,
    private readonly exampleType: TensorType,
    id?: number,
  ) {
    super(exampleType.dtype, exampleType.shape, undefined, undefined, id);
  }

  override get type(): TensorType {
    return this.exampleType;
  }

  override get device(): string {
    return this.examples.tensor.device;
  }

  override get isDisposed(): boolean {
    return this.examples.tensor.isDisposed;
  }

  override get isSymbolic(): boolean {
    return true;
  }

  override get storage(): Storage {
    const what = `the tensor (${this.dtype} ${showShape(this.dims)})`;
    throw invalidArgument(
      this.axis.depth > 0
        ? `${what} is mapped by vmap, so it has a value for each example and none to read. Return it instead.`
        : `${what} was mapped by a call of vmap that has ended. Return it from the mapped function instead.`,
    );
  }

  override hold(): Tensor {
    const { tensor, packing } = this.examples;
    return new MappedTensor(this.axis, { tensor: tensor.hold(), packing }, this.exampleType, this.id);
  }

  override dispose(): void {
    this.examples.tensor.dispose();
  }

  override toString(): string {
    return `Tensor ${this.dtype} ${showShape(this.dims)} (mapped)`;
  }
}
