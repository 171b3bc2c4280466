// The run options that hold for a load or a save, which outlasts the callback that they were given for.

import { ambient } from "../core/ambient.ts";
import { eitherSignal } from "../core/task.ts";
import { signalOfCall } from "../devices/choices.ts";
import type { LoadBounds } from "./model.ts";

/** Call it before the first await, while the run options still hold. */
export function boundsOf({ signal }: { readonly signal?: AbortSignal }): LoadBounds {
  return { signal: eitherSignal(signal, signalOfCall()), limits: ambient().limits };
}
