import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as tf from "millrace";
import { tracesOf } from "../../src/trace/function.ts";
import { GraphTracer } from "../../src/trace/tracer.ts";
import { assertClose, checkDerivatives, double, failsWith, int, MODES, op } from "./support.ts";

const repeat = (count, step, start) =>
  tf.whileLoop(
    (i) => i.less(count),
    (i, value) => [i.add(1), step(value, i)],
    [int(0), start],
  )[1];

for (const [name, mode] of Object.entries(MODES)) {
  describe(name, () => {
    test("cond gives the nest of the chosen branch, and runs only its effects", () => {
      const count = tf.variable(0);
      const f = mode((x) =>
        tf.cond(
          x.sum().greater(0),
          () => ({ y: x.mul(2), more: [count.assignAdd(1).read()] }),
          () => ({ more: [x.sum()], y: x.slice("0:1") }),
        ),
      );
      assert.deepEqual(f(tf.tensor([1, 2])).y.toArray(), [2, 4]);
      const other = f(tf.tensor([-1, -2]));
      assert.deepEqual([other.y.toArray(), other.more[0].item(), count.item()], [[-1], -3, 1]);
    });

    test("switchCase takes the last branch for an index out of range", () => {
      const f = mode((index, x) => tf.switchCase(index, [() => x.add(1), () => x.mul(3), () => x.neg()]));
      const results = [0, 1, 2, 3, -1].map((index) => f(int(index), tf.tensor(2)).item());
      assert.deepEqual(results, [3, 6, -2, -2, -2]);
    });

    test("whileLoop lets shapes grow, may run no iteration, and obeys maximumIterations", () => {
      const doubled = mode((count, x) => repeat(count, (value) => tf.concat([value, value.add(1)]), x));
      assert.deepEqual(doubled(int(2), tf.tensor([0])).toArray(), [0, 1, 1, 2]);
      assert.deepEqual(doubled(int(0), tf.tensor([7])).toArray(), [7]);
      const capped = mode((x) =>
        tf.whileLoop(
          () => true,
          ({ a }) => [{ a: a.mul(2) }],
          [{ a: x }],
          { maximumIterations: 5 },
        ),
      );
      assert.equal(capped(tf.tensor(1))[0].a.item(), 32);
    });

    test("a loop sees its own assignments", () => {
      const total = tf.variable(1);
      const f = mode((count) => repeat(count, (sum) => sum.add(total.assign(total.mul(2))), tf.tensor(0)));
      assert.deepEqual([f(int(3)).item(), total.item()], [14, 8]);
    });

    test("scan and mapFn go over nests, forwards and backwards", () => {
      const sums = (reverse) =>
        mode((a, b) =>
          tf.scan((sum, [x, y]) => [sum.add(x.mul(y)), { before: sum }], tf.tensor(0), [a, b], { reverse }),
        );
      const [a, b] = [tf.tensor([1, 2, 3]), tf.tensor([1, 10, 100])];
      const [last, { before }] = sums(false)(a, b);
      assert.deepEqual([last.item(), before.toArray()], [321, [0, 1, 21]]);
      assert.deepEqual(sums(true)(a, b)[1].before.toArray(), [320, 300, 0]);
      const words = mode((x) => tf.mapFn((word) => word.add("!"), x))(tf.tensor(["a", "b"]));
      assert.deepEqual(words.toArray(), ["a!", "b!"]);
      assert.throws(() => sums(false)(a, tf.tensor([1, 2])), { code: "INVALID_ARGUMENT" });
    });

    test("mapFn of no rows has the shape of no results", () => {
      const f = mode((x) => tf.mapFn((row) => row.sum().mul([1, 2]), x));
      assert.deepEqual(f(tf.zeros([0, 3])).shape, [0, 2]);
    });

    test("the gradient of a loop uses the values that variables had in each iteration", () => {
      const w = tf.variable(2);
      const f = mode((x) => repeat(3, (value) => value.mul(w.assignAdd(1)), x));
      const x = tf.tensor(1);
      const tape = new tf.GradientTape();
      tape.watch(x);
      const [dx, dw] = tape.gradient(
        tape.record(() => f(x)),
        [x, w],
      );
      assert.deepEqual([dx.item(), dw.item(), w.item()], [3 * 4 * 5, 4 * 5 + 3 * 5 + 3 * 4, 5]);
    });

    test("the gradient uses the random numbers that were drawn, in loops and in branches", () => {
      const noisy = (value) => value.mul(tf.random.uniform([4]).add(1));
      const f = mode((x) =>
        repeat(
          4,
          (value, i) =>
            tf.cond(
              i.less(2),
              () => noisy(value),
              () => noisy(value).mul(2),
            ),
          x,
        ),
      );
      const x = tf.ones([4]);
      let y = null;
      const dx = tf.grad((own) => (y = f(own)))(x);
      assertClose(dx, y);
      assert.notDeepEqual(f(x).toArray(), y.toArray());
    });

    test("what no branch or iteration uses has a null gradient", () => {
      const [used, unused, idle] = [1, 2, 3].map((value) => tf.variable(value));
      const f = mode((x) => {
        const [, y] = tf.whileLoop(
          (i) => i.less(2),
          (i, y, z) => [i.add(1), y.mul(used), z.mul(idle)],
          [int(0), x, x],
        );
        return tf.cond(
          y.greater(0),
          () => y.add(tf.stopGradient(unused)),
          () => y,
        );
      });
      const tape = new tf.GradientTape();
      const gradients = tape.gradient(
        tape.record(() => f(tf.tensor(5))),
        [used, unused, idle],
      );
      assert.deepEqual(
        gradients.map((gradient) => gradient?.item()),
        [10, undefined, undefined],
      );
    });

    test("a variable's second derivative passes through a loop and a branch", () => {
      const w = tf.variable(2);
      const f = mode((x) =>
        repeat(
          3,
          (y) =>
            tf.cond(
              y.greater(0),
              () => y.mul(w),
              () => y,
            ),
          x,
        ),
      );
      assert.equal(
        tf
          .grad(tf.grad(() => f(tf.tensor(1))))(w)
          .item(),
        12,
      );
    });

    test("mistakes are named", () => {
      const x = tf.tensor([1, 2]);
      const refuses = (message, f) => failsWith("INVALID_ARGUMENT", message, () => mode(f)(x));
      refuses(/predicate must be a scalar bool, but is bool \[/, (x) =>
        tf.cond(
          x.greater(0),
          () => x,
          () => x,
        ),
      );
      refuses(/must be tensors.*one is 1/, (x) =>
        tf.cond(
          x.sum().greater(0),
          () => 1,
          () => 2,
        ),
      );
      refuses(/variable 1 starts as float32, but becomes int32/, (x) => repeat(2, (y) => y.cast("int32"), x));
      refuses(/structure \[Tensor, Tensor\], but have \[Tensor, \[Tensor\]\]/, (x) => repeat(2, (y) => [y], x));
      refuses(/promise/, (x) => tf.mapFn(async (row) => row, x));
      refuses(/same number of rows/, (x) => tf.mapFn((row) => row, x.sum()));
      refuses(/expected a function/, (x) => tf.switchCase(0, [x]));
    });
  });
}

test("traced branches must agree in structure and dtypes", () => {
  const choose = (a, b) =>
    tf.function((x) =>
      tf.cond(
        x.greater(0),
        () => a(x),
        () => b(x),
      ),
    )(tf.tensor(1));
  failsWith("INVALID_ARGUMENT", /\(float32\) and \(int32\)/, () =>
    choose(
      (x) => x,
      (x) => x.cast("int32"),
    ),
  );
  failsWith("INVALID_ARGUMENT", /\{ a: Tensor \}, but have \{ b: Tensor \}/, () =>
    choose(
      (a) => ({ a }),
      (b) => ({ b }),
    ),
  );
});

describe("derivatives", () => {
  const x = double([0.3, -0.7, 0.5]);

  test("of cond", () => {
    const f = (x, which) =>
      tf.cond(
        which,
        () => x.exp().softmax().mul(x),
        () => x.mul(x).sum(),
      );
    for (const which of [true, false]) checkDerivatives(f, x, tf.tensor(which));
  });

  test("of a branch or a loop that does not run, and would not suit the shapes", () => {
    const isPair = (x) => tf.size(x).equal(2);
    const turned = (x) =>
      x
        .reshape([1, 2])
        .matMul(
          double([
            [1, 2],
            [3, 4],
          ]),
        )
        .reshape([-1]);
    const f = (x) =>
      tf.cond(
        isPair(x),
        () => turned(x),
        () => tf.whileLoop(isPair, (y) => [tf.concat([turned(x), y])], [x])[0],
      );
    const gradient = tf.grad(MODES["traced for any sizes"](f));
    assertClose(gradient(x), [1, 1, 1]);
    assertClose(gradient(double([1, 1])), [3, 7]);
  });

  test("of switchCase", () => {
    checkDerivatives((x, at) => tf.switchCase(at, [() => x, () => x.tanh().mul(x), () => x.cos()]), x, int(1));
  });

  test("of a loop with an invariant, a costly op and variables that trade places", () => {
    const f = (w, count) => {
      const step = (i, a, b) => [i.add(1), b.matMul(w).tanh(), a.mul(b)];
      return tf.whileLoop((i) => i.less(count), step, [int(0), w, w.cos()])[1];
    };
    for (const count of [0, 3])
      checkDerivatives(
        f,
        double([
          [0.3, -0.7],
          [0.5, 0.2],
        ]),
        int(count),
      );
  });

  test("of a loop whose variable grows", () => {
    checkDerivatives((x) => repeat(2, (y) => tf.concat([y.sin(), x.mul(y.sum())]), x), x);
  });

  test("of a branch in a loop in a loop", () => {
    const inner = (y, i) =>
      tf.cond(
        i.equal(0),
        () => y.mul(y).cos(),
        () => y.softmax(),
      );
    checkDerivatives((x) => repeat(2, (y) => repeat(2, inner, y).mul(x), x), x);
  });

  test("of scan", () => {
    const f = (x) => tf.scan((state, row) => [state.mul(row).cos(), state.mul(row)], x.sum(), x, { reverse: true })[1];
    checkDerivatives(f, x);
  });
});

test("traced loops keep what is known of shapes, and take the form that TensorFlow needs", () => {
  const w = tf.variable([
    [1, 0],
    [0, 1],
  ]);
  const f = tf.function(
    (x) => {
      const [, outputs] = tf.scan((state, row) => [row.matMul(w).add(state), state], x.sum({ axis: 0 }), x);
      assert.deepEqual(outputs.shape, [5, null, 2]);
      return tf.grad(() => repeat(2, (y) => y.matMul(w), outputs))(w);
    },
    { inputSignature: [{ dtype: "float32", shape: [5, null, 2] }] },
  );
  const { graph } = tracesOf(f).prepare([tf.ones([5, 3, 2])]).trace;
  const loops = graph.nodes.filter((node) => node.op.name === "StatelessWhile");
  assert.equal(loops.length, 3);
  const dtypesOf = (edges) => edges.map((edge) => edge.type.dtype);
  for (const { inputs, attrs } of loops) {
    for (const edges of [attrs.cond.parameters, attrs.body.parameters, attrs.body.results]) {
      assert.deepEqual(dtypesOf(edges), dtypesOf(inputs));
    }
    const weights = attrs.body.parameters.filter(({ type }) => `${type.shape}` === "2,2" && type.dtype === "float32");
    assert.ok(weights.some((parameter) => parameter.stable));
  }
});

test("a long loop over large tensors reuses its memory", () => {
  const f = tf.function((x, count) => repeat(count, (y) => y.add(1), x));
  const x = tf.zeros([250_000]);
  f(x, int(2));
  const before = process.memoryUsage().arrayBuffers;
  const y = f(x, int(300));
  assert.ok(process.memoryUsage().arrayBuffers - before < 16e6);
  assert.equal(y.max().item(), 300);
});

test("a loop runs asynchronously, and Assert stops it with its data", async () => {
  const checked = (y, i) => {
    tf.executeOp("Assert", [y.less(10), "too large:", i, tf.tensor([1, 2, 3, 4])]);
    return y.mul(2);
  };
  const f = tf.function((count) => repeat(count, checked, tf.tensor(1)));
  assert.equal((await f.callAsync(int(3))).item(), 8);
  await assert.rejects(f.callAsync(int(9)), {
    code: "INVALID_ARGUMENT",
    message: /\[too large:\] \[4\] \[1 2 3\.\.\.\]/,
  });
});

test("PrintV2 prints on every call", (context) => {
  const log = context.mock.method(console, "log", () => {});
  const f = tf.function((text) => op("PrintV2", [text], { output_stream: "stdout" }));
  for (const text of ["a", "b"]) f(tf.tensor(text));
  assert.deepEqual(
    log.mock.calls.map((call) => call.arguments[0]),
    ["a", "b"],
  );
});

test("a branch with the wrong signature is refused even if it is not taken", () => {
  const graphOf = (results) => new GraphTracer("branch").trace(results).graph;
  const [right, wrong] = [graphOf(() => []), graphOf(() => [tf.ones([1])])];
  const types = { Tin: [], Tout: [] };
  const calls = [
    () => tf.executeOp("If", [tf.tensor(true)], { ...types, then_branch: right, else_branch: wrong }),
    () => tf.executeOp("Case", [int(0)], { ...types, branches: [right, wrong] }),
  ];
  for (const run of calls) failsWith("INVALID_ARGUMENT", /maps \(\) to \(float32\)/, run);
});
