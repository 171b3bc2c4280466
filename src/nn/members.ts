// Finds the variables and the modules within a module.

import { Variable } from "../core/variable.ts";
import type { ObjectPath } from "../formats/bundle/keys.ts";
import {
  concealedVariables,
  listUnlisted,
  openChildrenOf,
  stateWithin,
  unlistedIn,
} from "../formats/checkpoint/members.ts";

/** Each with the first path that reaches it. Those in the open come first. */
export function membersOf(root: unknown): Map<object, ObjectPath> {
  const members = new Map<object, ObjectPath>();
  const seen = new Set<unknown>();
  const searched = new Set<object>();
  /** Modules, and objects that are not open. */
  const concealing = new Map<object, ObjectPath>();
  const visit = (value: unknown, path: ObjectPath, isConcealed: boolean): void => {
    if (typeof value !== "object" || value === null || seen.has(value)) return;
    seen.add(value);
    if (value instanceof Variable) {
      members.set(value, path);
      if (isConcealed) concealedVariables.add(value);
      return;
    }
    const isModule = listUnlisted in value;
    const children = isModule ? Object.entries(value) : openChildrenOf(value);
    if (isModule) members.set(value, path);
    for (const [name, child] of children ?? []) visit(child, [...path, name], isConcealed);
    if (isModule || !children) concealing.set(value, path);
  };
  visit(root, [], false);
  for (const [value, base] of concealing) {
    for (const { variable, path } of unlistedIn(value)) visit(variable, [...base, ...path], true);
    if (members.has(value)) continue;
    for (const [path, member] of stateWithin(value, searched)) visit(member, [...base, ...path], true);
  }
  return members;
}
