// A TensorArray is a typed view of a tensor list. It is a value, so it can be a loop's variable or a branch's result.

import { type IntegersLike, type TensorLike, toIntegers, toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { checkDType, type DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions, makeReadOnly } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { fromPartialShape, type PartialShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { getItem, lengthOf } from "../../ops/lists/calls.ts";
import { encodeShape } from "../../ops/lists/elements.ts";

/** For `new TensorArray`. */
export interface TensorArrayOptions {
  /** How many elements it starts with: a number or an int32 scalar. 0 by default. */
  size?: number | Tensor;
  /** Whether a write past the end makes it longer. False by default. */
  dynamicSize?: boolean;
  /** The shape that every element must have, with null for sizes that may differ. */
  elementShape?: PartialShape;
}

const ARRAY_OPTIONS = { size: is.checkedInUse, dynamicSize: is.flag, elementShape: is.checkedInUse };

/**
 * An immutable list of tensors of one dtype. Each change gives a new array in constant time, without copying elements.
 * An element that was never written reads as zeros.
 */
export class TensorArray {
  /** That of every element. */
  readonly dtype: DType;
  /** @internal */
  readonly dynamicSize: boolean;
  /** @internal It is held apart from any scope, which cannot tell that the array was returned. */
  readonly list: Tensor;
  /** @internal The option `elementShape`, as the ops take it. */
  readonly declaredShape: ReturnType<typeof encodeShape>;

  constructor(dtype: DType, options: TensorArrayOptions = {}, ...surplus: []) {
    checkNoSurplus("TensorArray", surplus);
    const { size = 0, dynamicSize = false, elementShape } = checkOptions("TensorArray", options, ARRAY_OPTIONS);
    this.dtype = checkDType(dtype);
    this.dynamicSize = dynamicSize;
    this.declaredShape = encodeShape(elementShape ? fromPartialShape(elementShape) : null);
    this.list = call("TensorListReserve", [toIntegers(this.declaredShape), toIntegers(size)], {
      element_dtype: dtype,
    }).hold();
    makeReadOnly(this, "dtype");
  }

  /** @internal An array like this one over another list. */
  over(list: Tensor): TensorArray {
    return makeReadOnly(Object.assign(Object.create(TensorArray.prototype), this, { list: list.hold() }), "dtype");
  }

  /** The number of elements, as an int32 scalar. */
  size(...surplus: []): Tensor {
    checkNoSurplus("size", surplus);
    return lengthOf(this.list);
  }

  /** The element at `index`. */
  read(index: number | Tensor, ...surplus: []): Tensor {
    checkNoSurplus("read", surplus);
    return getItem(this.list, toIntegers(index), this.dtype);
  }

  /** The array with `value` at `index`. */
  write(index: number | Tensor, value: TensorLike, ...surplus: []): TensorArray {
    checkNoSurplus("write", surplus);
    const operands = [this.list, toIntegers(index), this.element(value)];
    return this.over(call("TensorListSetItem", operands, { resize_if_index_out_of_bounds: this.dynamicSize }));
  }

  /** All the elements as the rows of one tensor. */
  stack(...surplus: []): Tensor {
    checkNoSurplus("stack", surplus);
    return call("TensorListStack", [this.list, this.elementShape()], { element_dtype: this.dtype });
  }

  /** An array of the rows of `value`. */
  unstack(value: TensorLike, ...surplus: []): TensorArray {
    checkNoSurplus("unstack", surplus);
    return this.over(call("TensorListFromTensor", [this.element(value), toIntegers(this.declaredShape)]));
  }

  /** The elements at `indices` as the rows of one tensor. */
  gather(indices: IntegersLike, ...surplus: []): Tensor {
    checkNoSurplus("gather", surplus);
    const operands = [this.list, toIntegers(indices), this.elementShape()];
    return call("TensorListGather", operands, { element_dtype: this.dtype });
  }

  /** The array with the rows of `value` at `indices`. It grows to reach them. */
  scatter(indices: IntegersLike, value: TensorLike, ...surplus: []): TensorArray {
    checkNoSurplus("scatter", surplus);
    return this.over(call("TensorListScatterIntoExistingList", [this.list, this.element(value), toIntegers(indices)]));
  }

  /** The elements joined along their first axis. */
  concat(...surplus: []): Tensor {
    checkNoSurplus("concat", surplus);
    const operands = [this.list, this.elementShape(), toTensor([], "int64")];
    return call("TensorListConcatV2", operands, { element_dtype: this.dtype });
  }

  /** An array of the pieces of `value`, cut along its first axis. */
  split(value: TensorLike, lengths: IntegersLike, ...surplus: []): TensorArray {
    checkNoSurplus("split", surplus);
    return this.over(
      call("TensorListSplit", [this.element(value), toIntegers(this.declaredShape), toIntegers(lengths).cast("int64")]),
    );
  }

  private element(value: TensorLike): Tensor {
    const tensor = toTensor(value, this.dtype);
    if (tensor.dtype === this.dtype) return tensor;
    throw invalidArgument(`TensorArray: the array holds ${this.dtype}, but the value is ${tensor.dtype}.`);
  }

  /** What tracing has learnt gives the shape of the result even if a loop wrote nothing. */
  private elementShape(): Tensor {
    return toIntegers(encodeShape(this.list.type.contents?.shape ?? null));
  }
}
