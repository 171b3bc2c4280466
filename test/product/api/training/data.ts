import * as data from "millrace/data";
import { writeFile } from "../../../../src/io/index.ts";
import { namesIn, options, samples } from "../calls.ts";

const { O, vector } = samples;

await writeFile("ram://table.csv", "a\n1\n");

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
  ...METHODS.flatMap(([names, ...args]) =>
    namesIn(names).map((name) =>
      reading(`data.Dataset#${name}`, (...given) => data.from([[1], [2]])[name](...given), args),
    ),
  ),
];
