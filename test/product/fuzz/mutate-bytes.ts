// Mutations that know nothing of a format. Each gives the new contents, and adds what it did to a log.

import { times } from "../../../src/core/arrays.ts";
import type { Dice } from "../../ops/suite/dice.ts";

export interface Mutator {
  readonly dice: Dice;
  readonly log: string[];
}

export const ODD_INTEGERS = [-2, -1, 0, 1, 2, 3, 7, 255, 256, 65536, 2 ** 24, 2 ** 31 - 1, -(2 ** 31)]
  .map(BigInt)
  .concat(2n ** 31n, 2n ** 32n, 2n ** 53n, 2n ** 63n - 1n, -(2n ** 63n));

const ODD_BYTES = [0, 1, 0x7f, 0x80, 0xff];
const ODD_TOKENS = [..."(){}[]<>,:?*-%@#\"'\\\n", "", "__proto__", "constructor", "null", "1e999", "0x", "0xFF", "1.5"];
/** A type such as `f32` is one word, and the `x` between the sizes of an MLIR shape is another. */
const TOKEN = /(?<=[\d?*])x|[a-z_]\w*|\d+|\s+|./gis;
const TYPE_NAMES = ["i1", "i8", "i32", "i64", "ui8", "f16", "bf16", "f32", "f64", "complex<f32>", "!tf_type.string"];
const DEEP = 20_000;

function littleEndian(value: bigint, width: number): Uint8Array {
  return new Uint8Array(BigInt64Array.of(value).buffer, 0, width);
}

/** What to put at a place, and how many bytes it replaces. */
function editAt(bytes: Uint8Array, at: number, dice: Dice): [ArrayLike<number>, number] {
  const [from, length, width] = [dice.below(bytes.length), 1 + dice.below(16), dice.pick([2, 4, 8])];
  const piece = bytes.subarray(from, from + length);
  return dice.pick<[ArrayLike<number>, number]>([
    [[bytes[at] ^ (1 << dice.below(8))], 1],
    [[bytes[at] + dice.pick([-1, 1])], 1],
    [[dice.pick(ODD_BYTES)], 1],
    [[dice.below(256)], 1],
    [littleEndian(dice.pick(ODD_INTEGERS), width), width],
    [piece, piece.length],
    [piece, 0],
    [[], dice.oneIn(3) ? bytes.length : length],
  ]);
}

export function mutateBytes(bytes: Uint8Array, { dice, log }: Mutator): Uint8Array {
  // Headers and footers are a small part of a file, and hold most of its structure.
  const near = dice.below(Math.min(bytes.length, 128));
  const at = Math.max(0, dice.pick([near, bytes.length - 1 - near, ...times(2, () => dice.below(bytes.length))]));
  const [inserted, removed] = editAt(bytes, at, dice);
  log.push(`${removed} bytes at ${at} become [${Uint8Array.from(inserted)}]`);
  return Buffer.concat([bytes.subarray(0, at), Uint8Array.from(inserted), bytes.subarray(at + removed)]);
}

const kindOf = (token: string) => [/^\d/, /^[a-z_]/i, /^\s/].findIndex((start) => start.test(token));

/** Wraps text in more brackets than a recursive reader has stack for. */
export function nested(text: string, dice: Dice): string {
  const [open, close] = dice.pick([
    ["[", "]"],
    ["[", "]"],
    ["(", ")"],
    ['{"a":', "}"],
  ]);
  return open.repeat(DEEP) + text + close.repeat(DEEP);
}

function otherToken(tokens: readonly string[], at: number, dice: Dice): string {
  const old = tokens[at];
  if (dice.oneIn(40)) return nested(old, dice);
  if (dice.oneIn(40)) return old.repeat(DEEP);
  if (dice.oneIn(8)) return dice.pick(ODD_TOKENS);
  if (TYPE_NAMES.includes(old)) return dice.pick(TYPE_NAMES);
  if (/^\d/.test(old) && dice.oneIn(2)) return String(dice.oneIn(2) ? dice.below(5) : dice.pick(ODD_INTEGERS));
  const alike = [...tokens.keys()].filter((other) => kindOf(tokens[other]) === kindOf(old) && tokens[other] !== old);
  // One that has the same neighbours plays the same part, so the text still parses.
  const fitting = alike.filter((other) => [-1, 1].every((side) => tokens[other + side] === tokens[at + side]));
  return tokens[dice.pick(dice.oneIn(4) ? alike : fitting)] ?? old;
}

/** Changes a word, a number or a sign, in one place or in all, or moves a line. */
export function mutateText(bytes: Uint8Array, { dice, log }: Mutator): Uint8Array {
  const text = Buffer.from(bytes).toString("latin1");
  const movesLine = dice.oneIn(10);
  const pieces = (movesLine ? text.split(/(?<=\n)/) : text.match(TOKEN)) ?? [""];
  const places = [...pieces.keys()].filter((at) => pieces[at].trim());
  const [numbers, words] = [/^\d/, /^\w/].map((start) => places.filter((at) => start.test(pieces[at])));
  const at = dice.pick(dice.pick([numbers, numbers, words, words, words, places])) ?? 0;
  const old = pieces[at];
  pieces[at] = movesLine ? dice.pick(["", old]) + dice.pick(["", dice.pick(pieces)]) : otherToken(pieces, at, dice);
  if (!movesLine && pieces[at].length < DEEP && dice.oneIn(3)) {
    log.push("everywhere");
    for (const other of places) if (pieces[other] === old) pieces[other] = pieces[at];
  }
  const [before, after] = [pieces.slice(Math.max(0, at - 8), at).join(""), pieces[at]];
  log.push(`after ${JSON.stringify(before.slice(-40))}, ${old.slice(0, 40)} becomes ${after?.slice(0, 40)}`);
  return Buffer.from(pieces.join(""), "latin1");
}
