// What an argument or an option may be. A rule is stated where the value is used, and words its own refusal.

import { describe } from "./describe.ts";
import { ALL_DTYPES } from "./dtype.ts";
import { invalidArgument, type MillraceError } from "./errors.ts";
import { isPlainObject } from "./nest.ts";

export interface Rule {
  accepts(value: unknown): boolean;
  /** Completes "must be". */
  wanted(): string;
  /** Whether a refusal gives only the type of a value, since that may be a secret. */
  readonly isDiscreet?: boolean;
}

/** NaN is never in range, and an infinity only where `least` or `most` names it. */
interface Range {
  readonly least?: number;
  readonly above?: number;
  readonly most?: number;
  readonly below?: number;
}

function isInRange(value: number, { least, above, most, below }: Range, isOrdinary: typeof Number.isFinite): boolean {
  if (!isOrdinary(value)) return value === least || value === most;
  const isHighEnough = value >= (least ?? -Infinity) && value > (above ?? -Infinity);
  return isHighEnough && value <= (most ?? Infinity) && value < (below ?? Infinity);
}

function showRange(noun: string, { least, above, most, below }: Range): string {
  const [hasLeast, hasMost] = [Number.isFinite(least), Number.isFinite(most)];
  if (hasLeast && hasMost) return `${noun} from ${least} to ${most}`;
  const bounds = [
    hasLeast && `from ${least} up`,
    above !== undefined && `above ${above}`,
    hasMost && `at most ${most}`,
    below !== undefined && `below ${below}`,
  ];
  const range = `${noun} ${bounds.filter((bound) => bound).join(" and ")}`.trimEnd();
  return most === Infinity ? `${range}, or Infinity` : range;
}

const numberRule = (noun: string, range: Range, isOrdinary: typeof Number.isFinite): Rule => ({
  accepts: (value) => typeof value === "number" && isInRange(value, range, isOrdinary),
  wanted: () => showRange(noun, range),
});

const satisfying = (wanted: string, accepts: Rule["accepts"]): Rule => ({ accepts, wanted: () => wanted });

const oneOf = (choices: readonly unknown[]): Rule => ({
  accepts: (value) => choices.includes(value),
  wanted: () => `one of ${choices.join(", ")}`,
});

/** The longest delay that a timer honours. */
export const LONGEST_DELAY_MS = 2 ** 31 - 1;

export const is = {
  flag: satisfying("true or false", (value) => typeof value === "boolean"),
  text: { ...satisfying("a string", (value) => typeof value === "string"), isDiscreet: true },
  callback: { ...satisfying("a function", (value) => typeof value === "function"), isDiscreet: true },
  name: satisfying("a string that is not empty", (value) => typeof value === "string" && value !== ""),
  plainObject: satisfying("an object", isPlainObject),
  array: satisfying("an array", Array.isArray),
  signal: satisfying("an AbortSignal", (value) => value instanceof AbortSignal),
  dtype: oneOf(ALL_DTYPES),
  number: (range: Range = {}): Rule => numberRule("a number", range, Number.isFinite),
  integer: (least?: number, most?: number): Rule => numberRule("an integer", { least, most }, Number.isSafeInteger),
  milliseconds: (least = 0): Rule => is.number({ least, most: LONGEST_DELAY_MS }),
  oneOf,
  /** For an option that takes null for its default, as Keras's do. */
  orNull: (rule: Rule): Rule => ({ ...rule, accepts: (value) => value === null || rule.accepts(value) }),
  satisfying,
  /** For what is checked as it is converted, or by the op that takes it: tensors, shapes, axes. */
  checkedInUse: satisfying("anything", () => true),
};

export function refusal(name: string, value: unknown, rule: Rule): MillraceError {
  const isHidden = rule.isDiscreet && value !== undefined && (typeof value !== "object" || Array.isArray(value));
  const found = isHidden ? `of type ${Array.isArray(value) ? "array" : typeof value}` : describe(value);
  return invalidArgument(`${name} must be ${rule.wanted()}, but is ${found}.`);
}

/** Gives the value back, if it keeps the rule. */
export function check<T>(name: string, value: T, rule: Rule): T {
  if (!rule.accepts(value)) throw refusal(name, value, rule);
  return value;
}
