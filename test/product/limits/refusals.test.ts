import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { scratchFolder } from "../../io/support.ts";

const RANK = /^INVALID_ARGUMENT .*the limit is 254/;
const ELEMENTS = /^RESOURCE_EXHAUSTED .*the limit is 2147483647 elements/;
const STRINGS = /^RESOURCE_EXHAUSTED .*strings or handles: the limit is 33554432/;
const TRACES = /^RESOURCE_EXHAUSTED .*nest over 100 deep/;
const NODES = /^RESOURCE_EXHAUSTED .*over 1000000 nodes/;
const CALLS = /^RESOURCE_EXHAUSTED .*calls nest over 64 deep/;

const EXPECTED = {
  rank: RANK,
  "rank in a graph": RANK,
  elements: ELEMENTS,
  "elements in a trace": ELEMENTS,
  "elements in a graph": ELEMENTS,
  strings: STRINGS,
  "strings from a host routine": STRINGS,
  "strings in a graph": STRINGS,
  "a constant over the budget": /^RESOURCE_EXHAUSTED .*memoryBudget/,
  "a nested literal": RANK,
  "nested arguments": /^INVALID_ARGUMENT .*nest over 200 deep/,
  "nested branches": TRACES,
  "a function that calls itself": TRACES,
  "nodes in a graph": NODES,
  "nodes in a session": NODES,
  "nodes in a FunctionDef": NODES,
  "nodes in MLIR": NODES,
  "calls in a graph": CALLS,
  "calls in a session": CALLS,
  "calls in a FunctionDef": CALLS,
  "calls in MLIR": CALLS,
  "nested MLIR": /^INVALID_ARGUMENT .*nest over 300 deep/,
  "nested text": /^DATA_LOSS .*limit of 100/,
};

test("what is past a limit is refused within a heap of 128 MB", (t) => {
  const script = fileURLToPath(new URL("past-limits.ts", import.meta.url));
  const flags = [...process.execArgv, "--max-old-space-size=128"];
  const printed = execFileSync(process.execPath, [...flags, script, scratchFolder(t)], { encoding: "utf8" });
  const { endings, peakMegabytes } = JSON.parse(printed);
  assert.deepEqual(Object.keys(endings), Object.keys(EXPECTED));
  for (const [name, pattern] of Object.entries(EXPECTED)) assert.match(endings[name], pattern, name);
  // Tensors lie outside the heap. The smallest that was refused has 4 GB.
  assert.ok(peakMegabytes < 2000, `the process grew to ${peakMegabytes} MB`);
});
