// A context owns devices, and through them resources and compiled code. Most programs use only the default one.

import type { Backend } from "../backends/backend.ts";
import { checkThreadOptions, type ThreadOptions } from "../backends/cpu/thread-options.ts";
import { openDefaultBackend } from "../backends/select.ts";
import { getOrCreate, times } from "../core/arrays.ts";
import { describe } from "../core/describe.ts";
import { alreadyExists, failedPrecondition, invalidArgument, notFound } from "../core/errors.ts";
import { checkNoSurplus, copyOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { setHostDeviceName } from "../core/tensor.ts";
import { currentChoices, isPlacementPolicy, type PlacementPolicy, withChoices } from "./choices.ts";
import type { Device } from "./device.ts";
import { Executor } from "./executor.ts";
import { FunctionRegistry, type GraphFunction } from "./graph-functions.ts";
import { LocalDevice } from "./local-device.ts";
import { type DeviceSpec, isFullSpec, LOCAL_TASK, parseDeviceName, shortName, showSpec, specMatches } from "./names.ts";

const MOST_CPU_DEVICES = 256;

/** For `new Context`. */
export interface ContextOptions {
  /** How many devices of type CPU it has. Each gets its own threads when it is first used. By default 2. */
  readonly cpuDevices?: number;
  /** The threads of each CPU device, or just their count. */
  readonly threads?: number | ThreadOptions;
  /** By default "silent". */
  readonly placementPolicy?: PlacementPolicy;
  /** Whether an op that is placed on an absent device runs on CPU:0, rather than failing. By default false. */
  readonly softPlacement?: boolean;
  /** Runs its ops. By default they run at once. */
  readonly executor?: Executor;
}

/** A back end lasts as long as the thread that opened it, so those of disposed contexts wait here for new ones. */
const idleBackends = new Map<string, Backend[]>();

/** Each is called on every new context, to add the devices of a plugin. */
export const contextSetUps = new Set<(context: Context) => void>();

const CONTEXT_OPTIONS = {
  cpuDevices: is.integer(1, MOST_CPU_DEVICES),
  threads: is.checkedInUse,
  placementPolicy: isPlacementPolicy,
  softPlacement: is.flag,
  executor: is.satisfying("an Executor", (value) => value instanceof Executor),
};

/** A set of devices with settings of its own. Its tensors and variables cannot be used after it is disposed. */
export class Context {
  /** @internal CPU:0. */
  readonly host: LocalDevice;
  /** @internal */
  readonly options: ContextOptions;
  /** @internal Whether a call that no callback has placed, with inputs on CPU:0, simply runs there. */
  isPlain = true;
  /** @internal Replaces the way that CPU devices get their back ends. */
  openBackend: (() => Backend) | undefined = undefined;
  /** In the order in which a partial name picks them. */
  readonly #members = new Map<Device, DeviceSpec>();
  readonly #functions = new FunctionRegistry();
  #defaultDevice: DeviceSpec | undefined;
  #threads: ThreadOptions;
  #hasOpenedBackend = false;
  /** This process's job and task in a cluster. */
  #ownTask: DeviceSpec | undefined;

  constructor(options: ContextOptions = {}, ...surplus: []) {
    checkNoSurplus("Context", surplus);
    this.options = copyOptions("Context", options, CONTEXT_OPTIONS);
    this.#threads = checkThreadOptions(options.threads);
    const cpus = times(options.cpuDevices ?? 2, (index) => this.#newCpu(index));
    [this.host] = cpus;
    for (const cpu of cpus) this.addDevice(cpu);
    for (const setUp of contextSetUps) setUp(this);
  }

  /** The full names of its devices. */
  get devices(): string[] {
    this.requireOpen();
    return [...this.#members.keys()].map((device) => device.name);
  }

  /** Runs a synchronous callback whose ops, tensors, variables and devices belong to this context. */
  run<T>(callback: () => T, ...surplus: []): T {
    checkNoSurplus("run", surplus);
    this.requireOpen();
    const { signal, policy } = currentChoices();
    return withChoices({ context: this, signal, policy }, "Context.run", callback);
  }

  /** Waits for the ops that are queued, here or on a cluster. If one failed, this rejects with that error and clears it. */
  async wait(...surplus: []): Promise<void> {
    checkNoSurplus("wait", surplus);
    this.requireOpen();
    const executors = [this.options, ...this.#members.keys()].flatMap(({ executor }) => executor ?? []);
    const results = await Promise.allSettled(executors.map((executor) => executor.wait()));
    for (const executor of executors) executor.clearError();
    results.push(...(await Promise.allSettled([...this.#members.keys()].map((device) => device.wait?.()))));
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  /** Makes a function callable by its name, like an op. An equal one may be added again, and that is counted. */
  addFunction(added: GraphFunction, ...surplus: []): void {
    checkNoSurplus("addFunction", surplus);
    this.functions.add(added);
  }

  /** Undoes one `addFunction`. */
  removeFunction(name: string, ...surplus: []): void {
    checkNoSurplus("removeFunction", surplus);
    this.functions.remove(name);
  }

  /** Whether a function of this name was added. */
  hasFunction(name: string, ...surplus: []): boolean {
    checkNoSurplus("hasFunction", surplus);
    return this.functions.find(name) !== undefined;
  }

  /** An unknown name is NOT_FOUND. */
  getFunction(name: string, ...surplus: []): GraphFunction {
    checkNoSurplus("getFunction", surplus);
    const found = this.functions.find(name);
    if (!found) throw notFound(`the context has no function named ${describe(name)}.`);
    return found;
  }

  /** The names of the functions that were added. */
  get functionNames(): string[] {
    return this.functions.names;
  }

  /** @internal */
  get functions(): FunctionRegistry {
    this.requireOpen();
    return this.#functions;
  }

  /** Releases its devices, with their variables and compiled code. */
  dispose(): void {
    if (this.host.isDefault) throw failedPrecondition("the default context cannot be disposed.");
    for (const device of [...this.#members.keys()].reverse()) this.removeDevice(device);
    this.#functions.clear();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  requireOpen(): void {
    if (this.host.isReleased) throw failedPrecondition("the context was disposed.");
  }

  /** @internal */
  get members(): Iterable<Device> {
    return this.#members.keys();
  }

  /** @internal Where ops run that no callback has placed. */
  get defaultDevice(): DeviceSpec | undefined {
    return this.#defaultDevice;
  }

  /** @internal */
  set defaultDevice(spec: DeviceSpec | undefined) {
    this.#defaultDevice = spec;
    this.#noteChange();
  }

  /** @internal */
  get threadOptions(): ThreadOptions {
    return this.#threads;
  }

  /** @internal */
  configureThreads(options: ThreadOptions): void {
    const checked = checkThreadOptions(options);
    if (this.#hasOpenedBackend) throw failedPrecondition("the runtime has started. Call it before making any tensor.");
    this.#threads = checked;
  }

  /** @internal */
  addDevice(device: Device): void {
    this.requireOpen();
    const spec = parseDeviceName(device.name);
    if (!isFullSpec(spec)) {
      const example = showSpec({ ...LOCAL_TASK, type: "CUSTOM", index: 0 });
      throw invalidArgument(`a new device needs a full name such as "${example}", but got "${device.name}".`);
    }
    if (this.findDevice(spec)) throw alreadyExists(`there is already a device named ${device.name}.`);
    this.#members.set(device, spec);
    this.nameOwnTask(this.#ownTask);
    this.#noteChange();
  }

  /** @internal Gives the local devices the job and task that this process has in a cluster. Their old names still find them. */
  nameOwnTask(task: DeviceSpec | undefined): void {
    if (!task && !this.#ownTask) return;
    this.#ownTask = task;
    for (const [device, spec] of this.#members) {
      if (device instanceof LocalDevice) device.name = showSpec({ ...spec, ...task });
    }
    if (this.host.isDefault) setHostDeviceName(this.host.name);
  }

  /** @internal Its tensors cannot be used afterwards. */
  removeDevice(device: Device): void {
    if (!this.#members.delete(device)) return;
    device.isReleased = true;
    this.#noteChange();
    device.release();
  }

  /** @internal The first device that matches. */
  findDevice(wanted: DeviceSpec): Device | undefined {
    for (const [device, spec] of this.#members) {
      if (specMatches(wanted, spec)) return device;
      if (this.#ownTask && device instanceof LocalDevice && specMatches(wanted, { ...spec, ...this.#ownTask }))
        return device;
    }
    return undefined;
  }

  /** @internal */
  getDevice(wanted: DeviceSpec): Device {
    this.requireOpen();
    const device = this.findDevice(wanted);
    if (device) return device;
    throw invalidArgument(
      `there is no device ${showSpec(wanted)}. The devices are ${this.devices.map(shortName).join(", ")}.`,
    );
  }

  #noteChange(): void {
    const isOutranked = [...this.#members.keys()].some((device) => device.outranksCpu);
    this.isPlain = !this.#defaultDevice && !this.options.executor && !isOutranked;
  }

  #newCpu(index: number): LocalDevice {
    const idle = (): Backend[] => getOrCreate(idleBackends, JSON.stringify(this.#threads), () => []);
    return new LocalDevice(showSpec({ ...LOCAL_TASK, type: "CPU", index }), {
      open: () => {
        const backend = this.openBackend?.() ?? idle().pop() ?? openDefaultBackend(this.#threads);
        this.#hasOpenedBackend = true;
        return backend;
      },
      close: (backend) => idle().push(backend),
    });
  }
}
