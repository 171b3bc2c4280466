import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { decodeGraphDef, encodeGraphDef } from "millrace/plugin";
import { failsWith, int, op } from "../trace/support.ts";
import { floats, install, NEG_KERNEL, toyPlatform } from "./support.ts";

const TOY = "/job:localhost/replica:0/task:0/device:TOY:0";

async function plugIn(t, { kernels = [NEG_KERNEL], overrides = {}, ...entryPoints } = {}) {
  const toy = toyPlatform(overrides);
  const { devices } = await install(t, { initDevice: () => toy.platform, initKernels: () => kernels, ...entryPoints });
  toy.events.length = 0;
  return { ...toy, devices };
}

test("a device outranks the CPU for the calls that it has kernels for", async (t) => {
  const { devices, events, live } = await plugIn(t);
  assert.deepEqual([devices, tf.getContext().devices.at(-1)], [[TOY], TOY]);
  tf.scope(() => {
    const twice = tf.negative([1, 2]).neg();
    assert.deepEqual([twice.device, twice.backingDevice, twice.shape, events], [TOY, TOY, [2], ["up"]]);
    for (const onCpu of [twice.square(), tf.negative(int(1)), tf.withDevice("/cpu:0", () => twice.neg())]) {
      assert.match(onCpu.device, /CPU:0$/);
    }
    assert.deepEqual(twice.square().toArray(), [1, 4]);
  });
  assert.equal(live.size, 0);
});

test("an op that is placed there needs a kernel, unless placement is soft", async (t) => {
  const { events } = await plugIn(t);
  const square = () => tf.withDevice("/device:TOY:0", () => tf.square(3)).item();
  failsWith("NOT_FOUND", /Square: plugin "acme" has no kernel for it on TOY:0, with inputs \(float32\)/, square);
  const context = new tf.Context({ softPlacement: true });
  assert.equal(context.run(square), 9);
  context.dispose();
  assert.deepEqual(
    events.filter((event) => event.includes(" ")),
    ["create 0", "destroy 0"],
  );
});

test("copies go to, from and between devices", async (t) => {
  const direct = t.mock.fn((_from, source, _to, target) => target.set(source));
  const { platform, events } = await plugIn(t, { overrides: { deviceCount: 2, copyBetween: direct } });
  const first = tf.copyTo(tf.tensor([1n, 2n]), "TOY:0");
  const second = tf.copyTo(first, "TOY:1");
  assert.deepEqual([second.device.slice(-5), events, direct.mock.callCount()], ["TOY:1", ["up"], 1]);
  assert.deepEqual(tf.copyTo(second, "CPU:0").toArray(), [1n, 2n]);
  platform.copyBetween = undefined;
  assert.deepEqual(await tf.copyTo(first, "TOY:1").data(), BigInt64Array.of(1n, 2n));
  assert.deepEqual(tf.copyTo("text", "TOY:0").toArray(), "text");
});

test("a kernel gets attributes and the values of sizes, and may choose a shape", async (t) => {
  const fill = {
    op: "Fill",
    compute: ({ inputs: [dims, value], output }) => floats(output(0, dims.values)).fill(floats(value)[0]),
  };
  const unique = {
    op: "Unique",
    compute({ inputs: [x], attrs, output }) {
      assert.equal(attrs.out_idx, "int32");
      const distinct = [...new Set(floats(x))];
      floats(output(0, [distinct.length])).set(distinct);
      new Int32Array(output(1).memory.buffer).set(floats(x).map((value) => distinct.indexOf(value)));
    },
  };
  await plugIn(t, { kernels: [fill, unique] });
  const filled = op("Fill", [int([2]), 7]);
  assert.deepEqual([filled.device, filled.toArray()], [TOY, [7, 7]]);
  assert.deepEqual(
    tf.executeOp("Unique", [[5, 6, 5]]).map((x) => x.toArray()),
    [
      [5, 6],
      [0, 1, 0],
    ],
  );
  failsWith("INVALID_ARGUMENT", /value must be a scalar/, () => op("Fill", [int([2]), [7, 8]]));
});

