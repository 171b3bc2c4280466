// A device whose ops are a user's callbacks: to log them, spread them over other devices, or send them elsewhere.

import { describe } from "../../core/describe.ts";
import { rootInterpreter, withInterpreter } from "../../core/dispatch.ts";
import { checkDType, type DType } from "../../core/dtype.ts";
import { internal, invalidArgument, locate, MillraceError, messageOf, unimplemented } from "../../core/errors.ts";
import { ForeignTensor, type ForeignValue } from "../../core/foreign-tensor.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { track, untracked } from "../../core/scope.ts";
import { fromPartialShape, type PartialShape, type Shape, toPartialShape } from "../../core/shape.ts";
import { dtypesOf, resolveCall } from "../../core/signature.ts";
import { atOnce, type Task } from "../../core/task.ts";
import { Tensor } from "../../core/tensor.ts";
import { unplaced } from "../choices.ts";
import type { Context } from "../context.ts";
import type { Device, OpCall } from "../device.ts";
import { getContext } from "../immediate.ts";
import { parseDeviceName, showSpec } from "../names.ts";
import { requireOneCustomDevice } from "../placement.ts";

/** One op that a custom device is asked to run. */
export interface CustomDeviceCall {
  /** `tf.executeOp(op, inputs, attrs)` runs it. */
  readonly op: string;
  /** Borrowed for the call. Some may be on physical devices. */
  readonly inputs: readonly Tensor[];
  readonly attrs: Readonly<Record<string, unknown>>;
  /** The name that the op was placed under, or null if it is here because an input is. */
  readonly requestedDevice: string | null;
}

/** Callbacks are synchronous, and give away the tensors that they return. Their own ops are unplaced and unrecorded. */
export interface CustomDeviceCallbacks {
  /** Makes a tensor on this device from one that is elsewhere, which it may keep. */
  copyOn(tensor: Tensor): Tensor;
  /** Makes a tensor that is elsewhere from one on this device. */
  copyOff(tensor: Tensor): Tensor;
  execute(call: CustomDeviceCall): Tensor[];
  /** Called once: when the device or its context is disposed, or if it cannot be registered. */
  dispose(): void;
  /** Makes one tensor on this device from several. */
  pack?(tensors: readonly Tensor[]): Tensor;
  /** Whether an unplaced op that has an input here runs here. By default it does. */
  shouldPin?(call: CustomDeviceCall): boolean;
}

/** For `wrap` of a custom device. */
export interface CustomTensorOptions {
  /** That of the value that the tensor stands for. */
  readonly dtype: DType;
  /** Asked for only when it is needed. */
  shape(): PartialShape;
  /** The text that is printed for the tensor. */
  summary?(): string;
  /** Called once, after the tensor and all that share its value are disposed or collected. */
  dispose?(): void;
}

const WRAP_OPTIONS = { dtype: is.dtype, shape: is.callback, summary: is.callback, dispose: is.callback };

const REQUIRED_CALLBACKS = ["copyOn", "copyOff", "execute", "dispose"] as const;

class CustomValue<T> implements ForeignValue {
  constructor(
    private readonly device: CallbackDevice,
    readonly data: T,
    private readonly options: CustomTensorOptions,
  ) {}

  get isCollectable(): boolean {
    return !this.options.dispose;
  }

  shape(): Shape {
    return fromPartialShape(this.options.shape());
  }

  fetch(tensor: Tensor): Task<Tensor> {
    return atOnce(() => this.device.copyOff(tensor));
  }

  summary(): string | undefined {
    return this.options.summary?.();
  }

  release(): void {
    this.options.dispose?.();
  }
}

class CallbackDevice implements Device {
  readonly kind = "custom";
  isReleased = false;

  constructor(
    readonly name: string,
    readonly context: Context,
    private readonly callbacks: CustomDeviceCallbacks,
  ) {}

  attracts(call: OpCall): boolean {
    const { callbacks } = this;
    return !callbacks.shouldPin || this.calling(() => callbacks.shouldPin?.(publicCall(call, undefined))) === true;
  }

  execute(call: OpCall, requested: string | undefined): Task<Tensor[]> {
    return atOnce(() => {
      requireOneCustomDevice(call.inputs.map(({ home }) => home as Device | undefined));
      const given = publicCall(call, requested);
      const outputs = this.calling(() => this.callbacks.execute(given));
      const dtypes = dtypesOf(call.op.outputs, given.attrs);
      if (!Array.isArray(outputs) || outputs.length !== dtypes.length) {
        throw internal(`${this.name} gave ${describe(outputs)} for an op with ${dtypes.length} outputs.`);
      }
      // Tapes tell tensors apart by identity, so one that is passed through or given twice needs a new one.
      return outputs.map((output, at) => {
        this.requireTensor("execute", output, dtypes[at]);
        return call.inputs.includes(output) || outputs.indexOf(output) < at ? output.alias() : output;
      });
    });
  }

