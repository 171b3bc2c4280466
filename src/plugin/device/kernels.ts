// The kernels of a platform, by op.

import { getOrCreate } from "../../core/arrays.ts";
import { describe } from "../../core/describe.ts";
import { checkDType, type DType, holdsObjects } from "../../core/dtype.ts";
import { invalidArgument, notFound } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import type { Attrs, Op } from "../../core/op.ts";
import { checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Shape } from "../../core/shape.ts";
import { dtypesOf } from "../../core/signature.ts";
import { requireArray, requireFunctions, requireObject } from "../faults.ts";

/** A tensor in a device's memory. */
export interface DeviceTensor<Memory = unknown> {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly memory: Memory;
}

/** What a `DeviceKernel` is given. */
export interface KernelCall<Device = unknown, Memory = unknown> {
  readonly device: Device;
  /** They have passed the op's shape rule, and must not be changed. Axes and sizes also have their `values`. */
  readonly inputs: readonly (DeviceTensor<Memory> & { readonly values?: readonly number[] })[];
  /** Under TensorFlow's names, with defaults filled in. */
  readonly attrs: Attrs;
  /** Allocates an output, for the kernel to fill. A shape is needed only if it depends on the data. */
  output(index: number, shape?: Shape): DeviceTensor<Memory>;
}

/** How a plugin's device runs one op. */
export interface DeviceKernel<Device = unknown, Memory = unknown> {
  readonly op: string;
  /** The dtypes that it serves, by attribute: `{ T: ["float32"] }`. By default, all that have a size in bytes. */
  readonly dtypes?: Readonly<Record<string, readonly DType[]>>;
  /** Computes the outputs, or queues that on the device. */
  compute(call: KernelCall<Device, Memory>): void;
}

const KERNEL_FIELDS = { op: is.text, dtypes: is.checkedInUse, compute: is.checkedInUse };

function checkKernel(kernel: DeviceKernel, findOp: (name: string) => Op | undefined): void {
  const op = findOp(requireObject(kernel, "a kernel").op);
  if (!op) throw notFound(`it has a kernel for ${describe(kernel.op)}, but there is no such op.`);
  // With `dtypes` misspelt, it would be handed every dtype.
  if (isPlainObject(kernel)) checkOptions(`the kernel for ${op.name}`, kernel, KERNEL_FIELDS);
  requireFunctions(kernel, `the kernel for ${op.name}`, ["compute"]);
  for (const [name, dtypes] of Object.entries(requireObject(kernel.dtypes ?? {}, "a kernel's dtypes"))) {
    if (op.attrs[name]?.kind !== "type") throw invalidArgument(`${op.name} has no attribute ${name} that is a dtype.`);
    requireArray(dtypes, `the dtypes for ${name}`).forEach(checkDType);
  }
}

export class KernelTable {
  private readonly byOp = new Map<string, DeviceKernel[]>();

  constructor(kernels: readonly DeviceKernel[], findOp: (name: string) => Op | undefined) {
    for (const kernel of requireArray(kernels, "the result of initKernels")) {
      checkKernel(kernel, findOp);
      getOrCreate(this.byOp, kernel.op, () => []).push(kernel);
    }
  }

  has(op: Op): boolean {
    return this.byOp.has(op.name);
  }

  /** The first that serves these resolved attributes. Strings and handles stay on the host, so none serves those. */
  find(op: Op, attrs: Attrs): DeviceKernel | undefined {
    const candidates = this.byOp.get(op.name);
    if (!candidates || dtypesOf([...op.inputs, ...op.outputs], attrs).some(holdsObjects)) return undefined;
    return candidates.find(({ dtypes = {} }) =>
      Object.entries(dtypes).every(([name, served]) =>
        [attrs[name]].flat().every((one) => served.includes(one as DType)),
      ),
    );
  }
}
