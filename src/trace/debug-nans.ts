// Finds the first op to produce a NaN, by putting a check after every op: in an interpreter over the immediate one, and
// in a copy of each graph that passes through it. Traces stay as they are, so switching it off costs nothing.

import { getOrCreate } from "../core/arrays.ts";
import { type Interpreter, rootInterpreter, setOutermostInterpreter, withInterpreter } from "../core/dispatch.ts";
import { INEXACT, isComplex, realPartOf } from "../core/dtype.ts";
import { labelOf, OpGraph } from "../core/graph.ts";
import { type Attrs, getOp, type Op } from "../core/op.ts";
import { checkNoSurplus } from "../core/options.ts";
import { check, is } from "../core/rules.ts";
import { scope } from "../core/scope.ts";
import { showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { replay } from "./replay.ts";
import { GraphTracer } from "./tracer.ts";

const checkedGraphs = new WeakMap<OpGraph, OpGraph>();
let isEnabled = false;

/** The graph, with the checks in it if they are switched on. */
export function withNanChecks(graph: OpGraph): OpGraph {
  if (!isEnabled) return graph;
  return getOrCreate(checkedGraphs, graph, () => {
    const tracer = new GraphTracer(graph.name);
    const inputs = tracer.parametersLike(graph);
    return tracer.trace(() => withInterpreter(new NanFinder(tracer), graph.name, () => replay(graph, inputs))).graph;
  });
}

function withCheckedGraphs(op: Op, attrs: Attrs): Attrs {
  const withChecks = (value: unknown): unknown => (value instanceof OpGraph ? withNanChecks(value) : value);
  const checked = Object.entries(attrs)
    .filter(([name]) => op.attrs[name]?.kind === "func")
    .map(([name, value]) => [name, Array.isArray(value) ? value.map(withChecks) : withChecks(value)]);
  return checked.length > 0 ? { ...attrs, ...Object.fromEntries(checked) } : attrs;
}

class NanFinder implements Interpreter {
  readonly kind: Interpreter["kind"];

  constructor(private readonly beneath: Interpreter) {
    this.kind = beneath.kind;
  }

  execute(op: Op, inputs: readonly Tensor[], attrs: Attrs, name?: string): Tensor[] {
    const outputs = this.beneath.execute(op, inputs, withCheckedGraphs(op, attrs), name);
    const subject = labelOf({ op, name });
    for (const [at, output] of outputs.entries()) {
      if (!INEXACT.includes(output.dtype)) continue;
      const message = `output ${at} of ${subject}, ${output.dtype} ${showShape(output.dims)}`;
      scope(() => this.check(output, message));
    }
    return outputs;
  }

  private check(x: Tensor, message: string): void {
    const run = (op: string, input: Tensor, attrs: Attrs = {}): Tensor =>
      this.beneath.execute(getOp(op), [input], attrs)[0];
    const parts = isComplex(x.dtype) ? ["Real", "Imag"].map((op) => run(op, x, { Tout: realPartOf(x.dtype) })) : [x];
    // Infinities are in ordinary use, as in masks. Tanh makes them finite and leaves a NaN as it is.
    for (const part of parts) run("CheckNumerics", run("Tanh", part), { message });
  }
}

/**
 * While this is on, the first op whose result holds a NaN throws INVALID_ARGUMENT with its name, whether it is immediate,
 * in a traced function or a loaded model, or part of a gradient. Everything runs slower meanwhile.
 */
export function debugNans(enabled: boolean, ...surplus: []): void {
  checkNoSurplus("debugNans", surplus);
  isEnabled = check("debugNans: enabled", enabled, is.flag);
  setOutermostInterpreter(enabled ? new NanFinder(rootInterpreter()) : undefined);
}
