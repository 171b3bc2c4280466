// What a device offers a host routine for the length of one call: memory that generated code reaches, and procedures to run on it.

import type { Int } from "../compiler/procedure/int.ts";
import type { Procedure } from "../compiler/procedure/procedure.ts";
import type { ProcedurePrecision } from "../compiler/procedure/vec.ts";
import { FlatArray, type FlatType, ProcedureWriter } from "../compiler/procedure/writer.ts";
import type { OutputTypes } from "../compiler/program/lowerer.ts";
import { bytesPerElement, type DType, isHalf, realPartOf } from "../core/dtype.ts";
import { type NumberArray, viewOf, writeElements } from "../core/elements.ts";
import { currentBudget } from "../core/limits.ts";
import { checkConcreteShape, elementCount, type Shape } from "../core/shape.ts";
import type { Storage } from "../core/storage.ts";
import type { Task } from "../core/task.ts";
import type { HostTensor } from "./host.ts";
import type { Workspace } from "./workspace.ts";

/** An array in memory that is reused after the call. Procedures take float32, float64, their complex forms, and int32. A routine may return one. */
export class WorkArray {
  constructor(
    readonly dtype: DType,
    readonly shape: Shape,
    readonly storage: Storage,
  ) {}

  /** A view that lasts until the next array is made or procedure is run. */
  get data(): NumberArray {
    return viewOf(this.storage, this.dtype) as NumberArray;
  }

  reshape(shape: Shape): WorkArray {
    return new WorkArray(this.dtype, shape, this.storage);
  }
}

export interface ProcedureArguments {
  readonly inputs: readonly FlatArray[];
  readonly outputs: readonly FlatArray[];
  readonly sizes: readonly Int[];
}

export interface ProcedureCall {
  /** Together with the precision and the dtypes of the arrays, it must tell all that `write` depends on. */
  readonly name: string;
  readonly precision: ProcedurePrecision;
  readonly inputs: readonly WorkArray[];
  /** It may read them too. */
  readonly outputs: readonly WorkArray[];
  readonly sizes: readonly number[];
  readonly tiles: number;
  /** A guess at the time that all the tiles take on one core. */
  readonly nanoseconds: number;
  write(p: ProcedureWriter, given: ProcedureArguments): void;
}

function procedureOf({ name, precision, inputs, outputs, sizes, write }: ProcedureCall): Procedure {
  const dtypes = [...inputs, ...outputs].map(({ dtype }) => dtype);
  return {
    name: `${name} ${precision} ${dtypes}`,
    generate(shape) {
      const p = new ProcedureWriter(shape, precision);
      const arrays = dtypes.map((dtype, at) => new FlatArray(p, p.v.argument(at), realPartOf(dtype) as FlatType));
      write(p, {
        inputs: arrays.slice(0, inputs.length),
        outputs: arrays.slice(inputs.length),
        sizes: sizes.map((_, at) => p.int(p.v.argument(arrays.length + at))),
      });
      return p.v.finish();
    },
  };
}

export class HostCall implements OutputTypes {
  readonly shapes: readonly Shape[];
  readonly dtypes: readonly DType[];
  private readonly held: Storage[] = [];

  /** @param unread The outputs that nothing reads. */
  constructor(
    { shapes, dtypes }: OutputTypes,
    private readonly workspace: Workspace,
    private readonly unread: readonly number[] = [],
  ) {
    this.shapes = shapes;
    this.dtypes = dtypes;
  }

  get threads(): number {
    return this.workspace.backend.threads;
  }

  /** For an output that is not, a routine may give anything. The others must have the same bits either way. */
  isWanted(output: number): boolean {
    return !this.unread.includes(output);
  }

  /** Its contents are unspecified. */
  newArray(dtype: DType, shape: Shape): WorkArray {
    const bytes = elementCount(checkConcreteShape(shape)) * bytesPerElement(dtype);
    const allocate = (): Storage => this.workspace.backend.memory.allocatePinned(bytes);
    const storage = currentBudget()?.allocate(bytes, allocate) ?? allocate();
    this.held.push(storage);
    return new WorkArray(dtype, shape, storage);
  }

  arrayFrom(dtype: DType, shape: Shape, elements: ArrayLike<number>): WorkArray {
    const array = this.newArray(dtype, shape);
    writeElements(array.storage, dtype, elements);
    return array;
  }

  /** Halves become float32. */
  arrayOf(input: HostTensor): WorkArray {
    const { dtype, shape, tensor } = input;
    return isHalf(dtype)
      ? this.arrayFrom("float32", shape, input.numbers)
      : new WorkArray(dtype, shape, tensor.storage);
  }

  *run(call: ProcedureCall): Task<void> {
    const { inputs, outputs, sizes, tiles, nanoseconds } = call;
    if (tiles === 0) return;
    const { backend, turns } = this.workspace;
    const slots = [...inputs, ...outputs].map(({ storage }) => storage);
    const counts = { inputCount: inputs.length, slotCount: slots.length };
    const routine = backend.loadProcedure({ procedure: procedureOf(call), ...counts, sizes, tiles, nanoseconds });
    yield { turns, run: () => routine.run(slots), runAsync: () => routine.runAsync(slots) };
  }

  end(): void {
    for (const storage of this.held) storage.release();
  }
}
