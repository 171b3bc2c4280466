// Runs a procedure for each matrix of a batch. Threads share the batch, and each tile has scratch matrices of its own.

import type { Int } from "../../../compiler/procedure/int.ts";
import { type FlatArray, LONGEST_VECTOR_BYTES, type ProcedureWriter } from "../../../compiler/procedure/writer.ts";
import { roundUp, total } from "../../../core/arrays.ts";
import { bytesPerElement, type DType, isComplex, realPartOf } from "../../../core/dtype.ts";
import { broadcastShapes, elementCount, type Shape } from "../../../core/shape.ts";
import type { Task } from "../../../core/task.ts";
import type { HostCall, WorkArray } from "../../../runtime/host-call.ts";
import { broadcastPosition } from "../../host-elements.ts";
import { MatrixView } from "./view.ts";

interface Views {
  readonly inputs: readonly MatrixView[];
  readonly outputs: readonly MatrixView[];
  readonly scratch: readonly MatrixView[];
}

export interface BatchProcedure {
  /** As a procedure's. */
  readonly name: string;
  /** What it computes in, and the scratch matrices hold. */
  readonly dtype: DType;
  /** Their batch axes are broadcast together. The first has the matrices that are factored. */
  readonly inputs: readonly WorkArray[];
  readonly outputs: readonly WorkArray[];
  /** Rows and columns. */
  readonly scratch: readonly Shape[];
  write(views: Views, p: ProcedureWriter): void;
}

/** Up to this size, portable float64 costs little. Small examples then give round numbers, and are exactly singular. */
const LARGEST_SMALL = 16;
/** Longer sums would lose digits in float32. */
const LONGEST_NARROW = 8192;

export const widestOf = (dtype: DType): DType => (isComplex(dtype) ? "complex128" : "float64");

const isSmall = ({ shape }: WorkArray): boolean => Math.min(...shape.slice(-2)) <= LARGEST_SMALL;

/** As TensorFlow, we factor a float32 matrix in float32, unless it is small or very long. */
export function workingDType(matrix: WorkArray): DType {
  const { dtype, shape } = matrix;
  return isSmall(matrix) || Math.max(...shape.slice(-2)) > LONGEST_NARROW ? widestOf(dtype) : dtype;
}

/** Whole vectors, in an odd number so that the elements of a column fall into all the sets of a cache. */
export function paddedLength(columns: number, dtype: DType): number {
  const unit = LONGEST_VECTOR_BYTES / bytesPerElement(realPartOf(dtype));
  return columns === 0 ? 0 : ((roundUp(columns, unit) / unit) | 1) * unit;
}

const TILES_PER_THREAD = 4;
/** Past this much scratch memory, a thread gets only one tile. */
const MOST_SPARE_ELEMENTS = 2 ** 18;

function denseView(p: ProcedureWriter, array: FlatArray, dtype: DType, item: Int, [rows, columns]: Int[]): MatrixView {
  const parts = isComplex(dtype) ? 2 : 1;
  const steps = { rowStep: columns.mul(parts), columnStep: p.int(parts), partStep: parts > 1 ? p.int(1) : undefined };
  const start = p.int(item.mul(rows.mul(steps.rowStep)).scalar);
  return new MatrixView(p, { array, start, rows, columns, ...steps });
}

/** For each matrix of the whole batch, its place in each input. */
function placesOf(call: HostCall, batches: readonly Shape[], whole: Shape): WorkArray {
  const places = call.newArray("int32", [elementCount(whole), batches.length]);
  const [{ data }, positions] = [places, batches.map((batch) => broadcastPosition(batch, whole))];
  for (let at = 0; at < data.length; at++) data[at] = positions[at % batches.length](Math.floor(at / batches.length));
  return places;
}

export function* forEachMatrix(
  call: HostCall,
  { name, dtype, inputs, outputs, scratch, write }: BatchProcedure,
): Task<void> {
  const batches = inputs.map(({ shape }) => shape.slice(0, -2));
  const whole = broadcastShapes(...batches);
  const count = elementCount(whole);
  const places = batches.some((batch) => elementCount(batch) !== count) ? [placesOf(call, batches, whole)] : [];

  // The imaginary parts of a scratch row follow its real ones.
  const parts = isComplex(dtype) ? 2 : 1;
  const lengths = scratch.map(([, columns]) => paddedLength(columns, dtype));
  const areas = scratch.map(([rows], at) => rows * lengths[at] * parts);
  const tiles = Math.min(count, call.threads * (total(areas) > MOST_SPARE_ELEMENTS ? 1 : TILES_PER_THREAD));
  const dense = [...inputs, ...outputs];
  const sizes = [
    [count, Math.ceil(count / tiles)],
    ...dense.map(({ shape }) => shape.slice(-2)),
    ...scratch.map((shape, at) => [...shape, lengths[at]]),
  ];
  yield* call.run({
    name: `${name} ${dtype}`,
    precision: realPartOf(dtype) === "float32" ? "float32" : isSmall(inputs[0]) ? "portable" : "float64",
    inputs: [...inputs, ...places],
    outputs: [...outputs, ...areas.map((area) => call.newArray(realPartOf(dtype), [tiles, area]))],
    sizes: sizes.flat(),
    tiles,
    nanoseconds: count * total(areas) * (1 + Math.min(...inputs[0].shape.slice(-2)) / 100),
    write(p, given) {
      const unread = [...given.sizes];
      const [[items, itemsInTile], ...shapes] = sizes.map(({ length }) => unread.splice(0, length));
      const scratchViews = shapes.slice(dense.length).map(([rows, columns, length], at) => {
        const [array, rowStep] = [given.outputs[outputs.length + at], length.mul(parts)];
        const steps = { rowStep, columnStep: p.int(1), partStep: parts > 1 ? length : undefined };
        return new MatrixView(p, {
          array,
          start: p.int(p.tile.mul(rows.mul(rowStep)).scalar),
          rows,
          columns,
          ...steps,
        });
      });
      const first = p.tile.mul(itemsInTile);
      p.loop([first, first.add(itemsInTile).min(items)], (item) => {
        const placeIn = (input: number): Int =>
          given.inputs[inputs.length]?.intAt(item.mul(inputs.length).add(input)) ?? item;
        const views = {
          inputs: inputs.map((input, at) => denseView(p, given.inputs[at], input.dtype, placeIn(at), shapes[at])),
          outputs: outputs.map((output, at) =>
            denseView(p, given.outputs[at], output.dtype, item, shapes[inputs.length + at]),
          ),
          scratch: scratchViews,
        };
        write(views, p);
      });
    },
  });
}
