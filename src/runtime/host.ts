// What a host routine sees and returns. Host routines are for irregular ops, and run on the calling thread.

import type { Memory } from "../backends/cpu/machine.ts";
import { bytesPerElement, type DType, holdsObjects, isComplex } from "../core/dtype.ts";
import { type NumberArray, readElements, readNumbers, type TypedArray, writeElements } from "../core/elements.ts";
import { internal } from "../core/errors.ts";
import { FlatStrings, SeparateStrings, type StringList } from "../core/flat-strings.ts";
import { currentBudget, OBJECT_BYTES, REFERENCE_BYTES, requireRoomForObjects } from "../core/limits.ts";
import type { Operand, TensorType } from "../core/op.ts";
import { checkConcreteShape, elementCount, type Shape, showShape } from "../core/shape.ts";
import { Storage } from "../core/storage.ts";
import { Tensor } from "../core/tensor.ts";

function numbersOf(integers: BigInt64Array | BigUint64Array): Float64Array {
  const numbers = new Float64Array(integers.length);
  for (let at = 0; at < numbers.length; at++) numbers[at] = Number(integers[at]);
  return numbers;
}

/** An input. Its arrays may be the tensor's own memory: never change them or keep them past the call, a procedure or a `newArray`. */
export class HostTensor implements Operand {
  readonly dtype: DType;
  readonly shape: Shape;
  private cachedValues: readonly number[] | undefined = undefined;
  private cachedNumbers: NumberArray | undefined = undefined;
  private cachedData: TypedArray | undefined = undefined;
  private viewed: ArrayBufferLike | undefined = undefined;

  constructor(readonly tensor: Tensor) {
    this.dtype = tensor.dtype;
    this.shape = tensor.sizes;
  }

  get rank(): number {
    return this.shape.length;
  }

  get size(): number {
    return elementCount(this.shape);
  }

  get contents(): TensorType | undefined {
    return this.tensor.type.contents;
  }

  /** The exact elements: bigints for 64-bit integers, float32 for halves, interleaved parts for complex. */
  get data(): TypedArray {
    // A procedure, or memory for one, may have moved the bytes.
    if (this.viewed !== this.tensor.storage.block.buffer) {
      this.viewed = this.tensor.storage.block.buffer;
      this.cachedNumbers = undefined;
      this.cachedData = undefined;
    }
    this.cachedData ??= readElements(this.tensor.storage, this.dtype);
    return this.cachedData;
  }

  /** The same, with 64-bit integers turned to numbers, which round beyond 2^53. */
  get numbers(): NumberArray {
    const { data } = this;
    this.cachedNumbers ??= data instanceof BigInt64Array || data instanceof BigUint64Array ? numbersOf(data) : data;
    return this.cachedNumbers;
  }

  get values(): readonly number[] {
    this.cachedValues ??= readNumbers(this.tensor.storage, this.dtype);
    return this.cachedValues;
  }

  get partialValues(): readonly number[] {
    return this.values;
  }

  get strings(): readonly Uint8Array[] {
    return this.objects as Uint8Array[];
  }

  /** The same without an array for each, unless they have one already. */
  get stringList(): StringList {
    return this.tensor.storage.flatStrings ?? new SeparateStrings(this.strings);
  }

  /** The elements of a string, resource or variant tensor. */
  get objects(): readonly unknown[] {
    return this.tensor.storage.objects ?? [];
  }

  /** Whichever of `objects` and `data` the dtype has, for routines that only move elements. */
  get elements(): ArrayLike<unknown> {
    return holdsObjects(this.dtype) ? this.objects : this.data;
  }
}

/**
 * An output: elements that are converted to its dtype (floats round, integers wrap, complex parts are interleaved,
 * strings are Uint8Arrays that nobody changes later), or a tensor whose storage it is to share.
 */
export type HostResult =
  { readonly shape: Shape; readonly data: ArrayLike<unknown> | FlatStrings } | HostTensor | Tensor;

/** Without what its strings or handles hold. */
export function tensorBytes(dtype: DType, shape: Shape): number {
  return elementCount(shape) * (holdsObjects(dtype) ? REFERENCE_BYTES : bytesPerElement(dtype));
}

const newStorage = (memory: Memory, dtype: DType, bytes: number): Storage =>
  holdsObjects(dtype) ? Storage.ofObjects([]) : memory.allocate(bytes);

export function allocateTensor(memory: Memory, dtype: DType, shape: Shape): Tensor {
  const bytes = tensorBytes(dtype, checkConcreteShape(shape));
  if (holdsObjects(dtype)) requireRoomForObjects(elementCount(shape));
  const charged = currentBudget()?.allocate(bytes, () => newStorage(memory, dtype, bytes));
  return new Tensor(dtype, shape, charged ?? newStorage(memory, dtype, bytes));
}

function chargeStrings(storage: Storage): void {
  const budget = currentBudget();
  if (!budget) return;
  const flat = storage.flatStrings;
  const strings = flat ?? (storage.objects as Uint8Array[]);
  const bytes = flat ? flat.bytes.length : (strings as Uint8Array[]).reduce((sum, { length }) => sum + length, 0);
  storage.refund();
  storage.charge = budget.take(OBJECT_BYTES * strings.length + bytes);
}

export function tensorFromResult(result: HostResult, dtype: DType, memory: Memory): Tensor {
  if (result instanceof HostTensor) return result.tensor.alias();
  if (result instanceof Tensor) return result.alias();
  const { shape, data } = result;
  if (data.length !== elementCount(shape) * (isComplex(dtype) ? 2 : 1)) {
    throw internal(`a routine gave ${data.length} elements for ${dtype} ${showShape(shape)}.`);
  }
  const tensor = allocateTensor(memory, dtype, [...shape]);
  if (data instanceof FlatStrings) tensor.storage.flatStrings = data;
  else if (holdsObjects(dtype)) tensor.storage.objects = Array.from(data);
  else writeElements(tensor.storage, dtype, data as ArrayLike<number>);
  if (dtype === "string") chargeStrings(tensor.storage);
  return tensor;
}
