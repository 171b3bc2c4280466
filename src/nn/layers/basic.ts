// Layers that reshape, drop or look up.

import { product } from "../../core/arrays.ts";
import { toTensor } from "../../core/convert.ts";
import { type DType, isInteger } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { isKnown } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { gather } from "../../ops/api/array-index.ts";
import { dropout } from "../../ops/api/nn.ts";
import { dimsOf, sizeOf } from "../../ops/gradient-support.ts";
import { type Initializer, uniform } from "../initializers.ts";
import { type CallOptions, Layer, type NewVariableOptions } from "../module.ts";
import type { Regularizer } from "../penalties.ts";

import { defineProperty, fixSizes, holdVariables } from "../properties.ts";

/** Joins all axes but the first. */
export class Flatten extends Layer {
  constructor(...surplus: []) {
    super();
    checkNoSurplus("Flatten", surplus);
  }

  protected forward(input: Tensor): Tensor {
    const x = toTensor(input);
    if (x.rank === 0) throw invalidArgument("the input must have a batch axis, but is a scalar.");
    const features = product(dimsOf(x).slice(1));
    return x.reshape(isKnown(features) && features > 0 ? [-1, features] : [sizeOf(x, 0), features === 0 ? 0 : -1]);
  }
}

/** In training, zeroes each element with probability `rate` and scales up the others. Otherwise it does nothing. */
export class Dropout extends Layer {
  /** The share that is dropped. It can be assigned to, and traced functions are then traced again. */
  declare rate: number;

  constructor(rate: number, ...surplus: []) {
    super();
    checkNoSurplus("Dropout", surplus);
    const checkRate = (value: unknown): unknown => check("Dropout: rate", value, is.number({ least: 0, below: 1 }));
    defineProperty(this, "rate", checkRate(rate), checkRate);
  }

  protected forward(x: Tensor, { training }: CallOptions): Tensor {
    return dropout(x, training ? this.rate : 0);
  }
}

/** For `Embedding`. */
export interface EmbeddingOptions {
  /** uniform by default. */
  initializer?: Initializer;
  /** A penalty on all of the vectors. None by default. */
  regularizer?: Regularizer;
  /** float32 by default. */
  dtype?: DType;
}

const EMBEDDING_OPTIONS = { initializer: is.callback, regularizer: is.callback, dtype: is.dtype };

/** Replaces each integer in [0, count) with a learned vector of `size` elements. */
export class Embedding extends Layer {
  /** [count, size], after the first call. */
  declare embeddings: Variable | undefined;
  /** How many vectors it has. */
  declare readonly count: number;
  /** The length of each. */
  declare readonly size: number;
  readonly #initializer: Initializer;
  readonly #variableOptions: NewVariableOptions;

  constructor(count: number, size: number, options: EmbeddingOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus("Embedding", surplus);
    const { initializer = uniform(), regularizer, dtype } = checkOptions("Embedding", options, EMBEDDING_OPTIONS);
    this.#initializer = initializer;
    this.#variableOptions = { dtype, regularizer };
    fixSizes(this, "Embedding", { count, size }, Object.keys(EMBEDDING_OPTIONS));
    holdVariables(this, { embeddings: true });
  }

  protected forward(input: Tensor): Tensor {
    const ids = toTensor(input, "int32");
    if (!isInteger(ids.dtype)) throw invalidArgument(`the input must be integers, but is ${ids.dtype}.`);
    const shape = [this.count, this.size];
    this.embeddings ??= this.newVariable("embeddings", shape, this.#initializer, this.#variableOptions);
    return gather(this.embeddings, ids.dtype === "int32" ? ids : ids.cast("int64"));
  }
}
