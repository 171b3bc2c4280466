// Array files, against what NumPy and safetensors wrote in scripts/make-array-fixtures.py.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { zipSync } from "fflate";
import * as tf from "../../src/index.ts";
import * as io from "../../src/io/index.ts";
import { scratchFolder } from "../io/support.ts";

const fixture = (name) => fileURLToPath(new URL(`../fixtures/arrays/${name}`, import.meta.url));
const bytesOf = (name) => readFileSync(fixture(name));
const expected = JSON.parse(bytesOf("answers.json"));
const hex = (bytes) => Buffer.from(bytes).toString("hex");
const LOADERS = { npy: tf.loadNpy, npz: tf.loadNpz, safetensors: tf.loadSafetensors };

async function answerOf(tensor) {
  const { dtype, shape } = tensor;
  return {
    dtype,
    shape,
    hex: dtype === "string" ? (await tensor.data()).map(hex).join(" ") : hex(await tensor.bytes()),
  };
}

async function answersOf(tensors) {
  const entries = Object.entries(tensors).map(async ([name, tensor]) => [name, await answerOf(tensor)]);
  return Object.fromEntries(await Promise.all(entries));
}

async function loadBytes(name, bytes, options) {
  await io.writeFile(`ram://${name}`, bytes);
  return LOADERS[name.split(".").at(-1)](`ram://${name}`, options);
}

function npyOf(dictionary, data = []) {
  const length = Uint16Array.of(dictionary.length).buffer;
  return Buffer.concat([
    Buffer.from("\x93NUMPY\x01\0", "latin1"),
    ...[length, dictionary, data].map((part) => Buffer.from(part)),
  ]);
}

const npyWith = (descr, shape, data) => npyOf(`{'descr': '${descr}', 'fortran_order': False, 'shape': ${shape}}`, data);

function safetensorsOf(header, size) {
  const json = Buffer.from(JSON.stringify(header));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(json.length)).buffer), json, Buffer.alloc(size)]);
}

test("reads every version of .npy", async () => {
  for (const major of [1, 2, 3]) {
    assert.deepEqual(await answerOf(await tf.loadNpy(fixture(`version-${major}.npy`))), expected.numpy.float32);
  }
});

for (const name of ["stored", "deflated", "fortran", "big-endian", "zip64"]) {
  test(`reads every dtype from ${name}.npz`, async () => {
    assert.deepEqual(await answersOf(await tf.loadNpz(fixture(`${name}.npz`))), expected.numpy);
  });
}

test("reads safetensors and its metadata", async () => {
  assert.deepEqual(await answersOf(await tf.loadSafetensors(fixture("all.safetensors"))), expected.safetensors);
  assert.deepEqual(await tf.loadSafetensorsMetadata(fixture("all.safetensors")), expected.metadata);
});

test("reads the headers of other writers, and makes bools 0 or 1", async () => {
  const header = '{"shape":(3L,),"fortran_order":True,"descr":"|b1"}';
  assert.deepEqual(await (await loadBytes("a.npy", npyOf(header, [0, 1, 255]))).data(), Uint8Array.of(0, 1, 1));
});

async function saveAll(folder) {
  const arrays = await tf.loadNpz(fixture("stored.npz"));
  await tf.saveNpy(join(folder, "version-1.npy"), arrays.float32);
  await tf.saveNpz(join(folder, "stored.npz"), arrays);
  await tf.saveNpz(join(folder, "deflated.npz"), arrays, { compress: true });
  const tensors = await tf.loadSafetensors(fixture("all.safetensors"));
  await tf.saveSafetensors(join(folder, "all.safetensors"), tensors, { metadata: expected.metadata });
  return folder;
}

test("reads back what it wrote", async (t) => {
  const folder = await saveAll(scratchFolder(t));
  assert.deepEqual(readFileSync(join(folder, "version-1.npy")), bytesOf("version-1.npy"));
  for (const name of ["stored.npz", "deflated.npz"]) {
    assert.deepEqual(await answersOf(await tf.loadNpz(join(folder, name))), expected.numpy);
  }
  assert.deepEqual(await answersOf(await tf.loadSafetensors(join(folder, "all.safetensors"))), expected.safetensors);
  assert.deepEqual(await tf.loadSafetensorsMetadata(join(folder, "all.safetensors")), expected.metadata);
});

const python = process.env.MILLRACE_NUMPY_PYTHON;
test("NumPy and safetensors read what it wrote", { skip: !python && "MILLRACE_NUMPY_PYTHON is not set" }, async (t) => {
  execFileSync(python, [fixture("../../../scripts/make-array-fixtures.py"), await saveAll(scratchFolder(t))]);
});

test("keeps tensors that take several pieces and batches", async () => {
  const large = Int32Array.from({ length: 2_200_000 }, (_, at) => at % 1001);
  const tensors = { before: [1], large, after: [2], last: [3] };
  await tf.saveSafetensors("ram://large.safetensors", tensors);
  await tf.saveNpz("ram://large.npz", tensors, { compress: true });
  for (const loaded of [await tf.loadSafetensors("ram://large.safetensors"), await tf.loadNpz("ram://large.npz")]) {
    assert.ok(Buffer.from(large.buffer).equals(await loaded.large.bytes()));
    assert.deepEqual([loaded.before.item(), loaded.after.item(), loaded.last.item()], [1, 2, 3]);
  }
});

test("saves the values as they were at the call", async () => {
  const [weights, bias] = [tf.variable([1, 2]), tf.tensor([3])];
  const saving = tf.saveSafetensors("ram://now.safetensors", { weights, bias });
  weights.assignAdd([10, 10]);
  bias.dispose();
  await saving;
  const loaded = await tf.loadSafetensors("ram://now.safetensors");
  assert.deepEqual([loaded.weights.toArray(), loaded.bias.toArray()], [[1, 2], [3]]);
});

