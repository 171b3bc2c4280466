// Softmax and the losses built on it. All subtract each row's maximum first, so that exp never overflows.

import { broadcastTo, elementwise, map, toIndex } from "../../compiler/ir/map.ts";
import { cast, div, equal, exp, isWithin, log, mul, select, sub } from "../../compiler/ir/math.ts";
import { reduceAxes } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { AT, ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { call } from "../../core/dispatch.ts";
import { FLOATS, INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { broadcastShapes, isKnown, showShape, sizesAgree } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { sumToShapeOf } from "../gradient-support.ts";
import { requireRank, shapeOfRank } from "../shape-support.ts";
import { widened } from "./support.ts";

interface Rows {
  /** The logits less their row's maximum. */
  readonly shifted: Value;
  readonly exponentials: Value;
  readonly totals: Value;
}

function exponentiate(logits: Value): Rows {
  const [x, last] = [widened(logits), [logits.rank - 1]];
  const shifted = elementwise([x, reduceAxes("max", x, last, true)], sub);
  const exponentials = elementwise([shifted], exp);
  return { shifted, exponentials, totals: reduceAxes("add", exponentials, last, true) };
}

function probabilities({ exponentials, totals }: Rows): Value {
  return elementwise([exponentials, elementwise([totals], (total) => div(1, total))], mul);
}

function logProbabilities({ shifted, totals }: Rows): Value {
  return elementwise([shifted, elementwise([totals], log)], sub);
}

const rowSums = (x: Tensor): Tensor => x.sum({ axis: -1, keepDims: true });
const softmaxGradient = (dy: Tensor, y: Tensor): Tensor => dy.sub(rowSums(dy.mul(y))).mul(y);

defineOp("Softmax", {
  inputs: { logits: "T" },
  outputs: { softmax: "T" },
  attrs: { T: attr.type(FLOATS) },
  takesOpenSizes: true,
  shape: ({ logits }) => requireRank("logits", logits, 1, Infinity),
  lower: ({ logits }) => probabilities(exponentiate(logits)),
  grad: (dy, _, { outputs }) => ({ logits: softmaxGradient(dy, outputs.softmax) }),
});

defineOp("LogSoftmax", {
  inputs: { logits: "T" },
  outputs: { logsoftmax: "T" },
  attrs: { T: attr.type(FLOATS) },
  takesOpenSizes: true,
  shape: ({ logits }) => requireRank("logits", logits, 1, Infinity),
  lower: ({ logits }) => logProbabilities(exponentiate(logits)),
  grad: (dy, _, { outputs }) => ({ logits: dy.sub(rowSums(dy).mul(outputs.logsoftmax.exp())) }),
});

/** `backprop` is the derivative of the loss, so a gradient arrives through it only in a second derivative. */
function logitsGradient([dLoss, dBackprop]: readonly (Tensor | null)[], logits: Tensor, backprop: Tensor): Tensor {
  const terms = [dLoss?.expandDims(-1).mul(backprop), dBackprop && softmaxGradient(dBackprop, logits.softmax())];
  return terms.flatMap((term) => term ?? []).reduce((a, b) => a.add(b));
}

defineOp("SoftmaxCrossEntropyWithLogits", {
  inputs: { features: "T", labels: "T" },
  outputs: { loss: "T", backprop: "T" },
  attrs: { T: attr.type(FLOATS) },
  takesOpenSizes: true,
  shape: ({ features, labels }) => {
    const shape = broadcastShapes(features.shape, labels.shape);
    if (shape.length !== 2) {
      throw invalidArgument(`features and labels must broadcast to a matrix, but give ${showShape(shape)}.`);
    }
    return [[shape[0]], shape];
  },
  lower: ({ features, labels }, _, { shapes: [, shape] }) => {
    const rows = exponentiate(broadcastTo(features, shape));
    const terms = elementwise([labels, logProbabilities(rows)], (label, logP) => mul(label, sub(0, logP)));
    return [reduceAxes("add", terms, [1]), elementwise([probabilities(rows), labels], sub)];
  },
  grad: (dys, { features, labels }, { outputs }) => ({
    features: () => sumToShapeOf(logitsGradient(dys, features, outputs.backprop), features),
    labels: () => dys[0] && sumToShapeOf(dys[0].expandDims(-1).mul(call("LogSoftmax", [features]).neg()), labels),
  }),
});

defineOp("SparseSoftmaxCrossEntropyWithLogits", {
  inputs: { features: "T", labels: "Tlabels" },
  outputs: { loss: "T", backprop: "T" },
  attrs: { T: attr.type(FLOATS), Tlabels: attr.type(INDICES, "int64") },
  takesOpenSizes: true,
  shape: ({ features, labels }) => {
    const [[rows, classes], [count]] = [shapeOfRank("features", features, 2), shapeOfRank("labels", labels, 1)];
    if (!sizesAgree(rows, count)) {
      throw invalidArgument(`features ${showShape([rows, classes])} has ${rows} rows, but there are ${count} labels.`);
    }
    if (classes === 0) throw invalidArgument(`features ${showShape([rows, classes])} must have at least one class.`);
    const batch = isKnown(rows) ? rows : count;
    return [[batch], [batch, classes]];
  },
  lower: ({ features, labels }, _, lowerer) => {
    const classes = features.shape[1];
    lowerer.require(
      labels,
      (label) => isWithin(label, classes),
      saying`labels[${AT}] is ${ELEMENT}, which is not in [0, ${classes}).`,
    );
    const rows = exponentiate(features);
    const softmax = probabilities(rows);
    const loss = map(labels.shape, ([row]) =>
      sub(log(rows.totals.at([row, 0])), rows.shifted.at([row, toIndex(labels.at([row]), classes)])),
    );
    const backprop = map(features.shape, ([row, column]) => {
      const probability = softmax.at([row, column]);
      return select(equal(cast(labels.at([row]), "int32"), column), sub(probability, 1), probability);
    });
    return [loss, backprop];
  },
  grad: (dys, { features }, { outputs }) => ({ features: logitsGradient(dys, features, outputs.backprop) }),
});
