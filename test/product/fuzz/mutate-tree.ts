// Mutations of a parsed protobuf message or JSON document, in place. Most put a value where one of its kind stood, so
// that the result still parses and gets as far as the code that gives it meaning.

import { getOrCreate } from "../../../src/core/arrays.ts";
import { describe } from "../../../src/core/describe.ts";
import type { Dice } from "../../ops/suite/dice.ts";
import { type Mutator, mutateBytes, ODD_INTEGERS } from "./mutate-bytes.ts";

/** A file that the worker puts beside the folder of each trial. */
export const DECOY = "outside.txt";

const ODD_NAMES = [
  "",
  "__proto__",
  "constructor",
  "toString",
  ":",
  "^",
  "é😀",
  "\0",
  ".",
  `../${DECOY}`,
  `../../${DECOY}`,
];
const ODD_SUFFIXES = [":0", ":1", ":9", ":-1", ":4294967296", ":output:1", ":x:y:z", "/", "_1"];
/** Stands for a value that is too deep for `JSON.stringify`. */
export const DEEP_VALUE = "a deep value";
const ODD_JSON = [
  DEEP_VALUE,
  DEEP_VALUE,
  null,
  true,
  0,
  -1,
  0.5,
  1e300,
  "",
  "1",
  [],
  [[]],
  [null],
  {},
  { length: 1e9 },
  { toString: 1 },
];

interface Slot {
  readonly holder: object;
  readonly key: string;
}

const isBranch = (value: unknown): value is object =>
  typeof value === "object" && value !== null && !(value instanceof Uint8Array);

/** Every place that holds a value, by the field that it belongs to. */
function slotsOf(holder: object, field = "", slots = new Map<string, Slot[]>()): Map<string, Slot[]> {
  for (const [key, value] of Object.entries(holder)) {
    if (key.startsWith("$") || key === "case" || value === undefined) continue;
    const isItem = Array.isArray(holder) || value?.$typeName !== undefined;
    const part = holder.case ?? (isItem ? "*" : key);
    const own = holder.$typeName ? `${holder.$typeName}.${key}` : `${field.split(".").slice(-2).join(".")}.${part}`;
    getOrCreate(slots, own, () => []).push({ holder, key });
    if (isBranch(value)) slotsOf(value, own, slots);
  }
  return slots;
}

function oddName(old: string, dice: Dice): string {
  return dice.pick([dice.pick(ODD_NAMES), old + dice.pick(ODD_SUFFIXES), `^${old}`, old.replace(/:[^:]*$/, "")]);
}

function oddList(old: readonly unknown[], dice: Dice): unknown[] {
  if (old.length === 0 || dice.oneIn(6)) return [];
  const [at, copy] = [dice.below(old.length), structuredClone(dice.pick(old))];
  return dice.pick([old.toSpliced(at, 1), old.toSpliced(at, 0, copy), old.with(at, copy), old.toReversed()]);
}

/** Drops or renames one entry. */
function oddMap(old: object, dice: Dice): object {
  const entries = Object.entries(old);
  const [removed] = entries.splice(dice.below(entries.length), 1);
  if (removed && dice.oneIn(2)) entries.push([oddName(removed[0], dice), removed[1]]);
  return Object.fromEntries(entries);
}

function oddValue(old: unknown, mutator: Mutator): unknown {
  const { dice } = mutator;
  const near = dice.pick([-1, 1]);
  if (typeof old === "boolean") return !old;
  if (typeof old === "bigint") return dice.oneIn(3) ? old + BigInt(near) : dice.pick(ODD_INTEGERS);
  if (typeof old === "number") return dice.pick([old + near, dice.below(24), Number(dice.pick(ODD_INTEGERS))]);
  if (typeof old === "string") return /^-?\d+$/.test(old) ? String(dice.pick(ODD_INTEGERS)) : oddName(old, dice);
  if (old instanceof Uint8Array) return dice.oneIn(2) ? Buffer.from(dice.pick(ODD_NAMES)) : mutateBytes(old, mutator);
  if (Array.isArray(old)) return oddList(old, dice);
  if (!isBranch(old) || "$typeName" in old) return undefined;
  return "case" in old ? { case: undefined } : oddMap(old, dice);
}

/** @param isTyped Whether each place takes only one type of value, as in a protobuf message. */
export function mutateTree(root: object, mutator: Mutator, isTyped: boolean): void {
  const { dice, log } = mutator;
  // Choosing the field first gives a rare one, such as an asset's name, as many trials as a node's inputs get.
  const [field, slots] = dice.pick([...slotsOf(root)]) ?? [];
  if (!slots) return;
  const [{ holder, key }, donor] = [dice.pick(slots), dice.pick(slots)];
  const old = holder[key];
  if (!isTyped && dice.oneIn(3)) holder[key] = structuredClone(dice.pick(ODD_JSON));
  else if (donor.holder[donor.key] !== old && dice.oneIn(2)) holder[key] = structuredClone(donor.holder[donor.key]);
  else holder[key] = oddValue(old, mutator);
  const [before, after] = [old, holder[key]].map((value) => (isBranch(value) ? typeof value : describe(value)));
  log.push(`${field} at ${key}: ${before} becomes ${after}`);
}
