// A platform is a kind of device that a plugin brings: its memory, and the copies to and from it.

import { describe } from "../../core/describe.ts";
import { alreadyExists, failedPrecondition } from "../../core/errors.ts";
import { type Context, contextSetUps } from "../../devices/context.ts";
import { getContext, immediate } from "../../devices/immediate.ts";
import { LOCAL_TASK, showSpec } from "../../devices/names.ts";
import { requireFunctions, requireUpperCase, type Undo } from "../faults.ts";
import type { KernelTable } from "./kernels.ts";
import { PluggableDevice } from "./pluggable-device.ts";

const MOST_DEVICES = 256;

/**
 * `Device` and `Memory` are whatever the plugin uses for those. A device must do what it is asked in the order of
 * asking, but need not have finished when a call returns: only `copyToHost` is waited for.
 */
export interface Platform<Device = unknown, Memory = unknown> {
  /** Both match `[A-Z][A-Z_]*`. The devices are named `/device:TYPE:0` and so on. */
  readonly name: string;
  readonly type: string;
  /** By default 1. */
  readonly deviceCount?: number;
  /** Called for each context. */
  createDevice(index: number): Device;
  /** Called when its context is disposed. It frees whatever memory the device still has. */
  destroyDevice(device: Device): void;
  allocate(device: Device, byteLength: number): Memory;
  deallocate(device: Device, memory: Memory): void;
  /** `bytes` are little-endian and row-major, and the plugin's to keep. */
  copyToDevice(device: Device, bytes: Uint8Array, memory: Memory): void;
  /** Fills `bytes`. If it returns a promise, the device's tensors can be read only by asynchronous calls. */
  copyToHost(device: Device, memory: Memory, bytes: Uint8Array): void | Promise<void>;
  /** Copies between two devices of the platform. By default that goes through the host. */
  copyBetween?(from: Device, source: Memory, to: Device, target: Memory): void;
}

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
  if (!Number.isInteger(deviceCount) || deviceCount < 0 || deviceCount > MOST_DEVICES) {
    throw failedPrecondition(
      `deviceCount must be an integer from 0 to ${MOST_DEVICES}, but is ${describe(deviceCount)}.`,
    );
  }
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
