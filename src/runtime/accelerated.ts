// Where a program on an accelerator differs from one on the CPU: its intermediate results, and its checks.

import type { Accelerator } from "../backends/backend.ts";
import { read } from "../compiler/ir/build.ts";
import { Index, newCounter } from "../compiler/ir/indexing.ts";
import { newResult, type Primitive } from "../compiler/ir/primitive.ts";
import { type Kernel, sourcesOf, targetsOf } from "../compiler/schedule/kernel.ts";
import { bringToHost, isAway } from "../core/fetch.ts";
import type { Storage } from "../core/storage.ts";
import { runTaskAsync, type Task } from "../core/task.ts";

/** The last kernel that uses each of the results that `isTemporary` picks. */
export function lastUsersOf(
  kernels: readonly Kernel[],
  isTemporary: (primitive: Primitive) => boolean,
): Map<Primitive, Kernel> {
  const usesOf = (kernel: Kernel): [Primitive, Kernel][] =>
    [...targetsOf(kernel), ...sourcesOf(kernel)].filter(isTemporary).map((primitive) => [primitive, kernel]);
  return new Map(kernels.flatMap(usesOf));
}

function copyOf(source: Primitive): Primitive {
  if (source.type === "object") return source;
  const loop = newCounter(source.size);
  const body = read(source, Index.of(loop));
  return { kind: "map", ...newResult(source.type, source.size), loops: [loop], body, stored: true };
}

/** A program that only checks its inputs and passes them on needs results of its own, to carry a failure. */
export function withOwnOutputs(outputs: readonly Primitive[]): readonly Primitive[] {
  return outputs.every(({ kind }) => kind === "input" || kind === "literal") ? outputs.map(copyOf) : outputs;
}

interface CheckedResults {
  readonly results: readonly Storage[];
  verify(results: readonly Storage[]): void;
}

function* verifyOnHost(checks: readonly CheckedResults[]): Task<void> {
  const held = checks.flatMap(({ results }) => results.map((result) => result.retain()));
  try {
    yield* bringToHost(held, "the inputs have to be checked");
    for (const { verify, results } of checks) verify(results);
  } finally {
    for (const storage of held) storage.release();
  }
}

/**
 * An asynchronous call waits for the checks. A synchronous one cannot, so it returns its outputs all the same, and a
 * failure reaches whoever reads them.
 */
export function* verifyOnAccelerator(
  accelerator: Accelerator,
  checks: readonly CheckedResults[],
  outputs: readonly Storage[],
): Task<void> {
  const isPending = ({ results }: CheckedResults): boolean => results.some(isAway);
  yield* verifyOnHost(checks.filter((check) => !isPending(check)));
  const [pending, carriers] = [checks.filter(isPending), outputs.filter(isAway)];
  if (pending.length === 0 || carriers.length === 0) return yield* verifyOnHost(pending);
  const verdict = (): Promise<void> => runTaskAsync(verifyOnHost(pending));
  yield { run: () => accelerator.withhold(carriers, verdict()), runAsync: verdict };
}
