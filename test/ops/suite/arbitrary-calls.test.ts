// Any call of any op gives a result or a MillraceError other than INTERNAL: never a crash, a hang or another error. A
// result is the same when the call is traced without sizes, and on the reference target.
//
// `npm run fuzz -- ops` searches for longer. MILLRACE_TEST_OPS narrows it, and leaves each op's calls as they were.

import { test } from "node:test";
import * as tf from "millrace";
import { assertNoFindings, fuzz, showTally } from "../../product/fuzz/supervisor.ts";
import { nativeNames } from "../../support/backends.ts";

const worker = new URL("fuzz/worker.ts", import.meta.url);

for (const { target, seed, rounds, skip } of [
  { target: "ops", seed: 1, rounds: 8, skip: false },
  { target: "guarded-ops", seed: 2, rounds: 1, skip: !nativeNames.includes(tf.info().target) },
]) {
  test(`${target}: arbitrary calls, ${rounds} of each op`, { skip }, async (t) => {
    const tallies = await fuzz({ worker, targets: [target], seed, rounds });
    assertNoFindings(tallies, [target]);
    t.diagnostic(showTally(target, tallies.get(target)));
  });
}
