// The calls that the property test makes. Most are recorded cases with a few mutations, since a call that is nearly
// valid gets past the first checks. The rest follow only the op's signature.

import * as tf from "millrace";
import { times } from "../../../../src/core/arrays.ts";
import { isDType } from "../../../../src/core/dtype.ts";
import { readElements } from "../../../../src/core/elements.ts";
import type { Op } from "../../../../src/core/op.ts";
import { dtypesOf } from "../../../../src/core/signature.ts";
import { type Case, unpack, unpackAttrs } from "../cases.ts";
import type { Dice } from "../dice.ts";
import {
  arbitraryAttr,
  arbitraryDType,
  arbitraryShape,
  arbitraryTensor,
  oddElement,
  tensorFrom,
  VALUE_DTYPES,
} from "./arbitrary.ts";

export interface Trial {
  inputs: tf.Tensor[];
  readonly attrs: Record<string, unknown>;
  readonly steps?: Case["steps"];
}

type Mutation = (trial: Trial, op: Op, dice: Dice) => void;

/** Sizes at and beside the widths of vectors and tiles. */
const SIZES = [0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33];
/** These span several tiles, and are slow on the reference target. */
const LARGE_SIZES = [31, 48, 65, 97, 130, 257];

function elementsOf(x: tf.Tensor): ArrayLike<unknown> {
  return x.storage.objects ?? readElements(x.storage, x.dtype).slice();
}

/** Repeats or drops elements to fill another shape. */
function refill(x: tf.Tensor, shape: tf.Shape, dice: Dice): tf.Tensor {
  const elements = elementsOf(x);
  if (elements.length === 0) return arbitraryTensor(dice, x.dtype, shape);
  return tensorFrom(x.dtype, shape, (at) => elements[at % elements.length]);
}

function ofOneInput(change: (x: tf.Tensor, dice: Dice) => tf.Tensor): Mutation {
  return ({ inputs }, _, dice) => {
    const at = dice.below(inputs.length);
    if (VALUE_DTYPES.includes(inputs[at]?.dtype)) inputs[at] = change(inputs[at], dice);
  };
}

const plantOddElement = ofOneInput((x, dice) => {
  const elements = elementsOf(x);
  const chosen = dice.below(elements.length);
  return tensorFrom(x.dtype, x.sizes, (at) => (at === chosen ? oddElement(dice, x.dtype) : elements[at]));
});

const changeShape = ofOneInput((x, dice) => {
  const axis = dice.below(x.sizes.length + 1);
  const edited = x.sizes.toSpliced(axis, dice.below(2), ...times(dice.below(2), () => dice.below(4)));
  return refill(x, dice.oneIn(4) ? arbitraryShape(dice) : edited, dice);
});

/** Changes one size wherever it occurs, which usually keeps the call valid. */
const changeSizeEverywhere: Mutation = (trial, _, dice) => {
  const [from, to] = [dice.pick(trial.inputs.flatMap((x) => x.sizes)), dice.pick(dice.oneIn(8) ? LARGE_SIZES : SIZES)];
  trial.inputs = trial.inputs.map((x) => {
    const occurrences = x.sizes.filter((size) => size === from).length;
    const shape = x.sizes.map((size) => (size === from ? to : size));
    return occurrences > 0 && to ** occurrences < 2000 ? refill(x, shape, dice) : x;
  });
};

const changeDType: Mutation = (trial, op, dice) => {
  const name = dice.pick(
    Object.keys(op.attrs).filter((key) => isDType(trial.attrs[key]) && op.attrs[key].kind === "type"),
  );
  if (!name) return;
  const [from, to] = [trial.attrs[name], arbitraryDType(dice, op.attrs[name].allowed ?? VALUE_DTYPES)];
  trial.attrs[name] = to;
  const wanted = dtypesOf(
    op.inputs.filter(({ type }) => type in trial.attrs || isDType(type)),
    trial.attrs,
  );
  trial.inputs = trial.inputs.map((x, at) => {
    if (x.dtype !== from || ![to, "resource"].includes(wanted[at])) return x;
    const canCast = [x.dtype, to].every((dtype) => dtype !== "string" && VALUE_DTYPES.includes(dtype));
    return canCast ? x.cast(to) : arbitraryTensor(dice, to, x.sizes);
  });
};

const changeAttr: Mutation = ({ attrs }, op, dice) => {
  const lengths = op.inputs.map(({ lengthAttr }) => lengthAttr);
  const name = dice.pick(
    Object.keys(op.attrs).filter((key) => op.attrs[key].kind !== "type" && !lengths.includes(key)),
  );
  if (name) attrs[name] = arbitraryAttr(dice, op.attrs[name], attrs[name]);
};

const changeValues = ofOneInput((x, dice) => arbitraryTensor(dice, x.dtype, x.sizes));

const MUTATIONS = [
  plantOddElement,
  plantOddElement,
  changeValues,
  changeShape,
  changeSizeEverywhere,
  changeDType,
  changeAttr,
];

function fromSignature(op: Op, dice: Dice): Trial {
  const attrs: Record<string, unknown> = {};
  for (const [name, def] of Object.entries(op.attrs)) {
    attrs[name] = def.default !== undefined && !dice.oneIn(3) ? def.default : arbitraryAttr(dice, def);
  }
  for (const { lengthAttr } of op.inputs) if (lengthAttr) attrs[lengthAttr] = dice.below(4);
  const shared = arbitraryShape(dice);
  const shape = () => dice.pick([shared, [], arbitraryShape(dice)]);
  return { attrs, inputs: dtypesOf(op.inputs, attrs).map((dtype) => arbitraryTensor(dice, dtype, shape())) };
}

export function arbitraryTrial(op: Op, cases: readonly Case[], dice: Dice): Trial {
  if (cases.length === 0 || dice.oneIn(6)) return fromSignature(op, dice);
  const { inputs, attrs, steps, variables = [] } = dice.pick(cases);
  const trial = { inputs: inputs.map(unpack), attrs: unpackAttrs(attrs), steps };
  for (let left = dice.pick([1, 1, 2, 2, 3]); left > 0; left--) dice.pick(MUTATIONS)(trial, op, dice);
  for (const at of variables) {
    if (VALUE_DTYPES.includes(trial.inputs[at].dtype)) trial.inputs[at] = tf.variable(trial.inputs[at]).handle;
  }
  return trial;
}
