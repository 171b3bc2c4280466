// The gradient tape as users see it.

import { describe } from "../core/describe.ts";
import { currentInterpreter, withInterpreter } from "../core/dispatch.ts";
import { failedPrecondition, invalidArgument } from "../core/errors.ts";
import { checkCallback, checkNoSurplus, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { track } from "../core/scope.ts";
import { Tensor } from "../core/tensor.ts";
import { Variable } from "../core/variable.ts";
import { backprop, type RecordedCall } from "./backprop.ts";
import { Recorder, RecordingInterpreter } from "./recorder.ts";
import { checkGradient } from "./registry.ts";

/** What a tape can watch, and differentiate by. */
export type GradientSource = Tensor | Variable;

/** For `new GradientTape`. */
export interface GradientTapeOptions {
  /** Whether `gradient` may be called more than once. */
  persistent?: boolean;
  /** Whether trainable variables are watched unasked. True by default. */
  watchAccessedVariables?: boolean;
}

/** For `tape.gradient`. */
export interface GradientOptions {
  /** What each target's gradient starts from. By default, and for null, it is ones. */
  outputGradients?: Tensor | readonly (Tensor | null)[];
}

function trackedTensor(source: GradientSource, caller: string): Tensor {
  if (source instanceof Variable) return source.handle;
  if (source instanceof Tensor) return source;
  throw invalidArgument(`${caller}: expected a tensor or a variable, but got ${describe(source)}.`);
}

/** Records ops, so that gradients can be computed afterwards. Tapes nest, and work inside and around `tf.function`. */
export class GradientTape {
  private readonly recorder: Recorder;
  private readonly persistent: boolean;
  private isSpent = false;
  private isRecording = false;

  constructor(options: GradientTapeOptions = {}, ...surplus: []) {
    checkNoSurplus("GradientTape", surplus);
    checkOptions("GradientTape", options, { persistent: is.flag, watchAccessedVariables: is.flag });
    this.persistent = options.persistent ?? false;
    this.recorder = new Recorder(options.watchAccessedVariables ?? true);
  }

  /** @internal In the order in which they ran. */
  get calls(): readonly RecordedCall[] {
    return this.recorder.calls;
  }

  /** Makes the tape record the ops that use these. */
  watch(sources: GradientSource | readonly GradientSource[], ...surplus: []): void {
    checkNoSurplus("watch", surplus);
    for (const source of [sources].flat()) this.recorder.watch(trackedTensor(source, "watch"));
  }

  /** Runs a synchronous callback and records the ops that depend on what is watched. */
  record<T>(run: () => T, ...surplus: []): T {
    checkNoSurplus("record", surplus);
    this.requireUnspent("record");
    checkCallback("record", run);
    if (this.isRecording) throw failedPrecondition("record: this tape is already recording. Nest a second tape.");
    this.isRecording = true;
    try {
      return withInterpreter(new RecordingInterpreter(this.recorder, currentInterpreter()), "record", run);
    } finally {
      this.isRecording = false;
    }
  }

  /** The gradient of the sum of the targets for each source, or null for one that they do not depend on. */
  gradient(
    targets: Tensor | readonly Tensor[],
    sources: readonly GradientSource[],
    options?: GradientOptions,
  ): (Tensor | null)[];
  gradient(targets: Tensor | readonly Tensor[], source: GradientSource, options?: GradientOptions): Tensor | null;
  gradient(
    targets: Tensor | readonly Tensor[],
    sources: GradientSource | readonly GradientSource[],
    options: GradientOptions = {},
    ...surplus: []
  ): (Tensor | null)[] | Tensor | null {
    checkNoSurplus("gradient", surplus);
    this.requireUnspent("gradient");
    const { outputGradients } = checkOptions("gradient", options, { outputGradients: is.checkedInUse });
    const from = [targets].flat().map((target) => trackedTensor(target, "gradient"));
    const to = [sources].flat().map((source) => trackedTensor(source, "gradient"));
    const seeds = outputGradients && [outputGradients].flat();
    if (seeds && seeds.length !== from.length) {
      throw invalidArgument(`gradient: there are ${from.length} targets but ${seeds.length} output gradients.`);
    }
    seeds?.forEach((seed, at) => {
      if (seed !== null) checkGradient(seed, from[at], `gradient: the output gradient of target ${at}`);
    });

    // A persistent tape may record its own backward pass, for a higher derivative.
    this.recorder.isPaused = !this.persistent;
    let gradients: (Tensor | null)[];
    try {
      const found = backprop(this.recorder.calls.slice(), from, to, seeds);
      gradients = found.map((gradient) => gradient && track(gradient.hold()));
    } finally {
      this.recorder.isPaused = false;
    }
    if (!this.persistent) this.dispose();
    return Array.isArray(sources) ? gradients : gradients[0];
  }

  /** Lets go of the recorded tensors now rather than at garbage collection. */
  dispose(): void {
    this.isSpent = true;
    this.recorder.isPaused = true;
    this.recorder.clear();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  private requireUnspent(caller: string): void {
    if (!this.isSpent) return;
    throw failedPrecondition(
      `${caller}: the tape was disposed, or has given its gradients. To ask again, make it with { persistent: true }.`,
    );
  }
}
