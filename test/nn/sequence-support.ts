// Runs a layer over sequences in each way that a user may.

import * as tf from "millrace";
import { assertLayerAgrees, recordedFromKeras, tensorOf } from "./keras-support.ts";

export const recorded = recordedFromKeras("sequences");

/** All but the last size are open. */
export const openSpec = ({ dtype, shape }) => ({ dtype, shape: shape.map(() => null).with(-1, shape.at(-1)) });

/** Keras keeps the heads on an axis of their own, so its weights have the same elements in other shapes. */
function inShapesOf(variables, { weights, gradients, ...others }) {
  const reshaped = (list) => list.map((one, at) => ({ ...one, shape: variables[at].shape }));
  const ofInputs = gradients.slice(0, gradients.length - weights.length);
  const ofWeights = gradients.slice(ofInputs.length);
  return { ...others, weights: reshaped(weights), gradients: [...ofInputs, ...reshaped(ofWeights)] };
}

/** To save time, a case at an even place runs op by op, and one at an odd place in a trace with open sizes. */
export function assertCaseAgrees(at, answers, layer, call, { joinsHeads = false } = {}) {
  const open = tf.function(call, { inputSignature: answers.inputs.map(openSpec) });
  const way = at % 2 === 0 ? call : open;
  way(...answers.inputs.map(tensorOf));
  assertLayerAgrees(joinsHeads ? inShapesOf(layer.variables, answers) : answers, layer, { call: way });
}

export function assignRecorded(layer, weights) {
  for (const [at, variable] of layer.variables.entries()) {
    variable.assign(tensorOf(weights[at]).reshape(variable.shape));
  }
}
