// The timeout that users give to filesystems.

import { invalidArgument } from "../core/errors.ts";
import { LONGEST_DELAY_MS } from "../core/rules.ts";

export const DEFAULT_TIMEOUT_MS = 60_000;

export function checkTimeout(caller: string, { timeoutMs = DEFAULT_TIMEOUT_MS }: { timeoutMs?: number }): void {
  if (!(timeoutMs > 0 && timeoutMs <= LONGEST_DELAY_MS)) {
    throw invalidArgument(
      `${caller}: timeoutMs must be above 0 and at most ${LONGEST_DELAY_MS}, but got ${timeoutMs}.`,
    );
  }
}
