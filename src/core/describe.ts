// Any value in a few words, for an error message.

import { isPlainObject } from "./nest.ts";

export const describeKeys = (value: object): string => `{ ${Object.keys(value).slice(0, 8).join(", ").slice(0, 160)} }`;

/** Bundling puts an underscore before some names, and a generator has only a tag. */
export function classNameOf(value: object): string {
  const name = Object.getPrototypeOf(value).constructor?.name?.replace(/^_/, "");
  return name || Object.prototype.toString.call(value).slice("[object ".length, -1);
}

export function describe(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 80));
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Promise) return "a promise (is an await missing?)";
  if (isPlainObject(value)) return `the object ${describeKeys(value)}`;
  if (!Array.isArray(value)) return `an instance of ${classNameOf(value)}`;
  const shown = value.slice(0, 8).map((item) => (Array.isArray(item) ? "[...]" : describe(item)));
  return `[${shown.join(", ")}${value.length > 8 ? ", ..." : ""}]`;
}
