// An optimizer op changes a variable and its slots, element by element. One rule for an element gives both the dense
// op and the sparse one, which changes only the rows that its indices pick.

import { concat, update } from "../../compiler/ir/assemble.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import type { Index } from "../../compiler/ir/indexing.ts";
import { castTo, fill, map, slice, toIndex } from "../../compiler/ir/map.ts";
import { cast, equal, select } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { type DType, FLOATS, INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs, Operand } from "../../core/op.ts";
import { isKnown, mergeShapes, type Shape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import type { AttrSpecs } from "../../runtime/define-op.ts";
import { requireIndices } from "../array/gather-lowering.ts";
import { requireRank, requireShape } from "../shape-support.ts";
import { heldShape } from "./handles.ts";
import { currentValue, defineAssignment } from "./variables.ts";

/** One element of each variable and of the gradient, and each scalar, by the name of the input. */
export type Elements = Readonly<Record<string, Expr>>;

export interface OptimizerSpec {
  /** The inputs that are variables, which come first. */
  readonly slots: readonly string[];
  /** The other inputs, in order: scalars, and the gradient, which is called "grad" or "delta". */
  readonly operands: readonly string[];
  readonly attrs?: AttrSpecs;
  readonly dtypes?: readonly DType[];
  /** Whether there is also a sparse op, whose indices follow the gradient. */
  readonly sparse?: boolean;
  /** The next element of each slot. */
  rule(elements: Elements, attrs: Attrs): Elements;
}

type Inputs<T> = Readonly<Record<string, T>>;

const isGradient = (name: string): boolean => name === "grad" || name === "delta";

function checkShapes({ slots, operands }: OptimizerSpec, inputs: Inputs<Operand>, gradient: string): void {
  for (const name of operands) {
    if (!isGradient(name) && isKnown(inputs[name].rank)) requireRank(name, inputs[name], 0);
  }
  const shape = slots
    .map((name) => heldShape(inputs[name]))
    .reduce((merged, own, at) => mergeShapes(merged, own, `var and ${slots[at]}`));
  if (inputs.indices && shape.length === 0) throw invalidArgument("var must have rank 1 or more, but is a scalar.");
  const wanted = inputs.indices ? [...requireRank("indices", inputs.indices, 1), ...shape.slice(1)] : shape;
  requireShape(gradient, inputs[gradient], wanted);
}

/** Gives the next elements of the slots from their current ones and the gradient's. */
type ElementStep = (current: readonly Expr[], gradient: Expr) => Expr[];

function applyDense(before: readonly Value[], gradient: Value, step: ElementStep): Value[] {
  const nextAt = (index: Index[]): Expr[] =>
    step(
      before.map((slot) => slot.at(index)),
      gradient.at(index),
    );
  return before.map((slot, at) => map(slot.shape, (index) => nextAt(index)[at], slot.dtype));
}

/**
 * An index may repeat, and each turn must see the last one's changes to every slot. So the slots are stacked, with a
 * spare row each. A turn first computes all the new rows into the spare ones, and then copies them to their place.
 */
function applySparse(before: readonly Value[], gradient: Value, indices: Value, step: ElementStep): Value[] {
  const { shape, size, dtype } = before[0];
  if (size === 0 || indices.size === 0) return [...before];
  const [rows, width] = [shape[0], size / shape[0]];
  const withSpare = (slot: Value): Value => concat([slot.reshape([1, rows, width]), fill([1, 1, width], 0, dtype)], 1);
  const extents: Shape = [indices.size, 2, before.length, width];
  const after = update(concat(before.map(withSpare), 0), extents, [0, 1, 2], ([turn, phase, slot, column], stack) => {
    const picked = cast(indices.at([turn]), "int32");
    const current = before.map((_, at) => stack.at([at, toIndex(picked, rows), column]));
    const next = step(current, gradient.reshape([indices.size, width]).at([turn, column]));
    const computed = next.reduce((others, own, at) => select(equal(slot, at), own, others));
    const isComputing = equal(phase, 0);
    return {
      at: [slot, toIndex(select(isComputing, rows, picked), rows + 1), column],
      value: select(isComputing, computed, stack.at([slot, rows, column])),
    };
  });
  return before.map((_, at) => slice(after, [at, 0, 0], [1, rows, width]).reshape(shape));
}

function lowerOptimizer(spec: OptimizerSpec, inputs: Inputs<Value>, attrs: Attrs, lowerer: Lowerer): void {
  const { slots, operands, rule } = spec;
  const dtype = attrs.T as DType;
  const before = slots.map((name) => currentValue(lowerer, inputs[name], dtype));
  const step: ElementStep = (current, grad) => {
    const scalars = operands
      .filter((name) => !isGradient(name))
      .map((name) => [name, castTo(inputs[name], dtype).at([])]);
    const elements = { ...Object.fromEntries([...scalars, ...slots.map((name, at) => [name, current[at]])]), grad };
    const next = rule(elements, attrs);
    return slots.map((name) => next[name]);
  };
  const { indices } = inputs;
  const gradient = inputs.grad ?? inputs.delta;
  if (indices) requireIndices(indices, before[0].shape[0], lowerer);
  const after = indices ? applySparse(before, gradient, indices, step) : applyDense(before, gradient, step);
  for (const [at, name] of slots.entries()) lowerer.assign(inputs[name], after[at]);
}

function defineOne(name: string, spec: OptimizerSpec, isSparse: boolean): void {
  const inputs: Record<string, string> = Object.fromEntries(spec.slots.map((slot) => [slot, "resource"]));
  for (const operand of spec.operands) {
    if (isSparse && isGradient(operand)) Object.assign(inputs, { grad: "T", indices: "Tindices" });
    else inputs[operand] = operand === "global_step" ? "int64" : "T";
  }
  const indexAttrs: AttrSpecs = isSparse ? { Tindices: attr.type(INDICES) } : {};
  defineAssignment(name, {
    inputs,
    attrs: { T: attr.type(spec.dtypes ?? FLOATS), ...indexAttrs, use_locking: attr.bool(false), ...spec.attrs },
    check: (operands) => checkShapes(spec, operands, "grad" in inputs ? "grad" : "delta"),
    assign: (values, attrs, lowerer) => lowerOptimizer(spec, values, attrs, lowerer),
  });
}

/** Defines ResourceApplyNAME, and ResourceSparseApplyNAME if there is one. */
export function defineOptimizer(name: string, spec: OptimizerSpec): void {
  defineOne(`ResourceApply${name}`, spec, false);
  if (spec.sparse) defineOne(`ResourceSparseApply${name}`, spec, true);
}
