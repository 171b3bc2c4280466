// A seeded sample of the recorded op cases. test/soak/vmap.check.ts has a larger one.

import { test } from "node:test";
import { checkSample } from "./against-loop.ts";

test("vmap of an op gives what a loop over the examples does", () => checkSample(20, 1));
