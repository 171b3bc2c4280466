// Traced functions that between them use all that a saved graph can hold. Each entry makes fresh variables, and gives
// signatures, calls to make in order, and whether the output `y` of every call can be differentiated.

import * as tf from "millrace";
import * as nn from "millrace/nn";
import { fixture } from "./load-support.ts";

export const ROWS = { name: "x", dtype: "float32", shape: [null, 3] };
const integer = (name) => ({ name, dtype: "int32", shape: [] });

export const sample = (shape, seed = 0) => tf.random.normal(shape, { seed: [seed, 1] });
export const signed = (body, ...inputSignature) => tf.function(body, { inputSignature });
const callsWith = (...inputs) => inputs.map((one) => ({ signature: "serving_default", inputs: one }));
const weights = (name, shape = [3, 3]) => tf.variable(sample(shape, name.length).mul(0.5), { name });
const batches = (more = () => ({})) =>
  callsWith(...[1, 4, 2].map((rows, at) => ({ x: sample([rows, 3]), ...more(at) })));

export const TRACED_MODELS = {
  "variables and captured tensors": () => {
    const [w, scale] = [weights("Dense 1/w"), sample([3], 7)];
    const frozen = tf.variable([1, 2, 3], { name: "frozen", trainable: false });
    const body = (x, { bias }) => ({ y: tf.matMul(x, w).mul(scale).add(frozen).add(bias), same: x, fixed: scale });
    const serving_default = signed(body, ROWS, { bias: { dtype: "float32" } });
    return { signatures: { serving_default }, calls: batches((at) => ({ bias: tf.tensor(at) })), hasGradient: true };
  },

  "a loop with a branch and a tensor array": () => {
    const w = weights("w");
    const body = (x, steps) => {
      const step = (at, state, states) => {
        const next = tf.cond(
          at.equal(1),
          () => state.mul(0.5),
          () => tf.matMul(state, w).tanh(),
        );
        return [at.add(1), next, states.write(at, next)];
      };
      const start = [tf.tensor(0, { dtype: "int32" }), x, new tf.TensorArray("float32", { size: steps })];
      return { y: tf.whileLoop((at) => at.less(steps), step, start)[2].stack() };
    };
    const calls = batches((at) => ({ steps: tf.tensor(2 * at + 1, { dtype: "int32" }) }));
    return { signatures: { serving_default: signed(body, ROWS, integer("steps")) }, calls, hasGradient: true };
  },

  "loops within a loop and a switch": () => {
    const w = weights("w", [3]);
    const running = (row) => tf.scan((sum, item) => [sum.add(item).tanh(), sum], tf.tensor(0), row.mul(w))[1];
    const body = (x, which) => ({
      y: tf.switchCase(which, [() => tf.mapFn(running, x), () => x.mul(w), () => x.neg()]),
    });
    const calls = batches((at) => ({ which: tf.tensor([1, 0, 9][at], { dtype: "int32" }) }));
    return { signatures: { serving_default: signed(body, ROWS, integer("which")) }, calls, hasGradient: true };
  },

  "an LSTM": () => {
    const layer = new nn.LSTM(4);
    const serving_default = signed((x) => ({ y: layer.call(x) }), { ...ROWS, shape: [null, null, 3] });
    const calls = callsWith({ x: sample([2, 5, 3]) }, { x: sample([1, 2, 3]) });
    return { signatures: { serving_default }, calls, hasGradient: true };
  },

  "a custom gradient": () => {
    const w = weights("w");
    const round = tf.customGradient((x) => ({ value: tf.round(x), gradient: (dy) => dy.mul(tf.cos(x)) }));
    const serving_default = signed((x) => ({ y: round(tf.matMul(x, w).mul(3)) }), ROWS);
    return { signatures: { serving_default }, calls: batches(), hasGradient: true };
  },

  "reads and writes in order, in two signatures": () => {
    const count = tf.variable(1, { dtype: "int64", name: "count" });
    const word = tf.variable("é", { name: "count" });
    const bump = (times) => {
      const before = count.read();
      const step = (at) => {
        count.assign(count.mul(2)).assignAdd(1);
        return [at.add(1)];
      };
      tf.whileLoop((at) => at.less(times), step, [tf.tensor(0, { dtype: "int32" })]);
      const between = count.read();
      count.assignSub(3);
      return [before, between];
    };
    const signatures = { "Bump it": signed(bump, integer("Times")), peek: signed(() => ({ count, word })) };
    const bumping = { signature: "Bump it", inputs: { Times: tf.tensor(3, { dtype: "int32" }) } };
    return { signatures, calls: [bumping, { signature: "peek", inputs: {} }, bumping] };
  },

  "a training step through a loop": () => {
    const w = weights("w");
    const optimizer = new nn.Adam({ learningRate: 0.05 });
    const step = (x) => {
      const tape = new tf.GradientTape();
      const advance = (state, row) => [tf.matMul(state.add(row), w).tanh(), state];
      const loss = tape.record(() =>
        tf
          .scan(advance, tf.ones([1, 3]), x)[0]
          .square()
          .sum(),
      );
      optimizer.applyGradients(tape.gradient(loss, [w]), [w]);
      return { loss, w };
    };
    return { signatures: { serving_default: signed(step, ROWS) }, calls: batches() };
  },

  "random ops and no variables": () => {
    const body = (x) => {
      const [first, second] = [tf.random.uniform([64]), tf.random.uniform([64])];
      return {
        seeded: tf.random.uniform(tf.shape(x), { seed: [1, 2] }),
        differ: first.sub(second).abs().sum().greater(1),
      };
    };
    return { signatures: { serving_default: signed(body, ROWS) }, calls: batches() };
  },

  "signatures of a loaded model, alone and within a function": async () => {
    const { loop } = (await tf.loadSavedModel(fixture("module"))).signatures;
    const head = weights("head", [3]);
    const steps = tf.tensor(3, { dtype: "int32" });
    const serving_default = signed((x) => ({ y: loop({ x, steps }).y.mul(head) }), ROWS);
    const calls = [...batches(), { signature: "loop", inputs: { x: sample([2, 3]), steps } }];
    return { signatures: { serving_default, loop }, calls, hasGradient: true };
  },
};

/** Calls a function of `TRACED_MODELS` as its saved signature is called: inputs in the order given, outputs by name. */
export function callAsSaved(signatures, { signature, inputs }) {
  const f = signatures[signature];
  const { bias, ...positional } = inputs;
  const returned = f.inputs ? f(inputs) : f(...Object.values(positional), ...(bias ? [{ bias }] : []));
  return Array.isArray(returned) ? Object.fromEntries(returned.map((one, at) => [`output_${at}`, one])) : returned;
}

/** The gradients of the sum of the squares of `y`, by the names of the variables. */
export function gradientsOf(run, variables) {
  const trainable = variables.filter((variable) => variable.trainable);
  const tape = new tf.GradientTape();
  const loss = tape.record(() => run().y.square().sum());
  const gradients = tape.gradient(loss, trainable);
  return Object.fromEntries(trainable.map((variable, at) => [variable.name, gradients[at] ?? tf.zerosLike(variable)]));
}

/** Changes zeros too, and keeps variances positive. */
export function changeFloats({ variables }) {
  for (const variable of variables.filter(({ dtype }) => dtype.includes("float"))) {
    variable.assign(variable.mul(0.875).add(2 ** -10));
  }
}
