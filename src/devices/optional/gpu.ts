// WebGPU as /device:GPU:0. Its code is loaded on first use, so a program that stays on the CPU never pays for it.

import type { AcceleratorInfo } from "../../backends/backend.ts";
import type { GpuBackend } from "../../backends/gpu/backend.ts";
import { locatingAsync } from "../../core/errors.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { getContext, hostBackend } from "../immediate.ts";
import { LocalDevice } from "../local-device.ts";
import { LOCAL_TASK, showSpec } from "../names.ts";

const SPEC = { ...LOCAL_TASK, type: "GPU", index: 0 };

/** All contexts share one, so that they can use each other's tensors. */
let opened: GpuBackend | undefined;
let opening: Promise<GpuBackend> | undefined;

async function open(): Promise<GpuBackend> {
  try {
    const { openGpu } = await import("../../backends/gpu/open.ts");
    opened = await openGpu(hostBackend());
    return opened;
  } finally {
    opening = undefined;
  }
}

/**
 * Adds the GPU to the context's devices, and gives its name: `tf.setDefaultDevice(await tf.initGpu())`. In Node it needs
 * the package `webgpu`. Calling it again changes nothing, unless the GPU was lost: then it is opened afresh.
 */
export async function initGpu(...surplus: []): Promise<string> {
  checkNoSurplus("initGpu", surplus);
  const context = getContext();
  if (!opened || opened.isLost) opening ??= locatingAsync("initGpu", open);
  const backend = (await opening) ?? (opened as GpuBackend);
  const present = context.findDevice(SPEC);
  const isOurs = present instanceof LocalDevice;
  if (isOurs && present.backend !== backend) context.removeDevice(present);
  if (!isOurs || present.isReleased) context.addDevice(new LocalDevice(showSpec(SPEC), { open: () => backend }));
  return "/device:GPU:0";
}

/** Describes the GPU, if `initGpu` has added it to the context. */
export function gpuInfo(): AcceleratorInfo | undefined {
  return getContext().findDevice(SPEC) instanceof LocalDevice ? opened?.info : undefined;
}