  copyIn(tensor: Tensor): Task<Tensor> {
    return atOnce(() => {
      const source = tensor.alias();
      if (source.home === this) this.context.host.adopt(source);
      const copy = this.calling(() => this.callbacks.copyOn(source));
      return this.requireTensor("copyOn", copy, tensor.dtype);
    });
  }

  copyOff(tensor: Tensor): Tensor {
    const copy = this.calling(() => this.callbacks.copyOff(tensor));
    if (this.requireTensor("copyOff", copy, tensor.dtype).home === this) {
      throw internal(`copyOff of ${this.name} gave a tensor that is still on that device.`);
    }
    // The callback may well have returned the tensor that it wraps, which has to stay usable.
    return copy.alias();
  }

  pack(tensors: readonly Tensor[]): Tensor {
    const { callbacks } = this;
    if (!callbacks.pack) throw unimplemented(`${this.name} cannot pack tensors.`);
    const packed = this.calling(() => callbacks.pack?.(tensors));
    return this.requireTensor("pack", packed);
  }

  release(): void {
    this.calling(() => this.callbacks.dispose());
  }

  private calling<R>(callback: () => R): R {
    try {
      return untracked(() => unplaced(() => withInterpreter(rootInterpreter(), this.name, callback), this.context));
    } catch (cause) {
      if (cause instanceof MillraceError) throw cause;
      throw new MillraceError("UNKNOWN", `${this.name}: ${messageOf(cause)}`, { cause });
    }
  }

  private requireTensor(callback: string, value: unknown, dtype?: DType): Tensor {
    if (value instanceof Tensor && !value.isSymbolic && (!dtype || value.dtype === dtype)) return value;
    const given = value instanceof Tensor ? `a ${value.dtype} tensor` : describe(value);
    throw internal(`${callback} of ${this.name} must give a ${dtype ?? "immediate"} tensor, but gave ${given}.`);
  }
}

function publicCall({ op, inputs, attrs: given }: OpCall, requested: string | undefined): CustomDeviceCall {
  const attrs = { ...resolveCall(op, inputs, given) };
  const shown = (shape: Shape | null): PartialShape | null => shape && toPartialShape(shape);
  for (const [name, { kind, isList }] of Object.entries(op.attrs)) {
    if (kind === "shape") attrs[name] = isList ? (attrs[name] as Shape[]).map(shown) : shown(attrs[name] as Shape);
  }
  return { op: op.name, inputs, attrs, requestedDevice: requested ?? null };
}

/** Registers a device in the current context. `T` is what its tensors hold. */
export class CustomDevice<T = unknown> {
  readonly #device: CallbackDevice;

  /** @param name A full name, such as `/job:localhost/replica:0/task:0/device:CUSTOM:0`. */
  constructor(name: string, callbacks: CustomDeviceCallbacks, ...surplus: []) {
    checkNoSurplus("CustomDevice", surplus);
    try {
      const missing = REQUIRED_CALLBACKS.find((callback) => typeof callbacks?.[callback] !== "function");
      if (missing) throw invalidArgument(`the callback ${missing} is required.`);
      this.#device = new CallbackDevice(showSpec(parseDeviceName(name)), getContext(), callbacks);
      getContext().addDevice(this.#device);
    } catch (error) {
      if (typeof callbacks?.dispose === "function") callbacks.dispose();
      throw locate(error, "CustomDevice");
    }
  }

  /** Its full name. */
  get name(): string {
    return this.#device.name;
  }

  /** Makes a tensor on this device that holds `data`. */
  wrap(data: T, options: CustomTensorOptions, ...surplus: []): Tensor {
    checkNoSurplus("wrap", surplus);
    const { dtype, shape } = checkOptions("wrap", options, WRAP_OPTIONS);
    check("wrap: shape", shape, is.callback);
    return track(ForeignTensor.of(checkDType(dtype), this.#device, new CustomValue(this.#device, data, options)));
  }

  /** What a tensor on this device holds, or undefined for any other tensor. */
  unwrap(tensor: Tensor, ...surplus: []): T | undefined {
    checkNoSurplus("unwrap", surplus);
    const own = tensor instanceof ForeignTensor && tensor.home === this.#device ? tensor.value : undefined;
    return own instanceof CustomValue ? own.data : undefined;
  }

  /** Makes one tensor on this device from several, by the callback `pack`. */
  pack(tensors: readonly Tensor[], ...surplus: []): Tensor {
    checkNoSurplus("pack", surplus);
    return track(this.#device.pack(tensors));
  }

  /** Takes it out of its context. Its tensors cannot be used afterwards. */
  dispose(): void {
    this.#device.context.removeDevice(this.#device);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
