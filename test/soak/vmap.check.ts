import { test } from "node:test";
import { checkSample } from "../trace/vmap/against-loop.ts";

test("vmap of 1,000 recorded op cases gives what a loop over the examples does", () => checkSample(1000, 2));
