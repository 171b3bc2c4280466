// No launcher starts a browser, so it is always the only rank.

import type { Transport } from "../../collectives/transport.ts";

export function joinJob(): Transport | undefined {
  return undefined;
}
