// What holds state. Properties, arrays, maps and plain objects lead to it in the open, and give it its key. The rest is
// concealed, in a Set, in an instance of some class, or where only a layer's call shows it. That is searched afterwards,
// so it changes no key of what is in the open.

import { isTensorSource } from "../../core/convert.ts";
import type { DType } from "../../core/dtype.ts";
import { isArrayOrPlainObject } from "../../core/nest.ts";
import type { Origin, OriginAddress } from "../../core/origin.ts";
import type { Tensor } from "../../core/tensor.ts";
import { UniqueNames } from "../../core/unique-names.ts";
import { Variable } from "../../core/variable.ts";
import type { MutableTable } from "../../ops/tables/table.ts";
import { tableBehind } from "../../ops/tables/whole.ts";
import type { ObjectPath } from "../bundle/keys.ts";
import type { LoadedModel } from "../model.ts";
import { checkpointValues } from "../saved-model/contents.ts";

/** Under these names of a module lie the variables that it made and those that it uses, if no property leads to them. */
export const MADE = "_made";
export const USED = "_used";
export const USED_TABLES = "_tables";

/** What an optimizer remembers of each variable. Slots have their variable's shape. */
export interface SlotTable {
  readonly names: readonly string[];
  readonly existing: ReadonlyMap<Variable, Readonly<Record<string, Variable>>>;
  dtypeFor(dtype: DType): DType;
  /** What a slot holds before the first step. */
  startOf(name: string, target: Variable): Tensor;
  /** Makes the slots unless they exist. */
  slotsFor(target: Variable): Readonly<Record<string, Variable>>;
}

export interface CheckpointView {
  /** They are searched for state. Whatever else they hold is passed over. */
  readonly properties: Readonly<Record<string, unknown>>;
  readonly slots?: SlotTable;
  /** Whether it shows no state, and has no calls that could. */
  readonly isBlank?: boolean;
  /** Those that its calls use. */
  readonly tables?: ReadonlySet<MutableTable>;
}

/** The method by which a module gives its `CheckpointView`. */
export const viewForCheckpoint = Symbol("viewForCheckpoint");

export function viewOf(value: object): CheckpointView | undefined {
  return (value as { [viewForCheckpoint]?: () => CheckpointView })[viewForCheckpoint]?.();
}

/** A variable that belongs to a module although no property leads to it. */
export interface UnlistedVariable {
  readonly variable: Variable;
  /** From the module. */
  readonly path: ObjectPath;
  readonly address: OriginAddress;
  readonly origin: Origin;
  readonly owner: Origin;
}

/** The method by which a module gives its `UnlistedVariable`s. */
export const listUnlisted = Symbol("listUnlisted");

export function unlistedIn(value: object): readonly UnlistedVariable[] {
  return (value as { [listUnlisted]?: () => UnlistedVariable[] })[listUnlisted]?.() ?? [];
}

/** The variables that have been found concealed. Checkpoints of version 0.1.0 lack them. */
export const concealedVariables = new WeakSet<Variable>();

/** Keys that print alike, as objects and the pair 1 and "1" do, must not share a name. A tensor would print its value. */
function namedItems(map: ReadonlyMap<unknown, unknown>): [string, unknown][] {
  const names = new UniqueNames();
  const nameOf = (key: unknown): string => (isTensorSource(key) || !("toString" in Object(key)) ? "key" : String(key));
  return Array.from(map, ([key, item]) => [names.take(nameOf(key)), item]);
}

/** Undefined for what is not an array, a map or a plain object. */
export function openChildrenOf(value: object): [string, unknown][] | undefined {
  if (value instanceof Map) return namedItems(value);
  return isArrayOrPlainObject(value) ? Object.entries(value) : undefined;
}

const isState = (value: object): boolean =>
  value instanceof Variable ||
  !!tableBehind(value) ||
  viewForCheckpoint in value ||
  checkpointValues.has(value as LoadedModel);

const mayHoldState = (value: unknown): value is object =>
  typeof value === "object" &&
  value !== null &&
  !ArrayBuffer.isView(value) &&
  (isState(value) || !isTensorSource(value));

function childrenOf(value: object): [string, unknown][] {
  const items = value instanceof Map || value instanceof Set ? [...value.values()] : Object.values(value);
  // Most are plain data, such as a vocabulary, whose many names need not be made.
  if (!items.some(mayHoldState)) return [];
  return openChildrenOf(value) ?? Object.entries(value instanceof Set ? items : value);
}

/**
 * The variables, tables, modules and loaded models within any object, with the shortest path to each.
 * @param seen The objects that need no search. It adds to them.
 */
export function stateWithin(root: object, seen: Set<object>): [ObjectPath, object][] {
  if (!mayHoldState(root) || seen.has(root)) return [];
  const steps = new Map<object, { readonly parent: object; readonly name: string } | undefined>([[root, undefined]]);
  const pathTo = (value: object): ObjectPath => {
    const path: string[] = [];
    for (let step = steps.get(value); step; step = steps.get(step.parent)) path.push(step.name);
    return path.reverse();
  };
  const found: [ObjectPath, object][] = [];
  for (const parent of steps.keys()) {
    seen.add(parent);
    for (const [name, child] of childrenOf(parent)) {
      if (!mayHoldState(child)) continue;
      if (isState(child)) found.push([[...pathTo(parent), name], child]);
      else if (!steps.has(child) && !seen.has(child)) steps.set(child, { parent, name });
    }
  }
  return found;
}
