import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as tf from "millrace";
import { assertClose, failsWith, int } from "./support.ts";

/** A traced function that counts its traces. */
function counting(body, options = {}) {
  const f = tf.function((...args) => {
    f.traces++;
    return body(...args);
  }, options);
  f.traces = 0;
  return f;
}

describe("tracing", () => {
  test("happens once for each combination of dtypes, shapes and plain arguments", () => {
    const f = counting((x, factor) => x.mul(factor));
    const calls = [
      [[1], 2],
      [[5], 2],
      [[1, 2], 2],
      [[1], 3],
      [new Int32Array([4]), 2],
    ];
    assert.deepEqual(
      calls.map(([x, factor]) => f(tf.tensor(x), factor).toArray()),
      [[2], [10], [2, 4], [3], [8]],
    );
    assert.equal(f.traces, 4);
  });

  test("happens once for a signature, whose open sizes read as null", () => {
    const body = (x) => {
      assert.deepEqual(x.shape, [null, 2]);
      return x.reshape([-1]).mean();
    };
    const f = counting(body, { inputSignature: [{ dtype: "float32", shape: [null, 2] }] });
    assert.deepEqual(
      [
        f([[1, 3]]).item(),
        f(
          tf.tensor([
            [1, 2],
            [3, 6],
          ]),
        ).item(),
        f.traces,
      ],
      [2, 3, 1],
    );
    failsWith("INVALID_ARGUMENT", /expected float32 \[\?, 2\], but got float32 \[3\]/, () => f([1, 2, 3]));
    failsWith("INVALID_ARGUMENT", /but got int32/, () => f(int([[1, 2]])));
    failsWith("INVALID_ARGUMENT", /list of 1 inputs/, () => f());
  });

  test("takes and gives nests, whatever the order of their keys", () => {
    const f = counting(({ a, b: [c] }) => ({ sum: a.sub(c), rest: [a, null, "label"] }));
    const [a, c] = [tf.tensor(5), tf.tensor(2)];
    for (const nest of [
      { a, b: [c] },
      { b: [c], a },
    ]) {
      const { sum, rest } = f(nest);
      assert.deepEqual([sum.item(), rest[0].item(), rest[1], rest[2]], [3, 5, null, "label"]);
    }
  });

  test("warns once when it repeats", (context) => {
    const warn = context.mock.method(console, "warn", () => {});
    const f = tf.function((x, step) => x.add(step), { name: "advance" });
    for (let step = 0; step < 15; step++) f(tf.tensor(0), step);
    assert.equal(warn.mock.callCount(), 1);
    assert.match(warn.mock.calls[0].arguments[0], /advance has been traced 10 times/);
  });

  test("refuses reading values, leaked tensors, promises and typed arrays", () => {
    const x = tf.tensor(1);
    failsWith("INVALID_ARGUMENT", /symbolic/, () => tf.function((x) => x.item())(x));
    let leaked = null;
    tf.function((x) => (leaked = x.add(1)))(x);
    failsWith("INVALID_ARGUMENT", /symbolic/, () => leaked.add(1));
    failsWith("INVALID_ARGUMENT", /after the trace/, () => tf.function((x) => x.add(leaked))(x));
    failsWith("INVALID_ARGUMENT", /promise/, () => tf.function(async (x) => x)(x));
    failsWith("INVALID_ARGUMENT", /Make it a tensor/, () => tf.function((x) => x)(new Float32Array(2)));
    assert.equal(x.add(1).item(), 2);
  });

  test("inlines a function that closes over the outer one's tensors", () => {
    let offset = null;
    const inner = tf.function((x) => x.add(offset));
    const outer = tf.function((x) => {
      offset = x.sum();
      return inner(x);
    });
    assert.deepEqual([outer(tf.tensor([1])).toArray(), outer(tf.tensor([1, 2])).toArray()], [[2], [4, 5]]);
  });
});

describe("variables", () => {
  test("are read and assigned in order, even through two arguments", () => {
    const v = tf.variable(1);
    const f = tf.function((a, b) => {
      const before = a.read();
      b.assignAdd(10);
      const between = a.read();
      a.assign(between.mul(2));
      return [before, between, b];
    });
    assert.deepEqual(
      f(v, v).map((value) => value.item()),
      [1, 11, 22],
    );
    assert.deepEqual(
      f(v, v).map((value) => value.item()),
      [22, 32, 64],
    );
  });

  test("keep earlier reads unchanged, and may be swapped", () => {
    const [a, b] = [tf.variable([1, 2]), tf.variable([3, 4])];
    const earlier = a.read();
    tf.function(() => {
      const old = a.read();
      a.assign(b);
      b.assign(old.add(10));
    })();
    assert.deepEqual(
      [earlier, a, b].map((value) => value.toArray()),
      [
        [1, 2],
        [3, 4],
        [11, 12],
      ],
    );
  });

  test("may be made in the first trace only", () => {
    let lazy = null;
    const f = tf.function((x) => {
      lazy ??= tf.variable(tf.ones([1]).mul(3));
      return x.mul(lazy);
    });
    assert.deepEqual([f(tf.tensor([1])).toArray(), f(tf.tensor([1, 2])).toArray()], [[3], [3, 6]]);
    const eager = tf.function((x) => x.mul(tf.variable(2)));
    eager(tf.tensor([1]));
    failsWith("FAILED_PRECONDITION", /first trace/, () => eager(tf.tensor([1, 2])));
    failsWith("FAILED_PRECONDITION", /depends on an argument/, () => tf.function((x) => tf.variable(x))(tf.tensor(1)));
  });

  const failures = {
    "a bad index": (v, index) => tf.gather(v, index),
    "a failed assertion": (v, index) => tf.executeOp("Assert", [index.less(2), v]),
    "a late iteration": (v, index) =>
      tf.whileLoop(
        (i) => i.lessEqual(index),
        (i) => [
          i
            .add(
              tf
                .gather(v.assignAdd([0, 0]), i)
                .mul(0)
                .cast("int32"),
            )
            .add(1),
        ],
        [int(0)],
      ),
  };
  for (const [name, risk] of Object.entries(failures)) {
    test(`stay as they were after ${name}`, async () => {
      const v = tf.variable([1, 2]);
      const f = tf.function((index) => risk(v.assignAdd([10, 10]), index));
      assert.throws(() => f(int(5)), { code: "INVALID_ARGUMENT" });
      await assert.rejects(f.callAsync(int(5)), { code: "INVALID_ARGUMENT" });
      assert.deepEqual(v.toArray(), [1, 2]);
      f(int(0));
      assert.deepEqual(v.toArray(), [11, 12]);
    });
  }
});

