import type { AcceleratorInfo } from "../backends/backend.ts";
import { whyNotNative } from "../backends/select.ts";
import { checkNoSurplus } from "../core/options.ts";
import { getContext } from "./immediate.ts";
import { gpuInfo } from "./optional/gpu.ts";

/** What `info` gives. */
export interface RuntimeInfo {
  /** What kernels are compiled to: "avx512", "avx2", "neon", "wasm" or "reference". */
  readonly target: string;
  /** How many threads share a kernel, the calling one included. */
  readonly threads: number;
  /** Why no native target can run here, if none can. */
  readonly whyNotNative?: string;
  /** Present once `initGpu` has opened one. */
  readonly gpu?: AcceleratorInfo;
}

/** Says how Millrace runs on this machine. */
export function info(...surplus: []): RuntimeInfo {
  checkNoSurplus("info", surplus);
  const { name: target, threads } = getContext().host.backend;
  const reason = whyNotNative();
  const gpu = gpuInfo();
  return { target, threads, ...(reason !== undefined && { whyNotNative: reason }), ...(gpu && { gpu: { ...gpu } }) };
}
