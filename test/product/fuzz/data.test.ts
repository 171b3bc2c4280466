// The readers of millrace/data give back what was written, and of a damaged file, a typed error. MILLRACE_DATA_TRIALS makes
// the search longer.

import assert from "node:assert/strict";
import { test } from "node:test";
import { deflateSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import * as tf from "millrace";
import * as data from "millrace/data";
import { writeFile } from "../../../src/io/index.ts";
import { recordFile } from "../../data/support.ts";

const RUNS = { seed: 1, numRuns: Number(process.env.MILLRACE_DATA_TRIALS ?? 150) };
const PATH = "ram://fuzzed";

const damage = (bytes) =>
  fc.record({
    edits: fc.array(fc.tuple(fc.nat(), bytes), { maxLength: 3 }),
    end: fc.option(fc.nat(), { nil: undefined, freq: 2 }),
  });

function damaged(file, { edits, end }) {
  const copy = Uint8Array.from(file);
  for (const [place, byte] of edits) copy[place % copy.length] = byte;
  return copy.subarray(0, end && end % copy.length);
}

/** The elements up to the end or to an error, which must be ours and have this code. */
async function outcomeOf(file, dataset, code) {
  await writeFile(PATH, file);
  const elements = [];
  try {
    for await (const element of dataset) elements.push(element);
    return { elements };
  } catch (error) {
    assert.ok(error instanceof tf.MillraceError && error.code === code, error.stack);
    assert.ok(error.message.startsWith(PATH), error.message);
    return { elements, error };
  }
}

const COLUMNS = { text: "string", size: "number", id: "bigint" };

const table = fc.record({
  rows: fc.array(
    fc.record(
      {
        text: fc.string({ unit: fc.constantFrom(...'aé€😀 ,;|\t"\n') }),
        size: fc.oneof(
          fc.double({ noNaN: true }),
          fc.integer().map((whole) => whole / 100 + 0),
          fc.constant(Number.NaN),
        ),
        id: fc.bigInt(),
      },
      { noNullPrototype: true },
    ),
  ),
  separator: fc.constantFrom(",", ";", "\t", "|"),
  decimal: fc.constantFrom(".", ","),
  lineEnd: fc.constantFrom("\n", "\r\n", "\r"),
  top: fc.constantFrom("", "\ufeff", "Sizes, by id\n\n"),
  quotesAll: fc.boolean(),
});

function writeCsv({ rows, separator, decimal, lineEnd, top, quotesAll }) {
  const cell = (text) =>
    quotesAll || /["\n]/.test(text) || text.includes(separator) ? `"${text.replaceAll('"', '""')}"` : text;
  const number = (size) => (Number.isNaN(size) ? "" : `${Object.is(size, -0) ? "-0" : size}`.replace(".", decimal));
  const lines = [Object.keys(COLUMNS), ...rows.map(({ text, size, id }) => [text, number(size), String(id)])];
  return Buffer.from(
    (top + lines.map((cells) => cells.map(cell).join(separator)).join("\n")).replaceAll("\n", lineEnd),
  );
}

const readCsv = (file) => outcomeOf(file, data.csv(PATH, { columns: COLUMNS, trim: false }), "INVALID_ARGUMENT");

test("a table in any dialect is read as it was written, or is called ambiguous", async () => {
  const property = fc.asyncProperty(table, async (written) => {
    const { elements, error } = await readCsv(writeCsv(written));
    if (error) assert.match(error.message, /is ambiguous/);
    else assert.deepEqual(elements, written.rows);
  });
  await fc.assert(property, RUNS);
});

test("a damaged table gives typed rows, or an error with a line", async () => {
  const bytes = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('",;.\n\r -e')));
  const property = fc.asyncProperty(table, damage(bytes), async (written, harm) => {
    const { elements, error } = await readCsv(damaged(writeCsv(written), harm));
    if (error) assert.match(error.message, /line \d+: |is empty/);
    for (const row of elements)
      assert.deepEqual(
        Object.values(row).map((value) => typeof value),
        Object.values(COLUMNS),
      );
  });
  await fc.assert(property, RUNS);
});

test("a damaged TFRecord file never gives a wrong record, nor loses one unless it ends between two", async () => {
  const records = fc.array(fc.uint8Array(), { minLength: 1 });
  const compressions = fc.constantFrom([undefined, (bytes) => bytes], ["gzip", gzipSync], ["zlib", deflateSync]);
  const property = fc.asyncProperty(
    records,
    compressions,
    damage(fc.nat(255)),
    async (written, [compression, compress], harm) => {
      const file = damaged(compress(recordFile(written)), harm);
      const { elements, error } = await outcomeOf(file, data.tfRecords(PATH, { compression }), "DATA_LOSS");
      assert.deepEqual(elements, written.slice(0, elements.length));
      if (error || file.length === 0) return;
      if (compression) assert.equal(elements.length, written.length);
      else assert.equal(file.length, recordFile(elements).length);
    },
  );
  await fc.assert(property, RUNS);
});
