// GPT-2 small with random weights, decoding greedily with a cache that grows by a row for each token. It is written as
// a user would first write it: nothing is padded or disposed.

import * as tf from "millrace";

export interface DecodeRequest {
  readonly contexts: readonly number[];
  readonly tokens: number;
  readonly threads: number;
  readonly isTraced?: boolean;
}

export interface DecodeReading {
  /** Tokens in a second after each context, the first time and the second. */
  readonly rates: readonly (readonly number[])[];
  readonly peakBytes: number;
}

const [WORDS, POSITIONS, WIDTH, HEADS, DEPTH] = [50257, 1024, 768, 12, 12];
const request: DecodeRequest = JSON.parse(process.argv[2]);

const weights = (...shape: number[]): tf.Variable => tf.variable(tf.random.normal(shape, { stddev: 0.02 }));

function dense(inputs: number, outputs: number): (x: tf.Tensor) => tf.Tensor {
  const [kernel, bias] = [weights(inputs, outputs), weights(outputs)];
  return (x) => x.matMul(kernel).add(bias);
}

function norm(): (x: tf.Tensor) => tf.Tensor {
  const [scale, offset] = [tf.variable(tf.ones([WIDTH])), weights(WIDTH)];
  return (x) => {
    const { mean, variance } = tf.moments(x, { axis: -1, keepDims: true });
    return tf.batchNormalization(x, mean, variance, { scale, offset });
  };
}

const [words, positions, lastNorm] = [weights(WORDS, WIDTH), weights(POSITIONS, WIDTH), norm()];
const blocks = Array.from({ length: DEPTH }, () => ({
  norms: [norm(), norm()],
  split: dense(WIDTH, 3 * WIDTH),
  join: dense(WIDTH, WIDTH),
  expand: dense(WIDTH, 4 * WIDTH),
  shrink: dense(4 * WIDTH, WIDTH),
}));

const lengthOf = (x: tf.Tensor, axis: number): tf.Tensor => tf.gather(tf.shape(x), axis);

/** The next token, and the keys and values of each block with those of `ids` added. */
function next(ids: tf.Tensor, caches: tf.Tensor[][]): { token: tf.Tensor; caches: tf.Tensor[][] } {
  const start = lengthOf(caches[0][0], 1);
  const end = start.add(lengthOf(ids, 0));
  const places = tf.range(start, end);
  const isAhead = tf.range(0, end).greater(places.expandDims(1));
  let x = tf.gather(words, ids).add(tf.gather(positions, places));
  const grown = blocks.map(({ norms, split, join, expand, shrink }, at) => {
    const parts = tf.split(split(norms[0](x)), 3, { axis: 1 });
    const [query, ...added] = parts.map((part) => part.reshape([-1, HEADS, WIDTH / HEADS]).transpose([1, 0, 2]));
    const [keys, values] = added.map((rows, which) => tf.concat([caches[at][which], rows], { axis: 1 }));
    const scores = query.matMul(keys, { transposeB: true }).div(Math.sqrt(WIDTH / HEADS));
    const mixed = tf.where(isAhead, -1e9, scores).softmax().matMul(values);
    x = x.add(join(mixed.transpose([1, 0, 2]).reshape([-1, WIDTH])));
    x = x.add(shrink(tf.gelu(expand(norms[1](x)))));
    return [keys, values];
  });
  const last = lastNorm(tf.gather(x, lengthOf(ids, 0).sub(1).reshape([1])));
  return { token: last.matMul(words, { transposeB: true }).argMax({ axis: 1 }).cast("int32"), caches: grown };
}

const cacheSpec = { dtype: "float32", shape: [HEADS, null, WIDTH / HEADS] } as const;
const inputSignature = [{ dtype: "int32", shape: [null] } as const, blocks.map(() => [cacheSpec, cacheSpec])];
const step = request.isTraced ? tf.function(next, { inputSignature }) : next;

function tokensPerSecond(context: number): number {
  const empty = tf.zeros([HEADS, 0, WIDTH / HEADS]);
  let state = step(
    tf.range(0, context),
    blocks.map(() => [empty, empty]),
  );
  const start = performance.now();
  for (let made = 0; made < request.tokens; made++) {
    state = step(state.token, state.caches);
    state.token.toArray();
  }
  return (1000 * request.tokens) / (performance.now() - start);
}

const rates = [0, 1].map(() => request.contexts.map(tokensPerSecond));
const reading: DecodeReading = { rates, peakBytes: 1024 * process.resourceUsage().maxRSS };
console.log(JSON.stringify(reading));
