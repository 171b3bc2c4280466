// Checks of options and other arguments. A name means the same wherever it is an option, so its type is stated once.

import { describe, describeKeys } from "./describe.ts";
import { checkDType } from "./dtype.ts";
import { invalidArgument, locating } from "./errors.ts";
import { isPlainObject } from "./nest.ts";
import { objectsWithin } from "./object-state.ts";
import { LONGEST_DELAY_MS, type Rule, refusal } from "./rules.ts";

interface Kind {
  readonly wanted: string;
  accepts(value: unknown): boolean;
}

const ofType = (type: string, wanted = `a ${type}`): Kind => ({ wanted, accepts: (value) => typeof value === type });
const allOf = (kind: Kind, names: string): [string, Kind][] => names.split(/\s+/).map((name) => [name, kind]);

const FLAG = ofType("boolean", "true or false");
const SIGNAL: Kind = { wanted: "an AbortSignal", accepts: (value) => value instanceof AbortSignal };
/** A Map is a nest to the rest of the code, but JSON would write it as empty. */
const WITHOUT_MAPS: Kind = {
  wanted: "JSON data, which has no Maps",
  accepts: (value) => !objectsWithin([value], () => false).some((object) => object instanceof Map),
};

/** Options that are not listed, such as tensors, sizes and choices, are checked where they are used. */
const KINDS: ReadonlyMap<string, Kind> = new Map([
  ...allOf(
    FLAG,
    `adjoint allowUnused anonymous antialias approximate async causal center clipBoxes compress dropRemainder
    dynamicSize exclusive fast fullMatrices goBackwards instanceMetadata isList keepDims loadConfig localOnly lower
    nesterov override overwrite pad padEnd padPerClass partialPivoting periodic persistent progress random
    replaceGlobal resetAfter returnSequences returnState reverse scientific shortest shuffle softPlacement staircase
    stateful traced trainable training transposeA transposeB unitForgetBias useBias watchAccessedVariables`,
  ),
  ...allOf(ofType("string"), "accessKeyId endpoint message name prefix region secretAccessKey service sessionToken"),
  ...allOf(ofType("function"), "deallocator dispose headers onEpoch onError onProgress onStep summary tangent"),
  ...allOf(
    ofType("number"),
    "inFlightLimit lowerEdgeHertz runs sampleRate timeoutMs tolerance upperEdgeHertz warmupRuns",
  ),
  ["signal", SIGNAL],
  ["metadata", WITHOUT_MAPS],
]);

/** The message shows the type and not the value, since some options are secrets. */
function checkKind(caller: string, name: string, kind: Kind | undefined, value: unknown): void {
  if (!kind || value === undefined || kind.accepts(value)) return;
  const found = typeof value === "object" && !Array.isArray(value) ? describe(value) : `of type ${typeof value}`;
  throw invalidArgument(`${caller}: ${name} must be ${kind.wanted}, but is ${found}.`);
}

/** For a flag that is not an option, or whose name is a number's elsewhere. */
export function checkFlag(caller: string, name: string, value: boolean | undefined): void {
  checkKind(caller, name, FLAG, value);
}

/** False for arrays, promises, signals, maps and tensors, any of which may be passed by mistake in place of options. */
function holdsOptions(value: unknown): boolean {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return false;
  return !(Symbol.toPrimitive in value || Symbol.toStringTag in value);
}

/** Every option of `T`, with what it may be. */
export type OptionRules<T> = { readonly [Name in keyof Required<T>]: Rule };

/**
 * Refuses options that `caller` does not have, or that break their rules. Either would otherwise be silently misread.
 * One that is undefined counts as left out.
 */
