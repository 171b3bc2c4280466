// Whatever changes within an argument of a traced function takes effect, or the call is refused.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { packNest, unpackNest } from "../../src/sharing/threads/message.ts";
import { failsWith } from "./support.ts";

const scalar = (value) => tf.tensor(value);
const mapOf = (entries) => new Map(Object.entries(entries));
const itemsOf = (map) => [...map].map(([key, tensor]) => [key, tensor.item()]);

class Box {
  constructor(held) {
    this.held = held;
  }
}

class Safe {
  #held = scalar(1);
  put(value) {
    this.#held = value;
  }
  take() {
    return this.#held;
  }
}

function counted(body) {
  const f = tf.function((...args) => {
    f.traces++;
    return body(...args);
  });
  f.traces = 0;
  return f;
}

const key = {};

/** Each makes an argument that stands for 1, reads it, and changes it to stand for `n`. */
const HOLDERS = {
  "a tensor in a Map": [() => mapOf({ x: scalar(1) }), (m) => m.get("x"), (m, n) => m.set("x", scalar(n))],
  "a number in a Map": [() => mapOf({ x: 1 }), (m) => m.get("x"), (m, n) => m.set("x", n)],
  "a Map keyed by objects": [() => new Map([[key, scalar(1)]]), (m) => m.get(key), (m, n) => m.set(key, scalar(n))],
  "a Set that grows": [() => new Set([scalar(1)]), (set) => [...set].at(-1), (set, n) => set.add(scalar(n))],
  "a tensor in an instance": [() => new Box(scalar(1)), (box) => box.held, (box, n) => (box.held = scalar(n))],
  "a number in an instance": [() => new Box(1), (box) => box.held, (box, n) => (box.held = n)],
  "a new property": [() => new Box(), (box) => box.extra ?? 1, (box, n) => (box.extra = n)],
  "another variable": [() => new Box(tf.variable(1)), (box) => box.held, (box, n) => (box.held = tf.variable(n))],
  "an assigned variable": [() => new Box(tf.variable(1)), (box) => box.held, (box, n) => box.held.assign(n)],
  "nested containers": [
    () => [mapOf({ box: new Box({ list: [mapOf({ x: scalar(1) })] }) })],
    ([map]) => map.get("box").held.list[0].get("x"),
    ([map], n) => map.get("box").held.list[0].set("x", scalar(n)),
  ],
  "an instance that holds itself": [
    () => {
      const box = new Box(1);
      return Object.assign(box, { self: box });
    },
    (box) => box.self.held,
    (box, n) => (box.held = n),
  ],
  "a typed array in an instance": [
    () => new Box(Float32Array.of(1)),
    (box) => tf.tensor(box.held).sum(),
    (box, n) => box.held.fill(n),
  ],
  "a property of a function": [() => Object.assign(() => {}, { held: 1 }), (f) => f.held, (f, n) => (f.held = n)],
  "a buffer": [() => Uint8Array.of(1).buffer, (b) => new Uint8Array(b)[0], (b, n) => new Uint8Array(b).fill(n)],
  "a Date": [() => new Date(1), (date) => date.getTime(), (date, n) => date.setTime(n)],
  "a private field": [() => new Safe(), (safe) => safe.take(), (safe, n) => safe.put(scalar(n))],
  "a WeakMap": [() => new WeakMap([[key, scalar(1)]]), (m) => m.get(key), (m, n) => m.set(key, scalar(n))],
  "an accessor of a layer": [
    () =>
      new (class extends nn.Layer {
        #gain = 1;
        get gain() {
          return this.#gain;
        }
        set gain(gain) {
          this.#gain = gain;
        }
        forward(x) {
          return x.mul(this.gain);
        }
      })(),
    (layer) => layer.call(scalar(1)),
    (layer, n) => (layer.gain = n),
  ],
};

