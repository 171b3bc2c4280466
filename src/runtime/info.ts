import { whyNotNative } from "../backends/select.ts";
import { getContext } from "./immediate.ts";

export interface RuntimeInfo {
  /** What kernels are compiled to: "avx512", "avx2", "wasm" or "reference". */
  readonly target: string;
  /** How many threads share a kernel, the calling one included. */
  readonly threads: number;
  /** Why no native target can run here, if none can. */
  readonly whyNotNative?: string;
}

/** Says how Millrace runs on this machine. */
export function info(): RuntimeInfo {
  const { name: target, threads } = getContext().host.backend;
  const reason = whyNotNative();
  return reason === undefined ? { target, threads } : { target, threads, whyNotNative: reason };
}
