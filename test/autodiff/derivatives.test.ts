import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as tf from "millrace";
import { ForwardAccumulator } from "../../src/autodiff/forward.ts";
import { currentInterpreter, withInterpreter } from "../../src/core/dispatch.ts";
import { assertClose, checkDerivatives, double, failsWith, int, MODES, op } from "../trace/support.ts";

const cube = (x) => x.mul(x).mul(x);

for (const [name, mode] of Object.entries(MODES)) {
  describe(name, () => {
    /** The gradient with the tape inside the function, and around it. */
    const bothWays = (f, ...args) => [mode(tf.grad(f))(...args), tf.grad(mode(f))(...args)];

    test("grad takes nests, passes further arguments on, and gives zeros for what is unused", () => {
      const f = mode((a, b, factor) => tf.valueAndGrad(({ a }, by) => a.square().mul(by))({ a, b }, factor));
      const [value, { a, b }] = f(tf.tensor(3), tf.tensor([1, 1]), tf.tensor(2));
      assert.deepEqual([value.item(), a.item(), b.toArray()], [18, 12, [0, 0]]);
    });

    test("an argument is told apart from the same tensor in a closure", () => {
      const f = (x) => x.mul(tf.grad((y) => x.add(y))(x));
      for (const gradient of bothWays(f, tf.tensor(5))) assert.equal(gradient.item(), 1);
    });

    test("jacobian and hessian have the shape of the result and then of the argument", () => {
      const x = tf.tensor([1, 2]);
      const outer = (x) => x.expandDims(1).mul(x);
      for (const found of [mode(tf.jacobian(outer))(x), tf.jacobian(mode(outer))(x)]) {
        assert.deepEqual(found.toArray(), [
          [
            [2, 0],
            [2, 1],
          ],
          [
            [2, 1],
            [0, 4],
          ],
        ]);
      }
      const f = (x) => cube(x).sum().add(outer(x).sum());
      for (const found of [mode(tf.hessian(f))(x), tf.hessian(mode(f))(x)])
        assertClose(found, [
          [8, 2],
          [2, 14],
        ]);
      assertClose(mode(tf.jacobian(tf.jacobian(f)))(x), [
        [8, 2],
        [2, 14],
      ]);
    });

    test("jvp nests, and mixes with reverse mode", () => {
      const slope = (f) => (x) => tf.jvp(f, [x], [1])[1];
      const x = tf.tensor(3);
      assert.equal(mode(slope(cube))(x).item(), 27);
      const seconds = [
        slope(slope(mode(cube))),
        mode(slope(slope(cube))),
        slope(tf.grad(mode(cube))),
        tf.grad(slope(mode(cube))),
      ];
      assert.deepEqual(
        seconds.map((second) => second(x).item()),
        [18, 18, 18, 18],
      );
    });

    test("jvp follows variables and nests, and gives null for what is unrelated", () => {
      const w = tf.variable([1, 2]);
      const f = mode((x) => ({ moved: x.mul(w), still: tf.tensor(1), index: x.argMax() }));
      const [value, { moved, still, index }] = tf.jvp(
        (x) => f(x),
        [tf.tensor([3, 4]), w],
        [
          [1, 0],
          [10, 10],
        ],
      );
      assert.deepEqual([value.moved.toArray(), moved.toArray(), still, index], [[3, 8], [31, 40], null, null]);
    });

    test("a custom gradient replaces that of the ops, which need have none", () => {
      const passes = tf.customGradient((x) => ({ value: op("Snapshot", [x.exp()]), gradient: (dy) => dy }));
      for (const gradient of bothWays(passes, tf.tensor(1))) assert.equal(gradient.item(), 1);
    });

    test("a custom gradient gets zeros for unused results, and may give null", () => {
      const pair = tf.customGradient((x, y) => ({
        value: { a: x.add(y), b: x.sub(y) },
        gradient: ({ a, b }) => [a.mul(10).add(b), null],
      }));
      for (const gradient of bothWays((x) => pair(x, x).a, tf.tensor([1, 2]))) assertClose(gradient, [10, 10]);
    });

    test("a custom gradient sees the random numbers of its forward pass", () => {
      const noisy = tf.customGradient((x) => {
        const noise = tf.random.uniform([3]);
        return { value: x.mul(noise), gradient: (dy) => dy.mul(noise) };
      });
      assertClose(...tf.valueAndGrad(mode((x) => noisy(x)))(tf.ones([3])));
    });

    test("a custom gradient answers for the variables that its function reads", () => {
      const w = tf.variable(2, { name: "w" });
      const scaled = (gradient) => mode((x) => tf.customGradient((x) => ({ value: x.mul(w), gradient }))(x));
      const complete = (dy, variables) => [dy, ...variables.map((variable) => dy.mul(variable).mul(7))];
      assert.equal(
        tf
          .grad(() => scaled(complete)(tf.tensor(3)))(w)
          .item(),
        14,
      );
      failsWith("INVALID_ARGUMENT", /1 arguments and 1 variables/, () => tf.grad(scaled((dy) => dy))(tf.tensor(3)));
    });

    test("a missing custom gradient fails when it is reached, by the op's name", () => {
      const f = mode((x) => tf.customGradient((x) => ({ value: x.exp(), gradient: null }))(x));
      assert.equal(f(tf.tensor(0)).item(), 1);
      failsWith("INVALID_ARGUMENT", /IdentityN: the custom gradient must be a function/, () =>
        tf.grad(f)(tf.tensor(0)),
      );
    });

    test("debugNans names the first op to give a NaN, and lets infinities pass", async (context) => {
      const f = mode((x) => tf.mapFn((row) => row.log().sqrt().exp(), x));
      const bad = tf.tensor([2, -1]);
      assert.ok(Number.isNaN(f(bad).toArray()[1]));
      tf.debugNans(true);
      context.after(() => tf.debugNans(false));
      const culprit = (name) => ({ code: "INVALID_ARGUMENT", message: new RegExp(`output 0 of ${name}\\b.*had NaN`) });
      assert.throws(() => f(bad), culprit("Log"));
      await assert.rejects(tf.function(f).callAsync(tf.tensor([0.5])), culprit("Sqrt"));
      assert.deepEqual(f(tf.tensor([Infinity])).toArray(), [Infinity]);
      assertClose(tf.grad(f)(tf.tensor([Math.E])), [0.5]);
      assert.throws(() => tf.grad(mode((x) => x.sqrt().sub(x.sqrt())))(tf.tensor(0)), culprit("AddN"));
      tf.debugNans(false);
      assert.ok(Number.isNaN(f(bad).toArray()[1]));
    });
  });
}

