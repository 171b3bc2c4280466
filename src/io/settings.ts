// Checks the settings that users give to filesystems. Messages show no values, since some are secrets.

import { invalidArgument } from "../core/errors.ts";
import { LONGEST_DELAY_MS } from "../core/options.ts";

export const DEFAULT_TIMEOUT_MS = 60_000;

type TypeName = "string" | "number" | "boolean" | "function" | "object";

export function checkSettings<Settings extends { timeoutMs?: number }>(
  caller: string,
  settings: Settings,
  types: Record<keyof Settings, readonly TypeName[]>,
): void {
  if (typeof settings !== "object" || settings === null) throw invalidArgument(`${caller}: options must be an object.`);
  for (const [key, value] of Object.entries(settings)) {
    if (!Object.hasOwn(types, key)) {
      throw invalidArgument(`${caller}: unknown option "${key}". The options are ${Object.keys(types).join(", ")}.`);
    }
    const allowed: readonly string[] = types[key as keyof Settings];
    const actual = value === null ? "null" : typeof value;
    if (value !== undefined && !allowed.includes(actual)) {
      throw invalidArgument(`${caller}: ${key} must be of type ${allowed.join(" or ")}, but got ${actual}.`);
    }
  }
  const { timeoutMs = DEFAULT_TIMEOUT_MS } = settings;
  if (!(timeoutMs > 0 && timeoutMs <= LONGEST_DELAY_MS)) {
    throw invalidArgument(
      `${caller}: timeoutMs must be above 0 and at most ${LONGEST_DELAY_MS}, but got ${timeoutMs}.`,
    );
  }
}
