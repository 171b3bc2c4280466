// Checks a plugin's platform, and gives its devices to contexts.

import { alreadyExists } from "../../core/errors.ts";
import { is } from "../../core/rules.ts";
import { type Context, contextSetUps } from "../../devices/context.ts";
import { getContext, immediate } from "../../devices/immediate.ts";
import { LOCAL_TASK, showSpec } from "../../devices/names.ts";
import { requireFunctions, requireThat, requireUpperCase, type Undo } from "../faults.ts";
import type { KernelTable } from "./kernels.ts";
import type { Platform } from "./platform.ts";
import { PluggableDevice } from "./pluggable-device.ts";

const MOST_DEVICES = 256;

const installed = new Set<Platform>();

export function checkPlatform(platform: Platform): void {
  const { name, type, deviceCount = 1 } = platform;
  requireUpperCase(name, "a platform's name");
  requireUpperCase(type, "a platform's type");
  requireFunctions(platform, "a platform", [
    "createDevice",
    "destroyDevice",
    "allocate",
    "deallocate",
    "copyToDevice",
    "copyToHost",
    ...(platform.copyBetween === undefined ? [] : (["copyBetween"] as const)),
  ]);
  requireThat(deviceCount, "deviceCount", is.integer(0, MOST_DEVICES));
  if ([...installed].some((other) => other.name === name || other.type === type) || getContext().findDevice({ type })) {
    throw alreadyExists(`there is already a platform named ${name}, or a device of type ${type}.`);
  }
}

/** Gives its devices to the default context, the current one, and all that are made later. */
export function installPlatform(platform: Platform, kernels: KernelTable, culprit: string, undos: Undo[]): string[] {
  const { type, deviceCount = 1 } = platform;
  const names = Array.from({ length: deviceCount }, (_, index) => showSpec({ ...LOCAL_TASK, type, index }));
  const addDevices = (context: Context, onAdded?: (device: PluggableDevice) => void): void => {
    for (const [index, name] of names.entries()) {
      const device = new PluggableDevice(name, context, { platform, kernels, culprit, index });
      context.addDevice(device);
      onAdded?.(device);
    }
  };
  for (const context of new Set([immediate().defaultContext, getContext()])) {
    addDevices(context, (device) => undos.push(() => context.removeDevice(device)));
  }
  installed.add(platform);
  contextSetUps.add(addDevices);
  undos.push(() => installed.delete(platform) && contextSetUps.delete(addDevices));
  return names;
}
