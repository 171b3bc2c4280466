// What a checkpoint holds besides variables, as JSON under one key. The key is outside the graph of objects, so
// TensorFlow neither restores it nor misses it.

import { describe } from "../../core/describe.ts";
import { dataLoss, unimplemented } from "../../core/errors.ts";
import { fromLiteral } from "../../core/literal.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { RandomState } from "../../runtime/random-state.ts";

export const RUN_STATE_KEY = "_MILLRACE_STATE";

/** Rises when an older reader would restore something wrongly. */
const FORMAT_VERSION = 1;

export interface RunState {
  readonly random: RandomState;
  readonly metadata: unknown;
}

export function encodeRunState({ random, metadata }: RunState): Tensor {
  const decimals = { key: String(random.key), draws: String(random.draws) };
  return fromLiteral(JSON.stringify({ version: FORMAT_VERSION, random: decimals, metadata }));
}

export function decodeRunState(tensor: Tensor): RunState {
  let version: unknown;
  try {
    const state = JSON.parse(tensor.item<string>());
    const { random, metadata } = state;
    version = state.version;
    if (version === FORMAT_VERSION)
      return { random: { key: BigInt(random.key), draws: BigInt(random.draws) }, metadata };
  } catch (cause) {
    throw dataLoss(`"${RUN_STATE_KEY}" is malformed.`, { cause });
  }
  throw unimplemented(
    `the checkpoint has format version ${describe(version)}, but this Millrace reads version ${FORMAT_VERSION}.`,
  );
}
