// Ops that make keys and counters, or advance those that a variable holds.

import { concat } from "../../compiler/ir/assemble.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import { fill, slice } from "../../compiler/ir/map.ts";
import { or, shiftLeft, shiftRight } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { showShape } from "../../core/shape.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { requireShape } from "../shape-support.ts";
import { currentValue } from "../state/variables.ts";
import { addToCounter, mapGroups, storedWords, streamOfSeed } from "./lowered-philox.ts";
import { PHILOX, requirePhilox, SEED_TYPE, SEEDED } from "./sources.ts";

function joinWords(words: readonly Expr[], dtype: DType): Value {
  return mapGroups(1, "uint32", () => words).reinterpret(dtype, [words.length / 2]);
}

function keyAndCounter(seed: Value): Value[] {
  const { key, counter } = streamOfSeed(seed);
  return [joinWords(key, "uint64"), joinWords(counter, "uint64")];
}

const algorithm = (): Value => fill([], PHILOX, "int32");

defineOp("StatelessRandomGetKeyCounter", {
  inputs: { seed: "Tseed" },
  outputs: { key: "uint64", counter: "uint64" },
  attrs: { Tseed: SEED_TYPE },
  shape: (inputs) => {
    SEEDED.check(inputs);
    return [[1], [2]];
  },
  lower: ({ seed }) => keyAndCounter(seed),
});

defineOp("StatelessRandomGetKeyCounterAlg", {
  inputs: { seed: "Tseed" },
  outputs: { key: "uint64", counter: "uint64", alg: "int32" },
  attrs: { Tseed: SEED_TYPE },
  shape: (inputs) => {
    SEEDED.check(inputs);
    return [[1], [2], []];
  },
  lower: ({ seed }) => [...keyAndCounter(seed), algorithm()],
});

defineOp("StatelessRandomGetAlg", {
  inputs: {},
  outputs: { alg: "int32" },
  shape: () => [],
  lower: algorithm,
});

/** A generator's variable holds two integers of counter, then the key. */
const STATE_SIZE = 3;
/** Each number that a generator hands out has 2^8 blocks set aside. */
const RESERVED_BITS = 8;

defineOp("RngReadAndSkip", {
  inputs: { resource: "resource", alg: "int32", delta: "uint64" },
  outputs: { value: "int64" },
  hostInputs: ["alg"],
  state: "writes",
  shape: ({ alg, delta }) => {
    requirePhilox(alg);
    requireShape("delta", delta, []);
    return [STATE_SIZE];
  },
  lower: ({ resource, delta }, _, lowerer) => {
    const state = currentValue(lowerer, resource, "int64");
    if (state.rank !== 1 || state.size < STATE_SIZE) {
      throw invalidArgument(
        `the state must be a vector of ${STATE_SIZE} or more integers, but has shape ${showShape(state.shape)}.`,
      );
    }
    const [low, high] = storedWords(delta, 2);
    const blocksHigh = or(shiftLeft(high, RESERVED_BITS), shiftRight(low, 32 - RESERVED_BITS));
    const [first, ...upper] = addToCounter(storedWords(state, 4), shiftLeft(low, RESERVED_BITS));
    const counter = joinWords([first, ...addToCounter(upper, blocksHigh)], "int64");
    lowerer.assign(resource, concat([counter, slice(state, [2], [state.size - 2])], 0));
    return slice(state, [0], [STATE_SIZE]);
  },
});
