// A tape as an interpreter: each call goes on to the one beneath, and is recorded if an input is watched.

import { type Interpreter, withInterpreter } from "../core/dispatch.ts";
import { isDifferentiable } from "../core/dtype.ts";
import { locating } from "../core/errors.ts";
import type { Attrs, Op } from "../core/op.ts";
import { dtypesOf, resolveCall } from "../core/signature.ts";
import type { Tensor } from "../core/tensor.ts";
import { variableBehind } from "../core/variable.ts";
import type { RecordedCall } from "./backprop.ts";

export function isTrainableHandle(tensor: Tensor): boolean {
  return tensor.dtype === "resource" && (variableBehind(tensor) ?? tensor.handle)?.trainable === true;
}

const FEWEST_CALLS_TO_PRUNE = 16;

function release({ inputs, outputs }: RecordedCall): void {
  for (const tensor of [...inputs, ...outputs]) tensor.dispose();
}

export class Recorder {
  calls: RecordedCall[] = [];
  isPaused = false;
  private pruneAt = FEWEST_CALLS_TO_PRUNE;
  private readonly watched = new Set<number>();

  constructor(private readonly watchesVariables: boolean) {}

  watch(tensor: Tensor): void {
    if (isDifferentiable(tensor.dtype)) this.watched.add(tensor.id);
  }

  isWatching(tensor: Tensor): boolean {
    return this.watched.has(tensor.id) || (this.watchesVariables && isTrainableHandle(tensor));
  }

  wants(inputs: readonly Tensor[]): boolean {
    return !this.isPaused && inputs.some((input) => this.isWatching(input));
  }

  /** Holds the call's tensors, so that disposing them does not break the gradient. */
  add(call: RecordedCall): void {
    if (!call.outputs.some((output) => isDifferentiable(output.dtype))) return;
    const hold = (tensor: Tensor): Tensor => tensor.hold();
    this.calls.push({ ...call, inputs: call.inputs.map(hold), outputs: call.outputs.map(hold) });
    for (const output of call.outputs) this.watch(output);
    if (this.calls.length >= this.pruneAt) this.prune();
  }

  /** Drops the calls whose outputs only their own record still holds: nobody can use those, or ask about them. */
  private prune(): void {
    const live: RecordedCall[] = [];
    for (const call of this.calls.toReversed()) {
      if (call.outputs.some((output) => output.isSymbolic || output.isShared)) {
        live.push(call);
        continue;
      }
      for (const { id } of call.outputs) this.watched.delete(id);
      release(call);
    }
    this.calls = live.reverse();
    this.pruneAt = Math.max(FEWEST_CALLS_TO_PRUNE, 2 * live.length);
  }

  clear(): void {
    this.calls.forEach(release);
    this.calls = [];
    this.watched.clear();
  }
}

export class RecordingInterpreter implements Interpreter {
  readonly kind: Interpreter["kind"];

  constructor(
    private readonly recorder: Recorder,
    readonly beneath: Interpreter,
  ) {
    this.kind = beneath.kind;
  }

  execute(op: Op, inputs: readonly Tensor[], attrs: Attrs, name?: string): Tensor[] {
    if (!this.recorder.wants(inputs)) return this.beneath.execute(op, inputs, attrs, name);
    const { call, results } = executeKeeping(this.beneath, op, inputs, attrs, name);
    this.recorder.add(call);
    return results;
  }
}

/** Runs an op in the form that its gradient needs. `results` are the outputs that the caller asked for. */
export function executeKeeping(
  beneath: Interpreter,
  op: Op,
  inputs: readonly Tensor[],
  given: Attrs,
  name?: string,
): { call: RecordedCall; results: Tensor[] } {
  const keep = op.keepForGradient;
  if (!keep) {
    const outputs = beneath.execute(op, inputs, given, name);
    return { call: { op, inputs, outputs, attrs: given }, results: outputs };
  }
  const attrs = locating(op.name, () => resolveCall(op, inputs, given));
  const keeping = withInterpreter(beneath, op.name, () => keep(inputs, attrs));
  const outputs = beneath.execute(op, keeping.inputs, keeping.attrs, name);
  return { call: { op, ...keeping, outputs }, results: outputs.slice(0, dtypesOf(op.outputs, attrs).length) };
}