export function checkOptions<T extends object>(
  caller: string,
  options: T,
  rules: NoInfer<OptionRules<T>> | readonly (keyof T & string)[],
): T {
  if (Array.isArray(rules)) return checkListedOptions(caller, options, rules as (keyof T & string)[]);
  if (!holdsOptions(options)) {
    const some = Object.keys(rules).slice(0, 4).join(", ");
    throw invalidArgument(`${caller}: expected an options object such as { ${some} }, but got ${describe(options)}.`);
  }
  for (const name of Object.keys(options)) {
    if (!Object.hasOwn(rules, name)) {
      throw invalidArgument(`${caller}: unknown option "${name}". The options are ${Object.keys(rules).join(", ")}.`);
    }
    const value = options[name as keyof T];
    const rule = (rules as Record<string, Rule>)[name];
    if (value !== undefined && !rule.accepts(value)) throw refusal(`${caller}: ${name}`, value, rule);
  }
  return options;
}

/** Refuses options that `caller` does not have, or of the wrong type. Either would otherwise be silently misread. */
function checkListedOptions<T extends object>(caller: string, options: T, known: readonly (keyof T & string)[]): T {
  if (!holdsOptions(options)) {
    throw invalidArgument(
      `${caller}: expected an options object such as { ${known.slice(0, 4).join(", ")} }, but got ${describe(options)}.`,
    );
  }
  for (const name of Object.keys(options) as (keyof T & string)[]) {
    if (!known.includes(name)) {
      throw invalidArgument(`${caller}: unknown option "${name}". The options are ${known.join(", ")}.`);
    }
    const value = options[name];
    if (name === "dtype" && value !== undefined) locating(caller, () => checkDType(value));
    checkKind(caller, name, KINDS.get(name), value);
  }
  return options;
}

/** What `map`, `forEach` and `reduce` pass to a callback after its operands. */
function isIndexAndList([index, list, ...rest]: readonly unknown[]): boolean {
  return rest.length === 0 && Array.isArray(list) && Number.isInteger(index) && (index as number) in list;
}

/**
 * Refuses arguments after the last parameter, which JavaScript would drop. Every public function ends its parameters with
 * `...surplus: []` and starts with this, so that one written in another library's style cannot give a wrong value.
 */
export function checkNoSurplus(caller: string, surplus: readonly unknown[]): void {
  if (surplus.length === 0 || isIndexAndList(surplus)) return;
  const first = surplus.find((argument) => argument !== undefined);
  if (first === undefined) return;
  checkNoOptions(caller, first);
  throw invalidArgument(
    `${caller}: it takes no further argument, but got ${describe(first)}. Sizes and axes go in one array, ` +
      "and options, if it has any, in one object.",
  );
}

/** Refuses options where a function has none, for one that may be handed other things as a callback. */
export function checkNoOptions(caller: string, surplus: unknown): void {
  if (!isPlainObject(surplus)) return;
  throw invalidArgument(`${caller}: it has no options, but got ${describeKeys(surplus)}.`);
}

/** `readonly` binds only TypeScript. After this, assigning one of the properties throws, as it does for a getter. */
export function makeReadOnly<T extends object>(holder: T, ...names: (keyof T)[]): T {
  for (const name of names) Object.defineProperty(holder, name, { writable: false });
  return holder;
}

export function checkCallback(caller: string, callback: unknown): void {
  if (typeof callback === "function") return;
  throw invalidArgument(`${caller}: expected a function, but got ${describe(callback)}.`);
}

export function checkArray<T>(name: string, value: readonly T[]): readonly T[] {
  if (Array.isArray(value)) return value;
  throw invalidArgument(`${name} must be an array, but is ${describe(value)}.`);
}

export function checkBetween(name: string, value: unknown, least: number, most: number): number {
  if (typeof value === "number" && value >= least && value <= most) return value;
  throw invalidArgument(`${name} must be a number from ${least} to ${most}, but is ${describe(value)}.`);
}

export const checkDuration = (name: string, value: unknown, least = 0): number =>
  checkBetween(name, value, least, LONGEST_DELAY_MS);

export function checkText(name: string, value: unknown): string {
  if (typeof value === "string") return value;
  throw invalidArgument(`${name} must be a string, but is ${describe(value)}.`);
}
