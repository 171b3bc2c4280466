// x86-64 with AVX2 or AVX-512, under the System V calling convention.

import type { Architecture } from "../native/architecture.ts";
import { SYSTEM_V } from "./convention.ts";
import { detectTargets } from "./cpuid.ts";
import { assembleKernel } from "./kernel.ts";
import { X64RoutineWriter } from "./routine-writer.ts";

export const x64: Architecture = {
  detectTargets: (system) => detectTargets(system, SYSTEM_V),
  assembleKernel,
  newRoutineWriter: () => new X64RoutineWriter(SYSTEM_V),
};
