import * as data from "millrace/data";
import { createDirectories, writeFile } from "../../../../src/io/index.ts";
import { namesIn, options, samples } from "../calls.ts";

const { O, vector } = samples;

await writeFile("ram://table.csv", "a\n1\n");
await writeFile("ram://records", "");
await createDirectories("ram://images/a");
await writeFile("ram://images/a/1.jpg", "");

/** A data set does nothing until it is read. */
async function read(made) {
  for await (const _ of await made);
}

const reading = (name, make, args) => [name, (...given) => read(make(...given)), args];

const METHODS = [
  ["forEpoch take skip prefetch", 1],
  ["shuffle batch paddedBatch", 2, O],
  ["map", () => 1, O],
  ["filter", () => true],
  ["shard", 2, 1],
  ["cache toArray"],
];

export const DATA_CALLS = [
  reading("data.from", data.from, [[]]),
  reading("data.fromTensorSlices", data.fromTensorSlices, [vector]),
  reading("data.csv", data.csv, ["ram://table.csv", options({ columns: { a: "number" } })]),
  reading("data.tfRecords", data.tfRecords, ["ram://records", O]),
  ["data.imageFolder", data.imageFolder, ["ram://images", O]],
  ["data.parseExample", data.parseExample, [new Uint8Array(0), { a: { dtype: "int64", default: 1 } }]],
  ...METHODS.flatMap(([names, ...args]) =>
    namesIn(names).map((name) =>
      reading(`data.Dataset#${name}`, (...given) => data.from([[1], [2]])[name](...given), args),
    ),
  ),
];
