// Checks that a function was given only the options and arguments that it has.

import { describe, describeKeys } from "./describe.ts";
import { invalidArgument } from "./errors.ts";
import { isPlainObject } from "./nest.ts";
import { type Rule, refusal } from "./rules.ts";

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
export function checkOptions<T extends object>(caller: string, options: T, rules: NoInfer<OptionRules<T>>): T {
  if (!holdsOptions(options)) {
    const some = Object.keys(rules).slice(0, 4).join(", ");
    throw invalidArgument(`${caller}: expected an options object such as { ${some} }, but got ${describe(options)}.`);
  }
  const own = Object.keys(options);
  // An instance of a class may give options through its prototype.
  for (const name of Object.getPrototypeOf(options) === Object.prototype ? own : [...own, ...Object.keys(rules)]) {
    if (!Object.hasOwn(rules, name)) {
      throw invalidArgument(`${caller}: unknown option "${name}". The options are ${Object.keys(rules).join(", ")}.`);
    }
    const value = options[name as keyof T];
    const rule = (rules as Record<string, Rule>)[name];
    if (value !== undefined && !rule.accepts(value)) throw refusal(`${caller}: ${name}`, value, rule);
  }
  return options;
}

/** As `checkOptions`, for options that are kept or passed on. A spread would lose those that come from a prototype. */
export function copyOptions<T extends object>(caller: string, options: T, rules: NoInfer<OptionRules<T>>): T {
  checkOptions(caller, options, rules);
  const given = (Object.keys(rules) as (keyof T)[]).filter((name) => options[name] !== undefined);
  return Object.fromEntries(given.map((name) => [name, options[name]])) as T;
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
