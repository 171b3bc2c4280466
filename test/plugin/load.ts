import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import * as tf from "millrace";
import { loadPlugin } from "millrace/plugin";
import * as io from "../../src/io/index.ts";
import { createRamFilesystem } from "../../src/io/ram.ts";
import { registeredSchemes } from "../../src/io/registry.ts";
import { optimizers } from "../../src/runtime/optimizers.ts";
import { scratchFolder } from "../io/support.ts";
import { rejectsWith } from "../low-level/session/support.ts";
import { install, NEG_KERNEL, pluginOf, toyPlatform } from "./support.ts";

const FP = "FAILED_PRECONDITION";
const filesystemsOf = (entries) => () => ({
  abiVersion: 0,
  apiVersion: 0,
  filesystems: Object.entries(entries).map(([scheme, filesystem]) => ({ scheme, filesystem })),
});

const everything = (name, platform) => ({
  initFilesystems: filesystemsOf({ acme: createRamFilesystem() }),
  initProfiler: () => ({ start() {}, stop: () => [] }),
  initGraph: () => ({ deviceType: "TOY", optimize: (bytes) => bytes }),
  initKernels: () => [NEG_KERNEL, { op: name, compute() {} }],
  initDevice: () => platform,
  initOps: () => [{ name, inputs: {}, outputs: {}, compose: () => [] }],
});

test("a plugin is loaded from a file, and initialised once", async (t) => {
  const folder = scratchFolder(t);
  const write = (name, text) => writeFileSync(join(folder, name), text) ?? join(folder, name);
  const path = write(
    "a #1.mjs",
    'export const version = "0.2.0", hosts = []; export const initOps = (host) => hosts.push(host) && [];',
  );
  const [first, second] = await Promise.all([loadPlugin(path), loadPlugin(pathToFileURL(path))]);
  const module = await import(pathToFileURL(path).href);
  assert.ok(first === second && first === (await loadPlugin(module)));
  assert.deepEqual(module.hosts, [{ version: "0.0.1" }]);

  const common = await loadPlugin(
    write("b.cjs", 'module.exports = { name: "b", version: "0.0.1", initOps: () => [] };'),
  );
  assert.equal(common.name, "b");
  const empty = write("empty.mjs", "export {};");
  for (let round = 0; round < 2; round++) assert.deepEqual((await loadPlugin(empty)).devices, []);

  await assert.rejects(loadPlugin(join(folder, "absent.mjs")), rejectsWith("NOT_FOUND", /absent\.mjs/));
  await assert.rejects(loadPlugin(write("c.mjs", 'throw new Error("oops");')), rejectsWith("UNKNOWN", /c\.mjs.*oops/));
  for (const source of ["ram://a.mjs", 3, null]) await assert.rejects(loadPlugin(source), { code: "INVALID_ARGUMENT" });
});

test("entry points are called in order", async (t) => {
  const called = [];
  const entries = Object.entries(everything("Ordered", toyPlatform().platform));
  await install(t, Object.fromEntries(entries.map(([name, init]) => [name, async () => called.push(name) && init()])));
  assert.deepEqual(called, ["initOps", "initDevice", "initKernels", "initGraph", "initProfiler", "initFilesystems"]);
});

