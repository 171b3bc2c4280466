// The timeout that users give to filesystems.

import { is, LONGEST_DELAY_MS } from "../core/rules.ts";

export const DEFAULT_TIMEOUT_MS = 60_000;
export const TIMEOUT = is.number({ above: 0, most: LONGEST_DELAY_MS });
