// Where a random op gets its Philox stream: from a seed, from a key and a counter, or from the global state.
// Most distributions exist as one op for each source.

import { xor } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs, Op, Operand, StateUse } from "../../core/op.ts";
import { isKnown, showShape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { nextDraw } from "../../runtime/random-state.ts";
import { requireRank, requireShape } from "../shape-support.ts";
import { type Stream, storedWords, streamOfSeed, streamOfState } from "./lowered-philox.ts";
import { Philox, SEED_KEY, wordsOf } from "./philox.ts";

type ByName<T> = Readonly<Record<string, T>>;

export interface StreamSource {
  readonly inputs: ByName<string>;
  /** Seeds, keys and counters are data, so that a new one compiles nothing. */
  readonly hostInputs: readonly never[];
  readonly state?: StateUse;
  check(inputs: ByName<Operand>): void;
  stream(inputs: ByName<Value>, attrs: Attrs, lowerer: Lowerer): Stream;
  generator(inputs: ByName<HostTensor>, attrs: Attrs): Philox;
}

export const SEED_TYPE = attr.type(INDICES, "int64");
export const SEED_ATTRS = { seed: attr.int(0), seed2: attr.int(0) };

/** Whether the op takes its numbers from the global sequence. */
export const isRandomDraw = ({ attrs }: Op): boolean => attrs.seed2 === SEED_ATTRS.seed2;

/** TensorFlow's numbers for its generators. */
export const PHILOX = 1;
const AUTO_SELECT = 3;

export function requirePhilox(alg: Operand): void {
  requireShape("alg", alg, []);
  const id = isKnown(alg.rank) ? alg.partialValues[0] : Number.NaN;
  if (isKnown(id) && id !== PHILOX && id !== AUTO_SELECT) {
    throw invalidArgument(`alg must be ${PHILOX} (Philox) or ${AUTO_SELECT} (automatic), but is ${id}.`);
  }
}

export const SEEDED: StreamSource = {
  inputs: { seed: "Tseed" },
  hostInputs: [],
  check: ({ seed }) => requireShape("seed", seed, [2]),
  stream: ({ seed }) => streamOfSeed(seed),
  generator: ({ seed }) => Philox.fromSeed(seed.data),
};

export const KEYED: StreamSource = {
  inputs: { key: "uint64", counter: "uint64", alg: "int32" },
  hostInputs: ["alg" as never],
  check: ({ key, counter, alg }) => {
    requireShape("key", key, [1]);
    if (isKnown(counter.rank) && requireRank("counter", counter, 1)[0] < 2) {
      throw invalidArgument(`counter must have 2 or more elements, but has shape ${showShape(counter.shape)}.`);
    }
    requirePhilox(alg);
  },
  stream: ({ key, counter }) => ({ key: storedWords(key, 2), counter: storedWords(counter, 4) }),
  generator: ({ key, counter }) => new Philox(wordsOf(key.data), wordsOf(counter.data)),
};

/** What an op's `seed` and `seed2` attributes change in the global key. */
function keyChange({ seed, seed2 }: Attrs): Uint32Array {
  return new Philox(SEED_KEY, wordsOf([Number(seed), Number(seed2)])).nextBlock();
}

export const STATEFUL: StreamSource = {
  inputs: {},
  hostInputs: [],
  state: "reads",
  check: () => undefined,
  stream: (_, attrs, lowerer) => {
    const { key, counter } = streamOfState(lowerer.nextRandomDraw());
    const change = keyChange(attrs);
    return { key: key.map((half, at) => xor(half, change[at])), counter, anyOrder: true };
  },
  generator: (_, attrs) => {
    const [key0, key1, counter2, counter3] = wordsOf(nextDraw());
    const change = keyChange(attrs);
    return new Philox([key0 ^ change[0], key1 ^ change[1]], [0, 0, counter2, counter3]);
  },
};
