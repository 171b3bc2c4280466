// What the settings of all filesystems share.

import { invalidArgument } from "../core/errors.ts";
import { is, LONGEST_DELAY_MS } from "../core/rules.ts";

export const DEFAULT_TIMEOUT_MS = 60_000;
export const TIMEOUT = is.number({ above: 0, most: LONGEST_DELAY_MS });

/** A string in place of the options may be a key or a token, which the usual refusals would quote. */
export function refuseStrings(caller: string, given: readonly unknown[]): void {
  if (given.flat().some(is.text.accepts)) throw invalidArgument(`${caller}: give the settings in one object.`);
}
