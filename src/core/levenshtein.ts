/** How many insertions, deletions and replacements turn one sequence into the other. */
export function levenshtein(a: readonly unknown[], b: readonly unknown[]): number {
  const costs = Int32Array.from({ length: b.length + 1 }, (_, length) => length);
  for (const token of a) {
    let diagonal = costs[0]++;
    for (let at = 1; at <= b.length; at++) {
      const replaced = diagonal + (token === b[at - 1] ? 0 : 1);
      diagonal = costs[at];
      costs[at] = Math.min(replaced, costs[at] + 1, costs[at - 1] + 1);
    }
  }
  return costs[b.length];
}
