// Saved graphs name inputs, outputs and attributes, and leave out defaults, so ours must be TensorFlow's.

import assert from "node:assert/strict";
import { test } from "node:test";
import "millrace";
import { ask } from "../../../scripts/record-op-cases/tensorflow.ts";
import { type ArgDef, allOps, type Op } from "../../../src/core/op.ts";
import { packAttrs } from "../../ops/suite/cases.ts";

function signatureOf({ inputs, outputs, attrs }: Op) {
  const describeArg = ({ name, type, isList, lengthAttr = "" }: ArgDef) => ({ name, type, isList, lengthAttr });
  const described = Object.entries(attrs).map(([name, { kind, isList, default: fallback }]) => {
    const round = (item: unknown) => (kind === "float" ? Math.fround(item as number) : item);
    const value = isList && fallback ? (fallback as unknown[]).map(round) : round(fallback);
    return [
      name,
      { kind: isList ? `list(${kind})` : kind, ...(fallback !== undefined && packAttrs({ default: value })) },
    ];
  });
  return { inputs: inputs.map(describeArg), outputs: outputs.map(describeArg), attrs: Object.fromEntries(described) };
}

const ops = allOps();
const theirs = ask<object | null>(ops.map(({ name }) => ({ signature: name })));

ops.forEach((op, at) => {
  test(op.name, () => assert.deepEqual(signatureOf(op), theirs[at]));
});
