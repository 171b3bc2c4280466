// The keys and values that causal attention has seen, so that a model can be given only the tokens that are new.
//
// All layers share one length. A size that comes from data cuts a graph in two, so the length becomes a size once, before
// the first layer, and the rest of a traced step is one program.

import { ambient, withAmbient } from "../../../core/ambient.ts";
import { getOrCreate, times } from "../../../core/arrays.ts";
import { toIntegers, toTensor } from "../../../core/convert.ts";
import { call, dispatch, requireSynchronous } from "../../../core/dispatch.ts";
import type { DType } from "../../../core/dtype.ts";
import { failedPrecondition, invalidArgument } from "../../../core/errors.ts";
import { checkCallback, checkNoSurplus, checkOptions, makeReadOnly } from "../../../core/options.ts";
import { check, is } from "../../../core/rules.ts";
import { AmbientSetting } from "../../../core/setting.ts";
import { isKnown, type Shape, shapesAgree, showShape } from "../../../core/shape.ts";
import type { Tensor } from "../../../core/tensor.ts";
import type { Variable } from "../../../core/variable.ts";
import { dimsOf, sizeOf } from "../../../ops/gradient-support.ts";
import { variableFrom } from "../../../trace/variable.ts";
import { positionsBefore } from "./dot-product.ts";

/** @internal */
declare module "../../../core/ambient.ts" {
  interface Ambient {
    readonly cacheStep?: CacheStep;
  }
}

/** No layer owns it. A cache makes each once, so a function may be traced again for another cache. */
function newZeros(name: string, shape: Shape, dtype: DType): Variable {
  const zeros = (): Tensor => call("Fill", [toIntegers(shape), toTensor(0, dtype)]);
  return withAmbient({ retracing: undefined }, () => variableFrom(null, zeros, { name, trainable: false }));
}

/** Where the tokens of one step go. */
interface Span {
  readonly positions: Tensor;
  /** The length after the step. */
  readonly end: Tensor;
  /** The same, taken from a shape, so that the compiler may leave it open. */
  readonly endAsSize: Tensor;
}

/** @internal One call of `extend`. */
export class CacheStep {
  readonly traceDepth = ambient().traceDepth;
  /** How many buffers each layer has used. A layer that is applied twice has a pair for each time. */
  readonly used = new Map<object, number>();
  span: Span | undefined;

  constructor(
    private readonly cache: KeyValueCache,
    readonly start: Tensor,
  ) {}

  /** Those of the new tokens, which lie along the second axis of `sequence`. */
  positionsOf(sequence: Tensor): Tensor {
    this.span ??= this.reserve(sizeOf(sequence, 1));
    const { positions } = this.span;
    if (shapesAgree(positions.dims, [dimsOf(sequence)[1]])) return positions;
    throw invalidArgument(
      `with a KeyValueCache, every query and key must hold the step's ${dimsOf(positions)[0]} new tokens, but one has ` +
        `shape ${showShape(sequence.dims)}.`,
    );
  }

  /** Writes [batch, heads, new tokens, size] after the layer's earlier rows, and gives them all. */
  append(layer: object, rows: Tensor): Tensor {
    const { positions, endAsSize } = this.span as Span;
    const turn = this.used.get(layer) ?? 0;
    this.used.set(layer, turn + 1);
    const buffer = this.cache.bufferFor(layer, turn, rows);
    const [batchSize, heads, , size] = buffer.shape;
    const wanted = [batchSize, heads, dimsOf(positions)[0], size];
    if (rows.dtype !== buffer.dtype || !shapesAgree(rows.dims, wanted)) {
      throw invalidArgument(
        `the cache takes ${buffer.dtype} ${showShape(wanted)} for [batch, heads, new tokens, size], but got ` +
          `${rows.dtype} ${showShape(rows.dims)}.`,
      );
    }
    const firstRows = times(batchSize, (example) => times(heads, (head) => [[example, head, 0]]));
    const offsets = positions.expandDims(1).mul([0, 0, 1]);
    buffer.scatterNdUpdate(offsets.add(firstRows), rows);
    const [begin, sizes] = [toIntegers([0, 0, 0, 0]), toIntegers([batchSize, heads, endAsSize, size])];
    return buffer.withValue((all) => call("Slice", [all, begin, sizes]));
  }

