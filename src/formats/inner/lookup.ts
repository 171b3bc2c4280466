// Compares the names that users write with those that a model has.

import { levenshtein } from "../../core/levenshtein.ts";

const MOST_QUOTED = 6;
const MOST_SUGGESTED = 4;
/** Longer names are no slips of the hand, and comparing them would be slow. */
const MOST_COMPARED_CHARACTERS = 200;

/** Reads "name" or "name:1". */
export function splitIndex(name: string): { stem: string; index: number | undefined } {
  const [, stem = name, index] = /^(.*):(\d+)$/s.exec(name) ?? [];
  return { stem, index: index === undefined ? undefined : Number(index) };
}

/** By whole parts. A part without the number of a call stands for each of the calls. */
export function endsWithName(full: string, end: string): boolean {
  const wanted = end.split("/");
  const parts = full.split("/").slice(-wanted.length);
  return wanted.every((part, at) => part === parts[at] || part === parts[at]?.replace(/@\d+$/, ""));
}

/** A name that holds the wanted one counts as nearer than any that does not. */
export function nearestNames(wanted: string, names: readonly string[]): string[] {
  const text = wanted.toLowerCase().slice(-MOST_COMPARED_CHARACTERS);
  const depth = text.split("/").length;
  const distanceTo = (name: string): number => {
    const end = name.toLowerCase().split("/").slice(-depth).join("/").slice(-MOST_COMPARED_CHARACTERS);
    const distance = levenshtein([...text], [...end]);
    return end.includes(text) ? distance / MOST_COMPARED_CHARACTERS : distance;
  };
  return [...new Set(names)]
    .map((name) => ({ name, distance: distanceTo(name) }))
    .sort((a, b) => a.distance - b.distance)
    .slice(0, MOST_SUGGESTED)
    .map(({ name }) => name);
}

export function quoteSome(names: readonly string[]): string {
  const quoted = names.slice(0, MOST_QUOTED).map((name) => `"${name}"`);
  return quoted.join(", ") + (names.length > MOST_QUOTED ? ` and ${names.length - MOST_QUOTED} more` : "");
}
