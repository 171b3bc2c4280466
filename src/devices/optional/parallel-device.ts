// A custom device over several others. Each of its tensors has a component on each, and an op runs on all at once.

import { CollectiveGroup } from "../../collectives/group.ts";
import { ambient, ambientWith } from "../../core/ambient.ts";
import { type TensorLike, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { isHandle } from "../../core/dtype.ts";
import { internal, invalidArgument, locate, unimplemented } from "../../core/errors.ts";
import { ForeignTensor, type ForeignValue, knownTypeOf } from "../../core/foreign-tensor.ts";
import { fromElements } from "../../core/literal.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { relaxShapes, type Shape, showShape } from "../../core/shape.ts";
import { atOnce, Strand, type Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { Turns } from "../../core/turns.ts";
import { withDevice } from "../api.ts";
import { unplaced } from "../choices.ts";
import type { Context } from "../context.ts";
import type { Device, OpCall } from "../device.ts";
import { Executor } from "../executor.ts";
import { getContext } from "../immediate.ts";
import { type DeviceSpec, LOCAL_TASK, parseDeviceName, parseShortName, shortName, showSpec } from "../names.ts";
import { runPlaced } from "../placement.ts";
import { together } from "./together.ts";

/** For `new ParallelDevice`. */
export interface ParallelDeviceOptions {
  /** A full name. By default the first free one of type PARALLEL. */
  readonly name?: string;
  /** Whether its ops are queued, as by an `Executor` of its own. By default false. */
  readonly async?: boolean;
  /** For that executor. */
  readonly inFlightLimit?: number;
}

const PARALLEL_OPTIONS = { name: is.text, async: is.flag, inFlightLimit: is.integer(0) };

/** Sizes that differ are unknown. So is the rank, if that differs. */
const commonShape = (shapes: readonly (Shape | null)[]): Shape | null => shapes.reduce(relaxShapes);

function summaryOf(component: Tensor): string {
  if (component instanceof ForeignTensor) return component.value.summary?.() ?? "(not read)";
  if (!component.isOnHost || isHandle(component.dtype)) return "(not read)";
  const text = component.toString();
  return text.slice(text.indexOf("]") + 1).trim();
}

class ParallelValue implements ForeignValue {
  readonly isCollectable = true;

  constructor(
    readonly components: readonly Tensor[],
    private readonly deviceNames: readonly string[],
  ) {}

  shape(): Shape {
    const shapes = this.components.map(({ dims }) => dims);
    const shape = commonShape(shapes);
    if (shape) return shape;
    throw unimplemented(`a parallel tensor has no shape if its components differ in rank: ${shapes.map(showShape)}.`);
  }

  knownShape(): Shape | null {
    return commonShape(this.components.map((one) => knownTypeOf(one).shape));
  }

  fetch(): never {
    throw unimplemented("a tensor on a parallel device cannot be read or copied off. Unpack it first.");
  }

  summary(): string {
    const entries = this.components.map((one, at) => `"${shortName(this.deviceNames[at])}": ${summaryOf(one)}`);
    return `{${entries.join(", ")}}`;
  }

  release(): void {
    for (const component of this.components) component.dispose();
  }
}

class SpreadDevice implements Device {
  readonly kind = "custom";
  isReleased = false;
  private readonly specs: readonly DeviceSpec[];
  private readonly turns = new Turns();

  constructor(
    readonly name: string,
    readonly context: Context,
    readonly componentNames: readonly string[],
    readonly executor: Executor | undefined,
  ) {
    this.specs = componentNames.map(parseDeviceName);
  }

  attracts(): boolean {
    return true;
  }

  *execute(given: OpCall, requested: string | undefined): Task<Tensor[]> {
    if (!requested) {
      throw internal(
        `an input is on the parallel device ${this.name}, so the op must be placed there with withDevice.`,
      );
    }
    if (given.op.name === "TPUReplicatedInput") return [yield* this.pack(given)];
    const inputs = given.inputs.map((input) => this.componentsOf(input));
    if (given.op.name === "TPUReplicatedOutput") {
      this.requireCount(Number(given.attrs.num_replicas));
      return inputs[0].map((component) => component.alias());
    }
    const results = yield* this.onEach((at) => ({ ...given, inputs: inputs.map((input) => input[at]) }), false);
    return results[0].map((_, output) => this.tensorOf(results.map((own) => own[output])));
  }

  copyIn(tensor: Tensor): Task<Tensor> {
    return atOnce(() => {
      if (tensor.home !== this) throw unimplemented("a tensor cannot be copied onto a parallel device. Pack it.");
      return this.tensorOf(
        this.specs.map((spec) => Object.assign(tensor.alias(), { home: this.context.getDevice(spec) })),
      );
    });
  }

  release(): void {}

  private *pack(given: OpCall): Task<Tensor> {
    this.requireCount(given.inputs.length);
    // Plain values that were given under withDevice have already been made parallel.
    if (given.inputs.some(({ home }) => home === this)) throw invalidArgument("a component is already on this device.");
    const copies = yield* this.onEach((at) => ({ ...given, inputs: [given.inputs[at]] }), true);
    return this.tensorOf(copies.flat());
  }

  private onEach(callFor: (at: number) => OpCall, isCopy: boolean): Task<Tensor[][]> {
    const { agenda, rank } = ambient().component ?? { agenda: new Map(), rank: "" };
    const strands = this.specs.map((requested, at) => {
      const task = runPlaced(callFor(at), { context: this.context, requested, policy: "silent", isCopy });
      return new Strand(task, ambientWith({ component: { agenda, rank: `${rank}/${at}`, turns: this.turns } }));
    });
    return together(strands, this.turns);
  }

  /** Takes over the components. */
  private tensorOf(components: readonly Tensor[]): Tensor {
    const tensor = ForeignTensor.of(components[0].dtype, this, new ParallelValue(components, this.componentNames));
    const { name, trainable, contents } = components[0].handle ?? {};
    const shape = commonShape(components.map(({ handle }) => handle?.contents?.shape ?? null));
    if (contents) tensor.describeHandle({ name, trainable, contents: { ...contents, shape } });
    return tensor;
  }

  private componentsOf(input: Tensor): readonly Tensor[] {
    if (input instanceof ForeignTensor && input.home === this && input.value instanceof ParallelValue) {
      return input.value.components;
    }
    throw invalidArgument(
      `an input is on ${shortName(input.device)}, not on the parallel device ${this.name}. Pack it, or make it there.`,
    );
  }

  private requireCount(count: number): void {
    if (count === this.specs.length) return;
    throw invalidArgument(`${this.name} has ${this.specs.length} components, but the op is for ${count}.`);
  }
}

function freeName(context: Context): string {
  const spec = { ...LOCAL_TASK, type: "PARALLEL", index: 0 };
  while (context.findDevice(spec)) spec.index++;
  return showSpec(spec);
}

/** Registers, in the current context, a device that runs each op on several others at once. */
export class ParallelDevice extends CollectiveGroup {
  /** How many components it has. */
  readonly size: number;
  readonly #device: SpreadDevice;

  /** @param components Device names. One may be repeated, or be another parallel device. */
  constructor(components: readonly string[], options: ParallelDeviceOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus("ParallelDevice", surplus);
    const context = getContext();
    const { name, async, inFlightLimit } = checkOptions("ParallelDevice", options, PARALLEL_OPTIONS);
    try {
      if (!Array.isArray(components) || components.length === 0) {
        throw invalidArgument(`expected the names of one or more devices, but got ${describe(components)}.`);
      }
      if (inFlightLimit !== undefined && !async) throw invalidArgument("inFlightLimit needs async: true.");
      const names = components.map((component) => context.getDevice(parseShortName(component)).name);
      const executor = async ? new Executor({ inFlightLimit }) : undefined;
      this.#device = new SpreadDevice(showSpec(parseDeviceName(name ?? freeName(context))), context, names, executor);
      this.size = names.length;
      context.addDevice(this.#device);
    } catch (error) {
      throw locate(error, "ParallelDevice");
    }
  }

  /** Its full name. */
  get name(): string {
    return this.#device.name;
  }

  /** The full names of the devices that it runs on. */
  get components(): string[] {
    return [...this.#device.componentNames];
  }

  /** Places the ops of a callback here, as `withDevice` does. */
  run<T>(callback: () => T, ...surplus: []): T {
    checkNoSurplus("run", surplus);
    const placed = (): T => withDevice(this.name, callback);
    return getContext() === this.#device.context ? placed() : this.#device.context.run(placed);
  }

  /** Makes a parallel tensor from one tensor for each component. */
  pack(components: readonly TensorLike[], ...surplus: []): Tensor {
    checkNoSurplus("pack", surplus);
    check("pack: components", components, is.array);
    const tensors = withDevice(null, () => components.map((component) => toTensor(component)));
    const dtypes = new Set(tensors.map(({ dtype }) => dtype));
    if (dtypes.size !== 1) throw internal(`pack: the components must have one dtype, but have [${[...dtypes]}].`);
    return this.run(() => call("TPUReplicatedInput", tensors));
  }

  /** The components of a parallel tensor or variable. */
  unpack(x: TensorLike, ...surplus: []): Tensor[] {
    checkNoSurplus("unpack", surplus);
    return this.run(() => dispatch("TPUReplicatedOutput", [toTensor(x)], { num_replicas: this.size }));
  }

  /** A parallel int32 scalar that is 0 on the first component, 1 on the second, and so on. */
  deviceIds(...surplus: []): Tensor {
    checkNoSurplus("deviceIds", surplus);
    return this.pack(unplaced(() => this.components.map((_, at) => fromElements("int32", [], [at]))));
  }

  /** Waits for its queued ops. If one failed, this rejects with that error and clears it. */
  async wait(...surplus: []): Promise<void> {
    checkNoSurplus("wait", surplus);
    const { executor } = this.#device;
    await executor?.wait().finally(() => executor.clearError());
  }

  /** Takes it out of its context. Its tensors cannot be used afterwards. */
  dispose(): void {
    this.#device.context.removeDevice(this.#device);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
