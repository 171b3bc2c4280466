// Lays a tensor out as text, with aligned columns, and with only the edges of a large one.

import { product, range } from "./arrays.ts";
import type { DType } from "./dtype.ts";
import { claimHeap } from "./js-heap.ts";
import { elementCount, type Shape, stridesOf } from "./shape.ts";

const MOST_PRINTED_IN_FULL = 200;
const EDGE_ITEMS = 3;
/** The edges of many short axes are nearly everything. */
const MOST_PRINTED = 50_000;
const WIDEST_COLUMN = 200;

type Item = number | bigint | boolean | string | readonly number[];
/** A printed element, a row of cells, or undefined for a gap. */
type Cell = string | undefined | Cell[];

function printItem(item: Item, dtype: DType): string {
  if (typeof item === "string") return JSON.stringify(item);
  if (typeof item === "object") {
    const [real, imaginary] = item.map((part) => printItem(part, dtype));
    return `${real}${imaginary.startsWith("-") ? "" : "+"}${imaginary}i`;
  }
  if (typeof item !== "number" || Number.isSafeInteger(item)) return String(item);
  return String(Number(item.toPrecision(dtype === "float64" || dtype === "complex128" ? 15 : 6)));
}

export function printTensor(heading: string, dtype: DType, shape: Shape, itemAt: (position: number) => Item): string {
  const count = elementCount(shape);
  if (count === 0) return heading;
  if (product(shape.map((size) => Math.min(size, 2 * EDGE_ITEMS))) > MOST_PRINTED)
    return `${heading} (too large to print)`;
  const strides = stridesOf(shape);
  let width = 0;

  const collect = (axis: number, start: number): Cell => {
    if (axis === shape.length) {
      const text = printItem(itemAt(start), dtype);
      claimHeap(2 * text.length);
      width = Math.max(width, Math.min(text.length, WIDEST_COLUMN));
      return text;
    }
    const size = shape[axis];
    const part = (from: number, to: number): Cell[] =>
      range(from, to).map((index) => collect(axis + 1, start + index * strides[axis]));
    if (count <= MOST_PRINTED_IN_FULL || size <= 2 * EDGE_ITEMS) return part(0, size);
    return [...part(0, EDGE_ITEMS), undefined, ...part(size - EDGE_ITEMS, size)];
  };

  const layOut = (cell: Cell, axis: number): string => {
    if (cell === undefined) return "...";
    if (typeof cell === "string") return shape.length > 1 ? cell.padStart(width) : cell;
    const axesInside = shape.length - axis - 1;
    const separator = axesInside === 0 ? ", " : `,${"\n".repeat(Math.min(axesInside, 2))}${" ".repeat(axis + 1)}`;
    return `[${cell.map((inner) => layOut(inner, axis + 1)).join(separator)}]`;
  };

  return `${heading}${shape.length > 1 ? "\n" : " "}${layOut(collect(0, 0), 0)}`;
}

/** The shortest decimal that reads back as the same float32: 0.1 rather than 0.10000000149011612. */
export function shortestFloat32(value: number): number {
  for (let digits = 6; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return value;
}
