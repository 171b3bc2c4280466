// `tf.vmap`: its arguments and results, as nests with an axis for each leaf.

import { isTensorSource } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { requireSynchronous } from "../../core/dispatch.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { isArrayOrPlainObject, isPlainMap, isPlainObject, leavesOf, mapLeaves, withLeaves } from "../../core/nest.ts";
import { checkCallback, checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { track } from "../../core/scope.ts";
import { isKnown, normalizeAxis, showShape, sizesAgree, UNKNOWN } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { ArgumentsWith } from "../../core/tensor-input.ts";
import type { Variable } from "../../core/variable.ts";
import { dimsOf } from "../../ops/gradient-support.ts";
import { rowShapeOf } from "../../ops/lists/calls.ts";
import { requireNoHiddenResults } from "../structure.ts";
import { MappedBatch, moveAxis, prefixed, rowCountOf } from "./batch.ts";
import { within } from "./interpreter.ts";
import { asRows, isMapped } from "./mapped.ts";

/** An axis or null, for all the tensors of a nest; or an array or object with one of these for each of its parts. */
export type VmapAxes = number | null | readonly VmapAxes[] | { readonly [key: string]: VmapAxes };

/** For `vmap`. */
export interface VmapOptions {
  /**
   * The axis along which the examples lie: one for all arguments, or an array with an item for each. Null passes a value
   * whole to every example. 0 by default.
   */
  inAxes?: VmapAxes;
  /** Where the examples' axis goes in the results. Null is for a result that they share. 0 by default. */
  outAxes?: VmapAxes;
}

function isAxes(axes: unknown): boolean {
  if (isArrayOrPlainObject(axes)) return Object.values(axes).every(isAxes);
  return axes === null || Number.isSafeInteger(axes);
}

/** The axis of each leaf, in the order of `leavesOf`. `what` names the nest in errors, and `option` its axes. */
function axesOfLeaves(nest: unknown, axes: VmapAxes, what: string, option: string): (number | null)[] {
  if (typeof axes === "number" || axes === null) return leavesOf(nest).map(() => axes);
  const keysOf = (value: object): string[] => (Array.isArray(value) ? Object.keys(value) : Object.keys(value).sort());
  const keys = keysOf(axes);
  const isAlike = Array.isArray(axes) ? Array.isArray(nest) : isPlainObject(nest);
  if (!isAlike || `${keysOf(nest as object)}` !== `${keys}`) {
    const found = isPlainMap(nest) || !isAlike ? describe(nest) : `the parts [${keysOf(nest as object).join(", ")}]`;
    throw invalidArgument(`${option} has the parts [${keys.join(", ")}], but for ${what} there is ${found}.`);
  }
  const [parts, partAxes] = [nest as Record<string, unknown>, axes as Record<string, VmapAxes>];
  return keys.flatMap((key) => axesOfLeaves(parts[key], partAxes[key], `${what}[${key}]`, `${option}[${key}]`));
}

const isAbsent = (leaf: unknown): boolean => leaf === null || leaf === undefined;

/** An argument with its examples as rows. */
function rowsOf(leaf: unknown, axis: number): Tensor {
  if (!isTensorSource(leaf)) {
    throw invalidArgument(`only tensors can be mapped, not ${describe(leaf)}. To pass it whole, give null in inAxes.`);
  }
  const x = leaf.read();
  if (axis === 0 && x.rank !== 0) return x;
  return moveAxis(x, normalizeAxis(axis, dimsOf(x).length, `for shape ${showShape(x.dims)}, the mapped axis`), 0);
}

const knownRowCount = ({ dims }: Tensor): number => dims?.[0] ?? UNKNOWN;

/** The argument whose rows tell the number of examples best. */
function leaderOf(mapped: readonly Tensor[]): Tensor {
  if (mapped.length === 0) throw invalidArgument("no argument is mapped, so nothing tells the number of examples.");
  const counts = mapped.map(knownRowCount);
  const leader = mapped[counts.findIndex(isKnown)] ?? mapped[0];
  if (counts.every((count) => sizesAgree(count, knownRowCount(leader)))) return leader;
  throw invalidArgument(`the mapped axes must have one size, but have the sizes ${showShape(counts)}.`);
}

function resultFor(batch: MappedBatch, leaf: unknown, axis: number | null): unknown {
  if (isAbsent(leaf)) return leaf;
  if (!isTensorSource(leaf)) {
    if (axis === null) return leaf;
    throw invalidArgument(`the results must be tensors, alone or in arrays and objects, but one is ${describe(leaf)}.`);
  }
  const examples = batch.examplesOf(leaf.read());
  if (axis === null) {
    if (!isMapped(examples)) return examples.tensor;
    throw invalidArgument(`outAxes is null for a result that differs between the examples: ${describe(leaf)}.`);
  }
  const rows = batch.rows(examples);
  // The mapped tensor's own count goes when that is disposed.
  return axis === 0
    ? track(rows.hold())
    : moveAxis(rows, 0, normalizeAxis(axis, dimsOf(rows).length, "the axis in outAxes"));
}

function callMapped(f: (...args: never[]) => unknown, args: unknown[], inAxes: VmapAxes, outAxes: VmapAxes): unknown {
  const axes = axesOfLeaves(args, inAxes, "the arguments", "inAxes");
  const leaves = leavesOf(args);
  const rows = leaves.map((leaf, at) => (axes[at] === null || isAbsent(leaf) ? null : rowsOf(leaf, axes[at])));
  const leader = leaderOf(rows.filter((x) => x !== null));
  const batch = new MappedBatch({ depth: 0 }, rowCountOf(leader));
  const own = rows.map((x, at) => {
    if (!x) return leaves[at];
    // A count that tracing does not know is checked when the graph runs, or one of 1 would be broadcast.
    const checked = x === leader || isKnown(knownRowCount(x)) ? x : x.reshape(prefixed(batch.size, rowShapeOf(x)));
    return batch.tensorFor(asRows(checked), { shape: null });
  });
  const result = within(batch, () => requireSynchronous(f(...(withLeaves(args, own) as never[])), "vmap"));
  requireNoHiddenResults(result, (hidden) => isMapped(batch.examplesOf(hidden)));
  const resultAxes = axesOfLeaves(result, outAxes, "the result", "outAxes");
  let next = 0;
  return mapLeaves(result, (leaf) => resultFor(batch, leaf, resultAxes[next++]));
}

/**
 * Makes a function for many examples out of one for a single example. It gives what calling `f` on each slice of the
 * arguments and stacking the results would, but runs each op once for them all.
 *
 * ```ts
 * const dots = tf.vmap((a: tf.Tensor, b: tf.Tensor) => a.mul(b).sum());
 * ```
 */
export function vmap<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  options: VmapOptions = {},
  ...surplus: []
): (...args: ArgumentsWith<Args, Tensor | Variable>) => Result {
  checkNoSurplus("vmap", surplus);
  checkCallback("vmap", f);
  const rule = is.satisfying("an axis, null, or arrays and objects of those", isAxes);
  const { inAxes = 0, outAxes = 0 } = checkOptions("vmap", options, { inAxes: rule, outAxes: rule });
  return (...args) => locating("vmap", () => callMapped(f, args, inAxes, outAxes) as Result);
}