test("functions, variables, gradients and sessions use its kernels, and the CPU for the rest", async (t) => {
  const compute = t.mock.fn(NEG_KERNEL.compute);
  const { live } = await plugIn(t, { kernels: [{ ...NEG_KERNEL, compute }] });
  const weight = tf.withDevice("/device:TOY:0", () => tf.variable([1, 2]));
  const step = tf.function((x) => weight.assignAdd(x.neg().square().neg()).sum());
  tf.scope(() => assert.equal(step(tf.tensor([1, 3])).item(), -7));
  assert.deepEqual([weight.toArray(), compute.mock.callCount(), live.size], [[0, -7], 2, 0]);
  assert.equal((await step.callAsync(tf.tensor([1, 1]))).item(), -9);
  assert.deepEqual(
    tf
      .grad(tf.function((x) => x.neg().mul(weight).sum()))(tf.tensor([1, 1]))
      .toArray(),
    [1, 8],
  );

  const graph = new tf.Graph();
  const negated = graph.build(() => tf.negative(graph.placeholder("float32", { name: "x" })));
  const result = new tf.Session(graph).run(negated, { feeds: { x: 4 } });
  assert.deepEqual([result.device, result.item()], [TOY, -4]);
});

test("a device that copies back asynchronously is read by awaiting", async (t) => {
  const copyToHost = async (_, memory, bytes) => bytes.set(await memory);
  await plugIn(t, { overrides: { copyToHost } });
  const negated = tf.negative([1, 2]);
  failsWith("FAILED_PRECONDITION", /Await its data\(\)/, () => negated.toArray());
  assert.deepEqual(await negated.data(), Float32Array.of(-1, -2));
  assert.equal((await tf.function((x) => x.neg().sum()).callAsync(negated)).item(), 3);
});

test("its optimizer can bring in an op that only it has a kernel for", async (t) => {
  const halve = {
    name: "Halve",
    inputs: { x: "float32" },
    outputs: { y: "float32" },
    shape: (shapes) => shapes,
    compute: assert.fail,
  };
  const kernel = {
    op: "Halve",
    compute: ({ inputs: [x], output }) => floats(output(0)).set(floats(x).map((value) => value / 2)),
  };
  const optimize = (bytes) => {
    const graphDef = decodeGraphDef(bytes);
    const node = graphDef.node.map((one) =>
      one.op === "RealDiv" ? { ...one, op: "Halve", input: [one.input[0]], attr: {} } : one,
    );
    return encodeGraphDef({ ...graphDef, node });
  };
  await plugIn(t, { kernels: [kernel], initOps: () => [halve], initGraph: () => ({ deviceType: "TOY", optimize }) });
  const result = tf.function((x) => x.div(2))(tf.tensor([4, 6]));
  assert.deepEqual([result.device, result.toArray()], [TOY, [2, 3]]);
});

test("a fault in a kernel or a copy names the plugin, leaks nothing and changes no variable", async (t) => {
  const kernel = { ...NEG_KERNEL };
  const { platform, live } = await plugIn(t, { kernels: [kernel] });
  const count = tf.variable(0);
  const step = tf.function(() => count.assignAdd(1).neg());
  const faults = [
    ["UNKNOWN", /plugin "acme": .*null/, kernel, "compute", ({ output }) => output(0) && null.length],
    ["INTERNAL", /plugin "acme": the kernel did not ask for output 0/, kernel, "compute", () => {}],
    ["INVALID_ARGUMENT", /plugin "acme": output 0 must/, kernel, "compute", ({ output }) => output(0, [9])],
    ["INVALID_ARGUMENT", /plugin "acme": compute.*promise/, kernel, "compute", async () => {}],
    ["UNKNOWN", /plugin "acme": .*full/, platform, "allocate", () => assert.fail("full")],
    ["UNKNOWN", /plugin "acme": .*cable/, platform, "copyToDevice", () => assert.fail("cable")],
  ];
  for (const [code, message, owner, method, fault] of faults) {
    const { mock } = t.mock.method(owner, method, fault);
    for (const run of [() => tf.negative(1), step]) failsWith(code, message, run);
    mock.restore();
    assert.deepEqual([live.size, count.item()], [0, 0]);
  }
  const warn = t.mock.method(console, "warn", () => {});
  const result = step();
  assert.equal(result.item(), -1);
  t.mock.method(platform, "deallocate", () => assert.fail("stuck"));
  result.dispose();
  assert.match(warn.mock.calls[0].arguments[0], /plugin "acme": stuck/);
});

test("the sizes that tracing computes stay on the CPU", async (t) => {
  await plugIn(t, { kernels: [{ op: "AddV2", compute: assert.fail }] });
  const f = tf.function((x) => x.reshape(tf.shape(x).add(0)));
  assert.deepEqual(f(tf.tensor([1, 2])).toArray(), [1, 2]);
});
