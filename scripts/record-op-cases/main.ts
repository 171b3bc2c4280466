// `npm run record:ops` has real TensorFlow answer every case in test/fixtures/ops again. The calls of written.jsonl
// come from test/ops/suite/written; the other files hold their own.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Case, FIXTURES, fixtureFiles, type Packed, readCases } from "../../test/ops/suite/cases.ts";
import { writtenCalls } from "../../test/ops/suite/written/all.ts";
import type { WrittenCall } from "../../test/ops/suite/written/build.ts";
import { type Answer, ask, type Question, withAllAttrs } from "./tensorflow.ts";

const WRITTEN = "written.jsonl";

type Tensors = readonly (Packed | null)[];
type Pending = Case & Question & Pick<WrittenCall, "unspecified">;

/** What was left uncompared stays so. */
function keepGaps(fresh: Tensors, old: Tensors = [], unspecified: readonly number[] = []): Tensors {
  return fresh.map((tensor, at) => (old[at] === null || unspecified.includes(at) ? null : tensor));
}

function answered(old: Pending, { outputs, grad, error, message }: Answer): Case {
  const { id, op, attrs, inputs, variables, steps } = old;
  if (message && !old.error) console.warn(`${op} ${id}: ${message}`);
  return {
    id,
    op,
    attrs,
    inputs,
    variables,
    steps,
    outputs: outputs && keepGaps(outputs, old.outputs, old.unspecified),
    grad: grad?.dx.some((dx) => dx) ? { dy: grad.dy, dx: keepGaps(grad.dx, old.grad?.dx) } : undefined,
    error,
  };
}

const files = new Map<string, Pending[]>([[WRITTEN, writtenCalls().map(withAllAttrs)]]);
for (const file of fixtureFiles().filter((name) => name !== WRITTEN)) {
  const cases = readCases(file).map((one) => ({ ...one, dy: one.grad?.dy }));
  files.set(file, cases);
}

const answers = ask<Answer>([...files.values()].flat());
for (const [file, cases] of files) {
  const lines = answers.splice(0, cases.length).map((answer, at) => JSON.stringify(answered(cases[at], answer)));
  writeFileSync(join(FIXTURES, file), lines.map((line) => `${line}\n`).join(""));
  console.log(`${file}: ${lines.length} cases`);
}