describe("a change takes effect", () => {
  for (const [name, [make, read, change]] of Object.entries(HOLDERS)) {
    test(name, async () => {
      const [f, held] = [tf.function((given) => tf.multiply(read(given), 2)), make()];
      assert.equal(f(held).item(), 2);
      change(held, 5);
      assert.equal(f(held).item(), 10);
      change(held, 7);
      assert.equal((await f.callAsync(held)).item(), 14);
    });
  }

  test("the order of keys", () => {
    const [a, b] = [scalar(1), scalar(2)];
    const f = tf.function((nest) => tf.stack(nest instanceof Map ? [...nest.values()] : Object.values(nest)));
    const results = [
      { a, b },
      { b, a },
    ].flatMap((nest) => [f(nest).toArray(), f(mapOf(nest)).toArray()]);
    assert.deepEqual(results.flat(), [1, 2, 1, 2, 2, 1, 2, 1]);
  });

  test("an iterator", () => {
    const [f, items] = [tf.function((given) => scalar(given.next().value)), [1, 2].values()];
    assert.deepEqual([f(items).item(), f(items).item()], [1, 2]);
  });

  test("freezing a layer, whether it is passed or closed over", () => {
    const [layer, optimizer] = [new nn.Sequential([new nn.Dense(1), new nn.Dense(1)]), new nn.SGD()];
    const train = (net) => optimizer.minimize(() => net.call(tf.ones([1, 1])).sum(), net);
    const [passed, closed] = [tf.function(train), tf.function(() => train(layer))];
    const moves = () => {
      const before = layer.layers[1].bias?.item();
      passed(layer);
      closed();
      return layer.layers[1].bias.item() !== before;
    };
    const moved = [true, false, true].map((trainable) => {
      layer.layers[1].trainable = trainable;
      return moves();
    });
    assert.deepEqual(moved, [true, false, true]);
  });

  test("in the gradient too", () => {
    const [f, box] = [tf.function((given) => given.held.square()), new Box()];
    const slope = tf.grad((x) => f(Object.assign(box, { held: x })));
    assert.deepEqual([slope(scalar(3)).item(), slope(scalar(4)).item()], [6, 8]);
  });
});

describe("nothing is traced again", () => {
  test("for other tensors in a Map", () => {
    const f = counted((inputs) => mapOf({ twice: inputs.get("x").mul(2) }));
    assert.deepEqual([1, 2].flatMap((x) => itemsOf(f(mapOf({ x: scalar(x) })))).flat(), ["twice", 2, "twice", 4]);
    assert.equal(f.traces, 1);
  });

  test("for a model and an optimizer that the first call builds", () => {
    const model = new nn.Sequential([new nn.Dense(3), new nn.BatchNorm(), new nn.Dropout(0.1), new nn.Dense(1)]);
    const step = counted((net, optimizer, x) =>
      optimizer.minimize(() => net.call(x, { training: true }).square().mean(), net),
    );
    const optimizer = new nn.Adam();
    for (let done = 0; done < 4; done++) step(model, optimizer, tf.random.normal([4, 2]));
    assert.deepEqual([step.traces, optimizer.iterations.item()], [1, 4]);
  });

  test("for a loaded model, or a context", async () => {
    const serving_default = tf.function(tf.square, { inputSignature: [{ name: "x", dtype: "float32" }] });
    await tf.saveSavedModel("ram://squares", { signatures: { serving_default } });
    const model = await tf.loadSavedModel("ram://squares");
    const f = counted(({ signatures }, x) => signatures.serving_default({ x }).output_0);
    assert.deepEqual(
      [2, 3].map((x) => f(model, scalar(x), tf.getContext()).item()),
      [4, 9],
    );
    assert.equal(f.traces, 1);
  });

  test("for a setting that switches back and forth", () => {
    const [f, box] = [counted((given) => scalar(given.held)), new Box()];
    for (const held of [1, 2, 1, 2]) assert.equal(f(Object.assign(box, { held })).item(), held);
    assert.equal(f.traces, 2);
  });
});

