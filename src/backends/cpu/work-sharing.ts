// When other threads are worth their cost, on any machine.
//
// Waking a worker costs the caller 9-25 µs, and the worker starts 30-75 µs later. One that spins starts in about 1.

import type { TiledLaunch } from "./machine.ts";

const WORTH_SHARING_NANOSECONDS = 8_000;
/** Workers that sleep are woken only for this much work that they could share. */
export const WORTH_WAKING_NANOSECONDS = 100_000;

export const isWorthSharing = ({ tiles, nanoseconds }: TiledLaunch): boolean =>
  tiles > 1 && nanoseconds >= WORTH_SHARING_NANOSECONDS;