  private reserve(count: number | Tensor): Span {
    const { capacity } = this.cache;
    const end = this.start.add(count);
    const complaint = toTensor(`the KeyValueCache is full. Its capacity is ${capacity}, and this step needs`);
    dispatch("Assert", [end.lessEqual(capacity), complaint, end]);
    // Not the first axis, where a power of two would be taken for a batch and get a program of its own.
    const empty = call("Fill", [toIntegers([0, end]), toTensor(0)]);
    // The minimum changes no value, but lets one program serve a range of lengths that ends far beyond the capacity.
    const endAsSize = toIntegers(sizeOf(empty, 1)).minimum(capacity);
    return { positions: positionsBefore(endAsSize, count), end, endAsSize };
  }
}

/** A function that was traced outside a step must not be taken for one that uses the cache. */
const isExtending = new AmbientSetting(() => ambient().cacheStep !== undefined);

/** @internal The step that the running layer is part of, if any. */
export function currentCacheStep(): CacheStep | undefined {
  isExtending.get();
  const { cacheStep, traceDepth } = ambient();
  if (!cacheStep || cacheStep.traceDepth === traceDepth) return cacheStep;
  throw invalidArgument(
    "a KeyValueCache cannot reach into a traced function, branch or loop. Call its extend inside that instead, and " +
      "use recomputeGrad only in training.",
  );
}

/** For `KeyValueCache`. */
export interface KeyValueCacheOptions {
  /** How many sequences it holds. By default that of its first step, which a trace with an open batch does not know. */
  batchSize?: number;
}

/** Keeps the keys and values of all the causal attention in a model, for one generation. It is no part of the model. */
export class KeyValueCache {
  /** The most tokens that it can hold of each sequence. */
  readonly capacity: number;
  readonly #length: Variable;
  /** By layer, each [batch, heads, capacity, size]. */
  readonly #buffers = new Map<object, Variable[]>();
  readonly #batchSize: number | undefined;
  /** After the first step, a new buffer would lack the earlier rows. */
  #isLaidOut = false;

  constructor(capacity: number, options: KeyValueCacheOptions = {}, ...surplus: []) {
    checkNoSurplus("KeyValueCache", surplus);
    this.capacity = check("KeyValueCache: capacity", capacity, is.integer(1, 2 ** 30));
    this.#batchSize = checkOptions("KeyValueCache", options, { batchSize: is.integer(1) }).batchSize;
    this.#length = newZeros("cache/length", [], "int32");
    makeReadOnly(this, "capacity");
    Object.preventExtensions(this);
    // A traced function that constructs a cache must find it empty in every call.
    this.reset();
  }

  /** How many tokens it holds, as an int32 scalar. Within `extend`, that is the position of the first new one. */
  get length(): Tensor {
    return this.#length.read();
  }

  /** The length, and the buffers that its first step makes. */
  get variables(): Variable[] {
    return [this.#length, ...[...this.#buffers.values()].flat()];
  }

  /**
   * Runs a callback that applies a model to new tokens, and gives its result. Causal attention within it adds their keys
   * and values to the cache, and attends to all that the cache then holds. A step that fails adds nothing.
   */
  extend<Result>(apply: () => Result, ...surplus: []): Result {
    checkNoSurplus("extend", surplus);
    checkCallback("extend", apply);
    if (ambient().cacheStep) throw failedPrecondition("extend: it was called within another call of extend.");
    if (!this.#isLaidOut) this.#buffers.clear();
    const step = new CacheStep(this, this.length);
    const result = requireSynchronous(withAmbient({ cacheStep: step }, apply), "extend");
    if (!step.span) throw invalidArgument("extend: the callback called no attention layer that is causal.");
    if ([...this.#buffers].some(([layer, { length }]) => step.used.get(layer) !== length)) {
      throw invalidArgument("extend: the callback left out an attention layer that the cache's first step called.");
    }
    this.#isLaidOut = true;
    this.#length.assign(step.span.end);
    return result;
  }

  /** Empties it, for other sequences of the same batch size. */
  reset(...surplus: []): void {
    checkNoSurplus("reset", surplus);
    this.#length.assign(0);
  }

  /** @internal */
  bufferFor(layer: object, turn: number, rows: Tensor): Variable {
    const existing = this.#buffers.get(layer)?.[turn];
    if (existing) return existing;
    if (this.#isLaidOut) {
      throw invalidArgument("the KeyValueCache's first step did not make this call. Give each model its own cache.");
    }
    const [examples, heads, , size] = dimsOf(rows);
    const batchSize = this.#batchSize ?? examples;
    if (!isKnown(batchSize)) {
      throw invalidArgument("the size of the batch is open in this trace, so the KeyValueCache needs a batchSize.");
    }
    const made = newZeros("cache/rows", [batchSize, heads, this.capacity, size], rows.dtype);
    getOrCreate(this.#buffers, layer, () => []).push(made);
    return made;
  }
}
