// Every public function is called with junk in place of each argument and each option. It must give a result or a
// MillraceError, and must refuse a promise, which is what a missing await leaves.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as data from "millrace/data";
import * as nn from "millrace/nn";
import { describe } from "../../../src/core/describe.ts";
import { scratchFolder } from "../../io/support.ts";
import { NEEDS_OPENDAL } from "../../support/opendal.ts";
import { FUNCTION_CALLS, isOptions, namesIn, options } from "./calls.ts";
import { statefulCalls } from "./stateful-calls.ts";

// Most of the time would go into the stacks of thousands of errors.
Error.stackTraceLimit = 0;

const PROMISE = Promise.resolve(1);
const JUNK = [PROMISE, undefined, null, "junk", -0.5, {}, [null], () => {}, tf.tensor([["junk"]])];

/** These only ask whether something exists. */
const TAKE_ANYTHING = new Set(["tf.Graph#node[0]", "tf.Context#hasFunction[0]"]);

/** Its status for components of mixed dtypes. */
const INTERNAL_IN_TENSORFLOW = "tf.ParallelDevice#pack";

/** These take addresses, start threads or need a GPU. The tests of their own areas give them bad arguments. */
const TESTED_ELSEWHERE = namesIn(
  `tf.configureThreads tf.devicePointer tf.DLPackCapsule tf.fromDLPack tf.initGpu tf.loadGraphModel tf.startThread
  tf.toDLPack tf.wrapMemory tf.MillraceError nn.Module`,
);

const MOUNTING = FUNCTION_CALLS.find(([name]) => name === "tf.mountOpenDal");

async function errorOf(run, args) {
  try {
    const result = run(...args);
    if (result !== PROMISE) await result;
  } catch (error) {
    return error ?? new Error("Nothing was thrown.");
  }
}

/** Gives `[place, junk, arguments]` for every way to spoil a good call. */
async function* spoilings(name, run, args) {
  for (const [at, good] of args.entries()) {
    for (const junk of JUNK) yield [`${name}[${at}]`, junk, args.with(at, junk)];
    if (Array.isArray(good) && good.length > 0) {
      for (const junk of JUNK) yield [`${name}[${at}][0]`, junk, args.with(at, good.with(0, junk))];
    }
    if (!isOptions(good)) continue;
    const error = await errorOf(run, args.with(at, options({ ...good, misspelt: 1 })));
    const [, known] = /unknown option "misspelt"\. The options are (.*)\./.exec(error?.message) ?? [];
    assert.ok(known, `${name} must refuse an unknown option, but gave ${error}`);
    for (const key of known.split(", ")) {
      for (const junk of JUNK) yield [`${name}.${key}`, junk, args.with(at, { ...good, [key]: junk })];
    }
  }
}

async function faultsOf([name, run, args]) {
  const unspoilt = await errorOf(run, args);
  if (unspoilt) return [`${name}: the good call gave ${unspoilt}`];
  const faults = [];
  for await (const [place, junk, spoilt] of spoilings(name, run, args)) {
    const error = await errorOf(run, spoilt);
    const isClear = error instanceof tf.MillraceError && (error.code !== "INTERNAL" || name === INTERNAL_IN_TENSORFLOW);
    if (error && !isClear) faults.push(`${place} = ${describe(junk)}: ${error}`);
    if (!error && junk === PROMISE && !TAKE_ANYTHING.has(place)) faults.push(`${place} takes a promise.`);
  }
  return faults;
}

test("junk arguments give a MillraceError", async (t) => {
  const home = process.cwd();
  t.after(() => process.chdir(home));
  process.chdir(scratchFolder(t));
  const calls = [...FUNCTION_CALLS, ...(await statefulCalls())];
  const faults = [];
  for (const call of calls.filter((one) => one !== MOUNTING)) faults.push(...(await faultsOf(call)));
  assert.equal(faults.join("\n"), "");

  const covered = new Set([...calls.map(([name]) => name.replace(/#.*/, "")), ...TESTED_ELSEWHERE]);
  const namesOf = (holder, path) =>
    typeof holder === "function"
      ? [path]
      : Object.keys(holder).flatMap((key) => namesOf(holder[key], `${path}.${key}`));
  const uncovered = [...namesOf(tf, "tf"), ...namesOf(nn, "nn"), ...namesOf(data, "data")].filter(
    (name) => !covered.has(name),
  );
  assert.deepEqual(uncovered, []);
});

test("junk arguments to mountOpenDal give a MillraceError", NEEDS_OPENDAL, async () => {
  assert.deepEqual(await faultsOf(MOUNTING), []);
});