describe("tapes", () => {
  test("around a function see its arguments, captures and the values that variables had", () => {
    const [x, captured, w] = [tf.tensor(2), tf.tensor(3), tf.variable(5)];
    const f = tf.function((a, b) => {
      const y = a.mul(b).mul(captured).mul(w);
      w.assign(0);
      return y;
    });
    const tape = new tf.GradientTape();
    tape.watch([x, captured]);
    const gradients = tape.gradient(
      tape.record(() => f(x, x)),
      [x, captured, w],
    );
    assert.deepEqual(
      gradients.map((gradient) => gradient.item()),
      [60, 20, 12],
    );
  });

  test("inside a function train a variable, for any batch size", () => {
    const w = tf.variable([0]);
    const body = (x) => {
      const tape = new tf.GradientTape();
      const loss = tape.record(() => x.mul(w).sub(x.mul(3)).square().mean());
      w.assignSub(tape.gradient(loss, w).mul(0.25));
    };
    const step = counting(body, { inputSignature: [{ dtype: "float32", shape: [null] }] });
    for (let size = 1; size < 30; size++) step(tf.ones([1 + (size % 3)]));
    assertClose(w, [3]);
    assert.equal(step.traces, 1);
  });
});

describe("callAsync", () => {
  test("runs calls that write in order", async () => {
    const v = tf.variable(1);
    const f = tf.function((digit) => v.assign(v.mul(10).add(digit)).read());
    const results = await Promise.all([2, 3, 4].map((digit) => f.callAsync(tf.tensor(digit))));
    assert.deepEqual(
      [...results, v].map((value) => value.item()),
      [12, 123, 1234, 1234],
    );
  });

  test("sees variables as of its start, and outlives its arguments", async () => {
    const [v, x] = [tf.variable([1, 2]), tf.tensor([10, 10])];
    const pending = tf.function((x) => tf.mapFn((row) => row.add(v.sum()), x)).callAsync(x);
    v.assignAdd([100, 100]);
    x.dispose();
    assert.deepEqual((await pending).toArray(), [13, 13]);
  });

  test("keeps others from assigning what it is updating", async () => {
    const v = tf.variable(1);
    const pending = tf.function(() => void v.assignAdd(1)).callAsync();
    failsWith("FAILED_PRECONDITION", /Await/, () => v.assign(7));
    assert.equal(v.item(), 1);
    await pending;
    assert.equal(v.item(), 2);
  });

  test("is refused while tracing", async () => {
    let pending = null;
    tf.function(() => {
      pending = tf.function(() => tf.tensor(1)).callAsync();
    })();
    await assert.rejects(pending, { code: "FAILED_PRECONDITION" });
  });
});

describe("scopes and dispose", () => {
  test("leave a trace its constants and captures", () => {
    const f = tf.scope(() => {
      const captured = tf.tensor(new Float32Array(1000).fill(2));
      const traced = tf.function((x) => x.mul(captured).add(new Float32Array(1000).fill(1)));
      traced(tf.tensor(1));
      return traced;
    });
    tf.scope(() => tf.fill([1000], 9).add(1));
    assert.equal(f(tf.tensor(3)).sum().item(), 7000);
  });

  test("free the results of a call, but not an argument that it returns", () => {
    const x = tf.tensor([1, 2]);
    let inside = null;
    tf.scope(() => {
      inside = tf.function((x) => x)(x);
    });
    assert.deepEqual([inside.isDisposed, x.toArray()], [true, [1, 2]]);
    failsWith("FAILED_PRECONDITION", /disposed/, () => tf.function((x) => x.add(1))(inside));
  });

  test("make a call that uses a disposed variable fail", () => {
    const v = tf.variable(1, { name: "gone" });
    const f = tf.function(() => v.add(1));
    f();
    v.dispose();
    failsWith("FAILED_PRECONDITION", /"gone" was disposed/, f);
  });
});
