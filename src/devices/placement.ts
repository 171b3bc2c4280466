// Chooses the device of an op, and brings its inputs there.

import { invalidArgument } from "../core/errors.ts";
import { ForeignTensor } from "../core/foreign-tensor.ts";
import type { Task } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import { type Choices, currentChoices, type PlacementPolicy, withChoices } from "./choices.ts";
import type { Context } from "./context.ts";
import type { Device, OpCall } from "./device.ts";
import { type DeviceSpec, parseDeviceName, shortName, showSpec } from "./names.ts";
import { settle } from "./pending.ts";

/** The choices for a call, with the context's settings filled in. */
export interface Placement {
  readonly context: Context;
  readonly requested: DeviceSpec | undefined;
  readonly policy: PlacementPolicy;
  readonly isCopy: boolean;
  readonly prefersCpu?: boolean;
}

export function placementOf(choices: Choices, context: Context): Placement {
  const { device = context.defaultDevice, policy = context.options.placementPolicy, isCopy = false } = choices;
  return {
    context,
    requested: device ?? undefined,
    policy: policy ?? "silent",
    isCopy,
    prefersCpu: choices.prefersCpu,
  };
}

/** A tensor with no home is on CPU:0, in whichever context uses it. */
const deviceOf = (tensor: Tensor, context: Context): Device => (tensor.home as Device | undefined) ?? context.host;

function onDeviceNamed<T>(name: string, run: () => T): T {
  return withChoices({ ...currentChoices(), device: parseDeviceName(name) }, "besides", run);
}

/** Runs a synchronous callback on the device of a tensor. */
export const besides = <T>(tensor: Tensor, run: () => T): T => onDeviceNamed(tensor.device, run);

/** The same for the first of the tensors that is on a custom device, which may refuse ops that are not placed on it. */
export function onCustomDeviceOf<T>(tensors: readonly Tensor[], run: () => T): T {
  const held = tensors.find(({ home }) => (home as Device | undefined)?.kind === "custom");
  return held ? besides(held, run) : run();
}

/** Runs a synchronous callback where a call was really computed, as its gradient must. It will read `further` too. */
export function besideCall<T>(call: OpCall, outputs: readonly Tensor[], further: readonly Tensor[], run: () => T): T {
  const device = outputs[0]?.home as Device | undefined;
  // The gradient would fall back too, and could not read what its other steps had left on the device.
  if (device?.leftToHost?.(call.op, [...call.inputs, ...outputs, ...further]))
    return onDeviceNamed("/device:CPU:0", run);
  return onCustomDeviceOf([...outputs, ...call.inputs], run);
}

function requestedDevice({ context, requested, isCopy }: Placement): Device | undefined {
  context.requireOpen();
  if (!requested) return undefined;
  if (context.options.softPlacement && !isCopy) return context.findDevice(requested) ?? context.host;
  return context.getDevice(requested);
}

/** The device that holds a resource of the call and so must run it, if there is one. */
function resourceDevice({ op, inputs }: OpCall, context: Context): Device | undefined {
  const holders = inputs.filter(({ dtype }) => dtype === "resource").map((handle) => deviceOf(handle, context));
  const foreign = holders.find(({ kind }) => kind === "foreign");
  // Local devices can read each other's variables, so a function that uses some runs wherever it was placed.
  if (foreign || op.inputs[0]?.type !== "resource") return foreign;
  return holders[0]?.kind === "local" ? holders[0] : undefined;
}

function attractingDevice(call: OpCall, context: Context): Device | undefined {
  const devices = [...new Set(call.inputs.map((input) => deviceOf(input, context)))];
  const attracting = devices.filter((device) => device.attracts(call));
  return attracting.find(({ kind }) => kind === "custom") ?? attracting[0];
}

export function requireOneCustomDevice(devices: readonly (Device | undefined)[]): void {
  const custom = new Set(devices.flatMap((device) => (device?.kind === "custom" ? [device] : [])));
  if (custom.size < 2) return;
  const names = [...custom].map(({ name }) => shortName(name)).join(" and ");
  throw invalidArgument(`its inputs are on two custom devices, ${names}. Copy them to one first.`);
}

export function chooseDevice(call: OpCall, placement: Placement): Device {
  const { context } = placement;
  const requested = requestedDevice(placement);
  if (requested && placement.isCopy) return requested;
  if (!requested) requireOneCustomDevice(call.inputs.map((input) => deviceOf(input, context)));
  const attracting = requested ? undefined : attractingDevice(call, context);
  const chosen = requested ?? attracting;
  if (chosen?.kind === "custom") return chosen;
  const outranking = (): Device | undefined =>
    placement.prefersCpu ? undefined : [...context.members].find((device) => device.outranksCpu?.(call));
  const holder = resourceDevice(call, context);
  // The CPU cannot read what is on a GPU without the event loop, but the GPU can use the CPU's variables.
  if (holder?.isCpu && chosen?.kind === "local" && !chosen.isCpu) return chosen;
  return holder ?? chosen ?? outranking() ?? context.host;
}

function checkPolicy({ op }: OpCall, input: Tensor, device: Device, { context, policy }: Placement): void {
  const source = deviceOf(input, context);
  if (policy === "silent" || (policy === "silentForInt32" && input.dtype === "int32")) return;
  if (source.name === device.name || source.kind === "custom" || input.dtype === "resource") return;
  const where = `an input is on ${shortName(source.name)}, but the op runs on ${shortName(device.name)}`;
  if (policy === "warn") console.warn(`Millrace: ${op.name}: ${where}, so it was copied.`);
  else throw invalidArgument(`${where}. Copy it with tf.copyTo, or choose another placementPolicy than "${policy}".`);
}

/** Whether the device can use the tensor as it is. A literal that was made for it has yet to be sent. */
function isUsableOn(device: Device, tensor: Tensor): boolean {
  const isForeign = tensor instanceof ForeignTensor;
  if (device.kind === "local") return !isForeign;
  return tensor.home === device ? isForeign : device.kind === "custom";
}

function* copyTo(device: Device, tensor: Tensor): Task<Tensor> {
  const isThere = tensor.home === device && isUsableOn(device, tensor);
  return isThere ? tensor.alias() : yield* device.copyIn(tensor);
}

/** Runs a call where it belongs. The caller owns the results. */
export function* runPlaced(given: OpCall, placement: Placement): Task<Tensor[]> {
  const inputs: Tensor[] = [];
  const copies: Tensor[] = [];
  try {
    for (const input of given.inputs) inputs.push(yield* settle(input));
    const call = { ...given, inputs };
    const device = chooseDevice(call, placement);
    if (placement.isCopy) return [yield* copyTo(device, inputs[0])];
    for (const [at, input] of inputs.entries()) {
      if (device.kind !== "custom") checkPolicy(call, input, device, placement);
      if (isUsableOn(device, input)) continue;
      inputs[at] = yield* device.copyIn(input);
      copies.push(inputs[at]);
    }
    return yield* device.execute(call, placement.requested && showSpec(placement.requested));
  } finally {
    for (const copy of copies) copy.dispose();
  }
}
