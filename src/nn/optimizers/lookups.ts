// Finds out that a table's gradient is zero but for the rows that were looked up, without computing it. Gradients stay
// ordinary tensors: a trace drops the dense one once nothing reads it, and an immediate step does not ask for it.

import type { RecordedCall } from "../../autodiff/backprop.ts";
import { gradientOf } from "../../autodiff/registry.ts";
import type { GradientSource, GradientTape } from "../../autodiff/tape.ts";
import { sameItems } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import type { Edge, OpNode } from "../../core/graph.ts";
import { track } from "../../core/scope.ts";
import { isFullyKnown, isKnown } from "../../core/shape.ts";
import { Tensor, type Tracer } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { valuesOf } from "../../ops/gradient-support.ts";
import { isLargeTable, type Lookup } from "./rows.ts";

/** A gradient, as a tensor or as the lookups whose sum it is. */
export type Gradient = Tensor | readonly Lookup[];

const SUMS = ["AddN", "AddV2", "Identity"];
/** These keep a row of zeros as it is, if their other input is a scalar. */
const SCALINGS = ["Cast", "Neg", "Mul", "RealDiv"];

function lookupsBehind({ node }: Edge, tracer: Tracer): Lookup[] | undefined {
  if (!node) return undefined;
  const { op, inputs, attrs } = node;
  const tensors = inputs.map((edge) => new Tensor(edge.type.dtype, edge.type.shape, undefined, { tracer, edge }));
  if (op.name === "UnsortedSegmentSum") return [{ values: tensors[0], ids: tensors[1] }];
  if (SUMS.includes(op.name)) {
    const terms = inputs.map((input) => lookupsBehind(input, tracer));
    return !mayBroadcast(node) && terms.every((term) => term !== undefined) ? terms.flat() : undefined;
  }
  const scaled = op.name === "Mul" && tensors[0].rank === 0 ? 1 : 0;
  if (!SCALINGS.includes(op.name) || tensors.some(({ rank }, at) => at !== scaled && rank !== 0)) return undefined;
  return lookupsBehind(inputs[scaled], tracer)?.map(({ ids, values }) => ({
    ids,
    values: call(op.name, tensors.with(scaled, values), attrs),
  }));
}

/** A term that is broadcast reaches other rows than its own. */
function mayBroadcast({ op, inputs }: OpNode): boolean {
  const [first, second] = inputs.map(({ type }) => type.shape);
  return op.name === "AddV2" && !(isFullyKnown(first) && isFullyKnown(second) && sameItems(first, second));
}

/** The lookups that a traced gradient is the sum of, if it is nothing else. */
export function tracedLookups({ symbol, dims }: Tensor): Lookup[] | undefined {
  return symbol && dims && isKnown(dims[0]) ? lookupsBehind(symbol.edge, symbol.tracer) : undefined;
}

function picksRows({ op, inputs, attrs }: RecordedCall): boolean {
  if (attrs.batch_dims) return false;
  return op.name === "ResourceGather" || (op.name === "GatherV2" && valuesOf(inputs[2])[0] === 0);
}

/** The lookups that a tape has seen, with what they gave, if the table reaches the loss in no other way. */
function recordedLookups(tape: GradientTape, table: Variable, loss: Tensor): Lookup[] | undefined {
  const whole = new Set([table.handle.id]);
  const lookups: Lookup[] = [];
  for (const recorded of tape.calls) {
    const { op, attrs, inputs, outputs } = recorded;
    const gradient = gradientOf(op, attrs);
    if (gradient === null || !inputs.some(({ id }) => whole.has(id))) continue;
    if (gradient !== op.gradient) return undefined;
    if (op.shares) whole.add(outputs[0].id);
    else if (picksRows(recorded)) lookups.push({ ids: inputs[1], values: outputs[0] });
    else return undefined;
  }
  return loss instanceof Tensor && !whole.has(loss.id) ? lookups : undefined;
}

/** As `tape.gradient`, but what `takesRows` picks gets lookups if it can. The results belong to the current scope. */
export function gradientsOrLookups(
  tape: GradientTape,
  loss: Tensor,
  targets: readonly Variable[],
  takesRows: (target: Variable, lookups: readonly Lookup[]) => boolean,
): (Gradient | null)[] {
  const hold = ({ ids, values }: Lookup): Lookup => ({ ids: track(ids.hold()), values: track(values.hold()) });
  const held = targets.map((target) => {
    const lookups = isLargeTable(target) ? recordedLookups(tape, target, loss) : undefined;
    // The tape lets go of its tensors when it has given its gradients.
    return lookups && takesRows(target, lookups) ? lookups.map(hold) : undefined;
  });
  const sources = targets.flatMap<GradientSource>((target, at) => held[at]?.map(({ values }) => values) ?? target);
  const gradients = tape.gradient(loss, sources);
  const bySource = new Map(sources.map((source, at) => [source, gradients[at]]));
  return targets.map((target, at) => {
    const connected = held[at]?.flatMap(({ ids, values }) => {
      const gradient = bySource.get(values);
      return gradient ? [{ ids, values: gradient }] : [];
    });
    if (!connected) return bySource.get(target) ?? null;
    // This is the order in which a backward pass adds them.
    return connected.length > 0 ? connected.reverse() : null;
  });
}
