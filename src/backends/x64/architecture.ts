// x86-64 with AVX2 or AVX-512, under the System V calling convention.

import type { Architecture } from "../native/architecture.ts";
import { assembleCrc32c } from "./checksum.ts";
import { SYSTEM_V } from "./convention.ts";
import { detectTargets } from "./cpuid.ts";
import { assembleKernels } from "./kernel.ts";
import { assemblePool } from "./pool-code.ts";

export const x64: Architecture = {
  detectTargets: (system) => detectTargets(system, SYSTEM_V),
  assembleKernels,
  assembleCrc32c: () => assembleCrc32c(SYSTEM_V),
  assemblePool: (system, rangeBytes) => assemblePool(system, SYSTEM_V, rangeBytes),
};
