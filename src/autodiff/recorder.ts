// A tape as a layer: each call goes on to the context beneath, and is recorded if an input is watched.

import { type Context, withContext } from "../core/dispatch.ts";
import { isDifferentiable } from "../core/dtype.ts";
import { locate } from "../core/errors.ts";
import type { Attrs, Op } from "../core/op.ts";
import { dtypesOf, resolveAttrs } from "../core/signature.ts";
import type { Handle, Tensor } from "../core/tensor.ts";
import type { RecordedCall } from "./backprop.ts";

export function isTrainableHandle(tensor: Tensor): boolean {
  if (tensor.dtype !== "resource" || tensor.isSymbolic || tensor.isDisposed) return false;
  return (tensor.storage.objects?.[0] as Handle | undefined)?.trainable === true;
}

export class Recorder {
  calls: RecordedCall[] = [];
  isPaused = false;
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
  }

  clear(): void {
    for (const { inputs, outputs } of this.calls) {
      for (const tensor of [...inputs, ...outputs]) tensor.dispose();
    }
    this.calls = [];
    this.watched.clear();
  }
}

export class RecordingLayer implements Context {
  readonly kind: Context["kind"];

  constructor(
    private readonly recorder: Recorder,
    readonly beneath: Context,
  ) {
    this.kind = beneath.kind;
  }

  execute(op: Op, inputs: readonly Tensor[], attrs: Attrs, name?: string): Tensor[] {
    if (!this.recorder.wants(inputs)) return this.beneath.execute(op, inputs, attrs, name);
    if (op.keepForGradient) return this.executeKeeping(op, op.keepForGradient, inputs, attrs, name);
    const outputs = this.beneath.execute(op, inputs, attrs, name);
    this.recorder.add({ op, inputs, outputs, attrs });
    return outputs;
  }

  private executeKeeping(
    op: Op,
    keep: NonNullable<Op["keepForGradient"]>,
    inputs: readonly Tensor[],
    given: Attrs,
    name?: string,
  ): Tensor[] {
    let attrs: Attrs;
    try {
      attrs = resolveAttrs(
        op,
        inputs.map((input) => input.dtype),
        given,
      );
    } catch (error) {
      throw locate(error, op.name);
    }
    const keeping = withContext(this.beneath, op.name, () => keep(inputs, attrs));
    const outputs = this.beneath.execute(op, keeping.inputs, keeping.attrs, name);
    this.recorder.add({ op, ...keeping, outputs });
    return outputs.slice(0, dtypesOf(op.outputs, attrs).length);
  }
}
