import { invalidArgument } from "./errors.ts";

/** Refuses options that `caller` does not have, since a misspelt one would otherwise be silently ignored. */
export function checkOptions<T extends object>(caller: string, options: T, known: readonly (keyof T & string)[]): T {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw invalidArgument(
      `${caller}: expected an options object such as { ${known[0]} }, but got ${describe(options)}.`,
    );
  }
  for (const name of Object.keys(options)) {
    if (!(known as readonly string[]).includes(name)) {
      throw invalidArgument(`${caller}: unknown option "${name}". The options are ${known.join(", ")}.`);
    }
  }
  return options;
}

/** A short form of any value, for an error message. */
export function describe(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 80));
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  if (!Array.isArray(value)) return `an instance of ${Object.getPrototypeOf(value)?.constructor?.name ?? "Object"}`;
  const shown = value.slice(0, 8).map((item) => (Array.isArray(item) ? "[...]" : describe(item)));
  return `[${shown.join(", ")}${value.length > 8 ? ", ..." : ""}]`;
}

export function checkArray<T>(name: string, value: readonly T[]): readonly T[] {
  if (Array.isArray(value)) return value;
  throw invalidArgument(`${name} must be an array, but is ${describe(value)}.`);
}

export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal === undefined || signal instanceof AbortSignal) return;
  throw invalidArgument(`signal must be an AbortSignal, but is ${describe(signal)}.`);
}

export function checkBetween(name: string, value: unknown, least: number, most: number): number {
  if (typeof value === "number" && value >= least && value <= most) return value;
  throw invalidArgument(`${name} must be a number from ${least} to ${most}, but is ${describe(value)}.`);
}

/** The longest delay that a timer honours. */
export const LONGEST_DELAY_MS = 2 ** 31 - 1;

export const checkDuration = (name: string, value: unknown, least = 0): number =>
  checkBetween(name, value, least, LONGEST_DELAY_MS);

export function checkText(name: string, value: unknown): string {
  if (typeof value === "string") return value;
  throw invalidArgument(`${name} must be a string, but is ${describe(value)}.`);
}
