// A damaged JPEG file gives a typed error, or an image that owes nothing to the files before it.
// MILLRACE_JPEG_TRIALS makes the search longer.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { decodeJpeg, JPEG_FIXTURES } from "../../ops/jpeg-answers.ts";

const TRIALS = Number(process.env.MILLRACE_JPEG_TRIALS ?? 500);
const files = readdirSync(JPEG_FIXTURES)
  .filter((name) => name.endsWith(".jpg"))
  .sort()
  .map((name) => readFileSync(join(JPEG_FIXTURES, name)));

/** Most of a file's structure lies just after its markers. */
function damage(file, edits) {
  const markers = [...file.keys()].filter((at) => file[at] === 0xff && file[at + 1] !== 0);
  const damaged = Uint8Array.from(file);
  for (const { place, distance, byte } of edits) {
    damaged[distance === null ? place % file.length : markers[place % markers.length] + distance] = byte;
  }
  return damaged;
}

function outcomeOf(file, attrs) {
  try {
    return decodeJpeg(file, attrs).data();
  } catch (error) {
    assert.match(error.code ?? "", /^(INVALID_ARGUMENT|UNIMPLEMENTED)$/, error.stack);
    return error.message;
  }
}

test(`${TRIALS} damaged JPEG files`, async () => {
  const edit = fc.record({
    place: fc.nat(),
    distance: fc.option(fc.nat(20), { freq: 3 }),
    byte: fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 0x11, 0x22, 0x41, 0x3f, 0xc2, 0xd0, 0xd9, 0xda, 0xff)),
  });
  const trial = fc.record({
    file: fc.constantFrom(...files),
    between: fc.constantFrom(...files),
    edits: fc.array(edit, { minLength: 1, maxLength: 5 }),
    end: fc.oneof(fc.constant(undefined), fc.constant(undefined), fc.nat(2000)),
    attrs: fc.record({
      channels: fc.constantFrom(0, 1, 3),
      ratio: fc.constantFrom(1, 2, 4, 8),
      fancy_upscaling: fc.boolean(),
      try_recover_truncated: fc.boolean(),
      acceptable_fraction: fc.constantFrom(0, 0.5, 1),
    }),
  });
  const property = fc.asyncProperty(trial, async ({ file, between, edits, end, attrs }) => {
    const damaged = damage(file, edits).subarray(0, end);
    const first = await outcomeOf(damaged, attrs);
    decodeJpeg(between, { try_recover_truncated: true });
    assert.deepEqual(await outcomeOf(damaged, attrs), first);
  });
  await fc.assert(property, { seed: 1, numRuns: TRIALS });
});