test("a refused save leaves the old file and nothing else", async (t) => {
  const folder = scratchFolder(t);
  const path = join(folder, "kept");
  await tf.saveNpy(path, [5]);
  const refusals = [
    [() => tf.saveNpy(path, tf.tensor([1], { dtype: "bfloat16" })), /kept: NumPy has no bfloat16/],
    [() => tf.saveNpz(path, { words: ["a\0"] }), /"words": string 0 ends in a zero byte/],
    [() => tf.saveNpz(path, tf.tensor(1)), /expected an object of tensors/],
    [() => tf.saveNpz(path, { a: undefined }), /"a": /],
    [() => tf.saveNpz(path, {}, { level: 1 }), /unknown option "level"/],
    [() => tf.saveSafetensors(path, { words: ["a"] }), /"words": safetensors has no string/],
    [() => tf.saveSafetensors(path, { __metadata__: 1 }), /cannot be named/],
    [() => tf.saveSafetensors(path, {}, { metadata: { step: 1 } }), /object of strings/],
  ];
  for (const [save, message] of refusals) await assert.rejects(save, { code: "INVALID_ARGUMENT", message });
  assert.deepEqual(readdirSync(folder), ["kept"]);
  assert.equal((await tf.loadNpy(path)).item(), 5);
});

test("says what is wrong with a file", async () => {
  const entry = (dtype, shape, start, end) => ({ dtype, shape, data_offsets: [start, end] });
  const overlapping = { a: entry("U8", [4], 0, 4), b: entry("U8", [4], 0, 4) };
  const cases = [
    ["a.npy", bytesOf("object.npy"), "INVALID_ARGUMENT", /pickled/],
    ["a.npy", bytesOf("structured.npy"), "UNIMPLEMENTED", /structured/],
    ["a.npy", bytesOf("datetime.npy"), "UNIMPLEMENTED", /M8/],
    ["a.npy", bytesOf("stored.npz"), "INVALID_ARGUMENT", /as \.npz/],
    ["a.npz", bytesOf("version-1.npy"), "INVALID_ARGUMENT", /as \.npy/],
    ["a.npy", npyWith("<f8", "(99999999999, 99999999999)"), "DATA_LOSS", /cut short/],
    ["a.npy", npyWith("<f4", "(-1,)"), "DATA_LOSS", /impossible shape/],
    ["a.npy", npyWith("|u1", "(1,)", [1, 2]), "DATA_LOSS", /1 bytes follow/],
    ["a.npy", npyWith("|S0", "(2000000000,)"), "RESOURCE_EXHAUSTED", /strings/],
    ["a.npy", npyWith("<U1", "()", [0, 0, 17, 0]), "DATA_LOSS", /not a Unicode character/],
    ["a.safetensors", safetensorsOf(overlapping, 4), "DATA_LOSS", /"b" starts at/],
    ["a.safetensors", safetensorsOf({ a: entry("F32", [2 ** 40], 0, 4) }, 4), "DATA_LOSS", /does not take/],
    ["a.safetensors", safetensorsOf({ a: entry("F8_E4M3", [4], 0, 4) }, 4), "UNIMPLEMENTED", /F8_E4M3/],
    ["a.safetensors", safetensorsOf({ a: null }, 0), "DATA_LOSS", /lacks a valid/],
  ];
  for (const [name, bytes, code, message] of cases) await assert.rejects(loadBytes(name, bytes), { code, message });
});

test("an archive cannot unpack to more than it may, or than it claims", async () => {
  const archive = Buffer.from(zipSync({ "a.npy": npyWith("|u1", "(1000000,)", new Uint8Array(1e6)) }));
  await assert.rejects(loadBytes("a.npz", archive, { maxBytes: 1e5 }), { code: "RESOURCE_EXHAUSTED" });
  archive.writeUInt32LE(1000, archive.lastIndexOf("PK\x01\x02") + 24);
  await assert.rejects(loadBytes("a.npz", archive), { code: "DATA_LOSS", message: /more than the 1000 bytes/ });
  const strings = zipSync({ "a.npy": npyWith("|S0", "(8000000,)") });
  await assert.rejects(loadBytes("a.npz", strings), { code: "RESOURCE_EXHAUSTED" });
});

for (const name of ["version-2.npy", "stored.npz", "zip64.npz", "all.safetensors"]) {
  const original = bytesOf(name);
  const position = fc.noBias(fc.nat(original.length - 1));
  const namesFile = (error) => error instanceof tf.MillraceError && error.message.startsWith(`ram://${name}: `);

  test(`${name}, cut short, is DATA_LOSS`, async () => {
    const property = fc.asyncProperty(position, (length) =>
      assert.rejects(
        loadBytes(name, original.subarray(0, length)),
        (error) => namesFile(error) && error.code === "DATA_LOSS",
      ),
    );
    await fc.assert(property, { seed: 1, numRuns: 100, examples: [[0], [original.length - 1]] });
  });

  test(`${name}, with a byte changed, loads or gives an error that names it`, async () => {
    const property = fc.asyncProperty(position, fc.nat(255), async (at, byte) => {
      const loaded = await loadBytes(name, original.with(at, byte)).catch((error) =>
        assert.ok(namesFile(error), error),
      );
      // Only archives have checksums.
      if (loaded && name.endsWith(".npz")) assert.deepEqual(await answersOf(loaded), expected.numpy);
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });
}
