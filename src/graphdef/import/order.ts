// Orders the nodes of a graph from a file. It uses no recursion, since a chain of nodes may be longer than the stack is deep.

import { invalidArgument } from "../../core/errors.ts";

interface Positioned {
  readonly name: string;
  readonly position: number;
}

/**
 * Puts each item after those that it needs, which must be among the items, and otherwise keeps the order of the file.
 * So ops on state that no edge orders run as the program that made the file wrote them.
 */
export function inRunningOrder<T extends Positioned>(items: Iterable<T>, needsOf: (item: T) => readonly T[]): T[] {
  const stack = [...items].sort((a, b) => b.position - a.position);
  const followsItsNeeds = (item: T): boolean => needsOf(item).every((need) => need.position < item.position);
  if (stack.every(followsItsNeeds)) return stack.reverse();
  const ordered = new Set<T>();
  const entered = new Set<T>();
  for (let item = stack.at(-1); item; item = stack.at(-1)) {
    if (entered.has(item)) {
      ordered.add(item);
      stack.pop();
      continue;
    }
    entered.add(item);
    const waiting = needsOf(item).filter((need) => !ordered.has(need));
    for (const need of waiting.sort((a, b) => b.position - a.position)) {
      if (entered.has(need)) throw invalidArgument(`the graph has a cycle through "${item.name}" and "${need.name}".`);
      stack.push(need);
    }
  }
  return [...ordered];
}
