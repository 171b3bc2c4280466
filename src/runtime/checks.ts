// Reads what a program's checks have found, and throws if that is a failure.

import type { Accelerator } from "../backends/backend.ts";
import { type Check, failureOf, NO_FAILURE } from "../compiler/schedule/check.ts";
import { readElements } from "../core/elements.ts";
import { bringToHost, isAway } from "../core/fetch.ts";
import type { Storage } from "../core/storage.ts";
import { runTaskAsync, type Task } from "../core/task.ts";

/** The slots of the checks are on the host. */
export function verify(checks: readonly Check<number>[], slots: readonly Storage[]): void {
  for (const check of checks) {
    const position = readElements(slots[check.position], "int32")[0] as number;
    if (position !== NO_FAILURE) throw failureOf(check, position, readElements(slots[check.element], check.dtype)[0]);
  }
}

function* fetchAndVerify(checks: readonly Check<number>[], slots: readonly Storage[]): Task<void> {
  const held = checks.flatMap(({ position, element }) => [slots[position].retain(), slots[element].retain()]);
  try {
    yield* bringToHost(held, "the inputs have to be checked");
    verify(checks, slots);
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
  checks: readonly Check<number>[],
  slots: readonly Storage[],
  outputs: readonly Storage[],
): Task<void> {
  const isPending = ({ position, element }: Check<number>): boolean => [slots[position], slots[element]].some(isAway);
  const [pending, carriers] = [checks.filter(isPending), outputs.filter(isAway)];
  const atHand = checks.filter((check) => !isPending(check));
  verify(atHand, slots);
  if (pending.length === 0 || carriers.length === 0) return yield* fetchAndVerify(pending, slots);
  const verdict = (): Promise<void> => runTaskAsync(fetchAndVerify(pending, slots));
  yield { run: () => accelerator.withhold(carriers, verdict()), runAsync: verdict };
}
