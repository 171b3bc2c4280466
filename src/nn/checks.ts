// Checks of what users give to layers, optimizers and the training loop.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { describe } from "../core/describe.ts";
import { isFloat } from "../core/dtype.ts";
import { invalidArgument } from "../core/errors.ts";
import { isKnown, showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { dimsOf } from "../ops/gradient-support.ts";

const RANGES = {
  "a positive integer": (value: number) => Number.isSafeInteger(value) && value > 0,
  "an integer from 0 up": (value: number) => Number.isSafeInteger(value) && value >= 0,
  "an integer": Number.isSafeInteger,
  "a positive number": (value: number) => Number.isFinite(value) && value > 0,
  "a number from 0 up": (value: number) => Number.isFinite(value) && value >= 0,
  "in [0, 1)": (value: number) => value >= 0 && value < 1,
};

/** Checks each of the named numbers that is not undefined. */
export function checkNumbers(caller: string, range: keyof typeof RANGES, named: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(named)) {
    if (value !== undefined) checkNumber(caller, range, name, value);
  }
}

export function checkNumber(caller: string, range: keyof typeof RANGES, name: string, value: unknown): number {
  if (typeof value === "number" && RANGES[range](value)) return value;
  throw invalidArgument(`${caller}: ${name} must be ${range}, but got ${describe(value)}.`);
}

export function checkFunctions(caller: string, named: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(named)) {
    if (typeof value !== "function") {
      throw invalidArgument(`${caller}: ${name} must be a function, but got ${describe(value)}.`);
    }
  }
}

/** Probabilities would be squashed a second time. Only a traced tensor tells which op made it. */
export function asLogits(caller: string, logits: TensorLike, squashedBy: "Sigmoid" | "Softmax"): Tensor {
  const tensor = toTensor(logits);
  let maker = tensor.symbol?.edge.node;
  while (maker && ["Identity", "Reshape", "Squeeze"].includes(maker.op.name)) maker = maker.inputs[0].node;
  if (maker?.op.name !== squashedBy) return tensor;
  throw invalidArgument(
    `${caller}: it takes logits, but got what ${squashedBy} made of them. Leave that activation out.`,
  );
}

/** A layer's variables were made for the channels of its first input. */
export function requireSameChannels(channels: number, first: number): void {
  if (channels === first) return;
  throw invalidArgument(`the input's last size is ${channels}, but it was ${first} in the first call.`);
}

/** The input of a layer whose variables depend on the size of the last axis, and that size. */
export function withChannels(input: TensorLike, leastRank = 1, mostRank = Infinity): { x: Tensor; channels: number } {
  const x = toTensor(input);
  const shape = dimsOf(x);
  if (!isFloat(x.dtype)) throw invalidArgument(`the input must be floats, but is ${x.dtype}. Cast it first.`);
  if (shape.length < leastRank || shape.length > mostRank) {
    const wanted = leastRank === mostRank ? leastRank : `${leastRank} or more`;
    throw invalidArgument(`the input must have rank ${wanted}, but has shape ${showShape(shape)}.`);
  }
  const channels = shape[shape.length - 1];
  if (!isKnown(channels)) throw invalidArgument(`the last size of the input ${showShape(shape)} must be known.`);
  return { x, channels };
}
