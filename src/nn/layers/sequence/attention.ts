// Scaled dot-product attention with several heads.

import { toTensor } from "../../../core/convert.ts";
import { call } from "../../../core/dispatch.ts";
import { widenedHalf } from "../../../core/dtype.ts";
import { invalidArgument } from "../../../core/errors.ts";
import { isPlainObject } from "../../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../../core/options.ts";
import { check, is } from "../../../core/rules.ts";
import { showShape } from "../../../core/shape.ts";
import type { Tensor } from "../../../core/tensor.ts";
import { dropout } from "../../../ops/api/nn.ts";
import { countTo, scalarLike, sizeOf } from "../../../ops/gradient-support.ts";
import { type CallOptions, Layer } from "../../module.ts";
import { defineProperty, fixSizes } from "../../properties.ts";
import { withChannels } from "../channels.ts";
import { Dense } from "../linear.ts";

/** For `MultiHeadAttention`. */
export interface AttentionOptions {
  /** Whether a position may attend only to itself and to earlier ones. */
  causal?: boolean;
  /** The rate at which attention weights are dropped in training. 0 by default. */
  dropout?: number;
  /** Whether the four projections have a bias. True by default. */
  useBias?: boolean;
}

const ATTENTION_OPTIONS = { causal: is.flag, dropout: is.orNull(is.number({ least: 0, below: 1 })), useBias: is.flag };

/** For attention to another sequence, or under a mask. */
export interface AttentionInputs {
  /** [batch, queries, features] */
  query: Tensor;
  /** [batch, keys, features]. By default `query`. */
  value?: Tensor;
  /** By default `value`. */
  key?: Tensor;
  /** True where a query may attend to a key: [batch, queries, keys], in which any size may be 1. */
  mask?: Tensor;
}

const INPUTS = { query: is.checkedInUse, value: is.checkedInUse, key: is.checkedInUse, mask: is.checkedInUse };

/** Finite, so that a query that may attend to nothing gives no NaN. */
const MASKED_SCORE = -1e30;

function positions(sequence: Tensor): Tensor {
  return countTo(sizeOf(sequence, 1));
}

/** A mask that broadcasts over [batch, heads, queries, keys]. */
function allowedPairs(query: Tensor, key: Tensor, mask: Tensor | undefined, isCausal: boolean): Tensor | undefined {
  if (mask && (mask.dtype !== "bool" || mask.rank !== 3)) {
    throw invalidArgument(`mask must be bool [batch, queries, keys], but is ${mask.dtype} ${showShape(mask.dims)}.`);
  }
  const given = mask?.expandDims(1);
  if (!isCausal) return given;
  const earlier = positions(query).expandDims(1).greaterEqual(positions(key));
  return given ? call("LogicalAnd", [given, earlier]) : earlier;
}

const LAYER = is.satisfying("a layer", (value) => value instanceof Layer);
const checkProjection = (projection: unknown): unknown => check("MultiHeadAttention: a projection", projection, LAYER);

/** Attends from a sequence to itself, or with `AttentionInputs` to another. The result has the query's shape. */
export class MultiHeadAttention extends Layer<Tensor | AttentionInputs> {
  /** Projects the queries, for all heads at once. */
  declare readonly query: Dense;
  /** Projects the keys. */
  declare readonly key: Dense;
  /** Projects the values. */
  declare readonly value: Dense;
  /** Projects the joined heads to the query's size, after the first call. */
  declare output: Dense | undefined;
  /** How many heads it has. */
  declare readonly heads: number;
  /** The size of a head's queries, keys and values. */
  declare readonly headSize: number;
  readonly #options: Required<AttentionOptions>;

  constructor(heads: number, headSize: number, options: AttentionOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus("MultiHeadAttention", surplus);
    const caller = "MultiHeadAttention";
    const { causal = false, useBias = true } = checkOptions(caller, options, ATTENTION_OPTIONS);
    this.#options = { causal, useBias, dropout: options.dropout ?? 0 };
    fixSizes(this, caller, { heads, headSize }, Object.keys(ATTENTION_OPTIONS));
    for (const name of ["query", "key", "value"]) {
      defineProperty(this, name, new Dense(heads * headSize, { useBias }), checkProjection);
    }
    defineProperty(this, "output", undefined, checkProjection);
  }

  protected forward(input: Tensor | AttentionInputs, { training }: CallOptions): Tensor {
    const inputs = (isPlainObject(input) ? input : { query: input }) as AttentionInputs;
    checkOptions(this.constructor.name, inputs, INPUTS);
    const { x: query, channels } = withChannels(inputs.query, 3, 3);
    const { x: value } = withChannels(inputs.value ?? query, 3, 3);
    const { x: key } = withChannels(inputs.key ?? value, 3, 3);

    const queries = this.#byHead(this.query.call(query).mul(this.headSize ** -0.5));
    const products = queries.matMul(this.#byHead(this.key.call(key)), { transposeB: true });
    const scores = products.cast(widenedHalf(query.dtype));
    const allowed = allowedPairs(query, key, inputs.mask && toTensor(inputs.mask), this.#options.causal);
    const masked = allowed ? call("SelectV2", [allowed, scores, scalarLike(MASKED_SCORE, scores)]) : scores;
    const attention = masked.softmax().cast(query.dtype);
    const weights = training ? dropout(attention, this.#options.dropout) : attention;
    const mixed = weights.matMul(this.#byHead(this.value.call(value))).transpose([0, 2, 1, 3]);

    this.output ??= new Dense(channels, { useBias: this.#options.useBias });
    return this.output.call(mixed.reshape([sizeOf(mixed, 0), sizeOf(mixed, 1), this.heads * this.headSize]));
  }

  #byHead(x: Tensor): Tensor {
    return x.reshape([sizeOf(x, 0), sizeOf(x, 1), this.heads, this.headSize]).transpose([0, 2, 1, 3]);
  }
}
