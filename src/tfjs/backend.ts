// The backend as TensorFlow.js sees it: it holds the data of tensors, and runs kernels on them.

import { ambient } from "../core/ambient.ts";
import { NO_BYTES } from "../core/bytes.ts";
import { withInterpreter } from "../core/dispatch.ts";
import { viewOf } from "../core/elements.ts";
import { invalidArgument } from "../core/errors.ts";
import { fromElements } from "../core/literal.ts";
import { disposing } from "../core/scope.ts";
import { elementCount, type Shape, showShape } from "../core/shape.ts";
import { Tensor } from "../core/tensor.ts";
import { unplaced } from "../devices/choices.ts";
import { hostBackend, immediate } from "../devices/immediate.ts";
import { DataStore, TfjsData } from "./data.ts";
import { as, type TfjsKernel } from "./kernel.ts";
import type { DataId, Tfjs, TfjsDType, TfjsInfo, Values } from "./peer.ts";
import { reworded } from "./refusals.ts";
import { runTraced } from "./traces.ts";

/** A training step uses each weight twice and then replaces it, so nothing is gained by keeping it packed. */
const USES_BEFORE_STABLE = 2;
const EPSILON = 1e-7;

type Infos = Readonly<Record<string, TfjsInfo | readonly TfjsInfo[] | undefined>> | readonly TfjsInfo[];

/** Runs our ops at once on the CPU and frees what they leave, whichever of our tapes, scopes or devices is in force. */
export function onItsOwn<T>(run: () => T): T {
  const root = immediate();
  const onRoot = (): T => withInterpreter(root, "TensorFlow.js", () => disposing(run));
  return root.defaultContext.isPlain && !ambient().choices ? onRoot() : unplaced(onRoot, root.defaultContext);
}

/** TensorFlow.js disposes its tensors, so on `wasm` they can stay where kernels reach them. */
function dataOf({ storage, dtype }: Tensor, usesToStable: number): TfjsData {
  if (dtype !== "string") hostBackend().memory.pin(storage);
  return new TfjsData(storage.retain(), dtype as TfjsDType, usesToStable);
}

function dataFrom(values: Values, shape: Shape, dtype: TfjsDType): TfjsData {
  const needed = elementCount(shape) * (dtype === "complex64" ? 2 : 1);
  if (values.length !== needed) {
    throw invalidArgument(`${dtype} ${showShape(shape)} needs ${needed} values, but got ${values.length}.`);
  }
  const elements = dtype === "string" ? Array.from(values as Uint8Array[], (bytes) => bytes ?? NO_BYTES) : values;
  // Weights that are loaded come this way, so a model's first call already keeps them packed.
  return onItsOwn(() => dataOf(fromElements(dtype, shape, elements), 0));
}

export class MillraceBackend {
  private readonly store: DataStore;

  constructor(private readonly tf: Tfjs) {
    this.store = new DataStore(new tf.DataStorage(this, tf.engine()));
  }

  write(values: Values, shape: Shape, dtype: TfjsDType): DataId {
    return this.store.add(dataFrom(values, shape, dtype));
  }

  move(id: DataId, values: Values, shape: Shape, dtype: TfjsDType, count: number): void {
    const data = dataFrom(values, shape, dtype);
    data.count = count;
    this.store.add(data, id);
  }

  /** A copy, since the storage is used again once it is disposed. */
  readSync(id: DataId): Values {
    const { storage, dtype } = this.store.get(id);
    return (dtype === "string" ? storage.objects?.slice() : viewOf(storage, dtype).slice()) as Values;
  }

  async read(id: DataId): Promise<Values> {
    return this.readSync(id);
  }

  refCount(id: DataId): number {
    return this.store.has(id) ? this.store.get(id).count : 0;
  }

  incRef(id: DataId): void {
    this.store.get(id).count++;
  }

  /** Says whether the data is gone. */
  disposeData(id: DataId, force = false): boolean {
    if (!this.store.has(id)) return true;
    if (--this.store.get(id).count > 0 && !force) return false;
    this.store.delete(id);
    return true;
  }

  numDataIds(): number {
    return this.store.size;
  }