test("a faulty plugin is named, registers nothing, and can be loaded once it is mended", async (t) => {
  const { platform, events } = toyPlatform();
  const failing = (error) => () => {
    throw error;
  };
  const withPlatform = (change) => ({ initDevice: () => ({ ...platform, ...change }) });
  const withOptimizer = (change) => ({ initGraph: () => ({ deviceType: "CPU", optimize() {}, ...change }) });
  const secondFails = (index) => (index === 0 ? platform.createDevice(index) : failing(new Error("unplugged"))());
  const required = ["createDevice", "destroyDevice", "allocate", "deallocate", "copyToDevice", "copyToHost"];
  const faults = [
    [FP, /"1.0.0"/, { version: "1.0.0" }],
    [FP, /version/, { version: undefined }],
    [FP, /initGraph must be a function/, { initGraph: 1 }],
    [FP, /result of initGraph/, { initGraph() {} }],
    ["UNAVAILABLE", /no driver/, { initGraph: failing(new tf.MillraceError("UNAVAILABLE", "no driver")) }],
    ["ABORTED", /busy/, { initDevice: failing(Object.assign(new Error("busy"), { code: "ABORTED" })) }],
    ["UNKNOWN", /plain/, { initProfiler: failing("plain") }],
    ...required.map((field) => [FP, new RegExp(field), withPlatform({ [field]: undefined })]),
    [FP, /name.*"toy"/, withPlatform({ name: "toy" })],
    [FP, /type.*"TOY:1"/, withPlatform({ type: "TOY:1" })],
    [FP, /deviceCount/, withPlatform({ deviceCount: -1 })],
    ["ALREADY_EXISTS", /type CPU/, withPlatform({ type: "CPU" })],
    ["UNKNOWN", /unplugged/, withPlatform({ deviceCount: 2, createDevice: secondFails })],
    [FP, /needs initDevice/, { initDevice: undefined }],
    [FP, /compute/, { initKernels: () => [{ op: "Neg" }] }],
    ["NOT_FOUND", /"Absent"/, { initKernels: () => [{ op: "Absent", compute() {} }] }],
    [FP, /deviceType/, withOptimizer({ deviceType: undefined })],
    [FP, /optimize$|optimize\./, withOptimizer({ optimize: undefined })],
    [FP, /destroy/, withOptimizer({ create() {} })],
    ["INVALID_ARGUMENT", /"layout"/, withOptimizer({ passes: { layout: "off" } })],
    ["INVALID_ARGUMENT", /remapping must be/, withOptimizer({ passes: { remapping: false } })],
    [FP, /stop/, { initProfiler: () => ({ start() {} }) }],
    [FP, /ABI 1/, { initFilesystems: () => ({ abiVersion: 1, apiVersion: 0, filesystems: [] }) }],
    [
      "ALREADY_EXISTS",
      /"ram"/,
      { initFilesystems: filesystemsOf({ ram: createRamFilesystem(), acme: createRamFilesystem() }) },
    ],
    ["ALREADY_EXISTS", /Neg/, { initOps: () => [{ name: "Neg", inputs: {}, outputs: {}, compose: () => [] }] }],
  ];
  const state = () => [tf.getContext().devices, registeredSchemes(), optimizers.size];
  const before = state();
  const plugin = {};
  for (const [code, message, fault] of faults) {
    Object.assign(plugin, pluginOf({ ...everything("Mended", platform), ...fault }));
    await assert.rejects(loadPlugin(plugin), (error) => {
      assert.match(error.message, message);
      assert.match(error.message, /^plugin "acme": /);
      return error.code === code;
    });
    assert.deepEqual(state(), before, message.source);
    assert.throws(() => tf.getOpDefinition("Mended"), { code: "NOT_FOUND" });
  }
  assert.deepEqual(events, ["create 0", "destroy 0"]);
  t.after((await loadPlugin(Object.assign(plugin, pluginOf(everything("Mended", platform))))).uninstall);
  assert.deepEqual(tf.negative(1).toArray(), -1);
});

test("a plugin's filesystem serves models, and its faults name the plugin and the path", async (t) => {
  const broken = Object.freeze({
    init() {},
    cleanup() {},
    stat: () => Promise.reject(new Error("on fire")),
    openForReading: async () => ({ size: 1, read: () => null.length, close() {} }),
  });
  await install(t, { initFilesystems: filesystemsOf({ acme: createRamFilesystem(), broken }) });
  const double = tf.function((x) => x.mul(2), { inputSignature: [{ dtype: "float32", name: "x" }] });
  await tf.saveSavedModel("acme://models/double", { signatures: { double } });
  const { signatures } = await tf.loadSavedModel("acme://models/double");
  assert.equal(signatures.double({ x: 4 }).output_0.item(), 8);
  await assert.rejects(io.stat("broken:///a"), rejectsWith("UNKNOWN", 'broken:///a: plugin "acme": on fire'));
  await assert.rejects(io.readFile("broken:///a"), rejectsWith("UNKNOWN", /^broken:\/\/\/a: plugin "acme"/));
});

test("a profiler's events join a profile", async (t) => {
  let start: number;
  const profiler = {
    start() {
      start = Math.floor(performance.now());
    },
    stop: () => [{ name: "transfer", start, end: start + 2 }],
  };
  await install(t, { initProfiler: () => profiler });
  const { entries } = tf.profile(() => tf.negative(1));
  assert.deepEqual(
    entries.map(({ nodes }) => nodes),
    [["transfer"], ["Neg"]],
  );
  assert.equal(entries[0].milliseconds, 2);
  profiler.stop = () => [{ name: "transfer" }];
  assert.throws(() => tf.profile(() => {}), rejectsWith("INVALID_ARGUMENT", /plugin "acme"/));
});