describe("what cannot take effect is refused", () => {
  const refused = (message, run) => failsWith("INVALID_ARGUMENT", message, run);
  const x = scalar(1);

  test("`this`", () => {
    const holder = {
      gain: 2,
      scale: tf.function(function (y) {
        return y.mul(this.gain ?? 1);
      }),
    };
    refused(/no `this`/, () => holder.scale(x));
  });

  test("a symbol as a key, and a name in an array", () => {
    refused(/property gain/, () => tf.function(() => x)(Object.assign([x], { gain: 2 })));
    refused(/Symbol\(x\)/, () => tf.function(() => x)({ [Symbol("x")]: x }));
  });

  test("a body that changes its arguments", () => {
    refused(/changed an array/, () => tf.function((state) => (state.h = state.h.add(1)))({ h: x }));
    refused(/changed an array/, () => tf.function((made) => made.set("w", tf.variable(1)).size)(new Map()));
    const [advance, box] = [tf.function((state) => (state.held = state.held.add(1))), new Box(x)];
    assert.equal(advance(box).item(), 2);
    refused(/after the trace/, () => advance(box));
  });

  test("tensors in a Set or an instance, as results and as what is differentiated", () => {
    for (const wrap of [(y) => new Box(y), (y) => new Set([y]), (y) => [new Map([[key, y]])]]) {
      const wrapped = (y) => wrap(y.neg());
      refused(/result has tensors in/, () => tf.function(wrapped)(x));
      refused(/result has tensors in/, () => tf.jvp(wrapped, [x], [x]));
      refused(/expected tensors/, () => tf.grad(() => x)(wrap(x)));
      refused(/must be tensors/, () =>
        tf.cond(
          true,
          () => wrap(x),
          () => wrap(x),
        ),
      );
      refused(/must be tensors/, () =>
        tf.whileLoop(
          () => false,
          (state) => [state],
          [wrap(x)],
        ),
      );
      refused(/must be tensors/, () => tf.mapFn(wrapped, tf.ones([2])));
      refused(/tensors as value/, () => tf.customGradient((y) => ({ value: wrap(y), gradient: () => null }))(x));
      refused(/cannot be sent/, () => packNest(wrap(x)));
    }
  });

  test("a Map in a checkpoint's metadata", async () => {
    const metadata = { sizes: [mapOf({ a: 1 })] };
    await assert.rejects(tf.saveCheckpoint("ram://maps", { w: tf.variable(1) }, { metadata }), /JSON data/);
  });
});

test("a Map is a nest wherever an object is", () => {
  const start = mapOf({ b: scalar(3), a: scalar(2) });
  const product = (map) => map.get("a").mul(map.get("b"));
  const advance = (map) => mapOf({ b: map.get("b").add(1), a: product(map) });
  const programs = [
    [(map) => tf.grad(product)(map), [2, 3]],
    [(map) => tf.jvp((a) => advance(new Map(map).set("a", a)), [map.get("a")], [1])[1].get("a"), [3]],
    [
      (map) =>
        tf.cond(
          map.get("a").less(3),
          () => advance(map),
          () => map,
        ),
      [4, 6],
    ],
    [
      (map) =>
        tf.whileLoop(
          (now) => now.get("b").less(5),
          (now) => [advance(now)],
          [map],
        )[0],
      [5, 24],
    ],
    [(map) => tf.scan((now) => [advance(now), null], map, tf.ones([2]))[0], [5, 24]],
    [(map) => tf.scope(() => advance(map)), [4, 6]],
  ];
  for (const [program, expected] of programs) {
    for (const result of [program(start), tf.function(program)(start)]) {
      const tensors = result instanceof Map ? [...result.values()] : [result];
      assert.deepEqual(
        tensors.map((tensor) => tensor.item()),
        expected,
      );
    }
  }
  assert.deepEqual(itemsOf(unpackNest(structuredClone(packNest(start)))), itemsOf(start));
});
