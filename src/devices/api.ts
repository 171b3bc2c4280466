// Choosing where and how ops run.

import type { ThreadOptions } from "../backends/cpu/thread-options.ts";
import { ambient, withAmbient } from "../core/ambient.ts";
import { type TensorLike, toTensor } from "../core/convert.ts";
import { call, currentInterpreter, NO_ATTRS } from "../core/dispatch.ts";
import { failedPrecondition, invalidArgument, locating, locatingAsync } from "../core/errors.ts";
import { RunLimits } from "../core/limits.ts";
import { getOp } from "../core/op.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { eitherSignal } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import { type Choices, currentChoices, isPlacementPolicy, type PlacementPolicy, withChoices } from "./choices.ts";
import { getContext, immediate } from "./immediate.ts";
import { type DeviceSpec, mergeSpecs, parseDeviceName, parseShortName } from "./names.ts";

/**
 * Places the ops, tensors and variables of a synchronous callback on a device. What a partial name leaves out is taken
 * from an enclosing `withDevice`, and the first device that matches is used. Null leaves them unplaced.
 */
export function withDevice<T>(name: string | null, run: () => T, ...surplus: []): T {
  checkNoSurplus("withDevice", surplus);
  const outer = currentChoices();
  const spec = name === null ? null : locating("withDevice", () => parseDeviceName(name));
  if (spec && currentInterpreter().kind === "tracing") requireTraceable(spec);
  return withChoices({ ...outer, device: spec && mergeSpecs(outer.device ?? {}, spec) }, "withDevice", run);
}

/** A function runs whole on one device. Between physical devices that changes no answer, but a custom one would be missed. */
function requireTraceable(spec: DeviceSpec): void {
  const context = getContext();
  const [device, outer] = [spec, currentChoices().device].map((wanted) => wanted && context.findDevice(wanted));
  if (device?.kind !== "custom" || device === outer) return;
  throw invalidArgument(`withDevice: ops cannot be placed on ${device.name} while tracing. Place the call there.`);
}

/** Places whatever no `withDevice` has placed. Null goes back to leaving it unplaced. */
export function setDefaultDevice(name: string | null, ...surplus: []): void {
  checkNoSurplus("setDefaultDevice", surplus);
  const context = getContext();
  locating("setDefaultDevice", () => {
    const spec = name === null ? undefined : parseDeviceName(name);
    if (spec) context.getDevice(spec);
    context.defaultDevice = spec;
  });
}

/** Sets the `threads` option of the default context. Call it before making the first tensor. */
export function configureThreads(options: ThreadOptions, ...surplus: []): void {
  checkNoSurplus("configureThreads", surplus);
  locating("configureThreads", () => immediate().defaultContext.configureThreads(options));
}

/** For `withRunOptions`. */
export interface RunOptions {
  /** Aborting it fails the calls that have not ended with CANCELLED, or after a timeout with DEADLINE_EXCEEDED. */
  readonly signal?: AbortSignal;
  /** Fails them with DEADLINE_EXCEEDED this long from now. Unlike a signal's timer, it also ends synchronous calls. */
  readonly timeoutMs?: number;
  /** The most bytes that they may have allocated and not released. What would pass it is RESOURCE_EXHAUSTED. */
  readonly memoryBudget?: number;
  /** In place of the context's. */
  readonly placementPolicy?: PlacementPolicy;
}

const RUN_OPTIONS = {
  signal: is.signal,
  timeoutMs: is.milliseconds(),
  memoryBudget: is.number({ least: 0, most: Number.MAX_SAFE_INTEGER }),
  placementPolicy: isPlacementPolicy,
};

/** Applies options to the calls that a callback makes before it returns. It may return the promise of one. */
export function withRunOptions<T>(options: RunOptions, run: () => T, ...surplus: []): T {
  checkNoSurplus("withRunOptions", surplus);
  const outer = currentChoices();
  const { signal, timeoutMs, memoryBudget, placementPolicy } = checkOptions("withRunOptions", options, RUN_OPTIONS);
  const choices = { ...outer, signal: eitherSignal(signal, outer.signal), policy: placementPolicy ?? outer.policy };
  const addsLimits = timeoutMs !== undefined || memoryBudget !== undefined;
  const limits = addsLimits ? new RunLimits(ambient().limits, timeoutMs, memoryBudget) : ambient().limits;
  return withAmbient({ limits }, () => withChoices(choices, "withRunOptions", run));
}

function copying(device: string): Choices {
  const spec = parseShortName(device);
  getContext().getDevice(spec);
  return { ...currentChoices(), device: spec, isCopy: true };
}

/** The same value on another device. Between CPU devices the memory is shared. Gradients flow through it. */
export function copyTo(x: TensorLike, device: string, ...surplus: []): Tensor {
  checkNoSurplus("copyTo", surplus);
  return locating("copyTo", () => {
    const tensor = toTensor(x);
    return withChoices(copying(device), "copyTo", () => call("Identity", [tensor]));
  });
}

/** `copyTo` for a copy that needs the event loop, as from a GPU or another machine. Tapes do not record it. */
export async function copyToAsync(x: TensorLike, device: string, ...surplus: []): Promise<Tensor> {
  checkNoSurplus("copyToAsync", surplus);
  return locatingAsync("copyToAsync", async () => {
    if (currentInterpreter().kind === "tracing") throw failedPrecondition("it cannot be traced. Use copyTo.");
    const copy = { op: getOp("Identity"), inputs: [toTensor(x)], attrs: NO_ATTRS };
    const [result] = await withChoices(copying(device), "copyToAsync", () => immediate().executeAsync(copy));
    return result;
  });
}
