// Applying a model to more examples than one call should take.

import { isTensorSource, type TensorLike, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { isPlainObject, leavesOf, withLeaves } from "../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { showShape } from "../../core/shape.ts";
import { Tensor } from "../../core/tensor.ts";
import { copyToAsync } from "../../devices/api.ts";
import { traceFunction } from "../../trace/function.ts";
import type { Layer } from "../module.ts";
import { batches, countExamples, readVariables } from "./batches.ts";
import {
  type Batches,
  batchesOf,
  EXAMPLE_KEYS,
  type ExampleInput,
  givesOwnTensors,
  isStreamed,
  requireFirstSize,
} from "./data.ts";
import { MODEL } from "./evaluate.ts";
import { requireNotAborted, runStep, takeTurnIfDue } from "./pass.ts";
import { joinRows } from "./rows.ts";

/** For `predict`. */
export interface PredictOptions {
  /** 32 by default. Batches that the data makes itself are taken as they come. */
  batchSize?: number;
  /** Stops between two batches, with the code CANCELLED. */
  signal?: AbortSignal;
}

const PREDICT_OPTIONS = { batchSize: is.integer(1), signal: is.signal };

/** No examples still make one batch, from which the outputs take their shapes. */
function cut(given: unknown, batchSize: number | undefined): Iterable<unknown> {
  const isPlain = Array.isArray(given) && !leavesOf(given).some(isTensorSource);
  const x = isPlain ? locating("predict", () => toTensor(given)) : readVariables(given);
  return countExamples("predict", x) === 0 ? [{ x }] : batches({ x }, { batchSize });
}

/** A batch is examples as `fit` takes them, or else the inputs alone. */
function inputsOf(batch: unknown): unknown {
  const isExamples =
    isPlainObject(batch) && "x" in batch && Object.keys(batch).every((key) => EXAMPLE_KEYS.includes(key));
  return isExamples ? batch.x : batch;
}

function requireRowEach(outputs: readonly unknown[], examples: number): asserts outputs is Tensor[] {
  for (const output of outputs) {
    if (output instanceof Tensor && output.sizes[0] === examples) continue;
    const found = output instanceof Tensor ? `one of shape ${showShape(output.sizes)}` : describe(output);
    throw invalidArgument(
      `predict: each output must have a row for each of ${examples} examples, but there is ${found}.`,
    );
  }
}

/**
 * The model's outputs for all examples, in their order, computed a batch at a time. The event loop keeps running meanwhile.
 * @param x The inputs, or their batches, which may also be `{ x, y }` as for `evaluate`.
 */
export async function predict<Input, Output>(
  model: Layer<Input, Output>,
  x:
    | ExampleInput<NoInfer<Input>>
    | (Tensor extends NoInfer<Input> ? Extract<TensorLike, readonly unknown[]> : never)
    | Batches<ExampleInput<NoInfer<Input>> | { x: ExampleInput<NoInfer<Input>> }>,
  options: PredictOptions = {},
  ...surplus: []
): Promise<Output> {
  checkNoSurplus("predict", surplus);
  check("predict: the model", model, MODEL);
  const { batchSize, signal } = checkOptions("predict", options, PREDICT_OPTIONS);
  const step = traceFunction((input: unknown) => model.call(input as Input), { name: "predict" });
  const pieces: Tensor[][] = [];
  const isOwned = !isStreamed(x) || givesOwnTensors(x);
  let nest: unknown;
  for await (const batch of isStreamed(x) ? batchesOf<unknown>("predict", x, 0) : cut(x, batchSize)) {
    requireNotAborted("predict", signal);
    const input = inputsOf(batch);
    const examples = countExamples("predict", input);
    if (isStreamed(x) && pieces.length === 0) requireFirstSize("predict", examples, batchSize);
    nest = await runStep(step, [input]);
    const outputs = leavesOf(nest);
    requireRowEach(outputs, examples);
    pieces.push(await Promise.all(outputs.map((output) => (output.isOnHost ? output : copyToAsync(output, "CPU:0")))));
    if (isOwned && examples > 0) for (const tensor of leavesOf(batch)) (tensor as Tensor).dispose();
    await takeTurnIfDue();
  }
  if (pieces.length === 0) throw invalidArgument("predict: the data has no examples.");
  return withLeaves(
    nest,
    pieces[0].map((_, at) =>
      joinRows(
        "predict",
        pieces.map((outputs) => outputs[at]),
      ),
    ),
  ) as Output;
}