  memory(): { unreliable: boolean } {
    return { unreliable: false };
  }

  timerAvailable(): boolean {
    return true;
  }

  async time(run: () => void): Promise<{ kernelMs: number }> {
    const start = performance.now();
    run();
    return { kernelMs: performance.now() - start };
  }

  floatPrecision(): number {
    return 32;
  }

  epsilon(): number {
    return EPSILON;
  }

  /** The garbage collector frees whatever is left. */
  dispose(): void {}

  /** A tensor that takes no count on its storage, and so must be neither disposed nor kept. */
  borrow({ dataId, shape, dtype }: TfjsInfo): Tensor {
    const data = this.store.get(dataId);
    // Data that was cast on the cpu backend and then moved here still has its earlier dtype.
    return as(dtype, new Tensor(data.dtype, shape, data.storage));
  }

  /** Takes a count on the tensor's storage. TensorFlow.js's only integers are int32. */
  adopt(tensor: Tensor): TfjsInfo {
    const held = tensor.dtype === "int64" ? tensor.cast("int32") : tensor;
    const dataId = this.store.add(dataOf(held, USES_BEFORE_STABLE));
    return { dataId, shape: held.sizes, dtype: held.dtype as TfjsDType };
  }

  runKernel(name: string, kernel: TfjsKernel, infos: Infos, attrs: object | undefined): TfjsInfo | TfjsInfo[] {
    return onItsOwn(() => {
      const [inputNames, given] = flatten(infos);
      const inputs = given.map((info) => this.borrow(info));
      const operandsOf = (tensors: Tensor[]): object =>
        Array.isArray(infos) ? tensors : byName(inputNames, tensors, infos);
      const compute = (tensors: Tensor[]): Tensor[] => {
        const results = kernel.compute(operandsOf(tensors) as never, attrs as never, this.tf);
        return Array.isArray(results) ? results : [results];
      };
      const isStable = (info: TfjsInfo, at: number): boolean =>
        kernel.weights.includes(inputNames[at]) && this.useAsWeight(info);
      let outputs: Tensor[];
      try {
        outputs = kernel.isTraced
          ? runTraced({ name, inputNames, inputs, stable: given.map(isStable), attrs }, compute)
          : compute(inputs);
      } catch (error) {
        throw reworded(error, this.tf, name, operandsOf(inputs), attrs);
      }
      const results = outputs.map((output) => this.share(output, inputs, given) ?? this.adopt(output));
      return results.length === 1 && !kernel.givesList ? results[0] : results;
    });
  }

  /** A result that is an input under another shape has that input's data, as TensorFlow.js expects of a reshape. */
  private share(output: Tensor, inputs: readonly Tensor[], given: readonly TfjsInfo[]): TfjsInfo | undefined {
    const at = inputs.findIndex((input) => input.storage === output.storage && input.dtype === output.dtype);
    if (at < 0) return undefined;
    const { dataId, dtype } = given[at];
    this.incRef(dataId);
    return { dataId, shape: output.sizes, dtype };
  }

  private useAsWeight({ dataId, dtype }: TfjsInfo): boolean {
    const data = this.store.get(dataId);
    return data.dtype === dtype && data.useAsWeight();
  }
}

/** The inputs that are there, each beside its name. The items of a list all have the list's name. */
function flatten(infos: Infos): [string[], TfjsInfo[]] {
  const names: string[] = [];
  const flat: TfjsInfo[] = [];
  for (const name in infos) {
    const entry = infos[name as never] as TfjsInfo | TfjsInfo[] | undefined;
    if (Array.isArray(entry)) {
      for (const info of entry) {
        names.push(name);
        flat.push(info);
      }
    } else if (entry) {
      names.push(name);
      flat.push(entry);
    }
  }
  return [names, flat];
}

function byName(names: readonly string[], tensors: readonly Tensor[], infos: Infos): object {
  const operands: Record<string, Tensor | Tensor[]> = {};
  for (let at = 0; at < names.length; at++) {
    const name = names[at];
    operands[name] = Array.isArray(infos[name as never]) ? tensors.filter((_, of) => names[of] === name) : tensors[at];
  }
  return operands;
}
