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
