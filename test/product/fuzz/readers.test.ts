// A damaged file gives a result or a MillraceError other than INTERNAL. `npm run fuzz` searches for longer.

import { test } from "node:test";
import { READER_WORKER, READERS } from "./names.ts";
import { assertNoFindings, fuzz, showTally } from "./supervisor.ts";

const TRIALS = 30;

test(`${TRIALS} trials of each reader`, async (t) => {
  const tallies = await fuzz({ worker: READER_WORKER, targets: READERS, seed: 1, rounds: TRIALS });
  for (const [target, tally] of tallies) t.diagnostic(showTally(target, tally));
  assertNoFindings(tallies, READERS);
});
