import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as tf from "millrace";
import { assertClose, double, failsWith, int, MODES, op } from "../trace/support.ts";

const itemsOf = (gradients) => gradients.map((gradient) => gradient?.toArray() ?? null);

/** The gradients of `f` by all of its arguments. */
const gradientsOf =
  (f, options = {}) =>
  (...args) => {
    const tape = new tf.GradientTape();
    tape.watch(args);
    return tape.gradient(
      tape.record(() => f(...args)),
      args,
      options,
    );
  };

for (const [name, mode] of Object.entries(MODES)) {
  describe(name, () => {
    /** With the tape inside the function and around it. */
    const expectGradients = (f, args, expected, options = {}) => {
      const tensors = args.map((arg) => (arg instanceof tf.Tensor ? arg : tf.tensor(arg)));
      assert.deepEqual(itemsOf(mode(gradientsOf(f, options))(...tensors)), expected);
      assert.deepEqual(itemsOf(gradientsOf(mode(f), options)(...tensors)), expected);
    };

    test("contributions add", () => expectGradients((x) => x.mul(x).add(x), [3], [7]));

    test("a target that is the source gets ones", () => expectGradients((x) => x, [[4, 5]], [[1, 1]]));

    test("unconnected and integer sources get null", () => {
      expectGradients((x, _unused, count) => x.mul(count.cast("float32")), [1, 2, int(3)], [3, null, null]);
    });

    test("targets are summed, each from its own output gradient or ones", () => {
      expectGradients((x) => [x.mul(2), x.mul(3)], [1], [23], { outputGradients: [tf.tensor(10), null] });
    });

    test("an unused output gives null, not zeros", () => {
      expectGradients((a, b) => tf.executeOp("IdentityN", [a, b])[1], [1, 2], [null, 1]);
    });

    test("an op that is not differentiable gives null", () => {
      expectGradients((x, y) => tf.stopGradient(x).add(op("Floor", [y])), [1, 2], [null, null]);
    });

    test("an op without a gradient fails only when that gradient is asked for", () => {
      const x = tf.tensor(1);
      assert.equal(mode((x) => op("Snapshot", [x]))(x).item(), 1);
      failsWith("NOT_FOUND", /Snapshot has no gradient/, () => gradientsOf(mode((x) => op("Snapshot", [x])))(x));
      expectGradients((x) => [op("Snapshot", [x]), x.mul(2)][1], [1], [2]);
      expectGradients((x) => op("Snapshot", [tf.stopGradient(x)]).mul(x), [3], [3]);
    });

    test("the basic rules sum over broadcast axes and are zero at their kinks", () => {
      expectGradients(
        (a, b) => a.sub(b).mul(b).neg(),
        [
          [
            [1, 2],
            [3, 4],
          ],
          [1, 1],
        ],
        [
          [
            [-1, -1],
            [-1, -1],
          ],
          [0, -2],
        ],
      );
      expectGradients(
        (a, b) => op("DivNoNan", [a, b]).add(0),
        [
          [1, 4],
          [0, 2],
        ],
        [
          [0, 0.5],
          [0, -1],
        ],
      );
      expectGradients((x) => x.relu(), [[-1, 0, 1]], [[0, 0, 1]]);
      expectGradients((x, bias) => op("BiasAdd", [x, bias]), [[[1], [2]], [0]], [[[1], [1]], [2]]);
      const entropy = (logits, labels) => op("SparseSoftmaxCrossEntropyWithLogits", [logits, labels]);
      expectGradients(
        entropy,
        [
          [
            [0, 0],
            [1, 1],
          ],
          int([0, 1]),
        ],
        [
          [
            [-1, 1],
            [2, -2],
          ],
          null,
        ],
        { outputGradients: tf.tensor([2, 4]) },
      );
    });

    test("tapes nest, to any order", () => {
      const derive = (f) => (x) => gradientsOf(f)(x)[0];
      const fourth = (x) => x.mul(x).mul(x).mul(x);
      expectGradients(derive(derive(mode(fourth))), [2], [48]);
    });

    test("a registered gradient sees the call, overrides the op's own, and can be undone", () => {
      const f = mode((x, y) => op("LeakyRelu", [x], { alpha: 0.5 }).mul(y));
      const run = () => itemsOf(gradientsOf(f)(tf.tensor(-4), tf.tensor(1)));
      assert.deepEqual(run(), [0.5, -2]);
      const rule = ([dy], { inputs, outputs, attrs }) => [dy.mul(inputs[0]).mul(outputs[0]).mul(attrs.alpha)];
      for (const [gradient, expected] of [
        [rule, 4],
        [null, null],
      ]) {
        const undo = tf.registerGradient("LeakyRelu", gradient, { override: true });
        assert.deepEqual(run(), [expected, -2]);
        undo();
      }
      assert.deepEqual(run(), [0.5, -2]);
    });

    test("CheckNumerics checks the gradient too", () => {
      const f = mode((x) => op("CheckNumerics", [x], { message: "here" }).sqrt());
      failsWith("INVALID_ARGUMENT", /here : Tensor had Inf values/, () => gradientsOf(f)(tf.tensor(0)));
    });
  });
}

