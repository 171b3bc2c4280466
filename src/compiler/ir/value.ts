// A tensor as a lowering sees it: a dtype and a shape laid over the result of a primitive.

import { type DType, isComplex, realPartOf } from "../../core/dtype.ts";
import { decodeHalves, toNumbers } from "../../core/elements.ts";
import { internal } from "../../core/errors.ts";
import type { Operand, TensorType } from "../../core/op.ts";
import { checkConcreteShape, elementCount, type Shape, showShape } from "../../core/shape.ts";
import { areEqual } from "../../core/size.ts";
import { read } from "./build.ts";
import { type Expr, storedTypeOf } from "./expr.ts";
import { flattenIndex, Index, type IndexLike } from "./indexing.ts";
import { complex, constant, decode } from "./math.ts";
import { bytesOf, newResult, ownerOf, type Primitive, type StoredElements } from "./primitive.ts";

/** The shape in stored elements: complex numbers add an axis for their two parts. */
export function storedShape(dtype: DType, shape: Shape): Shape {
  return checkConcreteShape(isComplex(dtype) ? [...shape, 2] : shape);
}

export function resultFor(dtype: DType, shape: Shape): ReturnType<typeof newResult> {
  return newResult(storedTypeOf(dtype), elementCount(storedShape(dtype, shape)));
}

export class Value implements Operand {
  constructor(
    readonly dtype: DType,
    readonly shape: Shape,
    readonly primitive: Primitive,
    readonly contents?: TensorType,
  ) {}

  static input(dtype: DType, shape: Shape, contents?: TensorType): Value {
    return new Value(dtype, shape, { kind: "input", ...resultFor(dtype, shape) }, contents);
  }

  /** It keeps the elements, which must not change. */
  static literal(dtype: DType, shape: Shape, elements: StoredElements): Value {
    return new Value(dtype, shape, { kind: "literal", ...resultFor(dtype, shape), elements });
  }

  get rank(): number {
    return this.shape.length;
  }

  get size(): number {
    return elementCount(this.shape);
  }

  get values(): readonly number[] {
    if (this.primitive.kind === "map" && this.primitive.sizes) return this.primitive.sizes;
    if (this.primitive.kind !== "literal") throw internal("an input's values were read, but it is not in hostInputs.");
    return Array.isArray(this.primitive.elements) ? [] : toNumbers(decodeHalves(this.primitive.elements, this.dtype));
  }

  get partialValues(): readonly number[] {
    return this.values;
  }

  /**
   * The element at `coordinates`, in its compute type. Each coordinate is clamped to its axis, so no read can stray:
   * select another value, or add a check, wherever one may be out of range.
   */
  at(coordinates: readonly IndexLike[]): Expr {
    if (coordinates.length !== this.rank) {
      throw internal(`${coordinates.length} coordinates cannot index shape ${showShape(this.shape)}.`);
    }
    if (this.size === 0) return constant(0, this.dtype);
    const clamped = coordinates.map((coordinate, axis) => Index.of(coordinate).within(this.shape[axis]));
    const position = flattenIndex(clamped, this.shape);
    if (!isComplex(this.dtype)) return decode(read(this.primitive, position), this.dtype);
    return complex(read(this.primitive, position.mul(2)), read(this.primitive, position.mul(2).add(1)));
  }

  /** The element that broadcasting puts at `coordinates` of a larger shape. */
  broadcastAt(coordinates: readonly IndexLike[]): Expr {
    const own = coordinates.slice(coordinates.length - this.rank);
    return this.at(own.map((coordinate, axis) => (this.shape[axis] === 1 ? 0 : coordinate)));
  }

  reshape(shape: Shape): Value {
    if (shape === this.shape) return this;
    if (!areEqual(elementCount(shape), this.size)) {
      throw internal(`cannot reshape ${showShape(this.shape)} to ${showShape(shape)}.`);
    }
    return new Value(this.dtype, shape, this.primitive, this.contents);
  }

  /** The same bytes as another dtype and shape. */
  reinterpret(dtype: DType, shape: Shape): Value {
    const result = resultFor(dtype, shape);
    const source = ownerOf(this.primitive);
    if (!areEqual(bytesOf(result), bytesOf(source))) {
      throw internal(`cannot reinterpret ${this.dtype} ${showShape(this.shape)} as ${dtype} ${showShape(shape)}.`);
    }
    return new Value(dtype, shape, result.type === source.type ? source : { kind: "reinterpret", ...result, source });
  }

  /** A complex value as floats, with a last axis for the two parts. Any other value is returned as it is. */
  parts(): Value {
    return new Value(realPartOf(this.dtype), storedShape(this.dtype, this.shape), this.primitive);
  }
}
