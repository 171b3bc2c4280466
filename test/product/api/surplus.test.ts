// Every public function and method refuses an argument after its last parameter. The calls are those of junk.test.ts,
// which fails if an export has none.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { scratchFolder } from "../../io/support.ts";
import { FUNCTION_CALLS } from "./calls.ts";
import { statefulCalls } from "./stateful-calls.ts";

/** These hand their arguments to a user's function, are adapters of the table, or have a place of their own. */
const NOT_CHECKED = /\(\)$|^tf\.function: |^tf\.CustomDevice#wrap|#allGather|^tf\.setDefaultDevice|^tf\.Tensor#slice/;

test("a surplus argument is refused", async (t) => {
  const home = process.cwd();
  t.after(() => process.chdir(home));
  process.chdir(scratchFolder(t));
  const accepting = [];
  for (const [name, run, args] of [...FUNCTION_CALLS, ...(await statefulCalls())]) {
    if (NOT_CHECKED.test(name)) continue;
    // The gaps stand for optional parameters that the good call leaves out.
    const attempt = async () => run(...args, undefined, undefined, true);
    const error = await attempt().then(
      () => undefined,
      (thrown) => thrown,
    );
    if (!(error instanceof tf.MillraceError && error.code === "INVALID_ARGUMENT")) accepting.push(name);
  }
  assert.equal(accepting.join(" "), "");
});