test("the basic rules agree with central differences", () => {
  const [a, b] = [
    double([
      [1, 2],
      [3, 4],
    ]),
    double([
      [0.5, 3],
      [1, 2],
    ]),
  ];
  tf.checkGradients((a, b) => op("Log1p", [a.exp().add(b.sqrt())]), [a, b], { tolerance: 1e-7 });
  for (const transposeA of [false, true]) {
    for (const transposeB of [false, true]) {
      tf.checkGradients((a, b) => a.matMul(b, { transposeA, transposeB }).sin(), [a, b], { tolerance: 1e-6 });
    }
  }
});

test("intermediates can be sources, and watching twice changes nothing", () => {
  const x = tf.tensor(3);
  const tape = new tf.GradientTape();
  tape.watch([x, x]);
  const [middle, y] = tape.record(() => [x.mul(2)].flatMap((middle) => [middle, middle.square()]));
  assert.deepEqual(itemsOf(tape.gradient(y, [x, middle, x])), [24, 12, 24]);
});

test("only a persistent tape answers twice, and it can differentiate its own answers", () => {
  const w = tf.variable(3);
  const once = new tf.GradientTape();
  const y = once.record(() => w.square());
  once.gradient(y, w);
  failsWith("FAILED_PRECONDITION", /persistent/, () => once.gradient(y, w));
  const tape = new tf.GradientTape({ persistent: true });
  const slope = tape.record(() => tape.gradient(w.mul(w).mul(w), w));
  assert.deepEqual(itemsOf([slope, tape.gradient(slope, w), tape.gradient(slope, w)]), [27, 18, 18]);
});

test("a tape watches trainable variables unless it is told not to", () => {
  const [trained, frozen] = [tf.variable(2), tf.variable(3, { trainable: false })];
  for (const [watchAccessedVariables, expected] of [
    [true, [3, null]],
    [false, [null, null]],
  ]) {
    const tape = new tf.GradientTape({ watchAccessedVariables });
    assert.deepEqual(
      itemsOf(
        tape.gradient(
          tape.record(() => trained.mul(frozen)),
          [trained, frozen],
        ),
      ),
      expected,
    );
  }
});

test("a tape keeps what a scope frees, but lets go of records that nothing needs", () => {
  const x = tf.tensor([1, 2]);
  const tape = new tf.GradientTape();
  tape.watch(x);
  let discarded = null;
  const y = tape.record(() => {
    const kept = tf.scope(() => x.square().square());
    for (let step = 0; step < 50; step++) {
      tf.scope(() => {
        const { storage } = x.exp().sin();
        discarded ??= storage;
      });
    }
    return kept;
  });
  assert.equal(discarded.count, 0);
  assertClose(tape.gradient(y, x), [4, 32]);
});

test("a gradient function is told which inputs need one, and is skipped if no gradient arrives", () => {
  const seen = [];
  const rule = ([dy], _, needed) => {
    seen.push(needed);
    return [dy, null];
  };
  const undo = tf.registerGradient("Atan2", rule, { override: true });
  gradientsOf((x) => [op("Atan2", [x, x]), op("Atan2", [x, 1])][1])(tf.tensor(1));
  undo();
  assert.deepEqual(seen, [[true, false]]);
});

test("the registry refuses duplicates, unknown names and gradients that do not fit", () => {
  failsWith("ALREADY_EXISTS", /Exp already has a gradient/, () => tf.registerGradient("Exp", () => [null]));
  failsWith("NOT_FOUND", /no op named Nope/, () => tf.registerGradient("Nope", null));
  failsWith("NOT_FOUND", /Snapshot has no gradient/, () => tf.getGradient("Snapshot"));
  assert.equal(tf.getGradient("StopGradient"), null);
  const undo = tf.registerGradient("Snapshot", ([dy]) => [dy.sum()]);
  failsWith("ALREADY_EXISTS", /Snapshot/, () => tf.registerGradient("Snapshot", null));
  const run = () => gradientsOf((x) => op("Snapshot", [x]))(tf.tensor([1, 2]));
  failsWith("INVALID_ARGUMENT", /Snapshot: the gradient of input 0 must be float32 \[2\], but is float32 \[\]/, run);
  undo();
});

test("a tape refuses misuse", () => {
  const [tape, x] = [new tf.GradientTape(), tf.tensor([1, 2])];
  failsWith("FAILED_PRECONDITION", /already recording/, () => tape.record(() => tape.record(() => x)));
  failsWith("INVALID_ARGUMENT", /promise/, () => tape.record(async () => x));
  failsWith("INVALID_ARGUMENT", /must be float32 \[2\], but is float32 \[\]/, () =>
    tape.gradient(x, x, { outputGradients: tf.tensor(1) }),
  );
  failsWith("INVALID_ARGUMENT", /must be a tensor, but is 1/, () => tape.gradient(x, x, { outputGradients: [1] }));
  failsWith("INVALID_ARGUMENT", /tensor or a variable/, () => tape.watch(3));
});
