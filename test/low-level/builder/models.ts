// Model code that must give the same results immediate and traced, here and in TensorFlow.

import * as tf from "millrace";
import { int, op } from "../../trace/support.ts";

const matrix = () => tf.range(6).cast("float32").reshape([2, 3]).sub(2).div(4);
const weights = () => tf.range(6).cast("float32").reshape([3, 2]).cos();
const gradientOf = (f, x) => tf.grad(f)(x);

const halve = (x) =>
  tf.whileLoop(
    (value) => value.abs().max().greater(0.1),
    (value, count) => [value.mul(value.cos()).div(2), count.add(1)],
    [x, int(0)],
  );
const choose = (x) =>
  tf.cond(
    x.sum().greater(0),
    () => x.matMul(x, { transposeB: true }).tanh(),
    () => x.square(),
  );
const accumulate = (x) => tf.scan((sum, row) => [sum.mul(0.5).add(row).tanh(), sum], tf.zeros([3]), x)[1];

export const MODELS = {
  "ops from the builder": {
    inputs: () => [matrix(), weights()],
    model(x, w) {
      const [product] = new tf.OpBuilder("MatMul").addInput(w).addInput(x).setAttr("transpose_a", false).execute();
      return new tf.OpBuilder("AddN").addInputList([product, product]).execute();
    },
  },
  "a loss and its gradients, one of them null": {
    inputs: () => [matrix(), weights(), int([1, 0])],
    model(x, w, labels) {
      const tape = new tf.GradientTape();
      tape.watch([x, w, labels]);
      const loss = tape.record(() => op("SparseSoftmaxCrossEntropyWithLogits", [x.matMul(w).relu(), labels]).mean());
      return [loss, ...tape.gradient(loss, [x, labels, w])];
    },
  },
  "a forward derivative": { inputs: () => [matrix()], model: (x) => tf.jvp((own) => own.sin().mul(own), [x], [x]) },
  "a branch and its gradient": { inputs: () => [matrix()], model: (x) => [choose(x), gradientOf(choose, x)] },
  "a switch": {
    inputs: () => [int(1), matrix()],
    model: (index, x) => [tf.switchCase(index, [() => x, () => x.neg(), () => x.exp()])],
  },
  "a loop and its gradient": {
    inputs: () => [matrix()],
    model: (x) => [...halve(x), gradientOf((own) => halve(own)[0], x)],
  },
  "a loop that changes a shape": {
    inputs: () => [matrix()],
    model: (x) =>
      tf.whileLoop(
        (value) => tf.size(value).less(20),
        (value) => [tf.concat([value, value.add(1)])],
        [x],
      ),
  },
  "a scan and its gradient": { inputs: () => [matrix()], model: (x) => [accumulate(x), gradientOf(accumulate, x)] },
  "branches in a loop": {
    inputs: () => [matrix()],
    model: (x) => [tf.mapFn((row) => choose(row.reshape([1, 3])).sum(), x)],
  },
  "several outputs, and the parameters themselves": {
    inputs: () => [matrix()],
    model: (x) => [x, ...tf.executeOp("TopKV2", [x, int(2)]), x, ...tf.executeOp("Unpack", [x], { num: 2 })],
  },
  "strings that need escapes": {
    inputs: () => [tf.tensor(["a", "b"])],
    model: (text) => [op("StringJoin", [text, tf.tensor(['"\\\n', "0x00é"])], { separator: '\t"\u0000»\\41' })],
  },
};
