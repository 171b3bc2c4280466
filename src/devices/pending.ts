// The results of an op that an executor has queued. They stand in for the real ones, which they keep once those exist.

import { ForeignTensor, type ForeignValue, knownTypeOf } from "../core/foreign-tensor.ts";
import { isFullyKnown, type Shape } from "../core/shape.ts";
import { runTask, type Step, type Task } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";

export class PendingValue implements ForeignValue {
  readonly isCollectable = true;
  private outcome: { readonly result: Tensor } | { readonly error: unknown } | undefined = undefined;
  private isReleased = false;

  /** @param ended Waits until `resolve` or `reject` has been called. */
  constructor(
    private readonly inferred: Shape | null,
    private ended: Step | undefined,
  ) {}

  /** Takes over the result. */
  resolve(result: Tensor): void {
    this.outcome = { result };
    this.ended = undefined;
    if (this.isReleased) result.dispose();
  }

  reject(error: unknown): void {
    this.outcome = { error };
    this.ended = undefined;
  }

  /** The real result, borrowed. */
  *result(): Task<Tensor> {
    if (this.ended) yield this.ended;
    if (this.outcome && "result" in this.outcome) return this.outcome.result;
    throw this.outcome?.error;
  }

  shape(): Shape | null {
    return !this.outcome && isFullyKnown(this.inferred) ? this.inferred : runTask(this.result()).dims;
  }

  knownShape(): Shape | null {
    return this.outcome && "result" in this.outcome ? knownTypeOf(this.outcome.result).shape : this.inferred;
  }

  *fetch(): Task<Tensor> {
    return (yield* this.result()).alias();
  }

  summary(): string | undefined {
    if (!this.outcome) return "(pending)";
    return "error" in this.outcome ? "(failed)" : undefined;
  }

  release(): void {
    this.isReleased = true;
    if (this.outcome && "result" in this.outcome) this.outcome.result.dispose();
  }
}

/** The tensor itself, or if it is pending, the real result behind it. That is borrowed from the tensor. */
export function* settle(tensor: Tensor): Task<Tensor> {
  if (tensor instanceof ForeignTensor && tensor.value instanceof PendingValue) return yield* tensor.value.result();
  return tensor;
}
