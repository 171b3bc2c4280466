// Whatever goes wrong in a plugin's code leaves it as a MillraceError that names the plugin.

import { isPromise } from "../core/dispatch.ts";
import { type ErrorCode, failedPrecondition, locate, MillraceError, messageOf, STATUS_CODES } from "../core/errors.ts";
import { is, type Rule, refusal } from "../core/rules.ts";

/** Takes one registration back. */
export type Undo = () => unknown;

const isErrorCode = (code: unknown): code is ErrorCode => code !== "OK" && STATUS_CODES.includes(code as ErrorCode);

/** Any error with one of TensorFlow's codes keeps it, so a plugin need not import Millrace. Others are UNKNOWN. */
export function blame(error: unknown, culprit: string): unknown {
  if (error instanceof MillraceError) return locate(error, culprit);
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return new MillraceError(isErrorCode(code) ? code : "UNKNOWN", `${culprit}: ${messageOf(error)}`, { cause: error });
}

/** Covers a promise that `run` returns too. */
export function blaming<T>(culprit: string, run: () => T): T {
  const fail = (error: unknown): never => {
    throw blame(error, culprit);
  };
  try {
    const result = run();
    return isPromise(result) ? (result.then(undefined, fail) as T) : result;
  } catch (error) {
    return fail(error);
  }
}

/** For clean-up, which may run from the garbage collector, where nobody could catch an error. */
export function warningOnFailure(culprit: string, run: () => unknown): void {
  const warn = (error: unknown): void => console.warn(`Millrace: ${messageOf(blame(error, culprit))}`);
  try {
    const result = run();
    if (isPromise(result)) result.then(undefined, warn);
  } catch (error) {
    warn(error);
  }
}

/** As `check`, with the code that TensorFlow gives for a malformed plugin. */
export function requireThat<T>(given: T, what: string, rule: Rule): T {
  if (rule.accepts(given)) return given;
  throw failedPrecondition(refusal(what, given, rule).message);
}

const OBJECT = is.satisfying("an object", (given) => typeof given === "object" && given !== null);
const UPPER_CASE = is.satisfying(
  'a capital and then capitals or "_"',
  (given) => typeof given === "string" && /^[A-Z][A-Z_]*$/.test(given),
);

export const requireObject = <T>(given: T, what: string): T => requireThat(given, what, OBJECT);
export const requireArray = <T>(given: T, what: string): T => requireThat(given, what, is.array);
export const requireUpperCase = (given: string, what: string): string => requireThat(given, what, UPPER_CASE);

export function requireFunctions<T>(given: T, what: string, fields: readonly (keyof T & string)[]): void {
  const missing = fields.find((field) => typeof given[field] !== "function");
  if (missing) throw failedPrecondition(`${what} needs a function called ${missing}.`);
}
