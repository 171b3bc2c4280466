// What a module uses is named by how much later than the module it was constructed. A program that constructs other
// things in between has other offsets, in the same order.

import type { UnlistedVariable } from "./members.ts";

const distanceOf = (offset: string): number => Number.parseInt(offset, 10);

const ascending = (offsets: Iterable<string>): string[] =>
  [...new Set(offsets)].sort((a, b) => distanceOf(a) - distanceOf(b));

const farthest = (offsets: readonly string[]): number =>
  offsets.reduce((most, offset) => Math.max(most, Math.abs(distanceOf(offset))), 0);

/**
 * The saved objects by this program's offsets, or none if that would be a guess.
 * @param used Those of one module that have one label.
 */
export function pairOffsets<T>(used: readonly UnlistedVariable[], saved: Map<string, T>): Map<string, T> {
  const ours = ascending(used.map(({ address }) => String(address.offset)));
  if (ours.every((offset) => saved.has(offset))) return saved;
  const theirs = ascending(saved.keys());
  if (ours.length !== theirs.length) return new Map();
  // The offsets also differ if the two runs took different branches, and then this one has left something unused.
  const distance = farthest(ours) + farthest(theirs);
  if (used.some(({ origin, owner }) => origin.root.hasUnusedTwin(owner, distance))) return new Map();
  return new Map(ours.map((offset, at) => [offset, saved.get(theirs[at]) as T]));
}
