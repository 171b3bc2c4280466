// The examples of one mapped call: how many they are, and the ways between their tensors and those beneath.

import { range, times } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { unimplemented } from "../../core/errors.ts";
import type { TensorType } from "../../core/op.ts";
import { track } from "../../core/scope.ts";
import { mergeShapes, type Shape, UNKNOWN } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Size } from "../../ops/array/support.ts";
import { countTo, dimsOf, gatherAlong, shapeOf, sizeOf } from "../../ops/gradient-support.ts";
import { anyShape, lengthOf } from "../../ops/lists/calls.ts";
import type { Contents } from "../../ops/lists/contents.ts";
import { encodeShape } from "../../ops/lists/elements.ts";
import { mapFn } from "../control/scan.ts";
import { asDeclared } from "../control/subgraphs.ts";
import { asRows, type ExampleValues, type MappedAxis, MappedTensor, type Packing, shared } from "./mapped.ts";

export const rowCountOf = (x: Tensor): Size => (x.dims ? sizeOf(x, 0) : gatherAlong(shapeOf(x), 0));

/** What is known of the shape of one example. */
export const exampleDims = ({ tensor: { dims }, packing }: ExampleValues): Shape | null =>
  packing === "rows" ? (dims?.slice(1) ?? null) : dims;

/** A vector of integers with one more in front. */
export function prefixed(first: Size, vector: Tensor): Tensor {
  const rest = vector.rank === 1 ? vector : vector.reshape([-1]);
  return call("ConcatV2", [toIntegers([first]).cast(vector.dtype), rest, toIntegers(0)]);
}

export function moveAxis(x: Tensor, from: number, to: number): Tensor {
  if (from === to) return x;
  return x.transpose(range(0, dimsOf(x).length).toSpliced(from, 1).toSpliced(to, 0, from));
}

/** For the elements of a list, whose rank tracing may not know. */
export function swapFirstAxes(x: Tensor): Tensor {
  if (x.dims) return moveAxis(x, 0, 1);
  const others = call("Range", [toIntegers(2), call("Rank", [x]), toIntegers(1)]);
  return x.transpose(prefixed(1, prefixed(0, others)));
}

/** Gives each row `rank` axes, by adding some in front as broadcasting does. */
export function withRowRank(rows: Tensor, rank: number): Tensor {
  return times(Math.max(rank + 1 - dimsOf(rows).length, 0), () => 1).reduce((x, axis) => x.expandDims(axis), rows);
}

export const packingKey = (packing: Packing): string => JSON.stringify(packing);

/** The packing that can hold what either holds. */
export function joinPackings(a: Packing, b: Packing): Packing {
  if (a === "shared" || b === "shared") return a === "shared" ? b : a;
  if (a === "rows" || b === "rows" || a.length !== b.length) return "rows";
  return a.map((part, at) => joinPackings(part, b[at]));
}

export class MappedBatch {
  constructor(
    readonly axis: MappedAxis,
    readonly size: Size,
  ) {}

  examplesOf(x: Tensor): ExampleValues {
    return x instanceof MappedTensor && x.axis === this.axis ? x.examples : shared(x);
  }

  /** The tensor that one example sees. `type` is what else is known of it. */
  tensorFor(examples: ExampleValues, type: Omit<TensorType, "dtype">): Tensor {
    const { tensor, packing } = examples;
    if (packing === "shared") return tensor;
    const found = exampleDims(examples);
    const shape = found && type.shape ? mergeShapes(found, type.shape, "a result and its rule") : (found ?? type.shape);
    const own = { tensor: this.declared(examples, shape).tensor.hold(), packing };
    return track(new MappedTensor(this.axis, own, { dtype: tensor.dtype, shape, contents: type.contents }));
  }

  /** The shape of the tensor that holds examples of this shape. */
  shapeFor(packing: Packing, shape: Shape | null): Shape | null {
    const count = typeof this.size === "number" ? this.size : UNKNOWN;
    return packing === "rows" ? shape && [count, ...shape] : shape;
  }

  /** Has a tracer take each example to be of this shape. */
  declared({ tensor, packing }: ExampleValues, shape: Shape | null): ExampleValues {
    return { tensor: asDeclared(tensor, { dtype: tensor.dtype, shape: this.shapeFor(packing, shape) }), packing };
  }

  /** A tensor with a row for each example. */
  rows(examples: ExampleValues): Tensor {
    const { tensor, packing } = examples;
    if (packing === "rows") return tensor;
    if (packing === "shared") return call("BroadcastTo", [tensor, prefixed(this.size, shapeOf(tensor))]);
    const lists = swapFirstAxes(this.elementsOf(examples));
    return mapFn((own: Tensor) => call("TensorListFromTensor", [own, anyShape()]), lists);
  }

  /** The same values in a packing that `joinPackings` gave for theirs. */
  packed(examples: ExampleValues, packing: Packing): Tensor {
    const { tensor } = examples;
    if (packingKey(examples.packing) === packingKey(packing)) return tensor;
    if (packing === "rows") return this.rows(examples);
    const contents: Contents | undefined = tensor.type.contents;
    if (!contents?.isBlank) return call("TensorListFromTensor", [this.elementsOf(examples), anyShape()]);
    // An empty optional, or a list of lists, has no shapes to change.
    if (contents.dtype === "variant") return tensor;
    const declared = contents.shape ? prefixed(this.size, toIntegers(encodeShape(contents.shape))) : anyShape();
    return call("TensorListReserve", [declared, lengthOf(tensor)], { element_dtype: contents.dtype });
  }

  /** The number of each example, in a tensor that broadcasts against rows of this rank. */
  numbers(rank: number): Tensor {
    return withRowRank(countTo(this.size), rank);
  }

  /** The elements of a list that serves all examples, as [length, examples, ...]. */
  private elementsOf({ tensor, packing }: ExampleValues): Tensor {
    const { contents } = tensor.type;
    if (!contents || contents.dtype === "variant") {
      throw unimplemented("a list of lists, or of branches' results, cannot be split among the examples of vmap.");
    }
    const elements = call("TensorListStack", [tensor, anyShape()], { element_dtype: contents.dtype });
    return packing === "shared" ? swapFirstAxes(this.rows(shared(elements))) : elements;
  }
}

export const toExamples = (result: Tensor | ExampleValues): ExampleValues =>
  "packing" in result ? result : asRows(result);