test("custom gradients have higher derivatives, through what they close over and through themselves", () => {
  const softplus = tf.customGradient((x) => {
    const grown = x.exp().add(1);
    return { value: grown.log(), gradient: (dy) => dy.sub(dy.div(grown)) };
  });
  const exp = tf.customGradient((x) => ({ value: x.exp(), gradient: (dy) => dy.mul(exp(x)) }));
  checkDerivatives((x) => tf.mapFn((row) => softplus(row), exp(x)), double([0.3, -0.7]));
});

test("an outer accumulator sees the inner one's work, but not the other way round", () => {
  const x = tf.tensor(3);
  const outer = new ForwardAccumulator(currentInterpreter());
  const inner = new ForwardAccumulator(outer);
  for (const accumulator of [outer, inner]) accumulator.watch(x, tf.tensor(1));
  const y = withInterpreter(inner, "test", () => cube(x));
  assert.deepEqual([inner.tangentOf(x).item(), inner.tangentOf(tf.tensor(3))], [1, null]);
  assert.deepEqual([inner.tangentOf(y).item(), outer.tangentOf(inner.tangentOf(y)).item()], [27, 18]);
  assert.equal(inner.tangentOf(outer.tangentOf(y)), null);
});

test("jvp of a complex function is its derivative times the tangent", () => {
  const complex = (real, imaginary) => tf.tensor([real, imaginary], { dtype: "complex64" });
  assertClose(tf.jvp((z) => z.mul(z), [complex(1, 2)], [complex(0, 1)])[1], [-4, 2]);
});

test("the functions refuse what has no derivative", () => {
  failsWith("INVALID_ARGUMENT", /grad: there is no derivative by a int32/, () => tf.grad(cube)(int(1)));
  failsWith("INVALID_ARGUMENT", /must return a tensor/, () => tf.grad(() => 1)(tf.tensor(1)));
  failsWith("INVALID_ARGUMENT", /tangent 0 must be float32 \[2\]/, () => tf.jvp(cube, [tf.tensor([1, 2])], [1]));
});

for (const traced of [false, true]) {
  test(`the numerical checker, ${traced ? "traced" : "immediate"}`, () => {
    const inputs = [
      [
        [1, 2],
        [3, 4],
      ],
      [
        [0.5, -1],
        [1, 1],
      ],
    ];
    const product = (a, b) => a.matMul(b);
    const found = tf.numericalGradient(product, inputs, 0, { traced });
    assert.deepEqual(found.shape, [2, 2]);
    assertClose(
      found,
      [
        [-0.5, 2],
        [-0.5, 2],
      ],
      1e-3,
    );
    assertClose(
      tf.numericalGradient((x) => x.exp(), [[0, 1e-9, 3]], 0, { traced }),
      [1, 1, Math.exp(3)],
      1e-3,
    );
    tf.checkGradients(product, inputs, { traced });
    tf.checkGradients((z) => z.mul(z).exp(), [tf.tensor([0.3, 0.4], { dtype: "complex128" })], {
      traced,
      tolerance: 1e-8,
    });
    tf.checkGradients((x, y, count) => x.mul(tf.stopGradient(y)).mul(count.cast("float32")), [1, 2, int(3)], {
      traced,
    });
    const wrong = tf.customGradient((x) => ({ value: x.square(), gradient: (dy) => dy.mul(2) }));
    failsWith("FAILED_PRECONDITION", /input 0 is 2 at \[1\], but central differences give [56]/, () =>
      tf.checkGradients(wrong, [[1, 3]], { traced }),
    );
    failsWith("INVALID_ARGUMENT", /index 2 names no float/, () => tf.numericalGradient(product, inputs, 2));
  });
}
