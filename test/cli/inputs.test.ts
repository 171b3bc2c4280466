// The forms of --input, and tensors as JSON.

import assert from "node:assert/strict";
import { before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { readInputs } from "../../src/cli/inputs.ts";
import { stringifyJson, tensorsToJson } from "../../src/cli/json.ts";
import { makeUpInputs } from "../../src/cli/made-up.ts";
import * as tf from "../../src/index.ts";
import * as io from "../../src/io/index.ts";

const ONE = { x: { dtype: "float32" } };
const TWO = { x: { dtype: "float32" }, n: { dtype: "int32" } };
const TEXT = { x: { dtype: "string" } };

async function valuesOf(specs, ...args) {
  return Object.fromEntries([...(await readInputs(args, specs))].map(([name, tensor]) => [name, tensor.toArray()]));
}

before(async () => {
  await tf.saveNpy("ram://a=b.npy", Float64Array.of(1.5));
  await tf.saveNpy("ram://large.npy", [2n ** 40n]);
  await tf.saveNpz("ram://both.npz", { x: [1], n: [2n] });
  await tf.saveNpz("ram://unnamed.npz", { arr_0: [3] });
  await tf.saveSafetensors("ram://other.safetensors", { a: [4], b: [5] });
  await io.writeFile("ram://wide.json", Buffer.from("\ufeff[1]", "utf16le"));
});

test("each form finds its arrays", async () => {
  assert.deepEqual(await valuesOf(ONE, "ram://a=b.npy"), { x: [1.5] });
  assert.deepEqual(await valuesOf(ONE, "ram://unnamed.npz"), { x: [3] });
  assert.deepEqual(await valuesOf(TWO, "ram://both.npz"), { x: [1], n: [2] });
  assert.deepEqual(await valuesOf(TWO, "x=ram://other.safetensors[b]", "n=ram://both.npz"), { x: [5], n: [2] });
  assert.deepEqual(await valuesOf(TWO, '{"x": NaN, "n": 1}'), { x: Number.NaN, n: 1 });
  assert.deepEqual(await valuesOf(ONE, "x=[0.5000000000000000001, 1e-0000000000000000]"), { x: [0.5, 1] });
  assert.deepEqual(await valuesOf(TEXT, String.raw`["a=\" NaN", "\\", "12345678901234567 a.json"]`), {
    x: ['a=" NaN', "\\", "12345678901234567 a.json"],
  });
});

test("what is wrong or ambiguous is refused by name", async () => {
  const cases = [
    [TWO, ["n=ram://a=b.npy"], /a=b\.npy: input "n": element 0 is 1\.5, which is not a valid int32/],
    [TWO, ["n=ram://large.npy"], /1099511627776, which is not a valid int32/],
    [TWO, ["x=ram://other.safetensors"], /Choose among "a", "b" with x=FILE\[KEY\]/],
    [TWO, ["[1]"], /give --input as NAME=FILE/],
    [TWO, ["y=[1]"], /no input "y"\. Its inputs are: "x", "n"/],
    [TWO, ['{"__proto__": 1}'], /no input "__proto__"/],
    [TWO, ["x=1", "ram://both.npz"], /"x" is given twice/],
    [ONE, ["x=1.csv"], /neither a \.npy/],
    [ONE, ["x=[[1], [2, 3]]"], /ragged/],
    [ONE, ["x=[null]"], /null, which is not a valid float32/],
    [ONE, ["x=[1,\n2 3]"], /not valid JSON: .* in line 2/],
    [ONE, ["ram://wide.json"], /wide\.json: JSON must be encoded as UTF-8/],
    [ONE, ["[".repeat(9000) + "]".repeat(9000)], /nest over/],
    [TEXT, ['["a", NaN]'], /NaN, which is not a valid string/],
    [TEXT, ["ram://a=b.npy"], /expected string, but got float64/],
  ];
  for (const [specs, args, message] of cases) await assert.rejects(readInputs(args, specs), { message });
});

test("JSON that was printed reads back as the same tensors", async () => {
  const arrays = await tf.loadNpz(fileURLToPath(new URL("../fixtures/arrays/stored.npz", import.meta.url)));
  const printed = await tensorsToJson(arrays);
  assert.deepEqual(printed.bytes.values[1], [{ b64: "//4=" }, "four"]);
  const read = await readInputs([stringifyJson(printed)], arrays);
  const elementsOf = async (tensor) => Array.from(await tensor.data());
  for (const [name, array] of Object.entries(arrays)) {
    assert.deepEqual([read.get(name).shape, await elementsOf(read.get(name))], [array.shape, await elementsOf(array)]);
  }
});

test("made-up inputs follow --batch, --shape and the given inputs", () => {
  const specs = { x: { dtype: "float16", shape: [null, 2] }, words: { dtype: "string", shape: [null] } };
  const shapesOf = (given, options) =>
    [...makeUpInputs(specs, new Map(given), options).values()].map((one) => one.shape);
  assert.deepEqual(shapesOf([], { batch: 3, shape: ["x=5,2"] }), [[5, 2], [3]]);
  assert.deepEqual(shapesOf([["x", tf.zeros([4, 2])]], {}), [[4]]);
  const fixed = { x: { dtype: "bool", shape: [1, 2] } };
  assert.throws(() => makeUpInputs(fixed, new Map(), { batch: 8 }), /--batch 8 has no effect/);
});
