// Forward mode as an interpreter: each call goes on to the one beneath, and then the tangents of its outputs are computed.
//
// A gradient rule is linear in the outputs' gradients, and is the transpose of the map from tangents to tangents. So
// differentiating it at any point, with the inputs' tangents as seeds, gives that map. No op needs a second rule.

import { spreadOver } from "../core/arrays.ts";
import { type Interpreter, withInterpreter } from "../core/dispatch.ts";
import { locating } from "../core/errors.ts";
import type { Attrs, Op } from "../core/op.ts";
import { resolveCall } from "../core/signature.ts";
import type { Tensor } from "../core/tensor.ts";
import { backprop, inputGradients, type RecordedCall } from "./backprop.ts";
import { executeKeeping, Recorder, RecordingInterpreter } from "./recorder.ts";
import { gradientOf, tangentRuleOf } from "./registry.ts";
import { takesGradient, zeroGradientFor } from "./zeros.ts";

type Tangents = (Tensor | null)[];

function outputTangents(call: RecordedCall, tangents: Tangents, beneath: Interpreter): Tangents {
  const { op, attrs, inputs, outputs } = call;
  const rule = tangentRuleOf(op, attrs);
  if (rule) {
    return rule(tangents, { inputs, outputs, attrs: resolveCall(op, inputs, attrs) });
  }
  // This way needs no second derivative.
  if (op.linear && tangents[0] && gradientOf(op, attrs) === op.gradient) {
    return beneath.execute(op, inputs.with(0, tangents[0]), attrs);
  }
  const recorder = new Recorder(false);
  const probes = outputs.map((output) => (takesGradient(output) ? zeroGradientFor(output) : null));
  const sources = probes.filter((probe) => probe !== null);
  for (const source of sources) recorder.watch(source);
  const needed = tangents.map((tangent) => tangent !== null);
  const gradients = withInterpreter(new RecordingInterpreter(recorder, beneath), op.name, () =>
    inputGradients(call, probes, needed),
  );
  const targets = gradients.flatMap((gradient, at) => (gradient && needed[at] ? [gradient] : []));
  const seeds = tangents.filter((tangent, at) => tangent && gradients[at]);
  return spreadOver(probes, backprop(recorder.calls, targets, sources, seeds));
}

export class ForwardAccumulator implements Interpreter {
  readonly kind: Interpreter["kind"];
  /** By tensor id. */
  private readonly tangents = new Map<number, Tensor>();

  constructor(private readonly beneath: Interpreter) {
    this.kind = beneath.kind;
  }

  watch(primal: Tensor, tangent: Tensor): void {
    this.tangents.set(primal.id, tangent.hold());
  }

  /** Null for a tensor that does not depend on a watched one. */
  tangentOf(tensor: Tensor): Tensor | null {
    return this.tangents.get(tensor.id) ?? null;
  }

  execute(op: Op, inputs: readonly Tensor[], attrs: Attrs, name?: string): Tensor[] {
    const isRelevant = inputs.some((input) => this.tangents.has(input.id)) && gradientOf(op, attrs) !== null;
    if (!isRelevant) return this.beneath.execute(op, inputs, attrs, name);
    const { call, results } = executeKeeping(this.beneath, op, inputs, attrs, name);
    if (call.outputs.some(takesGradient)) this.accumulate(call);
    return results;
  }

  /** The tangents are computed beneath this one, where outer accumulators and tapes see them but it does not. */
  private accumulate(call: RecordedCall): void {
    const given = call.inputs.map((input) => this.tangentOf(input));
    const found = locating(`Tangent of ${call.op.name}`, () =>
      withInterpreter(this.beneath, "jvp", () => outputTangents(call, given, this.beneath)),
    );
    for (const [at, tangent] of found.entries()) if (tangent) this.watch(call.outputs[at], tangent);
  }
}
