// The run options that hold for a load or a save, which outlasts the callback that they were given for.

import { currentLimits } from "../core/limits.ts";
import { eitherSignal } from "../core/task.ts";
import { signalOfCall } from "../devices/ambient.ts";
import type { LoadBounds } from "./model.ts";

/** Call it before the first await, while the run options still hold. */
export function boundsOf({ signal }: { readonly signal?: AbortSignal }): LoadBounds {
  return { signal: eitherSignal(signal, signalOfCall()), limits: currentLimits() };
}
